// Folds the division by a result's scale into the scales and the bias of the sum that it quantises:
//
//   (sum * s + bias) / scale      =>      sum * (s / scale) + bias / scale
#pragma once

#include <bit>

#include "smelt/fuse/dequantized.hpp"
#include "smelt/fuse/users.hpp"

namespace smelt::fuse {

class Requantizer {
 public:
  using NodeId = graph::NodeId;
  using Value = graph::Value;

  Requantizer(const Request& request, Rewriter& copies) : graph_(request.graph), users_(request), copies_(copies) {}

  /// Notes that a sum of floats has become one of integers. Its rounding is then no longer the graph's to say.
  void note_factored(NodeId sum) { follows_sum_[sum] = 1; }

  /// For each node in turn: what takes its place, if it is such a division.
  std::optional<Value> visit(NodeId id) {
    const graph::Node& node = graph_[id];
    if (node.primitive != graph::Primitive::map && node.primitive != graph::Primitive::reindex) return std::nullopt;
    for (const NodeId operand : node.operands) {
      const bool is_own = users_.sole(operand) == id || !way_to_bytes(graph_, operand).empty();
      if (is_own && graph_[operand].shape.numel() == node.shape.numel()) follows_sum_[id] |= follows_sum_[operand];
    }
    const NodeId reader = users_.sole(id);
    if (node.op != MapOp::divide || node.dtype != DType::f32 || reader < 0 || graph_[reader].op != MapOp::round ||
        follows_sum_[id] == 0 || !may_fold(copies_[node.operands[1]])) {
      return std::nullopt;
    }
    constexpr int deepest = 6;
    elements_ = node.shape.numel();
    return divided(node.operands[0], copies_[node.operands[1]], deepest);
  }

 private:
  /// A power of two rounds nothing, and a calibrated scale leaves no exact ties. One such as 7 does, and its quotients
  /// must round as they are defined to.
  static bool may_fold(Value scale) {
    constexpr std::uint32_t low_bits = 0xFF;
    constexpr std::uint32_t fraction_bits = 0x7FFFFF;
    const auto number = static_cast<float>(literal_in(scale).value_or(core::Number()).real);
    const auto bits = std::bit_cast<std::uint32_t>(number);
    return number > 0x1p-60F && number < 0x1p60F && ((bits & fraction_bits) == 0 || (bits & low_bits) != 0);
  }

  Value divided(NodeId id, Value scale, int depth) {
    const graph::Node& node = graph_[id];
    const Value x = copies_[id];
    if (node.shape.numel() < elements_) return x / scale;
    const bool is_own = follows_sum_[id] != 0 && users_.sole(id) >= 0 && depth > 0;
    if (is_own && node.primitive == graph::Primitive::reindex && node.mask.always())
      return copies_.on(node, divided(node.operands[0], scale, depth - 1));
    if (is_own && node.primitive == graph::Primitive::map && node.op == MapOp::add) {
      const Value first = divided(node.operands[0], scale, depth - 1);
      return first + divided(node.operands[1], scale, depth - 1);
    }
    // The sum itself, or a residual that is dequantised.
    const graph::Node& copy = x.graph()[x.id()];
    const auto factor = [&](int position) { return Value(x.graph(), copy.operands[position]); };
    const bool is_scaled = copy.primitive == graph::Primitive::map && copy.op == MapOp::multiply &&
                           factor(1).shape().numel() < elements_ && (is_own || !way_to_bytes(graph_, id).empty());
    return is_scaled ? factor(0) * (factor(1) / scale) : x * (1 / scale);
  }

  const graph::Graph& graph_;
  const Users users_;
  Rewriter& copies_;
  core::Vector<int> follows_sum_ =
      core::Vector<int>(graph_.size(), 0);  // and only levels on the way have other readers
  std::int64_t elements_ = 0;
};

}  // namespace smelt::fuse
