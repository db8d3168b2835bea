// The gradients of `map`. At kinks and poles they are PyTorch's.
#pragma once

#include <numbers>

#include "smelt/autodiff/cotangents.hpp"
#include "smelt/graph/bits.hpp"

namespace smelt::autodiff {

/// The share of `x` in y = op(x).
inline Value unary_share(MapOp op, Value x, Value y, Value dy) {
  switch (op) {
    case MapOp::cast: return dy;
    case MapOp::negate: return -dy;
    case MapOp::abs: return dy * (cast(x > 0, x.dtype()) - cast(x < 0, x.dtype()));
    case MapOp::sqrt: return dy / (2 * y);
    case MapOp::exp: return dy * y;
    case MapOp::expm1: return dy * (y + 1);
    case MapOp::log: return dy / x;
    case MapOp::log1p: return dy / (x + 1);
    case MapOp::tanh: return dy * (1 - y * y);
    case MapOp::erf: return dy * (2 * std::numbers::inv_sqrtpi * exp(-(x * x)));
    case MapOp::sin: return dy * map(MapOp::cos, x);
    case MapOp::cos: return -(dy * map(MapOp::sin, x));
    default: core::throw_internal_error("each operation on one float has a gradient");
  }
}

/// The share of `a` in y = op(a, b), or else that of `b`.
inline Value binary_share(MapOp op, bool of_a, Value a, Value b, Value y, Value dy) {
  const Value own = of_a ? a : b;
  const Value other = of_a ? b : a;
  switch (op) {
    case MapOp::add: return dy;
    case MapOp::subtract: return of_a ? dy : -dy;
    case MapOp::multiply: return dy * other;
    case MapOp::divide: return of_a ? dy / b : -(dy * (y / b));
    case MapOp::minimum: return where(own > other, 0, where(equal(a, b), dy * 0.5, dy));
    case MapOp::maximum: return where(own < other, 0, where(equal(a, b), dy * 0.5, dy));
    case MapOp::pow:
      // The poles are moved away, and not just masked, so that higher orders meet no 0 * inf.
      if (of_a) return dy * (b * map(MapOp::pow, a, where(equal(b, 0), 0, b - 1)));
      return dy * (y * log(where(equal(a, 0) & map(MapOp::less_equal, 0, b), 1, a)));
    default: core::throw_internal_error("each operation on two floats has a gradient");
  }
}

inline void propagate_map(Cotangents& cotangents, const Node& node, Value y, Value dy) {
  const Value a = cotangents.operand(node, 0);
  if (node.operands.size() == 1) return cotangents.add(a, [&] { return unary_share(node.op, a, y, dy); });
  const Value b = cotangents.operand(node, 1);
  if (node.op == MapOp::select) {
    cotangents.add(b, [&] { return where(a, dy, 0); });
    cotangents.add(cotangents.operand(node, 2), [&] { return where(a, 0, dy); });
  } else {
    cotangents.add(a, [&] { return binary_share(node.op, true, a, b, y, dy); });
    cotangents.add(b, [&] { return binary_share(node.op, false, a, b, y, dy); });
  }
}

}  // namespace smelt::autodiff
