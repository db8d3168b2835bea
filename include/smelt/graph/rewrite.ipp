#pragma once

#include <algorithm>

#include "smelt/graph/rewrite.hpp"

namespace smelt::graph {

SMELT_INLINE Value placeholder(Value like, int identity) {
  const NodeId id = like.graph().add({.primitive = Primitive::placeholder,
                                      .dtype = like.dtype(),
                                      .shape = like.shape(),
                                      .operands = {like.id()},
                                      .identity = identity});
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
  NodeId first = INT32_MAX;
  for (const Value value : from) first = std::min(first, value.id());
  return substitute(roots, from, to, [&](NodeId id) { return id >= first; });
}

SMELT_INLINE Values substitute(const Values& roots, const Values& from, const Values& to,
                               core::FunctionRef<bool(NodeId)> may_change) {
  if (roots.empty()) return roots;
  Graph& graph = roots[0].graph();
  NodeMap becomes;
  for (std::size_t i = 0; i < from.size(); ++i) becomes[from[i].id()] = to[i].id();
  core::Vector<NodeId> remade;
  walk_back(graph, ids_of(roots), [&](NodeId id) {
    if (!may_change(id) || becomes.contains(id)) return false;
    remade.push_back(id);
    return true;
  });
  const auto current = [&](NodeId id) { return becomes.contains(id) ? becomes[id] : id; };
  for (; !remade.empty(); remade.pop_back()) becomes[remade.back()] = add_copy(graph, graph[remade.back()], current);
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

inline constexpr auto copying_needed = [](const Graph& graph, const core::Vector<NodeId>& roots, Graph& plain) {
  return copy_needed(graph, roots, plain);
};

SMELT_INLINE core::Vector<NodeId> copy_needed(const Graph& graph, const core::Vector<NodeId>& roots, Graph& plain) {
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
      if (node.primitive == Primitive::custom_gradient || node.primitive == Primitive::recomputed) break;
    }
  }

  core::Vector<NodeId> copy_of(graph.size(), -1);
  const auto copied = [&](NodeId id) { return copy_of[id]; };
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (is_needed[id] == 0) continue;
    Node node = graph[id];
    if (node.loop != nullptr) node.loop = rewritten(*node.loop, copying_needed);
    // Calls that only their markers told apart must not become one.
    if (node.primitive == Primitive::host_call) node.identity = id;
    const bool is_marker = node.primitive == Primitive::custom_gradient || node.primitive == Primitive::dependent ||
                           node.primitive == Primitive::recomputed;
    copy_of[id] = is_marker ? copy_of[node.operands[0]] : add_copy(plain, std::move(node), copied);
  }
  return copy_of;
}

SMELT_INLINE std::shared_ptr<const Loop> rewritten(const Loop& original, Rewrite rewrite) {
  const auto loop =
      std::make_shared<Loop>(Loop{{}, original.steps, original.is_reversed, original.operands, original.stacked, {}});
  core::Vector<NodeId> roots = original.stacked;
  for (const Loop::Operand& operand : original.operands) {
    if (operand.next >= 0) roots.push_back(operand.next);
  }
  const core::Vector<NodeId> copy_of = rewrite(original.body, roots, loop->body);
  for (NodeId& stacked : loop->stacked) stacked = copy_of[stacked];
  for (Loop::Operand& operand : loop->operands) {
    if (operand.next >= 0) operand.next = copy_of[operand.next];
  }
  for (NodeId id = 0; id < loop->body.size(); ++id) {
    if (loop->body[id].primitive == Primitive::input) loop->operands[loop->body[id].argument].input = id;
  }
  loop->key = key_of(*loop);
  return loop;
}

SMELT_INLINE void rewrite_graph(Graph& graph, Values& roots, Rewrite rewrite) {
  Graph result;
  const core::Vector<NodeId> copy_of = rewrite(graph, ids_of(roots), result);
  graph = std::move(result);
  for (Value& root : roots) root = {graph, copy_of[root.id()]};
}

SMELT_INLINE void remove_markers(Graph& graph, Values& roots) {
  if (has_markers(graph) || graph.calls_host()) rewrite_graph(graph, roots, copying_needed);
}

}  // namespace smelt::graph
