// Positions along an axis, as data.
#pragma once

#include "smelt/graph/indexing.hpp"
#include "smelt/graph/reindex.hpp"

namespace smelt::ops {

/// 0, 1, ... along `axis` of a tensor of `shape`, as an i64 that broadcasts against it.
inline graph::Value positions_along(graph::Graph& graph, const Shape& shape, int axis) {
  return graph::iota(graph, shape, graph::Variable{axis, shape[axis]});
}

inline graph::Value positions_along(graph::Value x, int axis) { return positions_along(x.graph(), x.shape(), axis); }

/// `x` as i64, raising the index fault unless all of it is in [0, end).
inline graph::Value checked_below(graph::Value x, std::int64_t end) {
  return graph::require(cast(x, DType::i64), graph::is_within(x, end));
}

}  // namespace smelt::ops
