// Concatenation, as masked reads of the parts.
#pragma once

#include <span>

#include "smelt/graph/reindex.hpp"

namespace smelt::graph {

/// Joins neighbours in pairs, and those in pairs, which makes a shallow tree. Its nodes are made level by level. Fusion
/// visits them in reverse, so a kernel takes as many whole levels as fit, and few kernels copy each element.
template <class Part, class Join>
Part join_in_pairs(core::Vector<Part> parts, const Join& join) {
  while (parts.size() > 1) {
    core::Vector<Part> joined;
    for (std::size_t i = 0; i < parts.size(); i += 2) {
      joined.push_back(i + 1 < parts.size() ? join(parts[i], parts[i + 1]) : parts[i]);
    }
    parts = std::move(joined);
  }
  return parts[0];
}

/// The parts differ in shape only along `axis`.
inline Value concatenate(std::span<const Value> parts, int axis) {
  return join_in_pairs(Values(parts.begin(), parts.end()), [&](Value left, Value right) {
    const std::int64_t seam = left.shape()[axis];
    const Shape shape = with_extent(left.shape(), axis, seam + right.shape()[axis]);
    Indices indices = own_axes(shape);
    const Value is_left = iota(left.graph(), shape, indices[axis]) < static_cast<double>(seam);
    const Value widened_left = reindex(left, shape, indices);
    indices[axis] = indices[axis] - seam;
    return where(is_left, widened_left, reindex(right, shape, indices));
  });
}

}  // namespace smelt::graph
