// What every loss does last.
#pragma once

#include "smelt/ops/pointwise.hpp"

namespace smelt {

/// How a loss combines its elements: not at all, or into a scalar. `batchmean` is the sum over the extent of axis 0.
enum class Reduction { none, mean, sum, batchmean };

namespace ops {

/// Combines `losses`, which should still be widened, and rounds the result to `dtype`. The mean of nothing is NaN.
inline Value reduce_loss(Value losses, Reduction reduction, DType dtype) {
  if (reduction == Reduction::none) return graph::cast(losses, dtype);
  const Value total = graph::reshape(graph::sum(losses, axes_from(losses, 0)), Shape{});
  if (reduction == Reduction::sum || losses.rank() == 0) return graph::cast(total, dtype);
  const std::int64_t count = reduction == Reduction::mean ? losses.shape().numel() : losses.shape()[0];
  return graph::cast(total / static_cast<double>(count), dtype);
}

}  // namespace ops
}  // namespace smelt
