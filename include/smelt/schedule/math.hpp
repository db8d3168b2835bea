// The transcendental functions, written in loop IR so that they vectorise and need neither libm nor libdevice.
#pragma once

#include "smelt/schedule/builder.hpp"
#include "smelt/schedule/slack.hpp"

namespace smelt::schedule {

/// Applies a transcendental `op` to f32 or f64 registers, scalar or vector. Only `pow` reads `y`.
Register transcendental(MapOp op, Register x, Register y);

/// On a GPU, for f32: a form of exp, erf or a division that is several times shorter than the exact one.
Register approximate(MapOp op, Slack slack, Register x, Register y);

/// An f32 vector over a scalar that `is_count`, rounded as a division would but for a subnormal tie. The lanes share
/// one reciprocal.
Register divide_by_count(Register x, Register count);

}  // namespace smelt::schedule

#ifndef SMELT_COMPILED
#include "smelt/schedule/math.ipp"
#endif
