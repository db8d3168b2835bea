#pragma once

#include "smelt/ir/math.hpp"
#include "smelt/ir/math/approximations.hpp"
#include "smelt/ir/math/exponential.hpp"
#include "smelt/ir/math/logarithm.hpp"
#include "smelt/ir/math/trigonometric.hpp"

namespace smelt::ir {

SMELT_INLINE Register transcendental(MapOp op, Register x, Register y) {
  switch (op) {
    case MapOp::exp: return math::exp(x);
    case MapOp::expm1: return math::expm1(x);
    case MapOp::log: return math::log(x);
    case MapOp::log1p: return math::log1p(x);
    case MapOp::tanh: return math::tanh(x);
    case MapOp::erf: return math::erf(x);
    case MapOp::normal_cdf: return math::normal_cdf(x);
    case MapOp::sin: return math::sin(x);
    case MapOp::cos: return math::cos(x);
    case MapOp::pow: return math::pow(x, y);
    default: core::throw_internal_error("only transcendental operations are expanded here");
  }
}

SMELT_INLINE Register exp_plus(Register x, Register addend) { return math::exp_plus(x, addend); }

SMELT_INLINE Register approximate(MapOp op, Slack slack, Register x, Register y) {
  if (slack == Slack::weight || slack == Slack::shifted) return math::exp_of_negative(x, slack == Slack::weight);
  if (slack == Slack::in_f16) return math::normal_cdf_for_f16(x);
  if (op == MapOp::erf) return math::quick_erf(x);
  if (op == MapOp::normal_cdf) return math::quick_normal_cdf(x);
  if (op == MapOp::exp) return math::quick_exp(x, slack == Slack::absolute);
  return slack == Slack::absolute ? math::quick_divide_by_large(x, y) : math::quick_divide(x, y);
}

// The remainder is exact, so one correction gives the rounded quotient. It is NaN for an infinity, which needs none.
SMELT_INLINE Register divide_by_count(Register x, Register count) {
  const Register reciprocal = 1 / count;
  const Register quotient = x * reciprocal;
  const Register remainder = fma(quotient, -count, x);
  return select(math::magnitude(remainder) > 0, fma(remainder, reciprocal, quotient), quotient);
}

// The reciprocal is in two pieces. The first is a little short, so that both have one sign and an infinity stays one.
SMELT_INLINE Register quick_divide_by_count(Register x, Register count) {
  const Register reciprocal = 1 / count;
  const Register high = reciprocal * (1 - 0x1p-23);
  const Register shortfall = fma(high, -count, 1);
  return fma(x, high, x * select(shortfall > 0, shortfall * reciprocal, reciprocal));
}

}  // namespace smelt::ir
