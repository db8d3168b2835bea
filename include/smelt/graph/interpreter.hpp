// The meaning of a graph: one node at a time, one element at a time, with the C library's mathematics.
// It is the reference against which compiled code is tested, and is never used to run a program.
#pragma once

#include "smelt/core/array.hpp"
#include "smelt/graph/graph.hpp"

namespace smelt::graph {

/// The row-major elements of the node `result`.
core::Vector<core::Number> interpret(const Graph& graph, NodeId result, const core::Vector<core::ArrayHandle>& inputs,
                                     const core::Vector<core::Number>& scalars);

/// Interprets the whole graph. After each node, in a loop's body too, `visit` gets the graph and the elements of its
/// nodes so far, and may change the last ones.
Tensors interpret_all(const Graph& graph, const core::Vector<core::ArrayHandle>& inputs,
                      const core::Vector<core::Number>& scalars, core::FunctionRef<void(const Graph&, Tensors&)> visit);

}  // namespace smelt::graph

#ifndef SMELT_COMPILED
#include "smelt/graph/interpreter.ipp"
#endif
