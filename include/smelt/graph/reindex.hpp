// The primitives that take index expressions. Variable i in them is the position along axis i of the result.
#pragma once

#include "smelt/graph/graph.hpp"
#include "smelt/graph/value.hpp"

namespace smelt::graph {

/// A tensor of `shape` that reads `x` at `indices`. It holds `fill` where they fall outside `x` or `mask` fails.
Value reindex(Value x, const Shape& shape, const Indices& indices, core::Number fill = {}, const Mask& mask = {});

/// The value of `index` as an i64 that broadcasts to `shape`.
Value iota(Graph& graph, const Shape& shape, const Index& index);

/// `shape` with extent 1 at each axis that none of `indices` depends on.
Shape used_extents(const Shape& shape, const Indices& indices);

}  // namespace smelt::graph
