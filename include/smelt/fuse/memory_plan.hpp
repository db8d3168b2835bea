// Packs the temporary buffers of a program into one block, reusing the room of those that are dead.
#pragma once

#include <algorithm>
#include <unordered_map>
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

/// Room that passes only between buffers of one size.
class RoomBySize {
 public:
  /// The offset of the room that was given back last, or of new room.
  std::int64_t take(std::int64_t bytes) {
    core::Vector<std::int64_t>& offsets = free_[bytes];
    if (offsets.empty()) return std::exchange(end_, end_ + bytes);
    const std::int64_t offset = offsets.back();
    offsets.pop_back();
    return offset;
  }

  void give_back(std::int64_t offset, std::int64_t bytes) { free_[bytes].push_back(offset); }

 private:
  std::unordered_map<std::int64_t, core::Vector<std::int64_t>> free_;
  std::int64_t end_ = 0;
};

/// Gives each buffer room that is free when it starts. `lifetimes` are in order of their starts.
template <class Room = FreeRoom>
MemoryPlan plan_memory(const core::Vector<Lifetime>& lifetimes) {
  const auto room_for = [](const Lifetime& lifetime) { return core::round_up(lifetime.bytes, core::buffer_alignment); };
  MemoryPlan plan;
  Room room;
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

/// The same for a CPU, each of whose threads writes the same fraction of every buffer. Where a buffer takes over from
/// one of another size, a thread must first fetch those lines from another core's cache. So sizes are kept apart, if
/// buffers are large enough to be shared out, and all still fit in the caches.
inline MemoryPlan plan_memory_for_threads(const core::Vector<Lifetime>& lifetimes) {
  constexpr std::int64_t least_bytes = 512 << 10;
  constexpr std::int64_t most_bytes = 12 << 20;
  MemoryPlan packed = plan_memory(lifetimes);
  if (packed.bytes < least_bytes) return packed;
  MemoryPlan apart = plan_memory<RoomBySize>(lifetimes);
  return apart.bytes <= most_bytes ? std::move(apart) : std::move(packed);
}

}  // namespace smelt::fuse
