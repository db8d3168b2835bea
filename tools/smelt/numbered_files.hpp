// The files that a command writes into a folder.
#pragma once

#include <filesystem>
#include <list>
#include <smelt/io/output_file.hpp>

#include "output.hpp"

namespace smelt::command {

[[noreturn]] inline void fail_to_write(const std::string& folder, std::string_view cause) {
  core::fail("cannot write into '{}': {}", folder, cause);
}

/// Throws unless the folder can be written, or made. It makes nothing.
inline void require_writable(const std::string& folder) {
  std::error_code error;
  std::filesystem::path nearest = std::filesystem::absolute(folder, error);
  if (error) fail_to_write(folder, error.message());
  while (!exists(nearest, error) && nearest.has_relative_path()) nearest = nearest.parent_path();
  if (!is_directory(nearest, error)) fail_to_write(folder, core::format("'{}' is not a folder", nearest.string()));
  if (access(nearest.c_str(), W_OK | X_OK) != 0) fail_to_write(folder, io::last_system_error());
}

/// The files 0.x, 1.x, ... of a folder. None appears until all are written.
class NumberedFiles {
 public:
  /// It fails at once where it plainly must, so make it before the work.
  NumberedFiles(std::string folder, std::string extension)
      : folder_(std::move(folder)), extension_(std::move(extension)) {
    require_writable(folder_);
  }

  std::string path_of(std::size_t number) const {
    return std::filesystem::path(folder_) / core::format("{}.{}", number, extension_);
  }

  io::OutputFile& add() {
    std::error_code error;
    std::filesystem::create_directories(folder_, error);
    if (error) fail_to_write(folder_, error.message());
    return drafts_.emplace_back(path_of(drafts_.size()));
  }

  void commit() {
    for (io::OutputFile& draft : drafts_) draft.commit();
    std::error_code error;
    const std::string next = path_of(drafts_.size());
    if (std::filesystem::exists(next, error)) note("'{}' was there already, and is not of this run", next);
  }

 private:
  std::string folder_;
  std::string extension_;
  std::list<io::OutputFile> drafts_;
};

}  // namespace smelt::command
