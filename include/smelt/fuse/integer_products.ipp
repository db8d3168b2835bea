#pragma once

#include <algorithm>

#include "smelt/fuse/byte_pooling.hpp"
#include "smelt/fuse/narrow_products.hpp"
#include "smelt/fuse/requantizing.hpp"

namespace smelt::fuse {

class IntegerProducts {
 public:
  explicit IntegerProducts(const Request& request) : request_(request) {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      has_bytes_ |= core::is_byte(graph_[id].dtype);
      if (graph_[id].primitive == graph::Primitive::reduce && sums_products(graph_, graph_[id])) consider(id);
    }
  }

  std::optional<Request> run(graph::Graph& result) {
    if (!has_bytes_) return std::nullopt;
    if (!sums_.empty()) choose_signs();
    Requantizer requantizer(request_, copies_);
    BytePooling pooling(graph_, copies_, is_stored_changed_);
    const Sum* next = sums_.begin();
    return copies_.run(result, [&](NodeId id) {
      if (next == sums_.end() || next->node != id) {
        std::optional<Value> other = requantizer.visit(id);
        if (!other) other = pooling.visit(id);
        return other ? other : read_with_other_sign(id);
      }
      const std::optional<Value> total = factored(*next++);
      if (total && graph_[id].dtype == DType::f32) requantizer.note_factored(id);
      return total;
    });
  }

 private:
  using NodeId = graph::NodeId;
  using Value = graph::Value;

  struct Sum {
    NodeId node = 0;
    std::array<core::Vector<NodeId>, 2> ways = {};
    int changing = -1;  // the operand that takes the other sign
  };

  void consider(NodeId id) {
    constexpr std::int64_t most_exact_terms = INT32_MAX / (255 * 255);
    const graph::Node& product = graph_[graph_[id].operands[0]];
    // Integers wrap alike in any order, but floats do not wrap.
    if (product.dtype == DType::f32 && product.shape.numel() > most_exact_terms * graph_[id].shape.numel()) return;
    Sum sum{id, {way_to_bytes(graph_, product.operands[0]), way_to_bytes(graph_, product.operands[1])}};
    if (!sum.ways[0].empty() && !sum.ways[1].empty()) sums_.push_back(std::move(sum));
  }

  /// Another sign moves the zero point, which costs nothing if the other operand is a constant. Unsigned weights are
  /// the exception: theirs is near 128.
  void choose_signs() {
    const core::Vector<Traits> traits = traits_of(request_);
    for (Sum& sum : sums_) {
      const NodeId first = sum.ways[0].back();
      const NodeId second = sum.ways[1].back();
      const bool are_equal = graph_[first].dtype == graph_[second].dtype;
      if (request_.products.signs != (are_equal ? ByteSigns::mixed : ByteSigns::equal)) continue;
      const int weight = traits[first].is_constant && !traits[second].is_constant ? 0 : 1;
      sum.changing = are_equal && graph_[first].dtype == DType::u8 ? weight : 1 - weight;
      const NodeId bytes = sum.ways[sum.changing].back();
      if (graph_[bytes].primitive == graph::Primitive::map && !traits[bytes].is_constant) is_stored_changed_[bytes] = 1;
    }
  }

  /// A result whose sign changes is stored that way, and its other readers dequantise that.
  std::optional<Value> read_with_other_sign(NodeId id) {
    const graph::Node& node = graph_[id];
    if (node.primitive != graph::Primitive::map || node.dtype != DType::f32) return std::nullopt;
    const graph::Node& widening = node.op == MapOp::subtract ? graph_[node.operands[0]] : node;
    if (widening.primitive != graph::Primitive::map || widening.op != MapOp::cast) return std::nullopt;
    if (is_stored_changed_[widening.operands[0]] == 0) return std::nullopt;
    const Value changed = with_other_sign(copies_[widening.operands[0]]);
    if (node.op == MapOp::cast) return cast(changed, DType::f32) - (changed.dtype() == DType::u8 ? 128 : -128);
    const std::optional<Dequantized> centred = dequantizer_.run({id, node.operands[0], widening.operands[0]}, true);
    if (!centred) return std::nullopt;
    const Value steps = cast(changed, DType::f32);
    return centred->has_zero() ? steps - cast(centred->zero, DType::f32) : steps;
  }

  /// Nothing if a scale or a zero point changes along the sum.
  std::optional<Value> factored(const Sum& sum) {
    const graph::Node& node = graph_[sum.node];
    const Shape& terms = graph_[node.operands[0]].shape;
    const std::optional<Dequantized> a = dequantizer_.run(sum.ways[0], sum.changing == 0);
    const std::optional<Dequantized> b = dequantizer_.run(sum.ways[1], sum.changing == 1);
    const auto factors = [&](const std::optional<Dequantized>& operand) {
      return operand && core::broadcasts_to(operand->zero.shape(), node.shape) &&
             (!operand->scale || core::broadcasts_to(operand->scale->shape(), node.shape));
    };
    if (!factors(a) || !factors(b)) return std::nullopt;

    const auto wide = [](Value bytes) { return cast(bytes, DType::i32); };
    // The sum of one operand alone. It is stored, or else the epilogue might join its kernel and not the product's.
    const auto sum_of = [&](Value bytes) {
      std::vector<std::int64_t> extents(terms.rank() - bytes.rank(), 1);
      extents.insert(extents.end(), bytes.shape().begin(), bytes.shape().end());
      core::Vector<int> axes;
      for (int axis = 0; axis < terms.rank(); ++axis) {
        if (node.shape[axis] == terms[axis]) continue;
        axes.push_back(axis);
        extents[axis] = terms[axis];
      }
      return graph::materialize(graph::sum(wide(broadcast_to(bytes, extents)), axes));
    };
    std::optional<Value> excess;
    if (a->has_zero()) excess = wide(a->zero) * sum_of(b->bytes);
    if (b->has_zero()) {
      const Value count =
          literal(a->bytes.graph(), DType::i32, {0, static_cast<std::int32_t>(terms.numel() / node.shape.numel())});
      const Value share = wide(b->zero) * (sum_of(a->bytes) - wide(a->zero) * count);
      excess = excess ? *excess + share : share;
    }
    Value total = copies_.on(node, wide(a->bytes) * wide(b->bytes));
    if (excess) total = total - *excess;
    total = cast(total, node.dtype);
    if (a->scale && b->scale) return total * (*a->scale * *b->scale);
    return a->scale ? total * *a->scale : b->scale ? total * *b->scale : total;
  }

  const Request& request_;
  const graph::Graph& graph_ = request_.graph;
  Rewriter copies_{request_};
  Dequantizer dequantizer_{graph_, copies_};
  bool has_bytes_ = false;
  core::Vector<Sum> sums_;
  core::Vector<int> is_stored_changed_ = core::Vector<int>(graph_.size(), 0);
};

SMELT_INLINE std::optional<Request> with_integer_products(const Request& request, graph::Graph& result) {
  return IntegerProducts(request).run(result);
}

}  // namespace smelt::fuse
