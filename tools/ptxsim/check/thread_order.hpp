// Which accesses of a block's threads are sure to come before which.
#pragma once

#include <algorithm>
#include <vector>

#include "check/request.hpp"

namespace ptxsim {

/// Vector clocks at three scales: the block, its warps, and the lanes of each. An entry is the latest time up to which
/// the accesses of one party come before all that another does next.
class ThreadOrder {
 public:
  using Time = U32;

  explicit ThreadOrder(std::size_t warps) : warp_clocks_(warps), lane_clocks_(warps * warp_size) {}

  Time now() const { return now_; }
  Time tick() { return ++now_; }

  /// All accesses up to this time come before all that follow.
  Time settled() const { return settled_; }

  void join_block() { settled_ = now_; }
  void join_warps(Mask warps) { join(warp_clocks_.data(), warps); }
  void join_whole_warp(int warp) { warp_clocks_[warp][warp] = now_; }
  void join_lanes(int warp, Mask lanes) { join(&lane_clocks_[warp * warp_size], lanes); }

  bool precedes(Time time, Site earlier, Site next) const {
    if (time <= settled_ || earlier.thread() == next.thread()) return true;
    if (time <= warp_clocks_[next.warp()][earlier.warp()]) return true;
    return earlier.warp() == next.warp() && time <= lane_clocks_[next.thread()][earlier.thread() % warp_size];
  }

 private:
  void join(Lanes* clocks, Mask members) const {
    Lanes joined{};
    for_each_lane(members, [&](int member) {
      for (int other = 0; other < warp_size; ++other) joined[other] = std::max(joined[other], clocks[member][other]);
      joined[member] = now_;
    });
    for_each_lane(members, [&](int member) { clocks[member] = joined; });
  }

  Time now_ = 0;
  Time settled_ = 0;
  std::vector<Lanes> warp_clocks_;
  std::vector<Lanes> lane_clocks_;
};

}  // namespace ptxsim
