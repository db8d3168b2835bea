#pragma once

#include <cmath>

#include "smelt/graph/interpreter.hpp"

namespace smelt::graph {

class Interpreter {
 public:
  using Number = core::Number;
  using Elements = std::vector<Number>;
  using Point = std::vector<std::int64_t>;

  Interpreter(const Graph& graph, const std::vector<core::ArrayHandle>& inputs, const Elements& scalars)
      : graph_(graph), inputs_(inputs), scalars_(scalars) {}

  Elements run(NodeId result) {
    for (NodeId id = 0; id <= result; ++id) values_.push_back(evaluate(graph_[id]));
    return values_.back();
  }

 private:
  static void for_each_point(const Shape& shape, core::FunctionRef<void(const Point&)> visit) {
    Point point(shape.rank(), 0);
    for (std::int64_t left = shape.numel(); left > 0; --left) {
      visit(point);
      for (int axis = shape.rank() - 1; axis >= 0 && ++point[axis] == shape[axis]; --axis) point[axis] = 0;
    }
  }

  /// The position in a tensor of `shape` that broadcasts to `point`.
  static std::int64_t position(const Shape& shape, const Point& point) {
    std::int64_t flat = 0;
    auto coordinate = point.end() - shape.rank();
    for (const std::int64_t extent : shape) flat = flat * extent + *coordinate++ % extent;
    return flat;
  }

  Number at(NodeId id, const Point& point) const { return values_[id][position(graph_[id].shape, point)]; }

  Elements evaluate(const Node& node) const {
    if (node.primitive == Primitive::input) return read(*inputs_[node.slot]);
    if (node.primitive == Primitive::reduce) return fold(node);
    Elements elements;
    for_each_point(node.shape, [&](const Point& point) { elements.push_back(element(node, point)); });
    return elements;
  }

  static Elements read(const core::Array& array) {
    const core::ArrayHandle host = core::copy_array(array, Device::cpu());
    Elements elements(array.shape.numel());
    core::with_element_type(array.dtype, [&]<class T>(T) {
      const T* source = reinterpret_cast<const T*>(host->data);
      for (Number& element : elements) {
        element = Number::of(array.dtype, std::conditional_t<FloatElement<T>, double, std::int64_t>(*source++));
      }
    });
    return elements;
  }

  /// Floats are folded in double, so that the reference does not depend on the order.
  Elements fold(const Node& node) const {
    const DType wide = core::is_float(node.dtype) ? DType::f64 : node.dtype;
    Elements totals(node.shape.numel(), identity_of(node.op, wide));
    for_each_point(graph_[node.operands[0]].shape, [&](const Point& point) {
      Number& total = totals[position(node.shape, point)];
      total = apply(node.op, wide, total, at(node.operands[0], point));
    });
    for (Number& total : totals) total = convert(total, wide, core::arithmetic_type(node.dtype));
    return totals;
  }

  Number element(const Node& node, const Point& point) const {
    if (node.primitive == Primitive::scalar) return scalars_[node.slot];
    if (node.primitive == Primitive::literal) return node.number;
    if (node.primitive == Primitive::iota) return {0, node.indices[0].evaluate(point)};
    if (node.primitive == Primitive::reindex) {
      for (const Index& condition : node.mask.conditions()) {
        if (condition.evaluate(point) < 0) return node.number;
      }
      Point source;
      for (const Index& index : node.indices) source.push_back(index.evaluate(point));
      return at(node.operands[0], source);
    }
    const Number first = at(node.operands.front(), point);
    const DType type = graph_[node.operands.front()].dtype;
    if (node.op == MapOp::cast) return convert(first, type, node.dtype);
    if (node.op == MapOp::select) return at(node.operands[first.integer != 0 ? 1 : 2], point);
    return apply(node.op, type, first, at(node.operands.back(), point));
  }

  static Number convert(Number x, DType from, DType to) {
    Number result = core::is_float(from) ? Number::of(to, x.real) : Number::of(to, x.integer);
    if (to == DType::f16) result.real = Float16(static_cast<float>(result.real));
    if (to == DType::bf16) result.real = BFloat16(static_cast<float>(result.real));
    return result;
  }

  static Number apply(MapOp op, DType type, Number a, Number b) {
    if (is_comparison(op)) {
      return {0, core::is_float(type) ? compare(op, a.real, b.real) : compare(op, a.integer, b.integer)};
    }
    return core::is_float(type) ? Number::of(type, on_floats(op, a.real, b.real))
                                : Number::of(type, on_integers(op, a.integer, b.integer));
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
      default: core::throw_internal_error("an operation on integers is defined for them");
    }
  }

  const Graph& graph_;
  const std::vector<core::ArrayHandle>& inputs_;
  const Elements& scalars_;
  std::vector<Elements> values_;
};

SMELT_INLINE std::vector<core::Number> interpret(const Graph& graph, NodeId result,
                                                 const std::vector<core::ArrayHandle>& inputs,
                                                 const std::vector<core::Number>& scalars) {
  return Interpreter(graph, inputs, scalars).run(result);
}

}  // namespace smelt::graph
