// The scalar operations that `map` and `reduce` apply.
#pragma once

#include "smelt/core/number.hpp"

namespace smelt::graph {

/// Integers wrap. Their division rounds towards zero, and gives zero for a zero divisor.
/// `minimum` and `maximum` return a NaN operand. `round` takes ties to even.
/// A shift by a count that is negative, or the width or more, shifts all bits out.
enum class MapOp : std::uint8_t {
  // clang-format off
  cast, negate, abs, floor, ceil, round, trunc, logical_not, bits,
  add, subtract, multiply, minimum, maximum, logical_and, logical_or, logical_xor, shift_left, shift_right, select,
  equal, not_equal, less, less_equal,
  divide, sqrt,
  exp, expm1, log, log1p, tanh, erf, sin, cos, pow, normal_cdf,
  // clang-format on
};

constexpr bool is_comparison(MapOp op) { return op >= MapOp::equal && op <= MapOp::less_equal; }
constexpr bool is_transcendental(MapOp op) { return op >= MapOp::exp; }

constexpr const char* name_of(MapOp op) {
  // clang-format off
  constexpr const char* names[] = {
      "cast", "negate", "abs", "floor", "ceil", "round", "trunc", "logical_not", "bits",
      "add", "subtract", "multiply", "minimum", "maximum", "logical_and", "logical_or", "logical_xor",
      "shift_left", "shift_right", "where",
      "equal", "not_equal", "less", "less_equal",
      "divide", "sqrt",
      "exp", "expm1", "log", "log1p", "tanh", "erf", "sin", "cos", "pow", "normal_cdf"};
  // clang-format on
  return names[static_cast<int>(op)];
}

/// Roughly how many instructions an operation takes.
constexpr int cost_of(MapOp op) {
  if (op == MapOp::pow) return 60;
  return is_transcendental(op) ? 16 : op >= MapOp::divide ? 6 : 1;
}

/// The same for a random number, of which one call of Philox gives four.
inline constexpr int random_cost = 12;

/// The value that a reduction with `op` (add, multiply, minimum or maximum) starts from.
inline core::Number identity_of(MapOp op, DType type) {
  if (op == MapOp::minimum) return core::Number::highest(type);
  if (op == MapOp::maximum) return core::Number::lowest(type);
  return core::Number::of(type, op == MapOp::multiply ? 1.0 : 0.0);
}

}  // namespace smelt::graph
