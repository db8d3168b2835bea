// Packs the temporary buffers of a program into one block, reusing the room of those that are dead.
#pragma once

#include <algorithm>
#include <vector>

#include "smelt/core/buffer.hpp"
#include "smelt/core/shape.hpp"
#include "smelt/core/vector.hpp"

namespace smelt::fuse {

/// A buffer of at least one byte that is in use from step `first` to step `last`, both included.
struct Lifetime {
  std::int64_t bytes = 0;
  int first = 0;
  int last = 0;
};

struct MemoryPlan {
  std::vector<std::int64_t> offsets;
  std::int64_t bytes = 0;
};

/// The free stretches of a block that has no end. Its time goes by their number, and not by that of the buffers.
class FreeRoom {
 public:
  /// The offset of the lowest room for so many bytes.
  std::int64_t take(std::int64_t bytes) {
    Gap* gap = gaps_.begin();
    while (gap->end - gap->begin < bytes) ++gap;
    const std::int64_t offset = std::exchange(gap->begin, gap->begin + bytes);
    if (gap->begin == gap->end) gaps_.erase(gap);
    return offset;
  }

  void give_back(std::int64_t offset, std::int64_t bytes) {
    Gap* const above = std::partition_point(gaps_.begin(), gaps_.end(), [&](Gap gap) { return gap.begin < offset; });
    const bool joins_below = above != gaps_.begin() && above[-1].end == offset;
    const bool joins_above = above->begin == offset + bytes;
    if (joins_below) above[-1].end = joins_above ? above->end : offset + bytes;
    if (joins_below && joins_above) gaps_.erase(above);
    if (!joins_below && joins_above) above->begin = offset;
    if (!joins_below && !joins_above) gaps_.insert(above, Gap{offset, offset + bytes});
  }

 private:
  struct Gap {
    std::int64_t begin = 0;
    std::int64_t end = 0;
  };

  core::Vector<Gap> gaps_{Gap{0, INT64_MAX}};  // in order, and none touches the next
};

/// Gives each buffer the lowest room that is free when it starts. `lifetimes` are in order of their starts.
inline MemoryPlan plan_memory(const core::Vector<Lifetime>& lifetimes) {
  const auto room_for = [](const Lifetime& lifetime) { return core::round_up(lifetime.bytes, core::buffer_alignment); };
  MemoryPlan plan;
  FreeRoom room;
  core::Vector<core::Vector<int>> dying;  // after each step
  int step = 0;
  for (const Lifetime& lifetime : lifetimes) {
    dying.resize(std::max<std::size_t>(dying.size(), lifetime.last + 1));
    for (; step < lifetime.first; ++step) {
      for (const int dead : dying[step]) room.give_back(plan.offsets[dead], room_for(lifetimes[dead]));
    }
    dying[lifetime.last].push_back(static_cast<int>(plan.offsets.size()));
    plan.offsets.push_back(room.take(room_for(lifetime)));
    plan.bytes = std::max(plan.bytes, plan.offsets.back() + lifetime.bytes);
  }
  return plan;
}

}  // namespace smelt::fuse
