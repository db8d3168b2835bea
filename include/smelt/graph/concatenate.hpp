// Concatenation, as masked reads of the parts.
#pragma once

#include <span>

#include "smelt/graph/reindex.hpp"

namespace smelt::graph {

/// The parts differ in shape only along `axis`. Neighbours are joined in pairs, so that many parts make a shallow tree,
/// which fusion can cut between kernels.
inline Value concatenate(std::span<const Value> parts, int axis) {
  if (parts.size() == 1) return parts[0];
  const Value left = concatenate(parts.first(parts.size() / 2), axis);
  const Value right = concatenate(parts.subspan(parts.size() / 2), axis);
  const std::int64_t seam = left.shape()[axis];
  const Shape shape = with_extent(left.shape(), axis, seam + right.shape()[axis]);
  Indices indices = own_axes(shape);
  const Value is_left = iota(left.graph(), shape, indices[axis]) < static_cast<double>(seam);
  const Value widened_left = reindex(left, shape, indices);
  indices[axis] = indices[axis] - seam;
  return where(is_left, widened_left, reindex(right, shape, indices));
}

}  // namespace smelt::graph
