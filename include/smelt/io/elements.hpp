// A tensor's elements between a file and memory.
#pragma once

#include <algorithm>
#include <span>

#include "smelt/backend/devices.hpp"
#include "smelt/core/array.hpp"
#include "smelt/io/input_file.hpp"
#include "smelt/io/output_file.hpp"

namespace smelt::io {

/// The most axes that a tensor in a file may have. It is NumPy's limit.
inline constexpr int max_rank = 64;

/// Where a file keeps a tensor's elements, in row-major order.
struct StoredTensor {
  DType dtype = DType::f32;
  Shape shape;
  std::uint64_t offset = 0;
  bool big_endian = false;
};

inline std::uint64_t byte_count(DType dtype, const Shape& shape) { return shape.numel() * size_of(dtype); }

/// The same for a shape that came from `file`, and so may overflow.
inline std::uint64_t checked_byte_count(const InputFile& file, std::string_view part, const StoredTensor& stored) {
  try {
    return byte_count(stored.dtype, stored.shape);
  } catch (const Error& error) {
    file.fail("the size of {} overflows: {}", part, error.what());
  }
}

/// The bytes of a contiguous array on the host.
inline std::string_view bytes_of(const core::Array& array) {
  core::await_elements(array);
  return {reinterpret_cast<const char*>(array.data), byte_count(array.dtype, array.shape)};
}

/// A contiguous array in host memory. The caller has checked that the file holds all of it.
inline core::ArrayHandle read_array(const InputFile& file, const StoredTensor& stored) {
  core::ArrayHandle array = core::allocate_array(stored.dtype, stored.shape, Device::cpu());
  const std::span bytes(array->data, byte_count(stored.dtype, stored.shape));
  file.read(stored.offset, bytes.size(), bytes.data());
  if (stored.big_endian) {
    const std::size_t size = size_of(stored.dtype);
    for (std::size_t at = 0; at < bytes.size(); at += size) std::ranges::reverse(bytes.subspan(at, size));
  }
  // Kernels, like C++, assume that a bool is 0 or 1.
  if (stored.dtype == DType::boolean) {
    for (std::byte& byte : bytes) byte = std::min(byte, std::byte{1});
  }
  return array;
}

/// `array` if it is contiguous and on `device`, or else a copy that is.
inline core::ArrayHandle contiguous_on(Device device, const core::ArrayHandle& array) {
  return array->device == device && core::is_contiguous(*array) ? array : core::copy_array(*array, device);
}

/// Appends the elements in row-major order.
inline void write_array(OutputFile& file, const core::ArrayHandle& array) {
  file.write(bytes_of(*contiguous_on(Device::cpu(), array)));
}

}  // namespace smelt::io
