// The mean about which norms and variances are taken.
#pragma once

#include "smelt/graph/custom_gradient.hpp"
#include "smelt/graph/value.hpp"

namespace smelt::ops {

/// The mean along `axes`, which is exact where all the elements are equal. A norm divides by the deviation, so there
/// one rounding in a plain mean would turn zeros into ones.
///
/// It sums the differences from a pivot: the median of zero, the first element and the middle one. So a lone outlier is
/// never the pivot, and an offset that is common to the elements costs no precision.
inline graph::Value centre_of(graph::Value x, const core::Vector<int>& axes) {
  Shape shape = x.shape();
  graph::Indices first = graph::own_axes(shape);
  graph::Indices middle = first;
  for (const int axis : axes) {
    first[axis] = 0;
    middle[axis] = shape[axis] / 2;
    shape = graph::with_extent(shape, axis, 1);
  }
  if (shape == x.shape() || x.shape().numel() == 0) return graph::mean(x, axes);
  const graph::Value a = graph::reindex(x, shape, first);
  const graph::Value b = graph::reindex(x, shape, middle);
  const graph::Value pivot = graph::stop_gradient(clamp(x.literal(0), minimum(a, b), maximum(a, b)));
  return pivot + graph::mean(x - pivot, axes);
}

}  // namespace smelt::ops
