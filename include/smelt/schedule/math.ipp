#pragma once

#include "smelt/schedule/math.hpp"
#include "smelt/schedule/math/exponential.hpp"
#include "smelt/schedule/math/logarithm.hpp"
#include "smelt/schedule/math/trigonometric.hpp"

namespace smelt::schedule {

SMELT_INLINE Register transcendental(MapOp op, Register x, Register y) {
  switch (op) {
    case MapOp::exp: return math::exp(x);
    case MapOp::expm1: return math::expm1(x);
    case MapOp::log: return math::log(x);
    case MapOp::log1p: return math::log1p(x);
    case MapOp::tanh: return math::tanh(x);
    case MapOp::erf: return math::erf(x);
    case MapOp::sin: return math::sin(x);
    case MapOp::cos: return math::cos(x);
    case MapOp::pow: return math::pow(x, y);
    default: core::throw_internal_error("only transcendental operations are expanded here");
  }
}

}  // namespace smelt::schedule
