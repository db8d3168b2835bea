#pragma once

#include <algorithm>

#include "smelt/graph/rewrite.hpp"

namespace smelt::graph {

SMELT_INLINE Value placeholder(Value like, int slot) {
  const NodeId id = like.graph().add({.primitive = Primitive::placeholder,
                                      .dtype = like.dtype(),
                                      .shape = like.shape(),
                                      .operands = {like.id()},
                                      .slot = slot});
  return {like.graph(), id, like.is_element()};
}

SMELT_INLINE NodeId add_copy(Graph& graph, Node node, core::FunctionRef<NodeId(NodeId)> copy_of) {
  const std::string_view caller = graph.current_operator();
  for (NodeId& operand : node.operands) operand = copy_of(operand);
  graph.set_current_operator(node.origin);
  const NodeId id = graph.add(std::move(node));
  graph.set_current_operator(caller);
  return id;
}

SMELT_INLINE Values substitute(const Values& roots, const Values& from, const Values& to) {
  if (roots.empty() || from.empty()) return roots;
  Graph& graph = roots[0].graph();
  NodeId first = graph.size();
  NodeId last = 0;
  for (const Value value : from) first = std::min(first, value.id());
  for (const Value root : roots) last = std::max(last, root.id());

  // No node before `first` changes, so the work is in proportion to the span from there.
  const int span = std::max(last - first + 1, 0);
  core::Vector<NodeId> becomes(span, -1);
  core::Vector<int> is_needed(span, 0);
  const auto need = [&](NodeId id) {
    if (id >= first) is_needed[id - first] = 1;
  };
  const auto current = [&](NodeId id) { return id >= first && becomes[id - first] >= 0 ? becomes[id - first] : id; };
  for (std::size_t i = 0; i < from.size(); ++i) {
    if (from[i].id() <= last) becomes[from[i].id() - first] = to[i].id();
  }
  for (const Value root : roots) need(root.id());
  for (NodeId id = last; id >= first; --id) {
    if (becomes[id - first] >= 0) is_needed[id - first] = 0;
    if (is_needed[id - first] == 0) continue;
    for (const NodeId operand : graph[id].operands) need(operand);
  }

  for (NodeId id = first; id <= last; ++id) {
    if (is_needed[id - first] != 0) becomes[id - first] = add_copy(graph, graph[id], current);
  }
  Values results;
  for (const Value root : roots) results.emplace_back(graph, current(root.id()), root.is_element());
  return results;
}

inline bool has_markers(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.primitive >= Primitive::placeholder || (node.loop != nullptr && has_markers(node.loop->body))) return true;
  }
  return false;
}

inline std::shared_ptr<const Loop> without_markers(const Loop& marked);

/// Copies the inputs and what `roots` need into `plain`, and says what became of each such node.
inline core::Vector<NodeId> copy_without_markers(const Graph& graph, const core::Vector<NodeId>& roots, Graph& plain) {
  core::Vector<int> is_needed(graph.size(), 0);
  for (const NodeId root : roots) is_needed[root] = 1;
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    if (node.primitive == Primitive::input) is_needed[id] = 1;
    if (is_needed[id] == 0) continue;
    if (node.primitive == Primitive::placeholder) {
      core::fail(
          "{}: the argument of its function has no value outside that function, so an update, such as a batch norm's "
          "in training, cannot read it either",
          node.origin);
    }
    for (const NodeId operand : node.operands) {
      is_needed[operand] = 1;
      if (node.primitive == Primitive::custom_gradient) break;
    }
  }

  core::Vector<NodeId> copy_of(graph.size(), -1);
  const auto copied = [&](NodeId id) { return copy_of[id]; };
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (is_needed[id] == 0) continue;
    Node node = graph[id];
    if (node.loop != nullptr) node.loop = without_markers(*node.loop);
    // Calls that only their markers told apart must not become one.
    if (node.primitive == Primitive::host_call) node.slot = id;
    const bool is_marker = node.primitive == Primitive::custom_gradient || node.primitive == Primitive::dependent;
    copy_of[id] = is_marker ? copy_of[node.operands[0]] : add_copy(plain, std::move(node), copied);
  }
  return copy_of;
}

inline std::shared_ptr<const Loop> without_markers(const Loop& marked) {
  const auto loop =
      std::make_shared<Loop>(Loop{{}, marked.steps, marked.is_reversed, marked.operands, marked.stacked, {}});
  core::Vector<NodeId> roots = marked.stacked;
  for (const Loop::Operand& operand : marked.operands) {
    if (operand.next >= 0) roots.push_back(operand.next);
  }
  const core::Vector<NodeId> copy_of = copy_without_markers(marked.body, roots, loop->body);
  for (NodeId& stacked : loop->stacked) stacked = copy_of[stacked];
  for (Loop::Operand& operand : loop->operands) {
    operand.input = copy_of[operand.input];
    if (operand.next >= 0) operand.next = copy_of[operand.next];
  }
  loop->key = key_of(*loop);
  return loop;
}

SMELT_INLINE void remove_markers(Graph& graph, Values& roots) {
  if (!has_markers(graph) && !graph.calls_host()) return;
  core::Vector<NodeId> ids;
  for (const Value root : roots) ids.push_back(root.id());
  Graph plain;
  const core::Vector<NodeId> copy_of = copy_without_markers(graph, ids, plain);
  graph = std::move(plain);
  for (Value& root : roots) root = {graph, copy_of[root.id()]};
}

}  // namespace smelt::graph
