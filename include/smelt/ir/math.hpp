// The transcendental functions, written in loop IR so that they vectorise and need neither libm nor libdevice.
#pragma once

#include "smelt/ir/builder.hpp"

namespace smelt::ir {

/// The error that a result's readers can bear.
enum class Slack : std::uint8_t {
  none,
  relative,  ///< An exp, a division by one or by a count, or a normal distribution function.
  absolute,  ///< An exp or an erf that is only added to a number of at least 1, or a division by such a sum.
  weight,    ///< An exp of a number that is not positive, among others of which the largest is 1.
  shifted,   ///< No error, but it is an exp of a number that is not positive.
  in_f16,    ///< A normal distribution function whose product with its argument is only rounded to f16.
};

/// Applies a transcendental `op` to f32 or f64 registers, scalar or vector. Only `pow` reads `y`.
Register transcendental(MapOp op, Register x, Register y);

/// exp(x) + addend, in fewer instructions and with the same result, for an addend of at least 1.
Register exp_plus(Register x, Register addend);

/// A form of exp, erf or a division that is shorter than the exact one. All but a weight's are for f32 on a GPU.
Register approximate(MapOp op, Slack slack, Register x, Register y);

/// An f32 vector over a scalar that is a whole number up to 2^24, rounded as a division would but for a subnormal tie.
/// The lanes share one reciprocal.
Register divide_by_count(Register x, Register count);

/// The same in half the instructions, with a fused multiply-add. It may be an ULP off if the quotient is below 2^-100
/// or the count above 2^19.
Register quick_divide_by_count(Register x, Register count);

}  // namespace smelt::ir

#ifndef SMELT_COMPILED
#include "smelt/ir/math.ipp"
#endif
