// A tensor without its static element type: what the runtime and the file readers pass around.
#pragma once

#include <memory>

#include "smelt/core/buffer.hpp"
#include "smelt/core/dtype.hpp"
#include "smelt/core/paged.hpp"
#include "smelt/core/residency.hpp"
#include "smelt/core/shape.hpp"

namespace smelt::core {

struct Array {
  std::shared_ptr<const Buffer> owner;  // null when the user keeps the memory alive
  std::byte* data = nullptr;            // the element at index zero
  DType dtype = DType::f32;
  Device device = Device::cpu();
  Shape shape;
  Strides strides;
  std::uint64_t constant_id = 0;           // not zero for a snapshot that never changes; never reused
  bool is_read_only = false;               // the memory is the user's, who gave it as const
  std::shared_ptr<Paged> paged = nullptr;  // of a constant whose elements must be pinned before they are read
};

/// The description is immutable and shared; the elements are not.
using ArrayHandle = std::shared_ptr<const Array>;

/// A contiguous array whose elements are not set.
ArrayHandle allocate_array(DType dtype, const Shape& shape, Device device);
/// A contiguous copy of row-major elements in host memory.
ArrayHandle upload_array(DType dtype, const Shape& shape, Device device, const void* elements);
/// Checks the description of an array over the user's memory, which `lender` keeps alive if there is one. Without
/// strides it is contiguous.
ArrayHandle wrap_array(Array array, const std::shared_ptr<const void>& lender);

/// Copies the elements to host memory in row-major order.
void read_elements(const Array& array, void* elements);
/// A contiguous copy on `device`.
ArrayHandle copy_array(const Array& array, Device device);
/// The same, but between the host and a GPU it goes through pinned memory and does not wait.
ArrayHandle start_copy(const Array& array, Device device);
/// A contiguous copy of an array on the host, in memory that `gpu`'s driver has pinned.
ArrayHandle pin_array(const Array& array, Device gpu);

// New arrays whose elements a GPU sets. They are null where the host should make the elements.
ArrayHandle fill_on_device(DType dtype, const Shape& shape, Device device, const void* element);
ArrayHandle draw_on_device(DType dtype, const Shape& shape, Device device, Distribution distribution,
                           std::uint64_t seed);

inline bool is_pinned(const Array& array) {
  return array.owner != nullptr && array.owner->block() != nullptr && array.owner->block()->is_pinned;
}

/// Throws if the elements come from a GPU's run that met a bad index. Defined with the backends.
void report_doubts(const Array& array);

/// Waits for a transfer or fill that has not ended. It comes before the host or the user is given `array.data`.
inline void await_elements(const Array& array) {
  if (array.owner != nullptr && array.owner->block() != nullptr) array.owner->block()->await_fence();
  if (is_pinned(array)) report_doubts(array);
}

bool is_contiguous(const Array& array);
/// Throws if the array is read-only.
void require_writable(const Array& array);

/// The bytes from an array's lowest element to the end of its highest, relative to `data`.
struct Footprint {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};
Footprint footprint(const Array& array);

}  // namespace smelt::core

#ifndef SMELT_COMPILED
#include "smelt/core/array.ipp"
#endif
