// Schedules kernels as the process that made an export did, so that their code is found in it.
#pragma once

#include "smelt/core/device.hpp"
#include "smelt/schedule/schedule.hpp"

namespace smelt::runtime {

/// Replaces `target` by the first of the export's under which it holds all the kernels. Throws if there is none.
core::Vector<schedule::Lowered> find_exported(const std::string& root, const core::Vector<fuse::Kernel>& kernels,
                                              Device device, target::Target& target);

}  // namespace smelt::runtime

#ifndef SMELT_COMPILED
#include "smelt/runtime/plan/exported.ipp"
#endif
