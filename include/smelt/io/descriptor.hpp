// What reading and writing files share.
#pragma once

#include <unistd.h>

#include <bit>
#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

namespace smelt::io {

static_assert(std::endian::native == std::endian::little, "Smelt reads and writes files on little-endian hosts only");

inline std::string last_system_error() { return std::generic_category().message(errno); }

/// Owns a POSIX file descriptor. A negative one is closed.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() { close(); }

  bool is_open() const { return number_ >= 0; }
  int get() const { return number_; }
  /// False if the system reports an error, such as that of a delayed write.
  bool close() { return !is_open() || ::close(std::exchange(number_, -1)) == 0; }

 private:
  int number_;
};

}  // namespace smelt::io
