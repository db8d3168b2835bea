// Schedules kernels as the process that made an export did, so that their code is found in it.
#pragma once

#include "smelt/core/device.hpp"
#include "smelt/schedule/schedule.hpp"

namespace smelt::runtime {

/// Fills in `lowered`, which has the chains that could run as one. Gives how many kernels come before the first that
/// the export lacks under this target.
std::size_t find_exported(core::Vector<fuse::Kernel>& kernels, const target::Target& target,
                          core::Vector<std::optional<schedule::Lowered>>& lowered);

}  // namespace smelt::runtime

#ifndef SMELT_COMPILED
#include "smelt/runtime/plan/exported.ipp"
#endif
