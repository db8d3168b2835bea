// The machines that code is made for: one that is present, one that is named, and those that an export holds.
//
// Schedules depend on the number of processors and on shared memory, but their code is right on any machine that has
// the architecture and that much shared memory. So a process that runs from an export schedules for the export's
// targets and not for its own, and finds the same tuning results and the same code as the process that made them.
#pragma once

#include "smelt/core/device.hpp"
#include "smelt/core/vector.hpp"
#include "smelt/target/architectures.hpp"
#include "smelt/target/target.hpp"

namespace smelt::runtime {

target::Target target_of(Device device);
/// Those that SMELT_CACHE_WARM names. A CPU among them has this one's number of threads.
core::Vector<target::Target> targets_to_warm();

/// Far beyond any machine, and small enough for the schedules' arithmetic.
inline constexpr int most_processors = 1 << 16;

/// The first line of an export's manifest. Each of the others is a target.
inline constexpr std::string_view export_format = "smelt-export 1\n";

/// `<architecture> <processors> <shared bytes> <model>`, as a manifest and the cache store it.
std::string describe_target(const target::Target& target);

/// Those of the export in `root` that can run on the device, the likeliest to be fast first. Throws if there is none.
core::Vector<target::Target> exported_targets(const std::string& root, Device device);

/// The first of those when running from an export, and otherwise the device's own.
target::Target likeliest_target(Device device);

/// Those by which a choice of schedule is stored. A CPU's threads do not count, so that its results do not depend on
/// them.
inline int deciding_processors(const target::Target& target) { return target.is_gpu ? target.processors : 0; }

}  // namespace smelt::runtime

#ifndef SMELT_COMPILED
#include "smelt/runtime/targets.ipp"
#endif
