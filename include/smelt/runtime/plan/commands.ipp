#pragma once

#include "smelt/runtime/plan/chains.hpp"
#include "smelt/runtime/plan/commands.hpp"
#include "smelt/runtime/plan/launches.hpp"
#include "smelt/runtime/plan/loops.hpp"
#include "smelt/runtime/plan/workspace.hpp"

namespace smelt::runtime {

SMELT_INLINE Commands make_commands(const core::Vector<schedule::Lowered>& kernels,
                                    core::Vector<fuse::Repetition> loops, core::Vector<fuse::HostCall> host_calls,
                                    int supplied, const target::Target& machine) {
  Commands commands;
  commands.loops = std::move(loops);
  commands.host_calls = std::move(host_calls);
  list_launches(commands, kernels, supplied);
  join_chains(commands, kernels, machine.processors);
  nest_loops(commands, static_cast<int>(kernels.size()));
  plan_workspace(commands, machine);
  return commands;
}

}  // namespace smelt::runtime
