// Recognises what kind of work a kernel is from its indices alone, whichever operators it came from.
#pragma once

#include <optional>

#include "smelt/fuse/kernel.hpp"

namespace smelt::fuse {

/// The outer axis along which all stores are contiguous, if lanes that run along `axis` had better transpose their
/// results to it than scatter them.
std::optional<Variable> axis_to_transpose(const Kernel& kernel, Variable axis);

/// Whether a load of the first stage reads each of its elements at one place of the axes that it depends on, and again
/// all along the others, as a depthwise convolution reads its weights. So it is cheap to repack.
bool is_filter(const Kernel& kernel, const Stage& stage, const Term& load);

/// Sets the family and any contraction, and moves last the outer axis along which lanes should run.
void choose_family(Kernel& kernel);

}  // namespace smelt::fuse

#ifndef SMELT_COMPILED
#include "smelt/fuse/family.ipp"
#endif
