// The transcendental functions, written in loop IR so that they vectorise and need neither libm nor libdevice.
#pragma once

#include "smelt/schedule/builder.hpp"

namespace smelt::schedule {

/// Applies a transcendental `op` to f32 or f64 registers, scalar or vector. Only `pow` reads `y`.
Register transcendental(MapOp op, Register x, Register y);

}  // namespace smelt::schedule

#ifndef SMELT_COMPILED
#include "smelt/schedule/math.ipp"
#endif
