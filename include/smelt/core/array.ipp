#pragma once

#include <cmath>
#include <cstring>

#include "smelt/core/array.hpp"

namespace smelt::core {

inline std::size_t size_in_bytes(DType dtype, const Shape& shape) { return shape.numel() * size_of(dtype); }

inline ArrayHandle allocate_from(Allocator& allocator, DType dtype, const Shape& shape, Device device) {
  auto buffer = std::make_shared<const Buffer>(allocator, size_in_bytes(dtype, shape));
  std::byte* data = buffer->data();
  return std::make_shared<const Array>(Array{std::move(buffer), data, dtype, device, shape, contiguous_strides(shape)});
}

SMELT_INLINE ArrayHandle allocate_array(DType dtype, const Shape& shape, Device device) {
  return allocate_from(memory_of(device), dtype, shape, device);
}

SMELT_INLINE ArrayHandle fill_on_device(DType dtype, const Shape& shape, Device device, const void* element) {
  if (device.is_cpu()) return nullptr;
  ArrayHandle array = allocate_array(dtype, shape, device);
  if (array->data != nullptr && !memory_of(device).fill(*array, element)) return nullptr;
  return array;
}

SMELT_INLINE ArrayHandle draw_on_device(DType dtype, const Shape& shape, Device device, Distribution distribution,
                                        std::uint64_t seed) {
  if (device.is_cpu()) return nullptr;
  ArrayHandle array = allocate_array(dtype, shape, device);
  if (array->data != nullptr && !memory_of(device).draw(*array, distribution, seed)) return nullptr;
  return array;
}

/// A contiguous copy of an array that has elements, made by the GPU that it is on, or else null.
inline ArrayHandle pack_on_device(const Array& array) {
  ArrayHandle packed = allocate_array(array.dtype, array.shape, array.device);
  if (!memory_of(array.device).pack(*packed, array)) return nullptr;
  // The application may overwrite wrapped memory as soon as this returns, on any stream.
  const Block* const source = array.owner != nullptr ? array.owner->block() : nullptr;
  if (source == nullptr || source->lender != nullptr) await_elements(*packed);
  return packed;
}

SMELT_INLINE ArrayHandle upload_array(DType dtype, const Shape& shape, Device device, const void* elements) {
  ArrayHandle array = allocate_array(dtype, shape, device);
  if (array->data != nullptr) memory_of(device).upload(*array, elements, size_in_bytes(dtype, shape));
  return array;
}

/// Whether the array lies within as many elements as the largest shape has, so that no offset in bytes overflows.
inline bool has_sane_reach(const Array& array) {
  double reach = 0;
  for (int axis = 0; axis < array.shape.rank(); ++axis) {
    reach += std::abs(static_cast<double>(array.strides[axis])) * static_cast<double>(array.shape[axis] - 1);
  }
  return array.shape.numel() == 0 || reach <= 0x1p59;
}

SMELT_INLINE ArrayHandle wrap_array(Array array, const std::shared_ptr<const void>& lender) {
  const Shape& shape = array.shape;
  if (shape.numel() > 0 && array.data == nullptr) {
    fail("wrap: the pointer is null, but the shape {} has elements", shape);
  }
  if (array.strides.empty()) array.strides = contiguous_strides(shape);
  if (std::ssize(array.strides) != shape.rank()) {
    fail("wrap: the shape {} needs {} strides, but got {}", shape, shape.rank(), Shape(array.strides));
  }
  if (!has_sane_reach(array)) fail("wrap: the strides {} of {} reach past any memory", Shape(array.strides), shape);
  if (reinterpret_cast<std::uintptr_t>(array.data) % size_of(array.dtype) != 0) {
    fail("wrap: the pointer is not aligned to the {} bytes of an {}", size_of(array.dtype), array.dtype);
  }
  if (lender.use_count() != 0) array.owner = std::make_shared<const Buffer>(memory_of(array.device), lender);
  return std::make_shared<const Array>(std::move(array));
}

SMELT_INLINE void require_writable(const Array& array) {
  if (array.is_read_only) fail("the tensor {} is read-only, since it wraps const memory: clone() it", array.shape);
}

SMELT_INLINE bool is_contiguous(const Array& array) {
  if (array.shape.numel() == 0) return true;
  std::int64_t expected = 1;
  for (int axis = array.shape.rank() - 1; axis >= 0; --axis) {
    if (array.shape[axis] != 1 && array.strides[axis] != expected) return false;
    expected *= array.shape[axis];
  }
  return true;
}

SMELT_INLINE Footprint footprint(const Array& array) {
  Footprint bytes{0, size_of(array.dtype)};
  for (int axis = 0; axis < array.shape.rank(); ++axis) {
    if (array.shape[axis] == 0) return {};
    const std::int64_t reach = (array.shape[axis] - 1) * array.strides[axis] * size_of(array.dtype);
    (reach < 0 ? bytes.begin : bytes.end) += reach;
  }
  return bytes;
}

SMELT_INLINE void read_elements(const Array& array, void* elements) {
  const Pin pin(array.paged);
  const std::int64_t count = array.shape.numel();
  const std::int64_t size = size_of(array.dtype);
  if (count == 0) return;
  if (array.device.is_cpu()) await_elements(array);
  if (is_contiguous(array)) return memory_of(array.device).download(elements, array, 0, count * size);

  const std::byte* source = array.data;
  Vector<std::byte> staged;
  if (!array.device.is_cpu()) {
    // Fewer bytes than this come quickly, gaps and all, and need no kernel to be loaded.
    constexpr std::int64_t least_packed_bytes = 1 << 16;
    const Footprint bytes = footprint(array);
    if (bytes.end - bytes.begin >= least_packed_bytes) {
      if (const ArrayHandle packed = pack_on_device(array)) return read_elements(*packed, elements);
    }
    staged.resize(bytes.end - bytes.begin);
    memory_of(array.device).download(staged.data(), array, bytes.begin, staged.size());
    source = staged.data() - bytes.begin;
  }
  std::vector<std::int64_t> position(array.shape.rank(), 0);
  std::int64_t offset = 0;
  for (std::int64_t element = 0; element < count; ++element) {
    std::memcpy(static_cast<std::byte*>(elements) + element * size, source + offset * size, size);
    for (int axis = array.shape.rank() - 1; axis >= 0; --axis) {
      offset += array.strides[axis];
      if (++position[axis] < array.shape[axis]) break;
      offset -= array.strides[axis] * position[axis];
      position[axis] = 0;
    }
  }
}

SMELT_INLINE ArrayHandle copy_array(const Array& array, Device device) {
  const Pin pin(array.paged);
  if (array.device.is_cpu()) await_elements(array);
  if (array.device.is_cpu() && is_contiguous(array)) return upload_array(array.dtype, array.shape, device, array.data);
  if (array.device.is_cuda() && device.is_cuda() && is_contiguous(array)) {
    ArrayHandle copy = allocate_array(array.dtype, array.shape, device);
    if (copy->data != nullptr) memory_of(device).copy(*copy, array, size_in_bytes(array.dtype, array.shape));
    return copy;
  }
  if (array.device.is_cuda() && device == array.device) {
    if (ArrayHandle packed = pack_on_device(array)) return packed;
  }
  ArrayHandle host = allocate_array(array.dtype, array.shape, Device::cpu());
  read_elements(array, host->data);
  return device.is_cpu() ? host : upload_array(array.dtype, array.shape, device, host->data);
}

SMELT_INLINE ArrayHandle pin_array(const Array& array, Device gpu) {
  if (!array.device.is_cpu()) {
    fail("pin_memory: the tensor {} is on {}, but only the CPU's memory can be pinned", array.shape, array.device);
  }
  if (gpu.is_cpu()) fail("pin_memory: the device must be a GPU, whose driver pins the memory, but it is {}", gpu);
  ArrayHandle pinned = allocate_from(memory_of(gpu).pinned(), array.dtype, array.shape, Device::cpu());
  read_elements(array, pinned->data);
  return pinned;
}

SMELT_INLINE ArrayHandle start_copy(const Array& array, Device device) {
  if (array.device.is_cpu() == device.is_cpu() || array.shape.numel() == 0) return copy_array(array, device);
  if (device.is_cpu() && !is_contiguous(array)) return start_copy(*copy_array(array, array.device), device);
  if (device.is_cuda() && !(is_pinned(array) && is_contiguous(array))) {
    return start_copy(*pin_array(array, device), device);
  }
  Memory& gpu = memory_of(device.is_cpu() ? array.device : device);
  ArrayHandle copy = allocate_from(device.is_cpu() ? gpu.pinned() : gpu, array.dtype, array.shape, device);
  gpu.start_transfer(*copy, array, size_in_bytes(array.dtype, array.shape));
  return copy;
}

}  // namespace smelt::core
