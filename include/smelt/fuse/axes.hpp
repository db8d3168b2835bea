// Reshapes a kernel's loops so that its indices are as simple, and its accesses as contiguous, as they can be.
#pragma once

#include "smelt/fuse/kernel.hpp"

namespace smelt::fuse {

/// Splits each axis that an index divides, so that no division is left.
///
///   c in [0, 32):  w[c / 8], x[c]      =>      g in [0, 4), j in [0, 8):  w[g], x[8*g + j]
void split_axes(Kernel& kernel);

/// Orders the axes as memory is ordered, merges those that always move together, and picks the family.
///
///   n, c, h, w:  s[c] * x[4096*n + 64*c + 8*h + w]      =>      n, c, p:  s[c] * x[4096*n + 64*c + p]
void arrange_axes(Kernel& kernel);

/// Sorts `axes` so that those along which `offset` moves least come last.
void sort_by_step(Variables& axes, const Index& offset);

/// Whether `stage` sees the two only as the digits of one number.
bool move_together(const Kernel& kernel, const Stage& stage, Variable high, Variable low);

}  // namespace smelt::fuse

#ifndef SMELT_COMPILED
#include "smelt/fuse/axes.ipp"
#endif
