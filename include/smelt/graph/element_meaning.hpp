// What one element of a node is, given its operands' elements. The reference interpreters share it.
#pragma once

#include <cmath>

#include "smelt/core/host_elements.hpp"
#include "smelt/core/philox.hpp"
#include "smelt/graph/graph.hpp"

namespace smelt::graph {

class ElementMeaning {
 public:
  using Number = core::Number;
  using Elements = core::Vector<Number>;
  using Point = std::vector<std::int64_t>;

  ElementMeaning(const Graph& graph, const Elements& scalars) : graph_(graph), scalars_(scalars) {}
  virtual ~ElementMeaning() = default;

 protected:
  /// The element of an operand that broadcasts to `point`.
  virtual Number at(NodeId id, const Point& point) const = 0;

  /// The position in a tensor of `shape` that broadcasts to `point`.
  static std::int64_t position(const Shape& shape, const Point& point) {
    std::int64_t flat = 0;
    auto coordinate = point.end() - shape.rank();
    for (const std::int64_t extent : shape) {
      flat = flat * extent + (extent == 1 ? 0 : *coordinate);
      ++coordinate;
    }
    return flat;
  }

  /// One element of a reduction. Floats are folded in double, and sums are compensated, so that the reference does not
  /// depend on the order.
  class Fold {
   public:
    explicit Fold(const Node& node) : node_(&node), total_(identity_of(node.op, wide())) {}

    void take(Number term) {
      const double before = total_.real;
      total_ = apply(node_->op, wide(), total_, term);
      if (node_->op != MapOp::add || wide() != DType::f64) return;
      const double added = total_.real - before;
      lost_ += (before - (total_.real - added)) + (term.real - added);
    }

    Number result() const {
      Number total = total_;
      if (lost_ != 0 && std::isfinite(lost_)) total.real += lost_;
      return convert(total, wide(), core::arithmetic_type(node_->dtype));
    }

   private:
    DType wide() const { return core::is_float(node_->dtype) ? DType::f64 : node_->dtype; }

    const Node* node_;
    Number total_;
    double lost_ = 0;  // to rounding; NaN once the total is not finite
  };

  /// For any node but an input, a reduction, a scatter or a loop.
  Number element(const Node& node, const Point& point) const {
    if (node.primitive == Primitive::scalar) return scalars_[node.argument];
    if (node.primitive == Primitive::literal) return node.number;
    if (node.primitive == Primitive::iota) return {0, node.indices[0].evaluate(point)};
    if (node.primitive == Primitive::reindex) {
      for (const Index& condition : node.mask.conditions()) {
        if (condition.evaluate(point) < 0) return node.number;
      }
      Point source;
      source.reserve(node.indices.size());
      for (const Index& index : node.indices) source.push_back(index.evaluate(point));
      return at(node.operands[0], source);
    }
    if (node.primitive == Primitive::gather) return gather(node, point);
    if (node.primitive == Primitive::random) return random(node, point);
    const Number first = at(node.operands.front(), point);
    if (node.primitive == Primitive::materialize) return first;
    if (node.primitive == Primitive::check) {
      if (at(node.operands[1], point).integer == 0) core::fail("{}: an index is out of range", node.origin);
      return first;
    }
    const DType type = graph_[node.operands.front()].dtype;
    if (node.op == MapOp::cast) return convert(first, type, node.dtype);
    if (node.op == MapOp::bits) {
      return {0, type == DType::f64 ? first.bits() : std::bit_cast<std::int32_t>(static_cast<float>(first.real))};
    }
    if (node.op == MapOp::select) return at(node.operands[first.integer != 0 ? 1 : 2], point);
    return apply(node.op, type, first, at(node.operands.back(), point));
  }

  static Number convert(Number x, DType from, DType to) {
    return core::rounded_to(to, core::is_float(from) ? Number::of(to, x.real) : Number::of(to, x.integer));
  }

  static Number apply(MapOp op, DType type, Number a, Number b) {
    if (is_comparison(op)) {
      return {0, core::is_float(type) ? compare(op, a.real, b.real) : compare(op, a.integer, b.integer)};
    }
    return core::is_float(type) ? Number::of(type, on_floats(op, a.real, b.real))
                                : Number::of(type, on_integers(op, a.integer, b.integer));
  }

  const Graph& graph_;

 private:
  Number gather(const Node& node, const Point& point) const {
    const std::int64_t pick = at(node.operands[1], point).integer;
    if (pick < 0 || pick >= node.number.integer) return {};
    const Bindings here(picked(node.number.integer), pick);
    Point source;
    for (const Index& index : node.indices) source.push_back(index.substitute(here).evaluate(point));
    return at(node.operands[0], source);
  }

  Number random(const Node& node, const Point& point) const {
    const std::int64_t place = node.indices[0].evaluate(point);
    const auto word = [](std::int64_t bits) { return static_cast<std::uint32_t>(bits); };
    const auto words = core::philox(static_cast<std::uint64_t>(at(node.operands[0], point).integer),
                                    {word(place >> 2), word(place >> 34), word(node.stream), 1});
    return {(words[place % 4] >> 8) * 0x1p-24, 0};
  }

  template <class T>
  static bool compare(MapOp op, T a, T b) {
    return op == MapOp::equal ? a == b : op == MapOp::not_equal ? a != b : op == MapOp::less ? a < b : a <= b;
  }

  static double on_floats(MapOp op, double a, double b) {
    switch (op) {
      case MapOp::negate: return -a;
      case MapOp::abs: return std::abs(a);
      case MapOp::floor: return std::floor(a);
      case MapOp::ceil: return std::ceil(a);
      case MapOp::round: return std::nearbyint(a);
      case MapOp::trunc: return std::trunc(a);
      case MapOp::add: return a + b;
      case MapOp::subtract: return a - b;
      case MapOp::multiply: return a * b;
      case MapOp::minimum: return a < b || std::isnan(a) ? a : b;
      case MapOp::maximum: return a > b || std::isnan(a) ? a : b;
      case MapOp::divide: return a / b;
      case MapOp::sqrt: return std::sqrt(a);
      case MapOp::exp: return std::exp(a);
      case MapOp::expm1: return std::expm1(a);
      case MapOp::log: return std::log(a);
      case MapOp::log1p: return std::log1p(a);
      case MapOp::tanh: return std::tanh(a);
      case MapOp::erf: return std::erf(a);
      case MapOp::normal_cdf: return std::erfc(-a * std::sqrt(0.5)) / 2;
      case MapOp::sin: return std::sin(a);
      case MapOp::cos: return std::cos(a);
      case MapOp::pow: return std::pow(a, b);
      default: core::throw_internal_error("an operation on floats is defined for them");
    }
  }

  static std::int64_t on_integers(MapOp op, std::int64_t a, std::int64_t b) {
    const auto left = static_cast<std::uint64_t>(a);
    const auto right = static_cast<std::uint64_t>(b);
    const auto negated = static_cast<std::int64_t>(0 - left);
    switch (op) {
      case MapOp::negate: return negated;
      case MapOp::abs: return a < 0 ? negated : a;
      case MapOp::add: return static_cast<std::int64_t>(left + right);
      case MapOp::subtract: return static_cast<std::int64_t>(left - right);
      case MapOp::multiply: return static_cast<std::int64_t>(left * right);
      case MapOp::divide: return b == 0 ? 0 : b == -1 ? negated : a / b;
      case MapOp::minimum: return a < b ? a : b;
      case MapOp::maximum: return a > b ? a : b;
      case MapOp::logical_not: return a ^ 1;
      case MapOp::logical_and: return a & b;
      case MapOp::logical_or: return a | b;
      case MapOp::logical_xor: return a ^ b;
      case MapOp::shift_left: return right < 64 ? static_cast<std::int64_t>(left << right) : 0;
      case MapOp::shift_right: return a >> (right < 64 ? right : 63);
      default: core::throw_internal_error("an operation on integers is defined for them");
    }
  }

  const Elements& scalars_;
};

}  // namespace smelt::graph
