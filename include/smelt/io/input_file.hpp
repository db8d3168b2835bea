// A file that is being read. Nothing in it is trusted, and every error names it.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <string>
#include <string_view>

#include "smelt/core/error.hpp"
#include "smelt/io/descriptor.hpp"

namespace smelt::io {

class InputFile {
 public:
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  explicit InputFile(std::string path)
      : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    struct stat status{};
    if (!descriptor_.is_open() || fstat(descriptor_.get(), &status) != 0) fail("{}", last_system_error());
    if (!S_ISREG(status.st_mode)) fail("it is not a regular file");
    size_ = status.st_size;
    modified_ = status.st_mtim;
  }

  std::uint64_t size() const { return size_; }
  int descriptor() const { return descriptor_.get(); }

  /// Whether it has been written to since it was opened. Another file that took its name is no change.
  bool has_changed() const {
    struct stat status{};
    return fstat(descriptor_.get(), &status) != 0 || static_cast<std::uint64_t>(status.st_size) != size_ ||
           status.st_mtim.tv_sec != modified_.tv_sec || status.st_mtim.tv_nsec != modified_.tv_nsec;
  }

  /// Causes quote the file, so a long one is cut short.
  template <class... Arguments>
  [[noreturn]] void fail(fmt::format_string<const Arguments&...> format, const Arguments&... arguments) const {
    constexpr std::size_t longest = 500;
    const std::string cause = fmt::vformat(format, fmt::make_format_args(arguments...));
    core::fail("cannot read '{}': {}{}", path_, cause.substr(0, longest), cause.size() > longest ? "..." : "");
  }

  /// Throws unless the file has `count` bytes at `offset`. `part` names them in the message.
  void require(std::string_view part, std::uint64_t offset, std::uint64_t count) const {
    if (offset > size_ || count > size_ - offset) {
      fail("the file is truncated: it has {} bytes, but {} needs {} at offset {}", size_, part, count, offset);
    }
  }

  void read(std::uint64_t offset, std::uint64_t count, void* destination) const {
    for (std::uint64_t done = 0; done < count;) {
      const ssize_t got = pread(descriptor_.get(), static_cast<char*>(destination) + done, count - done, offset + done);
      if (got == 0) fail("the file shrank while it was being read");
      if (got < 0 && errno != EINTR) fail("{}", last_system_error());
      if (got > 0) done += got;
    }
  }

  std::string read_text(std::string_view part, std::uint64_t offset, std::uint64_t count) const {
    require(part, offset, count);
    std::string text(count, '\0');
    read(offset, count, text.data());
    return text;
  }

  /// A little-endian number of at most eight bytes.
  std::uint64_t read_number(std::string_view part, std::uint64_t offset, std::uint64_t count) const {
    require(part, offset, count);
    std::uint64_t number = 0;
    read(offset, count, &number);
    return number;
  }

 private:
  std::string path_;
  Descriptor descriptor_;
  std::uint64_t size_ = 0;
  timespec modified_{};
};

}  // namespace smelt::io
