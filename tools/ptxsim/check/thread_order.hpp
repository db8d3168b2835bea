// Which accesses of a block's threads, and of their asynchronous operations, are sure to come before which.
#pragma once

#include <algorithm>
#include <vector>

#include "check/request.hpp"

namespace ptxsim {

/// Something that accesses shared memory in the async proxy, and whose operations are seen to complete in order.
struct Engine {
  static constexpr U32 most_warps = 32;

  static Engine wgmmas_of(int warp) { return {static_cast<U32>(warp)}; }
  static Engine tensor_stores_of(int warp) { return {most_warps + warp}; }
  static Engine tensor_loads_on(U32 mbarrier) { return {2 * most_warps + mbarrier}; }

  bool operator==(const Engine&) const = default;
  bool is_wgmma() const { return index < most_warps; }

  U32 index = 0;
};

/// Vector clocks at three scales: the block, its warps, and the lanes of each. An entry is the latest time up to which
/// the accesses of one party come before all that another does next. What a lane learns from outside its warp, the
/// whole warp knows.
class ThreadOrder {
 public:
  using Time = U32;

  /// Entries past the end are 0, so a kernel pays only for the parts that it uses.
  struct Clock {
    std::vector<Time> threads;
    std::vector<Time> fenced;   ///< For each thread, up to when a proxy fence has followed its stores.
    std::vector<Time> engines;  ///< Up to when each one's operations have completed.

    void merge(const Clock& other);
    void complete(Engine engine, Time time);
  };

  explicit ThreadOrder(std::size_t warps);

  Time now() const { return now_; }
  Time tick() { return ++now_; }

  /// All accesses of threads up to this time come before all that follow.
  Time settled() const { return settled_; }

  /// Whatever happened up to this time was in an earlier block.
  Time started() const { return started_; }

  void start_block() { started_ = settled_ = now_; }
  void join_block();

  /// `arrived` is what the warps that did not wait have released.
  void join_warps(Mask warps, Clock arrived);
  void join_whole_warp(int warp) { std::fill_n(&warp_clocks_[warp].threads[warp * warp_size], warp_size, now_); }
  void join_lanes(int warp, Mask lanes);

  /// Adds to `clock` all that these lanes have done or know of.
  void release(int warp, Mask lanes, Clock& clock) const;
  void acquire(int warp, const Clock& clock) { warp_clocks_[warp].merge(clock); }
  void fence_proxy(int warp, Mask lanes);
  void complete(int warp, Engine engine, Time time) { warp_clocks_[warp].complete(engine, time); }

  bool precedes(Time time, Site earlier, Site next) const {
    if (time <= settled_ || earlier.thread() == next.thread()) return true;
    if (time <= warp_clocks_[next.warp()].threads[earlier.thread()]) return true;
    return earlier.warp() == next.warp() && time <= lane_clocks_[next.thread()][earlier.thread() % warp_size];
  }

  bool is_fenced(Time time, Site store, int warp) const {
    return covers(warp_clocks_[warp].fenced, store.thread(), time);
  }

  bool has_completed(Time time, Engine engine, int warp) const {
    return covers(warp_clocks_[warp].engines, engine.index, time);
  }

 private:
  bool covers(const std::vector<Time>& times, U32 index, Time time) const {
    return time <= started_ || (index < times.size() && time <= times[index]);
  }

  Time now_ = 0;
  Time settled_ = 0;
  Time started_ = 0;
  std::vector<Clock> warp_clocks_;
  std::vector<Lanes> lane_clocks_;
};

}  // namespace ptxsim
