// The gradients of `map`. At kinks and poles they are PyTorch's.
#pragma once

#include <numbers>

#include "smelt/autodiff/cotangents.hpp"
#include "smelt/graph/custom_gradient.hpp"

namespace smelt::autodiff {

/// The slope of y = tanh(x). 1 - y * y would cancel, but gives the higher orders.
inline Value slope_of_tanh(Value x, Value y) {
  const Value e = exp(-2 * map(MapOp::abs, x));
  return graph::with_gradient(4 * e / ((1 + e) * (1 + e)), {y}, [&](Value dy) { return Values{dy * (-2 * y)}; });
}

/// The share of `x` in y = op(x).
inline Value unary_share(MapOp op, Value x, Value y, Value dy) {
  switch (op) {
    case MapOp::abs: return dy * (cast(x > 0, x.dtype()) - cast(x < 0, x.dtype()));
    case MapOp::sqrt: return dy / (2 * y);
    case MapOp::exp: return dy * y;
    case MapOp::expm1: return dy * exp(x);
    case MapOp::log: return dy / x;
    case MapOp::log1p: return dy / (x + 1);
    case MapOp::tanh: return dy * slope_of_tanh(x, y);
    case MapOp::erf: return dy * (2 * std::numbers::inv_sqrtpi * exp(-(x * x)));
    case MapOp::normal_cdf: return dy * (std::numbers::inv_sqrtpi / std::numbers::sqrt2 * exp(-0.5 * x * x));
    case MapOp::sin: return dy * map(MapOp::cos, x);
    case MapOp::cos: return -(dy * map(MapOp::sin, x));
    default: core::throw_internal_error("each operation on one float has a gradient");
  }
}

/// The share of `a` in y = op(a, b), or else that of `b`.
inline Value binary_share(MapOp op, bool of_a, Value a, Value b, Value y, Value dy) {
  switch (op) {
    case MapOp::divide: return of_a ? dy / b : -(dy * (y / b));
    case MapOp::pow:
      // The poles are moved away, and not just masked, so that higher orders meet no 0 * inf.
      if (of_a) return dy * (b * map(MapOp::pow, a, where(equal(b, 0), 0, b - 1)));
      return dy * (y * log(where(equal(a, 0) & map(MapOp::less_equal, 0, b), 1, a)));
    default: core::throw_internal_error("each operation on two floats has a gradient");
  }
}

/// The share of the operand at `position`. A slope of several steps is widened, so that it is rounded once.
inline Cotangent map_share(const Cotangents& cotangents, const Node& node, int position, Value y, const Cotangent& dy) {
  const Value a = cotangents.operand(node, 0);
  const Value b = cotangents.operand(node, static_cast<int>(node.operands.size()) - 1);
  const Value own = position == 0 ? a : b;
  const Value other = position == 0 ? b : a;
  switch (node.op) {
    case MapOp::cast:
    case MapOp::add: return dy;
    case MapOp::negate: return dy.moved(-dy.value);
    case MapOp::subtract: return position == 0 ? dy : dy.moved(-dy.value);
    case MapOp::multiply: return dy.scaled(dy.value * other);
    case MapOp::select: return dy.only_where(position == 1 ? a : unless(a));
    case MapOp::minimum:
    case MapOp::maximum:
      return dy.moved(where(equal(a, b), dy.value * 0.5, dy.value))
          .only_where(unless(node.op == MapOp::minimum ? own > other : own < other));
    default: break;
  }
  if (node.operands.size() == 1) return dy.scaled(unary_share(node.op, widen(a), widen(y), widen(dy.value)));
  return dy.scaled(binary_share(node.op, position == 0, widen(a), widen(b), widen(y), widen(dy.value)));
}

inline void propagate_map(Cotangents& cotangents, const Node& node, Value y, const Cotangent& dy) {
  for (int position = 0; position < std::ssize(node.operands); ++position) {
    cotangents.add_branch(cotangents.operand(node, position),
                          [&] { return map_share(cotangents, node, position, y, dy); });
  }
}

}  // namespace smelt::autodiff
