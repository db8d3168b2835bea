// A temporary folder of links to files in memory, so that writing an input touches no disk.
#pragma once

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <smelt/core/files.hpp>
#include <smelt/io/descriptor.hpp>
#include <smelt/runtime/cache/settings.hpp>

#include "fuzz/target.hpp"

namespace fuzz {

class MemoryFolder {
 public:
  MemoryFolder() { expect(mkdtemp(path_.data()) != nullptr, "a temporary folder can be made"); }
  MemoryFolder(const MemoryFolder&) = delete;
  MemoryFolder& operator=(const MemoryFolder&) = delete;
  ~MemoryFolder() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }

  /// Creates or replaces a file that only this user can write to, and gives its path.
  std::string write(const std::string& name, std::string_view contents) {
    std::string path = path_ + "/" + name;
    smelt::io::Descriptor& file = files_[name];
    if (!file.is_open()) {
      file = smelt::io::Descriptor(memfd_create("input", MFD_CLOEXEC));
      fchmod(file.get(), S_IRUSR | S_IWUSR);
      smelt::core::make_trusted_folder(path.substr(0, path.rfind('/')), smelt::core::Readers::owner);
      std::filesystem::create_symlink("/proc/self/fd/" + std::to_string(file.get()), path);
    }
    expect(pwrite(file.get(), contents.data(), contents.size(), 0) == std::ssize(contents) &&
               ftruncate(file.get(), std::ssize(contents)) == 0,
           "an input can be written");
    return path;
  }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "smelt-fuzz-XXXXXX";
  std::map<std::string, smelt::io::Descriptor> files_;
};

/// Makes a folder the cache for as long as it lives.
class CacheScope {
 public:
  explicit CacheScope(const MemoryFolder& folder) { smelt::set_cache_folder(folder.path()); }
  CacheScope(const CacheScope&) = delete;
  CacheScope& operator=(const CacheScope&) = delete;
  ~CacheScope() { smelt::set_cache_folder(usual_); }

 private:
  std::string usual_ = smelt::cache_folder();
};

/// The path of a file with these contents, until the next call.
inline std::string as_file(std::string_view contents) {
  static MemoryFolder folder;
  return folder.write("input", contents);
}

/// Puts before `contents` the length of its first line, in `size` bytes. So a mutation of a header keeps that right.
inline std::string with_header_length(std::string_view contents, int size) {
  const std::uint64_t length = contents.find('\n') + 1;
  return std::string(reinterpret_cast<const char*>(&length), size).append(contents);
}

}  // namespace fuzz
