// Where the elements of a buffer lie. A layout is an index: the offset of the element at variables 0, 1, ...
#pragma once

#include <algorithm>

#include "smelt/core/sort.hpp"
#include "smelt/fuse/contraction.hpp"
#include "smelt/graph/graph.hpp"

namespace smelt::fuse {

inline Index strided_layout(const Shape& shape, const Strides& strides) {
  Index offset;
  for (const Variable axis : graph::axes_of(shape)) offset = offset + axis * strides[axis.id];
  return offset;
}

/// The layout for an intermediate result of a kernel whose stores are still row-major positions in `shape`.
/// The buffer has the extents of `whole`.
///
/// It puts innermost the axis that the kernel produces in vectors. So a convolution leaves its channels last, and what
/// follows it keeps them there, with no kernel that only converts.
inline Index natural_layout(const Kernel& kernel, const Shape& shape, const Shape& whole) {
  Variables candidates = kernel.outer;
  if (const auto contraction = find_contraction(kernel)) {
    // The phases of a transposed convolution are columns too, but the lanes take the longest axis.
    candidates = contraction->n;
    core::sort_by(candidates, [](Variable axis) { return axis.extent; });
  } else {
    const Stage& last = kernel.stages.back();
    for (const Variable axis : last.axes) candidates.push_back(axis);
    const Term* largest = kernel.largest_load(kernel.needed_by(last.axes.empty() ? kernel.stages[0] : last));
    core::erase_if(candidates, [&](Variable axis) { return largest == nullptr || largest->index.stride(axis) != 1; });
  }

  Variables order = graph::axes_of(whole);
  if (candidates.empty()) return flatten(order);
  const std::int64_t step = first_step(kernel.stages.back().stores[0].offset, candidates.back());
  const Strides strides = core::contiguous_strides(shape);
  auto fastest = order.begin();
  while (strides[fastest->id] > step) ++fastest;
  std::rotate(fastest, fastest + 1, order.end());
  return flatten(order);
}

}  // namespace smelt::fuse
