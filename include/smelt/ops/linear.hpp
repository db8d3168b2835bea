#pragma once

#include "smelt/ops/pointwise.hpp"

namespace smelt {
namespace ops {

struct Matmul {
  static constexpr std::string_view name = "matmul";
  static Value lower(Value a, Value b);
};

struct Linear {
  static constexpr std::string_view name = "linear";
  static Value lower(Value x, Value weight, std::optional<Value> bias = {});
};

struct Bilinear {
  static constexpr std::string_view name = "bilinear";
  static Value lower(Value a, Value b, Value weight, std::optional<Value> bias = {});
};

}  // namespace ops

/// The matrix product over the last two axes; the others broadcast. A vector counts as a row on the left and as a
/// column on the right, and that axis is dropped again.
auto matmul(NumericOperand auto a, NumericOperand auto b) {
  return ops::make_uniform_expr(ops::Matmul{}, std::move(a), std::move(b));
}
SMELT_USAGE(matmul, Numbers, "a, b");

/// x [..., in] times the transpose of weight [out, in].
auto linear(NumericOperand auto x, NumericOperand auto weight) {
  return ops::make_uniform_expr(ops::Linear{}, std::move(x), std::move(weight));
}

/// The same, plus bias [out].
auto linear(NumericOperand auto x, NumericOperand auto weight, NumericOperand auto bias) {
  return ops::make_uniform_expr(ops::Linear{}, std::move(x), std::move(weight), std::move(bias));
}
SMELT_USAGE(linear, Numbers, "x, weight, [bias]");

namespace functions {

/// The sums over i and j of a [..., i] * weight [out, i, j] * b [..., j].
auto bilinear(FloatOperand auto a, FloatOperand auto b, FloatOperand auto weight) {
  return ops::make_uniform_expr(ops::Bilinear{}, std::move(a), std::move(b), std::move(weight));
}

/// The same, plus bias [out].
auto bilinear(FloatOperand auto a, FloatOperand auto b, FloatOperand auto weight, FloatOperand auto bias) {
  return ops::make_uniform_expr(ops::Bilinear{}, std::move(a), std::move(b), std::move(weight), std::move(bias));
}
SMELT_USAGE(bilinear, Floats, "a, b, weight, [bias]");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/linear.ipp"
#endif
