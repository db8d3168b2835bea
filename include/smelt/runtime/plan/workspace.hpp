// Finds how long each temporary lives, and gives it a place in the workspace.
#pragma once

#include "smelt/backend/guards.hpp"
#include "smelt/fuse/memory_plan.hpp"
#include "smelt/runtime/plan/commands.hpp"

namespace smelt::runtime {

/// When each buffer is first and last used, on a clock that passes through a loop's body once.
class Uses {
 public:
  explicit Uses(const Commands& commands) : first(commands.places.size(), -1), last(first), loops_(commands.loops) {
    note(commands.steps);
  }

  core::Vector<int> first;
  core::Vector<int> last;
  core::Vector<int> order;  // of first use

 private:
  void note(int buffer) {
    if (first[buffer] < 0) {
      first[buffer] = now_;
      order.push_back(buffer);
    }
    last[buffer] = now_;
  }

  void note(const core::Vector<Step>& steps) {
    for (const Step& step : steps) {
      const int start = ++now_;
      if (step.loop < 0) {
        for (const int buffer : step.buffers) note(buffer);
        continue;
      }
      for (const fuse::MovingBuffer& moving : loops_[step.loop].moving) {
        note(moving.even.buffer);
        note(moving.odd.buffer);
      }
      note(step.body);
      // What the body finds in place, its next step must find too.
      for (const int buffer : step.buffers) {
        if (first[buffer] <= start) note(buffer);
      }
    }
  }

  const core::Vector<fuse::Repetition>& loops_;
  int now_ = 0;
};

inline void plan_workspace(Commands& commands, const target::Target& machine) {
  const Uses uses(commands);
  commands.used = uses.order;
  core::Vector<fuse::Lifetime> lifetimes;
  for (const int buffer : uses.order) {
    Place& place = commands.places[buffer];
    if (place.kind != Place::Kind::unplaced) continue;
    if (backend::guard() != backend::Guard::off) {
      place = {Place::Kind::guarded, std::ssize(commands.guarded_bytes)};
      commands.guarded_bytes.push_back(commands.bytes[buffer]);
    } else {
      place = {Place::Kind::workspace, std::ssize(lifetimes)};
      lifetimes.push_back({commands.bytes[buffer], uses.first[buffer], uses.last[buffer]});
    }
  }
  const fuse::MemoryPlan memory =
      machine.is_gpu ? fuse::plan_memory(lifetimes) : fuse::plan_memory_for_threads(lifetimes);
  commands.workspace_bytes = memory.bytes;
  if (commands.suspects != nullptr && machine.is_gpu) {
    commands.fault_flags_start = core::round_up(memory.bytes, sizeof(core::FaultFlags));
    commands.workspace_bytes = commands.fault_flags_start + std::int64_t{sizeof(core::FaultFlags)};
  }
  for (Place& place : commands.places) {
    if (place.kind == Place::Kind::workspace) place.position = memory.offsets[place.position];
  }
}

}  // namespace smelt::runtime
