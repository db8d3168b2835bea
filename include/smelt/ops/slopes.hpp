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
inline Value not_below(Value x, const graph::Argument& low) {
  return differentiated_as(maximum(x, low), where(x < low, low, x));
}

/// minimum(x, high), likewise.
inline Value not_above(Value x, const graph::Argument& high) {
  return differentiated_as(minimum(x, high), where(x > high, high, x));
}

/// clamp(x, low, high), with no gradient at the bounds themselves.
inline Value clamp_flat_at_bounds(Value x, double low, double high) {
  return differentiated_as(clamp(x, low, high), where((x > low) & (x < high), x, 0));
}

/// `function(x)`, with a gradient of zero where x is zero and the true one is infinite.
template <class Function>
Value flat_at_zero(Value x, const Function& function) {
  const Value y = function(x);
  return differentiated_as(y, where(map(MapOp::equal, x, 0), 0, y));
}

/// x^exponent, with a finite gradient at zero.
inline Value power_of(Value x, double exponent) {
  const auto power = [&](Value base) { return exponent == 0.5 ? sqrt(base) : map(MapOp::pow, base, exponent); };
  return exponent < 1 ? flat_at_zero(x, power) : power(x);
}

/// y = 1 / (1 + e) for e = exp(-x). Its slope is e y^2, as y (1 - y) would cancel. That is a constant less
/// tanh(x / 2)^2 / 4, which gives the higher orders without the exponential's overflow.
inline Value logistic(Value x) {
  const Value e = exp(-x);
  const Value y = 1 / (1 + e);
  const double largest = x.dtype() == DType::f64 ? 0x1p1023 : 0x1p127;
  const Value centred = tanh(0.5 * x);
  return with_slope(y, x, differentiated_as(minimum(e, largest) * y * y, -0.25 * centred * centred));
}

}  // namespace smelt::ops
