// Picks a contraction's tiling by timing a few, and remembers the winner under a key that similar sizes share.
#pragma once

#include "smelt/core/device.hpp"
#include "smelt/schedule/schedule.hpp"

namespace smelt::runtime {

/// The device's model, the type, and the contraction's extents, those above 8 rounded up to a power of two.
std::string autotune_key(const fuse::Kernel& kernel, Device device, const schedule::Target& target);

/// The stored winner if it is among the kernel's candidates, or else the first of them. It runs nothing.
schedule::Tiling known_tiling(const fuse::Kernel& kernel, Device device, const schedule::Target& target);

/// The same, but it finds a missing winner first, unless SMELT_TUNE is off or the kernel is small.
schedule::Tiling tuned_tiling(const fuse::Kernel& kernel, Device device, const schedule::Target& target);

}  // namespace smelt::runtime

#ifndef SMELT_COMPILED
#include "smelt/runtime/tuner.ipp"
#endif
