#pragma once

#include <algorithm>
#include <unordered_set>

#include "smelt/core/host_elements.hpp"
#include "smelt/graph/narrow_floats.hpp"
#include "smelt/graph/rewrite.hpp"

namespace smelt::graph {

class RoundingPlacer {
 public:
  /// A `Rewrite`. In a loop's body, the inputs in `wide_inputs` arrive in f32.
  static core::Vector<NodeId> rewrite(const Graph& graph, const core::Vector<NodeId>& roots, Graph& result,
                                      const std::unordered_set<std::uint64_t>& wide_inputs) {
    RoundingPlacer placer(graph, result);
    for (NodeId id = 0; id < graph.size(); ++id) {
      const bool arrives_wide = graph[id].primitive == Primitive::input && wide_inputs.contains(graph[id].argument);
      placer.forms_[id].is_exact = !arrives_wide && placer.is_exact(graph[id]);
      if (graph[id].primitive == Primitive::input) placer.want(id, arrives_wide ? Form::wide : Form::own);
    }
    for (const NodeId root : roots) placer.want(root, Form::own);
    for (NodeId id = graph.size() - 1; id >= 0; --id) placer.want_operands(id);
    for (NodeId id = 0; id < graph.size(); ++id) placer.add_forms(id);
    core::Vector<NodeId> copies;
    for (const Forms& forms : placer.forms_) copies.push_back(forms.own);
    return copies;
  }

 private:
  /// How a reader takes a node: in the node's own type, or in f32 and unrounded. Only narrow floats have both.
  enum class Form : std::uint8_t { own, wide };

  struct Forms {
    bool is_exact = true;  // its type can represent each of its values
    bool wants_own = false;
    bool wants_wide = false;
    NodeId own = -1;
    NodeId wide = -1;
  };

  RoundingPlacer(const Graph& graph, Graph& result) : graph_(graph), result_(result), forms_(graph.size()) {}

  static bool is_narrow(const Node& node) { return core::is_narrow_float(node.dtype); }
  static bool is_cast(const Node& node) { return node.primitive == Primitive::map && node.op == MapOp::cast; }
  static bool is_carried(const Node& node) { return is_cast(node) && node.is_carried; }

  /// Whether a node only moves, picks or negates elements, so that it may as well round before as after.
  static bool commutes_with_rounding(const Node& node) {
    if (node.primitive == Primitive::map || node.primitive == Primitive::reduce) {
      return node.op == MapOp::minimum || node.op == MapOp::maximum || node.op == MapOp::select ||
             node.op == MapOp::negate || node.op == MapOp::abs;
    }
    return node.primitive == Primitive::reindex || node.primitive == Primitive::gather ||
           node.primitive == Primitive::check || is_barrier(node);
  }

  bool is_exact(const Node& node) const {
    if (!is_narrow(node) || is_cast(node)) return !is_carried(node);
    if (node.primitive == Primitive::literal)
      return core::rounded_to(node.dtype, node.number).bits() == node.number.bits();
    if (!commutes_with_rounding(node)) {
      return node.primitive != Primitive::scalar && node.primitive != Primitive::map &&
             node.primitive != Primitive::reduce;
    }
    return std::ranges::all_of(node.operands, [&](NodeId operand) { return forms_[operand].is_exact; });
  }

  /// The narrow float that a node widens and rounds again, as a factor is; or -1.
  NodeId rounded_by(const Node& node) const {
    if (!is_narrow(node) || !is_cast(node) || is_carried(node)) return -1;
    const Node& wide = graph_[node.operands[0]];
    const bool widens = is_cast(wide) && wide.dtype == DType::f32 && graph_[wide.operands[0]].dtype == node.dtype;
    return widens ? wide.operands[0] : -1;
  }

  /// Whether a node is computed in f32, and then rounded for the readers that want it narrow.
  bool is_computed_wide(NodeId id) const {
    return !forms_[id].is_exact && (forms_[id].wants_wide || !commutes_with_rounding(graph_[id]));
  }

  /// A view is free, so it is taken again of the rounded elements. Its readers then load narrow floats.
  bool is_computed_in_own_type(NodeId id) const {
    if (forms_[id].is_exact) return true;
    return forms_[id].wants_own && (!is_computed_wide(id) || graph_[id].primitive == Primitive::reindex);
  }

  /// For a reader that is computed in its own type. What a loop carries keeps its type from step to step.
  Form form_read_by(const Node& reader, std::size_t position) const {
    const bool takes_wide =
        is_cast(reader) || (reader.loop != nullptr && reader.loop->operands[position].role != Loop::Role::carried);
    return takes_wide && !forms_[reader.operands[position]].is_exact ? Form::wide : Form::own;
  }

  void want(NodeId id, Form form) {
    (form == Form::wide && is_narrow(graph_[id]) ? forms_[id].wants_wide : forms_[id].wants_own) = true;
  }

  void want_operands(NodeId id) {
    const Node& node = graph_[id];
    if (!forms_[id].wants_own && !forms_[id].wants_wide) return;
    if (rounded_by(node) >= 0) return want(rounded_by(node), Form::own);
    for (std::size_t position = 0; position < node.operands.size(); ++position) {
      if (is_computed_wide(id)) want(node.operands[position], Form::wide);
      if (is_computed_in_own_type(id)) want(node.operands[position], form_read_by(node, position));
    }
  }

  /// It belongs to no operator, since any number of them may share it.
  NodeId widened(NodeId narrow) {
    const Node& node = result_[narrow];
    if (node.primitive == Primitive::literal) return literal(result_, DType::f32, node.number).id();
    return widen(Value(result_, narrow)).id();
  }

  NodeId form_of(NodeId id, Form form) {
    if (form == Form::own || !is_narrow(graph_[id])) return forms_[id].own;
    return forms_[id].is_exact ? widened(forms_[id].own) : forms_[id].wide;
  }

  /// Adds `node` in `dtype`. Its operands are the new graph's already, and its padding is an element like any other.
  NodeId add_as(DType dtype, Node node) {
    if (node.primitive == Primitive::reindex && is_narrow(node))
      node.number = core::rounded_to(node.dtype, node.number);
    node.dtype = dtype;
    return add_copy(result_, std::move(node), [](NodeId id) { return id; });
  }

  NodeId add_wide(Node node) {
    for (NodeId& operand : node.operands) operand = form_of(operand, Form::wide);
    return is_carried(node) ? node.operands[0] : add_as(DType::f32, std::move(node));
  }

  NodeId add_in_own_type(const Node& node) {
    Node copy = node;
    std::unordered_set<std::uint64_t> wide_operands;
    for (std::size_t position = 0; position < node.operands.size(); ++position) {
      const Form form = form_read_by(node, position);
      copy.operands[position] = form_of(node.operands[position], form);
      if (form == Form::wide) wide_operands.insert(position);
    }
    if (is_cast(node) && node.dtype == DType::f32 && wide_operands.contains(0)) return copy.operands[0];
    if (node.loop != nullptr) {
      copy.loop = rewritten(*node.loop, [&](const Graph& body, const core::Vector<NodeId>& roots, Graph& result) {
        return rewrite(body, roots, result, wide_operands);
      });
    }
    return add_as(node.dtype, std::move(copy));
  }

  NodeId add_rounding(const Node& node, NodeId wide) {
    if (node.primitive == Primitive::literal)
      return literal(result_, node.dtype, core::rounded_to(node.dtype, node.number)).id();
    const Node cast{.primitive = Primitive::map,
                    .shape = node.shape,
                    .operands = {wide},
                    .origin = node.origin,
                    .provenance = node.provenance};
    return add_as(node.dtype, cast);
  }

  void add_forms(NodeId id) {
    const Node& node = graph_[id];
    Forms& forms = forms_[id];
    if (!forms.wants_own && !forms.wants_wide) return;
    if (is_computed_wide(id)) forms.wide = add_wide(node);
    if (is_computed_in_own_type(id)) {
      forms.own = rounded_by(node) >= 0 ? forms_[rounded_by(node)].own : add_in_own_type(node);
    } else if (forms.wants_own) {
      forms.own = add_rounding(node, forms.wide);
    }
  }

  const Graph& graph_;
  Graph& result_;
  core::Vector<Forms> forms_;
};

inline bool has_narrow_floats(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (core::is_narrow_float(node.dtype) || (node.loop != nullptr && has_narrow_floats(node.loop->body))) return true;
  }
  return false;
}

SMELT_INLINE void make_roundings_explicit(Graph& graph, Values& roots) {
  if (!has_narrow_floats(graph)) return;
  rewrite_graph(graph, roots, [](const Graph& old, const core::Vector<NodeId>& ids, Graph& result) {
    return RoundingPlacer::rewrite(old, ids, result, {});
  });
}

}  // namespace smelt::graph
