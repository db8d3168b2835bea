// Picks each kernel's config by timing a few, and remembers the winner under a key that similar sizes share.
#pragma once

#include "smelt/core/device.hpp"
#include "smelt/runtime/tune/tuning.hpp"
#include "smelt/schedule/schedule.hpp"

namespace smelt::runtime {

/// The stored winner if it is among the kernel's candidates, or else the first of them. It runs nothing.
schedule::Config known_config(const fuse::Kernel& kernel, const target::Target& target);

/// The same for each kernel, after tuning those that the mode asks for and that have no winner yet. A kernel
/// that is `lowered` already is not tuned.
core::Vector<schedule::Config> tuned_configs(const core::Vector<fuse::Kernel>& kernels, Device device,
                                             const core::Vector<target::Target>& targets,
                                             const core::Vector<std::optional<schedule::Lowered>>& lowered);

/// The key and the candidates behind `known_config`. A kernel without a geometry has none.
std::optional<Tuning> known_tuning(const fuse::Kernel& kernel, const target::Target& target);

}  // namespace smelt::runtime

#ifndef SMELT_COMPILED
#include "smelt/runtime/tune/tuner.ipp"
#endif
