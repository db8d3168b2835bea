// A file that appears whole or not at all.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>

#include "smelt/core/error.hpp"
#include "smelt/core/function_ref.hpp"
#include "smelt/io/descriptor.hpp"

namespace smelt::io {

/// Writes to a draft beside the file. `commit` puts the draft in the file's place; without it, the draft is removed.
/// Where the file system allows, the draft has no name until it is whole, so a process that is killed leaves nothing.
class OutputFile {
 public:
  explicit OutputFile(std::string path) : path_(std::move(path)), target_(follow_links(path_)) {
    struct stat status{};
    if (stat(target_.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) fail("it is not a regular file");
    descriptor_ = Descriptor(open((folder() + ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666));
    if (descriptor_.is_open() && access(path_in_proc().c_str(), F_OK) == 0) return;
    // mkstemp would ignore the umask.
    name_draft([&](const char* name) {
      descriptor_ = Descriptor(open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
      return descriptor_.is_open();
    });
  }

  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  ~OutputFile() {
    if (!draft_.empty()) unlink(draft_.c_str());
  }

  [[noreturn]] void fail(std::string_view cause) const { core::fail("cannot write '{}': {}", path_, cause); }

  void write(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t written = ::write(descriptor_.get(), bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) fail(last_system_error());
      if (written > 0) bytes.remove_prefix(written);
    }
  }

  /// The `count` low bytes of `number`, little-endian.
  void write_number(std::uint64_t number, std::size_t count) { write({reinterpret_cast<const char*>(&number), count}); }

  void commit() {
    if (fsync(descriptor_.get()) != 0) fail(last_system_error());
    if (draft_.empty()) {
      name_draft([source = path_in_proc()](const char* name) {
        return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
      });
    }
    if (!descriptor_.close() || std::rename(draft_.c_str(), target_.c_str()) != 0) fail(last_system_error());
    draft_.clear();
    // Not every file system can sync a folder, and the file is whole either way.
    const Descriptor parent(open((folder() + ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (parent.is_open()) fsync(parent.get());
  }

 private:
  static std::string follow_links(const std::string& path) {
    const std::unique_ptr<char, void (*)(void*)> resolved(realpath(path.c_str(), nullptr), &std::free);
    return resolved == nullptr ? path : resolved.get();
  }

  /// Has `create` try names until it finds one that is free.
  void name_draft(core::FunctionRef<bool(const char*)> create) {
    static std::atomic<unsigned> drafts = 0;
    std::string name;
    do {
      name = fmt::format("{}.smelt-{}-{}.tmp", folder(), getpid(), drafts++);
      if (create(name.c_str())) {
        draft_ = name;
        return;
      }
    } while (errno == EEXIST);
    fail(last_system_error());
  }

  std::string path_in_proc() const { return fmt::format("/proc/self/fd/{}", descriptor_.get()); }

  /// Empty, or ending in a slash.
  std::string folder() const { return target_.substr(0, target_.rfind('/') + 1); }

  std::string path_;
  std::string target_;
  std::string draft_;
  Descriptor descriptor_;
};

}  // namespace smelt::io
