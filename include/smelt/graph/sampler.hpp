// The reference interpreter for graphs that are too large to interpret whole: it computes chosen elements, and of each
// node only what those need. It recurses, so it is for an operator and not for a network.
#pragma once

#include "smelt/core/array.hpp"
#include "smelt/graph/graph.hpp"

namespace smelt::graph {

/// In elements computed, of any node.
struct Effort {
  std::int64_t enough = 0;  // beyond it, no more results are begun
  std::int64_t most = 0;    // beyond it, the one under way is given up
};

/// The elements of `result` at the row-major `positions`, or at as many of the first ones as `effort` allows.
core::Vector<core::Number> interpret_at(const Graph& graph, NodeId result, std::span<const std::int64_t> positions,
                                        const core::Vector<core::ArrayHandle>& inputs,
                                        const core::Vector<core::Number>& scalars, const Effort& effort);

}  // namespace smelt::graph

#ifndef SMELT_COMPILED
#include "smelt/graph/sampler.ipp"
#endif
