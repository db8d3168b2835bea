// Packs the temporary buffers of a program into one block, reusing the room of those that are dead.
#pragma once

#include <algorithm>
#include <vector>

#include "smelt/core/buffer.hpp"
#include "smelt/core/shape.hpp"
#include "smelt/core/vector.hpp"

namespace smelt::fuse {

/// A buffer that is in use from step `first` to step `last`, both included.
struct Lifetime {
  std::int64_t bytes = 0;
  int first = 0;
  int last = 0;
};

struct MemoryPlan {
  std::vector<std::int64_t> offsets;
  std::int64_t bytes = 0;
};

/// Gives each buffer the lowest room that is free when it starts. `lifetimes` are in order of their starts.
inline MemoryPlan plan_memory(const core::Vector<Lifetime>& lifetimes) {
  MemoryPlan plan;
  core::Vector<int> live;  // by offset
  for (const Lifetime& lifetime : lifetimes) {
    core::erase_if(live, [&](int other) { return lifetimes[other].last < lifetime.first; });
    std::int64_t offset = 0;
    auto above = live.begin();
    for (; above != live.end() && plan.offsets[*above] - offset < lifetime.bytes; ++above) {
      offset = core::round_up(plan.offsets[*above] + lifetimes[*above].bytes, core::buffer_alignment);
    }
    live.insert(above, static_cast<int>(plan.offsets.size()));
    plan.offsets.push_back(offset);
    plan.bytes = std::max(plan.bytes, offset + lifetime.bytes);
  }
  return plan;
}

}  // namespace smelt::fuse
