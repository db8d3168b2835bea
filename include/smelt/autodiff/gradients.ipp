#pragma once

#include "smelt/autodiff/contraction.hpp"
#include "smelt/autodiff/folds.hpp"
#include "smelt/autodiff/gradients.hpp"
#include "smelt/autodiff/loop.hpp"
#include "smelt/autodiff/pointwise.hpp"
#include "smelt/autodiff/recomputation.hpp"
#include "smelt/graph/host_call.hpp"

namespace smelt::autodiff {

/// Whether a rule's `share` is its cotangent times slopes, element by element. Any other may make something of a zero.
inline bool only_scales(Value share, Value cotangent) {
  const graph::Graph& graph = share.graph();
  for (NodeId id = share.id(); id != cotangent.id();) {
    const Node& node = graph[id];
    if (node.primitive != Primitive::map) return false;
    if (node.op == MapOp::select && node.operands[1] == share.literal(0).id()) {
      id = node.operands[2];
    } else if (node.op == MapOp::multiply || node.op == MapOp::divide) {
      id = node.operands[0];
    } else {
      return false;
    }
  }
  return true;
}

/// Whether a rule's `share` is zero or else its cotangent, as that of a branch is.
inline bool only_masks(Value share, Value cotangent) {
  const Node& node = share.graph()[share.id()];
  return node.primitive == Primitive::map && node.op == MapOp::select && node.operands[1] == share.literal(0).id() &&
         node.operands[2] == cotangent.id();
}

inline void propagate_custom(Cotangents& cotangents, const Node& node, const Cotangent& dy) {
  const Value placeholder = cotangents.operand(node, 1);
  for (int input = 2; input < std::ssize(node.operands); input += 2) {
    cotangents.add_branch(cotangents.operand(node, input), [&] {
      const Value rule = cotangents.operand(node, input + 1);
      if (rule.id() == placeholder.id()) return dy;
      const Value share = graph::substitute({rule}, {placeholder}, {dy.zeroed()})[0];
      if (only_masks(rule, placeholder)) {
        const Value is_cut = cotangents.operand(share.graph()[share.id()], 0);
        return Cotangent{share, dy.only_where(unless(is_cut)).taken, true};
      }
      return only_scales(rule, placeholder) ? dy.scaled(share) : Cotangent{share};
    });
  }
}

/// The share of a box of `x`.
inline Cotangent reindex_share(const Node& node, Value x, const Box& box, const Cotangent& dy) {
  Indices indices = node.indices;
  for (int axis = 0; axis < box.shape.rank(); ++axis) indices[axis] = indices[axis] - box.origin[axis];
  const auto transposed = [&](Value part) { return transpose_read(part, box.shape, indices, node.mask); };
  const Value share = transposed(dy.zeroed());
  // The condition of a window would take as much work as its cotangent, and that of a concatenation tells nothing.
  if (!dy.taken || node.shape.numel() > x.shape().numel()) return {share};
  return {share, transposed(broadcast_to(cast(*dy.taken, DType::f32), node.shape)) > 0, true};
}

inline void propagate_reindex(Cotangents& cotangents, const Node& node, Value x, const Cotangent& dy) {
  if (const std::optional<Box> box = slice_read(x.shape(), node.indices)) {
    return cotangents.add_patch(x, [&] { return Patch{*box, reindex_share(node, x, *box, dy)}; });
  }
  cotangents.add_branch(x, [&] { return reindex_share(node, x, whole_of(x.shape()), dy); });
}

inline void propagate_host_call(Cotangents& cotangents, const Node& node, Value dy) {
  const Value message = call_host(node.host_function, cotangents.operand(node, 0), {dy});
  std::int64_t start = 0;
  for (int position = 1; position < std::ssize(node.operands); ++position) {
    const Value part = cotangents.operand(node, position);
    cotangents.add(part, [&] { return part_of(message, start, part.shape()); });
    start += part.shape().numel();
  }
}

inline void propagate_dependent(Cotangents& cotangents, const Node& node, Value dy) {
  for (int position = 0; position < std::ssize(node.operands); ++position) {
    const Value x = cotangents.operand(node, position);
    cotangents.add(x, [&] { return position == 0 ? dy : in_place_of(x.literal(0), {dy}); });
  }
}

/// `reached` are those of the loop's results that have cotangents.
inline void propagate_loop(Cotangents& cotangents, NodeId loop, const core::Vector<NodeId>& reached) {
  const graph::Graph& graph = cotangents.graph();
  core::Vector<std::optional<Value>> results(graph[loop].operands.size() + graph[loop].loop->stacked.size());
  for (const NodeId id : reached) results[graph[id].result] = cotangents.of(id)->zeroed();
  LoopRule(cotangents, loop, results).propagate();
}

inline void propagate(Cotangents& cotangents, Value y, const Cotangent& dy) {
  const Node& node = y.graph()[y.id()];
  if (node.operands.empty()) return;
  const Value x = cotangents.operand(node, 0);
  switch (node.primitive) {
    case Primitive::map: return propagate_map(cotangents, node, y, dy);
    case Primitive::reindex: return propagate_reindex(cotangents, node, x, dy);
    case Primitive::reduce:
      if (sums_products(y.graph(), node)) return ContractionRule(cotangents, node, dy).propagate();
      return propagate_reduce(cotangents, node, y, dy);
    case Primitive::gather:
      return cotangents.add(x, [&] { return gather_share(node, x, cotangents.operand(node, 1), dy.zeroed()); });
    case Primitive::scatter: return propagate_scatter(cotangents, node, y, dy.zeroed());
    case Primitive::check:
    case Primitive::recomputed: return cotangents.add_branch(x, [&] { return dy; });
    case Primitive::materialize:
      return cotangents.add_branch(x, [&] { return Cotangent{materialize(dy.zeroed()), dy.taken, true}; });
    case Primitive::custom_gradient: return propagate_custom(cotangents, node, dy);
    case Primitive::host_call: return propagate_host_call(cotangents, node, dy.zeroed());
    case Primitive::dependent: return propagate_dependent(cotangents, node, dy.zeroed());
    default: core::fail("{}: it has no gradient", node.origin);
  }
}

SMELT_INLINE Values gradients(const Values& outputs, const Values& cotangents, const Values& variables) {
  if (variables.empty()) return {};
  graph::Graph& graph = variables[0].graph();
  const std::string_view caller = graph.current_operator();
  graph::Provenance provenance = graph.exchange_provenance({});
  const NodeId end = graph.size();
  Cotangents sums(graph, variables);
  core::Vector<core::Vector<NodeId>> reached_results(end);  // of each loop
  for (std::size_t i = 0; i < outputs.size(); ++i) sums.add(outputs[i], [&] { return cotangents[i]; });
  for (NodeId id = end - 1; id >= 0; --id) {
    // What is added here is known by the name of the operator whose gradient it is.
    graph.set_current_operator(graph[id].origin);
    graph.exchange_provenance({graph[id].provenance.label, graph[id].provenance.scope, true});
    if (!reached_results[id].empty()) propagate_loop(sums, id, reached_results[id]);
    sums.settle(id);
    if (!sums.of(id)) continue;
    if (graph[id].primitive == Primitive::loop_result) {
      reached_results[graph[id].operands[0]].push_back(id);
    } else {
      propagate(sums, {graph, id}, *sums.of(id));
    }
  }
  graph.set_current_operator(caller);
  graph.exchange_provenance(std::move(provenance));
  Values results;
  for (const Value variable : variables) {
    const std::optional<Cotangent>& sum = sums.of(variable.id());
    results.push_back(sum ? sum->zeroed() : zeros_like(variable));
  }
  Values seeds = outputs;
  seeds.insert(seeds.end(), cotangents.begin(), cotangents.end());
  return Recomputation::apply(results, graph::ids_of(seeds), end);
}

}  // namespace smelt::autodiff
