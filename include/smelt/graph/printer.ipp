#pragma once

#include "smelt/core/join.hpp"
#include "smelt/graph/printer.hpp"

namespace smelt::graph {

SMELT_INLINE std::string to_string(const Mask& mask) {
  core::Vector<std::string> conditions;
  for (const Index& condition : mask.conditions()) conditions.push_back(to_string(condition) + " >= 0");
  return mask.always() ? "true" : core::format("{}", fmt::join(conditions, " and "));
}

/// The primitive, and those of its attributes that come before the operands.
inline std::string heading_of(const Node& node) {
  switch (node.primitive) {
    case Primitive::input: return core::format("input {}", node.argument);
    case Primitive::scalar: return core::format("scalar {}", node.argument);
    case Primitive::literal: return to_string(node.number, node.dtype);
    case Primitive::iota: return "iota";
    case Primitive::map: return node.is_carried ? "carry" : name_of(node.op);
    case Primitive::reindex: return "reindex";
    case Primitive::reduce: return core::format("reduce {}", name_of(node.op));
    case Primitive::gather: return "gather";
    case Primitive::scatter: return core::format("scatter {} axis={}", name_of(node.op), node.axis);
    case Primitive::check: return "check";
    case Primitive::materialize: return is_barrier(node) ? core::format("barrier {} of", node.identity) : "materialize";
    case Primitive::random: return core::format("random stream={}", node.stream);
    case Primitive::loop:
      return core::format("loop steps={}{}", node.loop->steps, node.loop->is_reversed ? " reversed" : "");
    case Primitive::loop_result: return core::format("loop_result {} of", node.result);
    case Primitive::host_call: return "host_call";
    case Primitive::placeholder: return core::format("placeholder {} like", node.identity);
    case Primitive::custom_gradient: return "custom_gradient";
    case Primitive::dependent: return "dependent";
    case Primitive::recomputed: return "recomputed";
    case Primitive::bundle: return "bundle";
    case Primitive::nest: return "nest";
    case Primitive::nest_result: return core::format("nest_result {}", node.result);
  }
  return "";
}

inline std::string names_of(const core::Vector<NodeId>& nodes) {
  std::string text;
  for (const NodeId id : nodes) text += core::format(" %{}", id);
  return text;
}

/// What the body's inputs are in each step, and what it gives.
inline void print_roles(const Loop& loop, const std::string& indent, std::string& text) {
  for (const auto& [role, input, next, axis, start] : loop.operands) {
    if (role == Loop::Role::sliced)
      text += core::format("{}%{} is sliced along axis {}, from {}\n", indent, input, axis, start);
    if (role == Loop::Role::carried) text += core::format("{}%{} is carried, and becomes %{}\n", indent, input, next);
  }
  if (!loop.stacked.empty()) text += core::format("{}stacked:{}\n", indent, names_of(loop.stacked));
}

inline void print_nodes(const Graph& graph, const std::string& indent, std::string& text) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    text += core::format("{}%{} = {}{}", indent, id, heading_of(node), names_of(node.operands));
    core::Vector<std::string> indices;
    for (const Index& index : node.indices) indices.push_back(to_string(index));
    if (!indices.empty()) text += core::format("[{}]", fmt::join(indices, ", "));
    if (!node.mask.always())
      text += core::format(" if {} else {}", to_string(node.mask), to_string(node.number, node.dtype));
    text += core::format(" : {} {}{}{}\n", node.dtype, node.shape, node.origin.empty() ? "" : "    # ", node.origin);
    if (node.loop == nullptr) continue;
    print_nodes(node.loop->body, indent + "  ", text);
    print_roles(*node.loop, indent + "  ", text);
  }
}

SMELT_INLINE std::string to_string(const Graph& graph, const core::Vector<NodeId>& outputs) {
  std::string text = "graph:\n";
  print_nodes(graph, "  ", text);
  return text + core::format("  outputs:{}\n", names_of(outputs));
}

}  // namespace smelt::graph
