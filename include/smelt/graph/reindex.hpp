// The primitives that take index expressions. Variable i in them is the position along axis i of the result.
#pragma once

#include "smelt/graph/graph.hpp"
#include "smelt/graph/value.hpp"

namespace smelt::graph {

/// A tensor of `shape` that reads `x` at `indices`. It holds `fill` where they fall outside `x` or `mask` fails.
Value reindex(Value x, const Shape& shape, const Indices& indices, core::Number fill = {}, const Mask& mask = {});

/// The value of `index` as an i64 that broadcasts to `shape`.
Value iota(Graph& graph, const Shape& shape, const Index& index);

inline void require_whole_tensor(Value x) {
  if (x.is_element()) core::fail("{}: needs a whole tensor, but got an element in index notation", x.caller());
}

/// `value`, in place of something that would have read `skipped` but for an empty axis. The host calls behind
/// those are still made, in the backward pass too.
Value in_place_of(Value value, const Values& skipped);

/// `sum`, for which a schedule may take at most `workspace_bytes` to pack operands or to keep partial sums.
Value sum_within(Value x, const core::Vector<int>& axes, std::int64_t workspace_bytes);

/// `shape` with extent 1 at each axis that none of `indices` depends on.
Shape used_extents(const Shape& shape, const Indices& indices);

}  // namespace smelt::graph
