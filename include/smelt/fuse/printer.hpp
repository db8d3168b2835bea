// A fused kernel as text, for people:
//
//   for i4 < 4:
//     stage 0 = reduce maximum over i2 < 8:
//       t0 = load f32 p0[i2 + 8*i4]
//       yield t0
#pragma once

#include <string>

#include "smelt/fuse/kernel.hpp"

namespace smelt::fuse {

std::string to_string(const Kernel& kernel);

/// How a stage folds its members, as in "add, moments".
std::string combiners_text(const Members& members);

/// The names of what was fused into it.
std::string operators_text(const Kernel& kernel, std::string_view separator);

}  // namespace smelt::fuse

#ifndef SMELT_COMPILED
#include "smelt/fuse/printer.ipp"
#endif
