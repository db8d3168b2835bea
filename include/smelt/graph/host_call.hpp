// A call of a host function in the middle of a graph, as processes need to exchange values.
//
// Processes that build one expression for tensors of different sizes must make the same calls in the same order. So
// calls are made in the order of their nodes, two with different contexts are never merged, and in a graph that
// `calls_host` an empty tensor does not hide what it was made from.
#pragma once

#include "smelt/graph/graph.hpp"
#include "smelt/graph/value.hpp"

namespace smelt::graph {

/// The `parts`, which have one type, flattened and joined into a message that `function` has changed. `context` is an
/// i64 scalar. The gradient is the same call on the cotangents, which is right for a sum over processes.
Value call_host(HostFunction function, Value context, const Values& parts);
Value part_of(Value message, std::int64_t start, const Shape& shape);

}  // namespace smelt::graph

#ifndef SMELT_COMPILED
#include "smelt/graph/host_call.ipp"
#endif
