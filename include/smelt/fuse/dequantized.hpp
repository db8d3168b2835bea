// Sees a value as (bytes - zero) * scale, through any views, from the nodes alone.
#pragma once

#include "smelt/fuse/rewriter.hpp"
#include "smelt/graph/reindex.hpp"

namespace smelt::fuse {

/// The nodes from a value down to the bytes that it is made from, those last. Empty if it is made otherwise.
inline core::Vector<graph::NodeId> way_to_bytes(const graph::Graph& graph, graph::NodeId id) {
  constexpr std::size_t longest = 16;
  core::Vector<graph::NodeId> way(1, id);
  while (!core::is_byte(graph[way.back()].dtype)) {
    const graph::Node& node = graph[way.back()];
    const bool is_step = node.primitive == graph::Primitive::map
                             ? node.op == MapOp::cast || node.op == MapOp::subtract || node.op == MapOp::multiply
                             : node.primitive == graph::Primitive::reindex && node.number.bits() == 0;
    if (!is_step || (node.dtype != DType::f32 && node.dtype != DType::i32) || way.size() == longest) return {};
    const auto elements = [&](graph::NodeId operand) { return graph[operand].shape.numel(); };
    way.push_back(node.op == MapOp::multiply ? std::ranges::max(node.operands, {}, elements) : node.operands[0]);
  }
  return way;
}

inline std::optional<core::Number> literal_in(graph::Value value) {
  const graph::Node& node = value.graph()[value.id()];
  return node.primitive == graph::Primitive::literal ? std::optional(node.number) : std::nullopt;
}

/// An i8 as the u8 that is 128 more, or the other way round.
inline graph::Value with_other_sign(graph::Value bytes) {
  const bool is_signed = bytes.dtype() == DType::i8;
  const DType other = is_signed ? DType::u8 : DType::i8;
  // Twice is no change.
  const graph::Graph& graph = bytes.graph();
  const graph::Node& node = graph[bytes.id()];
  if (node.primitive == graph::Primitive::map && node.op == MapOp::cast && graph[node.operands[0]].dtype == other) {
    const graph::Node& change = graph[node.operands[0]];
    const auto operand = [&](int position) { return graph::Value(bytes.graph(), change.operands[position]); };
    const bool is_xor = change.primitive == graph::Primitive::map && change.op == MapOp::logical_xor;
    if (is_xor && std::abs(literal_in(operand(1)).value_or(core::Number()).integer) == 128) return operand(0);
  }
  if (const auto number = literal_in(bytes))
    return literal(bytes.graph(), other, {0, number->integer + (is_signed ? 128 : -128)});
  return cast(map(MapOp::logical_xor, bytes, is_signed ? -128 : 128), other);
}

struct Dequantized {
  graph::Value bytes;
  graph::Value zero;  // of the bytes' type
  std::optional<graph::Value> scale = {};

  bool has_zero() const { return literal_in(zero).value_or(core::Number{0, 1}).integer != 0; }
};

/// Follows a way back up, on the copy of a graph.
class Dequantizer {
 public:
  Dequantizer(const graph::Graph& graph, Rewriter& copies) : graph_(graph), copies_(copies) {}

  /// Nothing if a step does not keep the form.
  std::optional<Dequantized> run(const core::Vector<graph::NodeId>& way, bool changes_sign) {
    const graph::Value bytes = copies_[way.back()];
    Dequantized value{changes_sign ? with_other_sign(bytes) : bytes, bytes.literal(0)};
    if (changes_sign) value.zero = with_other_sign(value.zero);
    bool is_bare = true;
    for (std::size_t step = way.size() - 1; step-- > 0;) {
      const graph::Node& node = graph_[way[step]];
      if (node.primitive == graph::Primitive::reindex) {
        if (!view(node, value)) return std::nullopt;
        is_bare &= node.mask.always();
        continue;
      }
      if (node.op == MapOp::cast && value.scale) return std::nullopt;
      if (node.op == MapOp::cast) continue;
      const graph::NodeId other = node.operands[node.operands[0] == way[step + 1] ? 1 : 0];
      if (node.op == MapOp::multiply) {
        if (node.dtype != DType::f32) return std::nullopt;
        value.scale = value.scale ? *value.scale * copies_[other] : copies_[other];
      } else {
        const std::optional<graph::Value> zero = as_byte(other, bytes.dtype());
        if (!zero || !is_bare) return std::nullopt;
        value.zero = changes_sign ? with_other_sign(*zero) : *zero;
      }
      value.bytes = broadcast_to(value.bytes, node.shape);
      is_bare = false;
    }
    return value;
  }

 private:
  /// A zero point is a byte of that type, or a literal that fits one.
  std::optional<graph::Value> as_byte(graph::NodeId id, DType dtype) {
    core::Vector<graph::NodeId> views;
    for (; graph_[id].dtype != dtype && graph_[id].primitive != graph::Primitive::literal;
         id = graph_[id].operands[0]) {
      const graph::Node& node = graph_[id];
      const bool is_view = node.primitive == graph::Primitive::reindex && node.mask.always();
      const bool widens = node.primitive == graph::Primitive::map && node.op == MapOp::cast &&
                          (node.dtype == DType::f32 || node.dtype == DType::i32);
      if (!is_view && !widens) return std::nullopt;
      if (is_view) views.push_back(id);
    }
    graph::Value byte = copies_[id];
    if (const auto number = literal_in(byte)) {
      const double whole = core::is_float(byte.dtype()) ? number->real : static_cast<double>(number->integer);
      const core::Number nearest = core::Number::of(dtype, whole);
      const bool fits = static_cast<double>(nearest.integer) == whole &&
                        nearest.integer >= core::Number::lowest(dtype).integer &&
                        nearest.integer <= core::Number::highest(dtype).integer;
      return fits ? std::optional(literal(byte.graph(), dtype, nearest)) : std::nullopt;
    }
    for (; !views.empty(); views.pop_back()) byte = copies_.on(graph_[views.back()], byte);
    return byte;
  }

  /// A scale or a zero point under a view, with extent 1 wherever it does not change. Nothing if it is itself padded.
  static std::optional<graph::Value> beside(const graph::Node& view, graph::Value small) {
    if (small.rank() == 0) return small;
    graph::Indices indices(view.indices.end() - small.rank(), view.indices.end());
    for (int axis = 0; axis < small.rank(); ++axis) {
      if (small.shape()[axis] == 1) indices[axis] = 0;
      if (!Mask().require_within(indices[axis], small.shape()[axis]).always()) return std::nullopt;
    }
    return reindex(small, graph::used_extents(view.shape, indices), indices);
  }

  bool view(graph::Node node, Dequantized& value) {
    if (std::ssize(node.indices) != value.bytes.rank()) return false;
    const std::optional<graph::Value> zero = beside(node, value.zero);
    if (!zero) return false;
    if (value.scale) {
      value.scale = beside(node, *value.scale);
      if (!value.scale) return false;
    }
    const std::optional<core::Number> fill = literal_in(*zero);
    if (fill && !node.mask.always()) node.number = *fill;
    // A view pads with a literal, so any other zero point is taken out of the bytes beneath it.
    value.bytes =
        fill || node.mask.always()
            ? copies_.on(node, value.bytes)
            : map(MapOp::logical_xor, copies_.on(node, map(MapOp::logical_xor, value.bytes, value.zero)), *zero);
    value.zero = *zero;
    return true;
  }

  const graph::Graph& graph_;
  Rewriter& copies_;
};

}  // namespace smelt::fuse
