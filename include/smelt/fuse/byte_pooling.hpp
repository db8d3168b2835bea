// Keeps bytes as they are through the work that only picks among them:
//
//   max of dequantize(q)            =>      dequantize(max of q)
//   quantize(dequantize(q))         =>      q, if both have one scale and one zero point
//
// Both need a scale that is known to be positive, so it must be a literal. No result changes.
#pragma once

#include <algorithm>

#include "smelt/fuse/dequantized.hpp"

namespace smelt::fuse {

/// Whether each of a reduction's windows has a tap that is no padding. `view` is what it folds.
inline bool sees_input_everywhere(const graph::Node& view, const Shape& results) {
  constexpr std::int64_t most_tried = 1 << 16;
  const Variables axes = graph::axes_of(view.shape);
  graph::Indices left = view.mask.conditions();
  while (!left.empty()) {
    Variables moving = axes;
    core::erase_if(moving, [&](Variable axis) { return !left[0].depends_on(axis); });
    if (moving.empty() || moving.size() > 2 || graph::volume(moving) > most_tried) return false;
    const Variable tap = moving.back();
    const Variable row = moving.size() == 2 ? moving[0] : Variable{-1, 1};
    if (results[tap.id] != 1 || (row.id >= 0 && results[row.id] == 1)) return false;
    Mask own;
    for (const Index& condition : left) {
      if (condition.depends_on(tap)) own.require_nonnegative(condition);
    }
    core::erase_if(left, [&](const Index& condition) { return condition.depends_on(tap); });
    for (std::int64_t position = 0; position < row.extent; ++position) {
      std::int64_t tried = 0;
      while (tried < tap.extent && !own.substitute(Bindings(row, position).bind(tap, tried)).always()) ++tried;
      if (tried == tap.extent) return false;
    }
  }
  return true;
}

class BytePooling {
 public:
  using NodeId = graph::NodeId;
  using Value = graph::Value;

  /// Each node that `is_stored_changed` is read with the other sign.
  BytePooling(const graph::Graph& graph, Rewriter& copies, const core::Vector<int>& is_stored_changed)
      : graph_(graph), copies_(copies), is_stored_changed_(is_stored_changed) {}

  /// For each node in turn: what takes its place, if anything does.
  std::optional<Value> visit(NodeId id) {
    const graph::Node& node = graph_[id];
    if (node.primitive == graph::Primitive::reduce && node.op == MapOp::maximum && node.dtype == DType::f32)
      return pooled(id);
    const bool is_cast = node.primitive == graph::Primitive::map && node.op == MapOp::cast;
    return is_cast && core::is_byte(node.dtype) ? unchanged_bytes(node) : std::nullopt;
  }

 private:
  /// A node as bytes with a literal zero point and a literal scale, which neither overflows nor underflows.
  std::optional<Dequantized> plain_form(NodeId id) {
    core::Vector<NodeId> views;
    NodeId source = id;
    for (; graph_[source].primitive == graph::Primitive::reindex && graph_[source].mask.always();
         source = graph_[source].operands[0]) {
      views.push_back(source);
    }
    if (const auto pool = pools_.find(source); pool != pools_.end()) {
      Dequantized form = pool->second;
      for (; !views.empty(); views.pop_back()) form.bytes = copies_.on(graph_[views.back()], form.bytes);
      return form;
    }
    const core::Vector<NodeId> way = way_to_bytes(graph_, id);
    if (way.empty()) return std::nullopt;
    const std::optional<Dequantized> form = Dequantizer(graph_, copies_).run(way, is_stored_changed_[way.back()] != 0);
    const double scale = form && form->scale ? literal_in(*form->scale).value_or(core::Number()).real : 0;
    return scale > 0x1p-100 && scale < 0x1p100 && literal_in(form->zero) ? form : std::nullopt;
  }

  std::optional<Value> pooled(NodeId id) {
    const graph::Node& node = graph_[id];
    graph::Node view = graph_[node.operands[0]];
    if (view.primitive != graph::Primitive::reindex) return std::nullopt;
    std::optional<Dequantized> form = plain_form(view.operands[0]);
    if (!form) return std::nullopt;
    if (!view.mask.always()) {
      if (view.number.real != -__builtin_inf() || !sees_input_everywhere(view, node.shape)) return std::nullopt;
      view.number = core::Number::lowest(form->bytes.dtype());
    }
    form->bytes = copies_.on(node, copies_.on(view, form->bytes));
    pools_.emplace(id, *form);
    return (cast(form->bytes, DType::f32) - static_cast<double>(literal_in(form->zero)->integer)) * *form->scale;
  }

  /// A literal's value, through a cast.
  std::optional<double> number_in(NodeId id) const {
    const bool is_cast = graph_[id].primitive == graph::Primitive::map && graph_[id].op == MapOp::cast;
    const graph::Node& node =
        graph_[is_cast && core::is_byte(graph_[graph_[id].operands[0]].dtype) ? graph_[id].operands[0] : id];
    if (node.primitive != graph::Primitive::literal) return std::nullopt;
    return node.number.real + static_cast<double>(node.number.integer);
  }

  std::optional<Value> unchanged_bytes(const graph::Node& node) {
    const auto is_map = [](const graph::Node& each, MapOp op) {
      return each.primitive == graph::Primitive::map && each.op == op && each.dtype == DType::f32;
    };
    const graph::Node& whole = graph_[node.operands[0]];
    const bool is_shifted = is_map(whole, MapOp::add);
    const graph::Node& rounding = is_shifted ? graph_[whole.operands[0]] : whole;
    if (!is_map(rounding, MapOp::round) || !is_map(graph_[rounding.operands[0]], MapOp::divide)) return std::nullopt;
    const graph::Node& steps = graph_[rounding.operands[0]];
    std::optional<Dequantized> form = plain_form(steps.operands[0]);
    if (!form) return std::nullopt;
    if (form->bytes.dtype() != node.dtype)
      form = {with_other_sign(form->bytes), with_other_sign(form->zero), form->scale};
    const std::optional<double> zero = is_shifted ? number_in(whole.operands[1]) : 0;
    const bool is_same = number_in(steps.operands[1]) == literal_in(*form->scale)->real &&
                         zero == static_cast<double>(literal_in(form->zero)->integer);
    return is_same ? std::optional(form->bytes) : std::nullopt;
  }

  const graph::Graph& graph_;
  Rewriter& copies_;
  const core::Vector<int>& is_stored_changed_;
  std::unordered_map<NodeId, Dequantized> pools_;  // each maximum that is now one of bytes
};

}  // namespace smelt::fuse
