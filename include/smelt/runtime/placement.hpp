// What compiled code may assume about where tensors lie: their alignment, and whether they share memory.
#pragma once

#include <algorithm>

#include "smelt/core/array.hpp"

namespace smelt::runtime {

/// Only a GPU's wide accesses need alignment, so on a CPU a view at any offset shares the same code.
inline int alignment_of(const void* data, DType dtype, bool is_gpu) {
  constexpr std::uintptr_t widest_access = 16;
  if (!is_gpu) return static_cast<int>(size_of(dtype));
  return 1 << std::countr_zero(reinterpret_cast<std::uintptr_t>(data) | widest_access);
}

enum class Overlap { none, same_elements, other };

inline Overlap overlap_of(const core::Array& a, const core::Array& b) {
  if (a.data == nullptr || b.data == nullptr) return Overlap::none;
  const core::Footprint first = footprint(a);
  const core::Footprint second = footprint(b);
  const auto distance =
      static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(b.data) - reinterpret_cast<std::uintptr_t>(a.data));
  if (first.end <= distance + second.begin || distance + second.end <= first.begin) return Overlap::none;
  const bool same = distance == 0 && a.dtype == b.dtype && a.shape == b.shape && a.strides == b.strides;
  return same ? Overlap::same_elements : Overlap::other;
}

/// Whether each axis steps past all that the finer ones reach, which proves that no two indices share an element.
inline bool has_distinct_elements(const core::Array& array) {
  if (array.shape.numel() == 0) return true;
  for (int axis = 0; axis < array.shape.rank(); ++axis) {
    std::int64_t reach = 0;
    for (int finer = 0; finer < array.shape.rank(); ++finer) {
      const std::int64_t step = std::abs(array.strides[finer]);
      if (finer != axis && step <= std::abs(array.strides[axis])) reach += step * (array.shape[finer] - 1);
    }
    if (array.shape[axis] > 1 && std::abs(array.strides[axis]) <= reach) return false;
  }
  return true;
}

}  // namespace smelt::runtime
