// A file that appears whole or not at all.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <optional>
#include <string>
#include <string_view>

#include "smelt/core/error.hpp"
#include "smelt/core/function_ref.hpp"
#include "smelt/io/descriptor.hpp"
#include "smelt/io/permissions.hpp"

namespace smelt::io {

/// Writes to a draft beside the file. `commit` puts the draft in the file's place; without it, the draft is removed.
/// Where the file system allows, the draft has no name until it is whole, so a process that is killed leaves nothing.
class OutputFile {
 public:
  explicit OutputFile(std::string path) : path_(std::move(path)), target_(path_) {
    const std::optional<struct stat> old = examine();
    follow_links();
    // Until it takes the old file's permissions, only the writer can read it.
    const mode_t mode = old ? old->st_mode & (S_IRUSR | S_IWUSR) : 0666;
    descriptor_ = Descriptor(open((folder() + ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode));
    if (descriptor_.is_open() && access(path_in_proc().c_str(), F_OK) == 0) return;
    // mkstemp would ignore the umask.
    name_draft([&](const char* name) {
      descriptor_ = Descriptor(open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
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
    if (const auto old = examine(); old && !copy_permissions(target_, *old, descriptor_.get())) {
      fail(last_system_error());
    }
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
  /// The file that is there, if any. Throws unless it may be replaced.
  std::optional<struct stat> examine() const {
    struct stat status{};
    if (stat(target_.c_str(), &status) != 0) {
      if (errno != ENOENT) fail(last_system_error());
      return std::nullopt;
    }
    if (!S_ISREG(status.st_mode)) fail("it is not a regular file");
    // The system lets root write anything, and lets a rename replace anything.
    if ((status.st_mode & S_IWUSR) == 0) fail("it is read-only");
    if (faccessat(AT_FDCWD, target_.c_str(), W_OK, AT_EACCESS) != 0) fail(last_system_error());
    return status;
  }

  /// A link stays, even if the file that it names is yet to be made.
  void follow_links() {
    constexpr int most_links = 40;
    std::string named(PATH_MAX, '\0');
    for (int links = 0; links < most_links; ++links) {
      const ssize_t length = readlink(target_.c_str(), named.data(), named.size());
      if (length <= 0) return;
      target_ = (named[0] == '/' ? "" : folder()) + named.substr(0, length);
    }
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
