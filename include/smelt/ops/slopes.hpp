// For operators whose formula has the right value, but not the right gradient: at a kink, or past an overflow.
#pragma once

#include "smelt/graph/bits.hpp"
#include "smelt/graph/custom_gradient.hpp"

namespace smelt::ops {

using graph::MapOp;
using graph::Value;

/// `y`, with the gradient of `stand_in`, which has its shape. Only a backward pass computes any of that.
inline Value differentiated_as(Value y, Value stand_in) {
  return graph::with_gradient(y, {stand_in}, [](Value dy) { return graph::Values{dy}; });
}

/// `y`, a function of each element of `x`, with this derivative.
inline Value with_slope(Value y, Value x, Value slope) {
  return graph::with_gradient(y, {x}, [&](Value dy) { return graph::Values{dy * slope}; });
}

/// maximum(x, low), where a tie's gradient is all of x's.
inline Value not_below(Value x, double low) { return differentiated_as(maximum(x, low), where(x < low, low, x)); }

/// clamp(x, low, high), with no gradient at the bounds themselves.
inline Value clamp_flat_at_bounds(Value x, double low, double high) {
  return differentiated_as(clamp(x, low, high), where((x > low) & (x < high), x, 0));
}

/// `function(x)`, with a gradient of zero where x is zero and the true one is infinite.
template <class Function>
Value flat_at_zero(Value x, const Function& function) {
  const Value is_zero = map(MapOp::equal, x, 0);
  return differentiated_as(function(x), where(is_zero, 0, function(where(is_zero, 1, x))));
}

/// x^exponent, with a finite gradient at zero.
inline Value power_of(Value x, double exponent) {
  const auto power = [&](Value base) { return exponent == 0.5 ? sqrt(base) : map(MapOp::pow, base, exponent); };
  return exponent < 1 ? flat_at_zero(x, power) : power(x);
}

/// 1 / (1 + exp(-x)). Its slope is given twice, so that the second derivative also avoids the exponential's overflow.
inline Value logistic(Value x) {
  const Value y = 1 / (1 + exp(-x));
  const Value once = with_slope(y, x, y * (1 - y));
  return with_slope(y, x, once * (1 - once));
}

}  // namespace smelt::ops
