#pragma once

#include "smelt/schedule/math.hpp"

namespace smelt::schedule {

SMELT_INLINE Register transcendental(MapOp, Register, Register) { core::fail("transcendental functions are missing"); }

}  // namespace smelt::schedule
