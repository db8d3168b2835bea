// The mean about which norms and variances are taken.
#pragma once

#include "smelt/graph/custom_gradient.hpp"
#include "smelt/graph/value.hpp"

namespace smelt::ops {

/// The mean along `axes`, which is exact where all the elements are equal. A norm divides by the deviation, so there
/// one rounding in a plain mean would turn zeros into ones.
///
/// It sums the differences from a pivot: the median of zero and two elements, which lie at no corner and no centre. So
/// a lone outlier is never the pivot, and an offset that is common to the elements costs no precision.
inline graph::Value centre_of(graph::Value x, const core::Vector<int>& axes) {
  Shape shape = x.shape();
  graph::Indices first = graph::own_axes(shape);
  graph::Indices second = first;
  for (const int axis : axes) {
    first[axis] = shape[axis] * 2 / 7;
    second[axis] = shape[axis] * 5 / 7;
    shape = graph::with_extent(shape, axis, 1);
  }
  if (shape == x.shape() || x.shape().numel() == 0) return graph::mean(x, axes);
  const graph::Value a = graph::reindex(x, shape, first);
  const graph::Value b = graph::reindex(x, shape, second);
  const graph::Value median = clamp(x.literal(0), minimum(a, b), maximum(a, b));
  const graph::Value pivot = graph::stop_gradient(where(map(graph::MapOp::abs, median) < __builtin_inf(), median, 0));
  return pivot + graph::mean(x - pivot, axes);
}

}  // namespace smelt::ops
