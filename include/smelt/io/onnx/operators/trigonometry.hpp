// The circular and hyperbolic functions, from the few that kernels have. Their formulas reflect and branch, and so
// would have the wrong slope at zero: each is given its own.
#pragma once

#include <numbers>

#include "smelt/io/onnx/operators/common.hpp"

namespace smelt::io::onnx {

inline Value with_sign_of(Value x, Value size) { return where(bits_of(x) < 0, -size, size); }

/// Taking the reciprocal, and then halving the angle twice, leaves an argument below 0.2 for Taylor's series.
inline Value arctangent(Value x) {
  const Value size = magnitude(x);
  Value t = where(size > 1, 1 / size, size);
  for (int halving = 0; halving < 2; ++halving) t = t / (1 + sqrt(1 + t * t));
  Value series = t.literal(0);
  for (int term = x.dtype() == DType::f64 ? 11 : 4; term >= 0; --term) series = 1.0 / (2 * term + 1) - t * t * series;
  const Value angle = 4 * t * series;
  return ops::with_slope(with_sign_of(x, where(size > 1, std::numbers::pi / 2 - angle, angle)), x, 1 / (1 + x * x));
}

inline Value arcsine(Value x) {
  const Value cosine = sqrt((1 - x) * (1 + x));
  return ops::with_slope(arctangent(x / cosine), x, 1 / cosine);
}

inline Value arccosine(Value x) { return ops::differentiated_as(2 * arctangent(sqrt((1 - x) / (1 + x))), -arcsine(x)); }

/// The sine, or else the cosine. Both go through x / 2, as exp(x) overflows before they do.
template <bool is_sine>
Value hyperbolic(Value x) {
  const Value up = map(MapOp::expm1, x * 0.5);
  const Value down = map(MapOp::expm1, x * -0.5);
  const Value sine = (up - down) * 0.5 * (up + down + 2);
  const Value root = exp(where(x < 0, -x, x) * 0.5);
  const Value cosine = root * 0.5 * root + 0.5 / (root * root);
  const Value own = is_sine ? sine : cosine;
  return ops::with_slope(own, x, ops::with_slope(is_sine ? cosine : sine, x, own));
}

/// From here on 1 is nothing beside x * x, which would soon overflow.
inline constexpr double large_argument = 0x1p28;

inline Value inverse_hyperbolic_sine(Value x) {
  const Value size = magnitude(x);
  const Value usual = map(MapOp::log1p, size + size * size / (1 + sqrt(1 + size * size)));
  const Value y = with_sign_of(x, where(size > large_argument, log(size) + std::numbers::ln2, usual));
  return ops::with_slope(y, x, 1 / where(size > large_argument, size, sqrt(1 + x * x)));
}

inline Value inverse_hyperbolic_cosine(Value x) {
  const Value sine = sqrt(x - 1) * sqrt(x + 1);
  return ops::with_slope(where(x > large_argument, log(x) + std::numbers::ln2, map(MapOp::log1p, x - 1 + sine)), x,
                         1 / sine);
}

inline Value inverse_hyperbolic_tangent(Value x) { return (map(MapOp::log1p, x) - map(MapOp::log1p, -x)) * 0.5; }

inline constexpr Operator trigonometric_operators[] = {
    {"Sin", 1, Takes::floats, "", unary<MapOp::sin>},
    {"Cos", 1, Takes::floats, "", unary<MapOp::cos>},
    {"Tan", 1, Takes::floats, "", widened<ops::Tan::lower>},
    {"Asin", 1, Takes::floats, "", widened<arcsine>},
    {"Acos", 1, Takes::floats, "", widened<arccosine>},
    {"Atan", 1, Takes::floats, "", widened<arctangent>},
    {"Sinh", 1, Takes::floats, "", widened<hyperbolic<true>>},
    {"Cosh", 1, Takes::floats, "", widened<hyperbolic<false>>},
    {"Tanh", 1, Takes::floats, "", unary<MapOp::tanh>},
    {"Asinh", 1, Takes::floats, "", widened<inverse_hyperbolic_sine>},
    {"Acosh", 1, Takes::floats, "", widened<inverse_hyperbolic_cosine>},
    {"Atanh", 1, Takes::floats, "", widened<inverse_hyperbolic_tangent>},
};

}  // namespace smelt::io::onnx
