#include "check/thread_order.hpp"

namespace ptxsim {
namespace {

using Time = ThreadOrder::Time;

void raise_each(Time* times, std::span<const Time> others) {
  const std::size_t count = others.size();
#pragma omp simd
  for (std::size_t index = 0; index < count; ++index) {
    const Time own = times[index];
    const Time other = others[index];
    times[index] = own > other ? own : other;
  }
}

void merge_times(std::vector<Time>& times, const std::vector<Time>& others) {
  if (times.size() < others.size()) times.resize(others.size());
  raise_each(times.data(), others);
}

}  // namespace

void ThreadOrder::Clock::merge(const Clock& other) {
  merge_times(threads, other.threads);
  merge_times(fenced, other.fenced);
  merge_times(engines, other.engines);
}

void ThreadOrder::Clock::complete(Engine engine, Time time) {
  if (engines.size() <= engine.index) engines.resize(engine.index + 1);
  engines[engine.index] = std::max(engines[engine.index], time);
}

ThreadOrder::ThreadOrder(std::size_t warps) : warp_clocks_(warps), lane_clocks_(warps * warp_size) {
  for (Clock& clock : warp_clocks_) clock.threads.resize(warps * warp_size);
}

// A barrier completes no asynchronous operation and is no proxy fence. It only spreads what some warp knows of them.
void ThreadOrder::join_block() {
  settled_ = now_;
  Clock joined;
  for (const Clock& clock : warp_clocks_) {
    merge_times(joined.fenced, clock.fenced);
    merge_times(joined.engines, clock.engines);
  }
  for (Clock& clock : warp_clocks_) clock.merge(joined);
}

void ThreadOrder::join_warps(Mask warps, Clock arrived) {
  for_each_lane(warps, [&](int warp) {
    join_whole_warp(warp);
    arrived.merge(warp_clocks_[warp]);
  });
  for_each_lane(warps, [&](int warp) { warp_clocks_[warp] = arrived; });
}

void ThreadOrder::join_lanes(int warp, Mask lanes) {
  Lanes* const clocks = &lane_clocks_[warp * warp_size];
  Lanes joined{};
  for_each_lane(lanes, [&](int lane) { raise_each(joined.data(), clocks[lane]); });
  for_each_lane(lanes, [&](int lane) { joined[lane] = now_; });
  for_each_lane(lanes, [&](int lane) { clocks[lane] = joined; });
}

void ThreadOrder::release(int warp, Mask lanes, Clock& clock) const {
  clock.merge(warp_clocks_[warp]);
  Time* const own = &clock.threads[warp * warp_size];
  for_each_lane(lanes, [&](int lane) {
    raise_each(own, lane_clocks_[warp * warp_size + lane]);
    own[lane] = now_;
  });
}

void ThreadOrder::fence_proxy(int warp, Mask lanes) {
  Clock known;
  known.threads.assign(lane_clocks_.size(), settled_);
  release(warp, lanes, known);
  merge_times(warp_clocks_[warp].fenced, known.threads);
}

}  // namespace ptxsim
