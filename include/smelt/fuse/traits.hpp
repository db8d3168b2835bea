// What fusion needs to know of each node about all that lies upstream of it.
#pragma once

#include "smelt/graph/graph.hpp"

namespace smelt::fuse {

struct Traits {
  bool is_output = false;
  bool is_contraction = false;
  /// Whether it is a reduction that needs a kernel to itself. A contraction has a schedule of its own, and a long sum
  /// must be free to split, to keep a machine busy.
  bool is_exclusive = false;
  /// The instructions that one element takes, if all that can be inlined is.
  std::int64_t cost = 0;
  /// A reduction of which this node is an epilogue, or -1. Computing the node twice would repeat that too.
  graph::NodeId reduction = -1;
  /// The latest contraction upstream, or -1. It tells at which point of a network the node can be computed.
  graph::NodeId latest_contraction = -1;
  /// Whether it is made from the results of a stored reduction, with no more elements than those.
  bool follows_stored = false;
  /// The instructions in which it is widened from bytes, and shifted or scaled by far smaller values; or 0.
  int dequantizing_steps = 0;
  /// Whether it is the same in every run.
  bool is_constant = false;
  /// Whether it is also worth computing once and keeping.
  bool is_foldable = false;
};

inline bool widens_narrow_float(const graph::Graph& graph, graph::NodeId id) {
  const graph::Node& node = graph[id];
  return node.primitive == graph::Primitive::map && node.op == graph::MapOp::cast && node.dtype == DType::f32 &&
         core::is_narrow_float(graph[node.operands[0]].dtype);
}

/// `stored` marks nodes that are known to be stored, so that what follows them is no epilogue.
core::Vector<Traits> find_traits(const graph::Graph& graph, const core::Vector<graph::NodeId>& outputs,
                                 const core::Vector<int>& constant_inputs, const core::Vector<int>& stored);

}  // namespace smelt::fuse

#ifndef SMELT_COMPILED
#include "smelt/fuse/traits.ipp"
#endif
