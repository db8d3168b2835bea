#pragma once

#include "smelt/core/half.hpp"
#include "smelt/graph/narrow_floats.hpp"
#include "smelt/graph/rewrite.hpp"

namespace smelt::graph {

class RoundingPlacer {
 public:
  /// A `Rewrite`.
  static core::Vector<NodeId> rewrite(const Graph& graph, const core::Vector<NodeId>& roots, Graph& result) {
    RoundingPlacer placer(graph, result);
    for (NodeId id = 0; id < graph.size(); ++id) placer.forms_[id].is_exact = placer.is_exact(graph[id]);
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

  static core::Number rounded(core::Number number, DType dtype) {
    const auto single = static_cast<float>(number.real);
    return {dtype == DType::f16 ? static_cast<float>(Float16(single)) : static_cast<float>(BFloat16(single)), 0};
  }

  /// Whether a node only moves, picks or negates elements, so that it may as well round before as after.
  static bool commutes_with_rounding(const Node& node) {
    if (node.primitive == Primitive::map || node.primitive == Primitive::reduce) {
      return node.op == MapOp::minimum || node.op == MapOp::maximum || node.op == MapOp::select ||
             node.op == MapOp::negate || node.op == MapOp::abs;
    }
    return node.primitive == Primitive::reindex || node.primitive == Primitive::gather ||
           node.primitive == Primitive::check;
  }

  bool is_exact(const Node& node) const {
    if (!is_narrow(node) || is_cast(node)) return true;
    if (node.primitive == Primitive::literal) return rounded(node.number, node.dtype).bits() == node.number.bits();
    if (!commutes_with_rounding(node)) {
      return node.primitive != Primitive::scalar && node.primitive != Primitive::map &&
             node.primitive != Primitive::reduce;
    }
    bool are_exact = true;
    for (const NodeId operand : node.operands) are_exact = are_exact && forms_[operand].is_exact;
    return are_exact;
  }

  /// The narrow float that a node widens and rounds again, as a comparison's operand is; or -1.
  NodeId rounded_by(const Node& node) const {
    if (!is_narrow(node) || !is_cast(node)) return -1;
    const Node& wide = graph_[node.operands[0]];
    const bool widens = is_cast(wide) && wide.dtype == DType::f32 && graph_[wide.operands[0]].dtype == node.dtype;
    return widens ? wide.operands[0] : -1;
  }

  /// Whether a sum of products uses a factor's elements for several results. Tensor cores need such factors narrow, so
  /// they are rounded on every device and at every size.
  bool rounds_factors(const Node& sum) const {
    if (sum.primitive != Primitive::reduce || !is_narrow(sum) || !sums_products(graph_, sum)) return false;
    bool is_reused = false;
    for (const NodeId factor : graph_[sum.operands[0]].operands) {
      if (graph_[factor].shape.numel() == 1) return false;
      is_reused = is_reused || is_repeated_along(graph_[factor].shape, sum.shape);
    }
    return is_reused;
  }

  /// Whether a node is computed in f32, and then rounded for the readers that want it narrow.
  bool is_computed_wide(NodeId id) const {
    return !forms_[id].is_exact && (forms_[id].wants_wide || !commutes_with_rounding(graph_[id]));
  }

  /// A view is free, so it is taken again of the rounded elements. Its readers then load narrow floats.
  bool is_computed_in_own_type(NodeId id) const {
    const Primitive primitive = graph_[id].primitive;
    if (primitive == Primitive::input) return true;
    if (forms_[id].is_exact) return forms_[id].wants_own || forms_[id].wants_wide;
    return forms_[id].wants_own && (!is_computed_wide(id) || primitive == Primitive::reindex);
  }

  Form form_read_by(const Node& reader, NodeId operand) const {
    return is_cast(reader) && !forms_[operand].is_exact ? Form::wide : Form::own;
  }

  void want(NodeId id, Form form) {
    (form == Form::wide && is_narrow(graph_[id]) ? forms_[id].wants_wide : forms_[id].wants_own) = true;
  }

  void want_operands(NodeId id) {
    const Node& node = graph_[id];
    if (!forms_[id].wants_own && !forms_[id].wants_wide) return;
    if (rounded_by(node) >= 0) return want(rounded_by(node), Form::own);
    if (rounds_factors(node)) {
      for (const NodeId factor : graph_[node.operands[0]].operands) want(factor, Form::own);
      return;
    }
    for (const NodeId operand : node.operands) {
      if (is_computed_wide(id)) want(operand, Form::wide);
      if (is_computed_in_own_type(id)) want(operand, form_read_by(node, operand));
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

  /// A copy of `node` in `dtype`. Its padding is an element like any other.
  NodeId add_as(DType dtype, Node node, core::FunctionRef<NodeId(NodeId)> operand_for) {
    if (node.primitive == Primitive::reindex && is_narrow(node)) node.number = rounded(node.number, node.dtype);
    if (node.loop != nullptr) node.loop = rewritten(*node.loop, rewrite);
    node.dtype = dtype;
    return add_copy(result_, std::move(node), operand_for);
  }

  NodeId add_wide(const Node& node) {
    if (!rounds_factors(node)) return add_as(DType::f32, node, [&](NodeId id) { return form_of(id, Form::wide); });
    const NodeId products =
        add_as(DType::f32, graph_[node.operands[0]], [&](NodeId factor) { return widened(forms_[factor].own); });
    return add_as(DType::f32, node, [&](NodeId) { return products; });
  }

  NodeId add_rounding(const Node& node, NodeId wide) {
    if (node.primitive == Primitive::literal)
      return literal(result_, node.dtype, rounded(node.number, node.dtype)).id();
    const Node cast{.primitive = Primitive::map,
                    .shape = node.shape,
                    .operands = {wide},
                    .origin = node.origin,
                    .provenance = node.provenance};
    return add_as(node.dtype, cast, [](NodeId id) { return id; });
  }

  void add_forms(NodeId id) {
    const Node& node = graph_[id];
    Forms& forms = forms_[id];
    if (is_computed_wide(id) && (forms.wants_own || forms.wants_wide)) forms.wide = add_wide(node);
    if (!is_computed_in_own_type(id)) {
      if (forms.wants_own) forms.own = add_rounding(node, forms.wide);
    } else if (const NodeId source = rounded_by(node); source >= 0) {
      forms.own = forms_[source].own;
    } else if (is_cast(node) && node.dtype == DType::f32 && !forms_[node.operands[0]].is_exact) {
      forms.own = forms_[node.operands[0]].wide;
    } else {
      forms.own =
          add_as(node.dtype, node, [&](NodeId operand) { return form_of(operand, form_read_by(node, operand)); });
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
  if (has_narrow_floats(graph)) rewrite_graph(graph, roots, RoundingPlacer::rewrite);
}

}  // namespace smelt::graph
