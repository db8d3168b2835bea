// A graph as text, for people:
//
//   %0 = input 0 : f32 [4, 8]
//   %1 = reduce maximum %0 : f32 [4, 1]    # softmax
#pragma once

#include <string>

#include "smelt/graph/graph.hpp"

namespace smelt::graph {

/// The body of a loop follows its node, indented.
std::string to_string(const Graph& graph, const core::Vector<NodeId>& outputs);

/// Its conditions, joined by "and".
std::string to_string(const Mask& mask);

}  // namespace smelt::graph

#ifndef SMELT_COMPILED
#include "smelt/graph/printer.ipp"
#endif
