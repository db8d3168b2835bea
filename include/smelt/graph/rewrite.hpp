// Rebuilds parts of a graph.
#pragma once

#include "smelt/graph/graph.hpp"
#include "smelt/graph/value.hpp"

namespace smelt::graph {

inline core::Vector<NodeId> ids_of(std::span<const Value> values) {
  core::Vector<NodeId> ids;
  for (const Value value : values) ids.push_back(value.id());
  return ids;
}

/// A stand-in for a value of the type and shape of `like`. Those with other identities differ. 0 is for
/// cotangents, and the others are for what a loop's step is given.
Value placeholder(Value like, int identity = 0);

/// `roots` as they would be with each of `to` in place of the one of `from`, whose type and shape it has.
Values substitute(const Values& roots, const Values& from, const Values& to);
/// The same, without looking behind the nodes for which `may_change` is false.
Values substitute(const Values& roots, const Values& from, const Values& to,
                  core::FunctionRef<bool(NodeId)> may_change);

/// Adds a node of another graph, or of this one, with `copy_of(operand)` for each operand.
NodeId add_copy(Graph& graph, Node node, core::FunctionRef<NodeId(NodeId)> copy_of);

/// Adds to `result` the inputs of `graph` and what `roots` need, in some new form. It says what became of each of
/// those.
using Rewrite =
    core::FunctionRef<core::Vector<NodeId>(const Graph& graph, const core::Vector<NodeId>& roots, Graph& result)>;

/// Replaces `graph`, and points `roots` into the new one.
void rewrite_graph(Graph& graph, Values& roots, Rewrite rewrite);
/// A loop with its body rewritten.
std::shared_ptr<const Loop> rewritten(const Loop& original, Rewrite rewrite);

/// A `Rewrite` that changes nothing, but leaves out the markers.
core::Vector<NodeId> copy_needed(const Graph& graph, const core::Vector<NodeId>& roots, Graph& plain);

/// If `graph` has markers, leaves in it only its inputs and what `roots` need without them, and points `roots` there.
void remove_markers(Graph& graph, Values& roots);

}  // namespace smelt::graph

#ifndef SMELT_COMPILED
#include "smelt/graph/rewrite.ipp"
#endif
