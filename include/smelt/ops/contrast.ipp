#pragma once

#include "smelt/graph/reindex.hpp"
#include "smelt/ops/contrast.hpp"
#include "smelt/ops/windows.hpp"

namespace smelt::ops {

/// `x` with a last axis added for `size` neighbours along `axis`, which are zero past its ends. An even size has one
/// more before than after.
inline Value neighbours_along(Value x, int axis, std::int64_t size) {
  std::vector<std::int64_t> extents = x.shape().extents();
  extents.push_back(size);
  const graph::Variables axes = graph::axes_of(extents);
  graph::Indices indices(axes.begin(), axes.end() - 1);
  indices[axis] = indices[axis] + axes.back() - size / 2;
  return graph::reindex(x, extents, indices);
}

SMELT_INLINE Value LocalResponseNorm::lower(Value x) const {
  require_axes(x, 2);
  const Value near = widen(neighbours_along(x, 1, at_least(x, "size", size, 1)));
  const Value energy = graph::reshape(graph::sum(near * near, {x.rank()}), x.shape());
  const Value base = energy * (options.alpha / static_cast<double>(size)) + options.k;
  // Two square roots cost a fifth of a power.
  const Value divisor = options.beta == 0.75 ? sqrt(base) * sqrt(sqrt(base)) : map(MapOp::pow, base, options.beta);
  return graph::cast(widen(x) / divisor, x.dtype());
}

SMELT_INLINE Value SubtractiveNorm::lower(Value x, std::optional<Value> kernel) {
  require_spatial(x, 2);
  const Value wide = widen(x);
  Value weights = kernel ? widen(*kernel) : broadcast_to(wide.literal(1), {9, 9});
  if (weights.rank() == 1) weights = graph::unsqueeze(weights, 1) * weights;
  if (weights.rank() != 2 || weights.shape()[0] % 2 == 0 || weights.shape()[1] % 2 == 0) {
    core::fail("subtractive_norm: the kernel {} must have one or two axes, of odd extents",
               kernel.value_or(weights).shape());
  }
  const auto weighted_sum = [&](Value image) {
    const int rank = image.rank();
    const Value near =
        neighbours_along(neighbours_along(image, rank - 2, weights.shape()[0]), rank - 1, weights.shape()[1]);
    return graph::reshape(graph::sum(near * weights, {rank, rank + 1}), image.shape());
  };
  const Value cover = weighted_sum(broadcast_to(wide.literal(1), {x.shape()[-2], x.shape()[-1]}));
  return graph::cast(wide - weighted_sum(graph::mean(wide, {x.rank() - 3})) / cover, x.dtype());
}

SMELT_INLINE Value TotalVariation::lower(Value x, Value strength) {
  require_axes(x, 2);
  std::vector<std::int64_t> extents = x.shape().extents();
  for (const int axis : {x.rank() - 2, x.rank() - 1}) extents[axis] -= extents[axis] > 0 ? 1 : 0;
  const graph::Variables axes = graph::axes_of(extents);
  const auto moved = [&](std::int64_t rows, std::int64_t columns) {
    graph::Indices indices(axes.begin(), axes.end());
    indices[x.rank() - 2] = indices[x.rank() - 2] + rows;
    indices.back() = indices.back() + columns;
    return widen(graph::reindex(x, extents, indices));
  };
  const Value right = moved(0, 1) - moved(0, 0);
  const Value down = moved(1, 0) - moved(0, 0);
  const Value total = graph::reshape(graph::sum(right * right + down * down, axes_from(x, 0)), {});
  return graph::cast(total * strength * 0.5, x.dtype());
}

}  // namespace smelt::ops
