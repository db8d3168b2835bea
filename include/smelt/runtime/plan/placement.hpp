// What compiled code may assume about where tensors lie: their alignment, and whether they share memory.
#pragma once

#include <algorithm>

#include "smelt/core/function_ref.hpp"
#include "smelt/core/small_array.hpp"
#include "smelt/runtime/runtime.hpp"

namespace smelt::runtime {

/// Only a GPU's wide accesses need alignment, so on a CPU a view at any offset shares the same code.
inline int alignment_of(const void* data, DType dtype, bool is_gpu) {
  constexpr std::uintptr_t widest_access = 16;
  if (!is_gpu) return static_cast<int>(size_of(dtype));
  return 1 << std::countr_zero(reinterpret_cast<std::uintptr_t>(data) | widest_access);
}

enum class Overlap { none, same_elements, other };

inline Overlap overlap_of(const core::Array& a, const core::Array& b) {
  const core::Footprint first = footprint(a);
  const core::Footprint second = footprint(b);
  const auto distance =
      static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(b.data) - reinterpret_cast<std::uintptr_t>(a.data));
  if (first.end <= distance + second.begin || distance + second.end <= first.begin) return Overlap::none;
  const bool same = distance == 0 && a.dtype == b.dtype && a.shape == b.shape && a.strides == b.strides;
  return same ? Overlap::same_elements : Overlap::other;
}

/// Visits each output that shares memory with another argument, with the positions of both among all the arguments.
/// The outputs are sorted by address, since a training step may have thousands of both.
inline void for_each_overlap(const Arguments& arguments, core::FunctionRef<void(int, int, Overlap)> visit) {
  struct Stretch {
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;
    int position = 0;
  };
  const auto may_overlap = [&](int position) {
    const core::Array* array = arguments[position];
    return array != nullptr && array->data != nullptr && array->constant_id == 0;
  };
  const auto stretch_of = [&](int position) {
    const auto address = reinterpret_cast<std::uintptr_t>(arguments[position]->data);
    const auto [begin, end] = footprint(*arguments[position]);
    return Stretch{address + begin, address + end, position};
  };
  const auto count = static_cast<int>(arguments.size());
  core::SmallArray<Stretch> outputs(arguments.outputs.size());
  Stretch* const first = outputs.span().data();
  Stretch* last = first;
  for (auto position = static_cast<int>(arguments.inputs.size()); position < count; ++position) {
    if (may_overlap(position)) *last++ = stretch_of(position);
  }
  if (first == last) return;
  std::sort(first, last, [](const Stretch& a, const Stretch& b) { return a.begin < b.begin; });
  // From here on, an output's end is the furthest of those up to it.
  for (Stretch* output = first + 1; output != last; ++output) output->end = std::max(output->end, output[-1].end);

  for (int position = 0; position < count; ++position) {
    if (!may_overlap(position)) continue;
    const Stretch other = stretch_of(position);
    const Stretch* output = std::partition_point(first, last, [&](const Stretch& x) { return x.end <= other.begin; });
    for (; output != last && output->begin < other.end; ++output) {
      if (output->position == position) continue;
      const Overlap overlap = overlap_of(*arguments[output->position], *arguments[position]);
      if (overlap != Overlap::none) visit(output->position, position, overlap);
    }
  }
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
