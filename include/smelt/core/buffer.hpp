#pragma once

#include <cstddef>

#include "smelt/core/device.hpp"

namespace smelt::core {

/// Every allocation starts at a multiple of this: a cache line, and the widest vector.
inline constexpr std::size_t buffer_alignment = 64;

/// A device's memory, as its backend offers it.
class Memory {
 public:
  virtual ~Memory() = default;
  virtual void* allocate(std::size_t bytes) = 0;
  virtual void release(void* data, std::size_t bytes) noexcept = 0;
  virtual void upload(void* device, const void* host, std::size_t bytes) = 0;
  virtual void copy(void* destination, const void* source, std::size_t bytes) = 0;
  /// Waits for the work that was queued on the device's default stream.
  virtual void download(void* host, const void* device, std::size_t bytes) = 0;
};

/// Defined with the backends.
Memory& memory_of(Device device);

/// Owns a block of a device's memory.
class Buffer {
 public:
  Buffer(Device device, std::size_t bytes)
      : memory_(memory_of(device)), bytes_(bytes), data_(bytes == 0 ? nullptr : memory_.allocate(bytes)) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    if (data_ != nullptr) memory_.release(data_, bytes_);
  }

  std::byte* data() const { return static_cast<std::byte*>(data_); }

 private:
  Memory& memory_;
  std::size_t bytes_;
  void* data_;
};

}  // namespace smelt::core
