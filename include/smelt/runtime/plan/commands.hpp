// What a run does, as data: its steps, and a place for every buffer between them. It holds no code and no memory.
#pragma once

#include <memory>

#include "smelt/backend/backend.hpp"
#include "smelt/backend/faults.hpp"
#include "smelt/fuse/loops.hpp"
#include "smelt/schedule/schedule.hpp"

namespace smelt::runtime {

struct Place {
  enum class Kind { unplaced, supplied, kept, workspace, guarded, fault_flag, moving, tile };

  Kind kind = Kind::unplaced;
  // Among the supplied, kept, guarded or moving buffers; or in the workspace, the fault flags or a thread's scratch.
  std::int64_t position = 0;
  std::int64_t tile_bytes = 0;
};

/// A launch, a host call, a loop or a chain. The lists of the last two hold all that their bodies' do, and what a
/// loop's moving buffers lie in. A chain's tasks are its tiles.
struct Step {
  int function = -1;  // of a launch, among those of all the kernels
  backend::Grid grid = {};
  core::Vector<int> buffers = {};
  core::Vector<int> scalars = {};
  core::Vector<DType> scalar_types = {};
  core::Vector<core::Number> sizes = {};  // the arguments after `scalars`
  core::Vector<int> written = {};         // those of `buffers` that it writes
  int kernel = -1;                        // that a launch is of, or that a host call follows
  int host_call = -1;
  int loop = -1;
  core::Vector<Step> body = {};
  std::int64_t tile_bytes = 0;  // what passes along a chain, at the start of a thread's scratch

  bool is_chain() const { return loop < 0 && !body.empty(); }

  /// Adds to the body of a loop or a chain.
  void enclose(Step inner) {
    for (const auto list : {&Step::buffers, &Step::scalars, &Step::written}) {
      (this->*list).insert((this->*list).end(), (inner.*list).begin(), (inner.*list).end());
    }
    body.push_back(std::move(inner));
  }
};

struct Commands {
  core::Vector<Step> setup;  // they work on constants alone, and run once
  core::Vector<Step> steps;
  core::Vector<fuse::Repetition> loops;
  core::Vector<fuse::HostCall> host_calls;

  // For each buffer.
  core::Vector<Place> places;
  core::Words bytes;

  core::Vector<int> used;  // the buffers that a run reads or writes
  int kept_count = 0;      // those that hold constants
  int moving_count = 0;
  std::int64_t workspace_bytes = 0;
  core::Vector<std::int64_t> guarded_bytes;     // of each temporary, if they are guarded and so share no workspace
  std::shared_ptr<backend::Culprits> suspects;  // the operators that check indices, if any do
  std::int64_t fault_flags_start = 0;           // in a GPU's workspace
};

inline std::int64_t bytes_of(const fuse::Parameter& parameter) {
  return (parameter.offsets.high + 1) * size_of(parameter.dtype);
}

/// The first `supplied` buffers of the kernels are the caller's. `machine` is the one that would run them.
Commands make_commands(const core::Vector<schedule::Lowered>& kernels, core::Vector<fuse::Repetition> loops,
                       core::Vector<fuse::HostCall> host_calls, int supplied, const target::Target& machine);

}  // namespace smelt::runtime

#ifndef SMELT_COMPILED
#include "smelt/runtime/plan/commands.ipp"
#endif
