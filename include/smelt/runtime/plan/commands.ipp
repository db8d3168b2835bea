#pragma once

#include "smelt/backend/devices.hpp"
#include "smelt/runtime/plan/chains.hpp"
#include "smelt/runtime/plan/commands.hpp"
#include "smelt/runtime/plan/launches.hpp"
#include "smelt/runtime/plan/loops.hpp"
#include "smelt/runtime/plan/workspace.hpp"

namespace smelt::runtime {

SMELT_INLINE Commands make_commands(const core::Vector<schedule::Lowered>& kernels,
                                    core::Vector<fuse::Repetition> loops, core::Vector<fuse::HostCall> host_calls,
                                    int supplied, Device device) {
  Commands commands;
  commands.loops = std::move(loops);
  commands.host_calls = std::move(host_calls);
  list_launches(commands, kernels, supplied);
  join_chains(commands, kernels, backend::backend_of(device).description().processors);
  nest_loops(commands, static_cast<int>(kernels.size()));
  plan_workspace(commands, device);
  return commands;
}

}  // namespace smelt::runtime
