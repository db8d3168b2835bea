#include "execute/block.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "error.hpp"
#include "execute/cluster.hpp"

namespace ptxsim {

Block::Block(const Launch& launch, Cluster& cluster, U32 rank, GlobalRaces::Ledger& ledger, Counter* counter)
    : launch_(launch),
      cluster_(cluster),
      rank_(rank),
      counter_(counter),
      shared_(kernel().static_shared_bytes + launch.dynamic_shared_bytes),
      local_stride_(round_up(kernel().local_bytes, widest_access)),
      local_(round_up(launch.block_shape.volume(), warp_size) * local_stride_) {
  const U64 warp_count = round_up(launch.block_shape.volume(), warp_size) / warp_size;
  Lanes poisoned;
  poisoned.fill(~U32{0});
  registers_.assign(warp_count * kernel().rows, poisoned);
  for (U64 index = 0; index < warp_count; ++index) {
    fill_unchanging_rows(warps_.emplace_back(*this, kernel(), index, registers_.data() + index * kernel().rows));
  }
  if (!is_checked()) return;
  if (shared_.size() != 0) shared_races_.emplace(shared_.size(), warp_count);
  if (shared_races_ && kernel().cluster_shape.volume() > 1) cluster_races_.emplace(*this, shared_.size());
  if (launch.grid_shape.volume() > 1 && std::ranges::none_of(kernel().steps, &Step::is_fence)) {
    global_races_.emplace(ledger);
  }
}

void Block::fill_unchanging_rows(Warp& warp) const {
  for (const auto& [row, value] : kernel().constants) warp[row].fill(value);
  for (int lane = 0; lane < warp_size; ++lane) {
    const Place place = place_of(warp.index() * warp_size + lane);
    for (const auto& [row, value] : kernel().thread_registers) warp[row][lane] = value(place);
  }
}

Place Block::place_of(U32 thread_index) const {
  return {.grid_shape = launch_.grid_shape,
          .cluster_shape = kernel().cluster_shape,
          .block_shape = launch_.block_shape,
          .block = position_,
          .thread = launch_.block_shape.position_of(thread_index),
          .rank = rank_,
          .thread_index = thread_index,
          .dynamic_shared_bytes = launch_.dynamic_shared_bytes};
}

void Block::start(Dim3 position) {
  position_ = position;
  index_ = (U64{position.z} * launch_.grid_shape.y + position.y) * launch_.grid_shape.x + position.x;
  is_finished_ = false;
  cluster_progress_.assign(thread_count(), {});
  arriving_at_cluster_ = {};
  if (cluster_races_) cluster_races_->start_block();
  shared_.forget();
  local_.forget();
  arrivals_.fill({});
  mbarriers_.clear();
  register_counts_.assign(warps_.size(), kernel().registers_at_entry.value_or(0));
  spare_registers_ = 0;
  if (shared_races_) shared_races_->start_block();
  if (is_checked() && !kernel().wgmmas.empty()) wgmma_registers_.assign(warps_.size(), WgmmaRegisters(kernel().rows));
  const Place place = place_of(0);
  for (Warp& warp : warps_) {
    for (const auto& [row, value] : kernel().block_registers) warp[row].fill(value(place));
    const U64 threads_left = launch_.block_shape.volume() - warp.index() * warp_size;
    warp.start(threads_left >= warp_size ? all_lanes : (Mask{1} << threads_left) - 1);
  }
}

bool Block::advance() {
  U32 live_warps = 0;
  for (Warp& warp : warps_) {
    warp.run();
    live_warps += warp.is_finished() ? 0 : 1;
  }
  if (live_warps != 0) {
    const bool has_released = release_barriers(live_warps);
    return for_any_warp(&Warp::poll) || has_released;
  }
  is_finished_ = true;
  if (cluster_races_) cluster_races_->end_block();
  if (counter_ != nullptr) counter_->end_block();
  return true;
}

bool Block::for_any_warp(bool (Warp::*action)()) {
  bool any = false;
  for (Warp& warp : warps_) any = (warp.*action)() || any;
  return any;
}

// Any of the waits may be the cause, so the message has one for each line.
void Block::report_deadlock() const {
  const Warp& first = *std::ranges::find_if_not(warps_, &Warp::is_finished);
  const Warp::Wait own = first.wait();
  std::string problem = "deadlock: it waits for " + own.object;
  std::set<int> lines{own.step->line};
  for (const Warp& warp : warps_) {
    if (warp.is_finished()) continue;
    const auto [step, lane, object] = warp.wait();
    if (!lines.insert(step->line).second) continue;
    problem +=
        fmt::format("; {} waits for {}", describe(warp, Site(warp.index() * warp_size + lane, step->line)), object);
  }
  first.fault(*own.step, own.lane, CUDA_ERROR_LAUNCH_FAILED, problem);
}

Mbarrier& Block::mbarrier(U32 address) {
  const auto [entry, is_new] = mbarriers_.try_emplace(address);
  if (is_new) entry->second.engine = Engine::tensor_loads_on(mbarriers_.size() - 1);
  return entry->second;
}

void Block::arrive(int warp, Warp::Barrier barrier) {
  Arrivals& arrivals = arrivals_[barrier.number];
  ++arrivals.warps;
  arrivals.threads = barrier.threads;
  if (shared_races_) shared_races_->order().release(warp, all_lanes, arrivals.clock);
}

void Block::arrive_at_cluster(int warp, Mask lanes, bool releases) {
  for_each_lane(lanes, [&](int lane) { cluster_progress_[warp * warp_size + lane].releases.push_back(releases); });
  if (shared_races_ && releases) shared_races_->order().release(warp, lanes, arriving_at_cluster_);
}

bool Block::has_arrived(U32 phase) const {
  for (U32 thread = 0; thread < thread_count(); ++thread) {
    const bool is_live = has_lane(warps_[thread / warp_size].live_lanes(), static_cast<int>(thread % warp_size));
    if (is_live && cluster_progress_[thread].arrivals() <= phase) return false;
  }
  return true;
}

void Block::complete_phase() { arrived_at_cluster_ = std::exchange(arriving_at_cluster_, {}); }

Mask Block::pass_cluster_barrier(int warp, Mask lanes) {
  Mask passing = 0;
  for_each_lane(lanes, [&](int lane) {
    U32& waits = cluster_progress_[warp * warp_size + lane].waits;
    if (waits >= cluster_.completed_phases()) return;
    ++waits;
    passing |= lane_bits[lane];
  });
  if (shared_races_ && passing != 0) shared_races_->order().acquire(warp, arrived_at_cluster_);
  return passing;
}

bool Block::resize_registers(int warp, S64 count) {
  if (!kernel().registers_at_entry) return true;
  const S64 more = count - register_counts_[warp];
  if (more > spare_registers_) return false;
  spare_registers_ -= more;
  register_counts_[warp] = count;
  return true;
}

// As on hardware, a barrier for the whole block does not wait for threads that have exited.
bool Block::release_barriers(U32 live_warps) {
  std::array<Mask, barrier_count> arrived{};
  std::array<U32, barrier_count> threads{};
  for (const Warp& warp : warps_) {
    if (const auto barrier = warp.barrier()) {
      arrived[barrier->number] |= lane_bits[warp.index()];
      threads[barrier->number] = barrier->threads;
    }
  }
  bool released = false;
  for (U32 number = 0; number < barrier_count; ++number) {
    Arrivals& arrivals = arrivals_[number];
    if (arrivals.warps != 0) threads[number] = arrivals.threads;
    const U32 expected_warps = threads[number] == 0 ? live_warps : threads[number] / warp_size;
    if (std::popcount(arrived[number]) + arrivals.warps < expected_warps) continue;
    leave_barrier(arrived[number], threads[number] == 0, std::exchange(arrivals, {}));
    released = true;
  }
  return released;
}

// Warps that meet at a barrier with a thread count may come from different instructions, as a producer and a consumer
// do.
void Block::leave_barrier(Mask warps, bool is_whole_block, Arrivals arrivals) {
  if (is_checked() && warps != 0) {
    const Warp& first = warps_[first_lane(warps)];
    for_each_lane(warps,
                  [&](int index) { warps_[index].require_same_barrier(is_whole_block ? first : warps_[index]); });
  }
  for_each_lane(warps, [&](int index) { warps_[index].leave_barrier(); });
  if (!shared_races_) return;
  if (is_whole_block) {
    shared_races_->settle();
  } else {
    shared_races_->order().join_warps(warps, std::move(arrivals.clock));
  }
}

Region Block::region_near(Space space, U64 address, const Warp& warp) {
  const Space actual = space == Space::generic ? space_of(address) : space;
  const U64 start = space == Space::generic ? window_of(actual) : 0;
  switch (actual) {
    case Space::shared: return shared_.region(start);
    case Space::constant: return {start, kernel().constant_bank.size(), kernel().constant_bank.data()};
    case Space::parameter: return {start, launch_.parameters.size(), launch_.parameters.data()};
    case Space::local: {
      const Region all = local_.region(start);
      const U64 offset = local_stride_ * warp_size * warp.index();
      return {start, kernel().local_bytes, all.data + offset, all.unwritten + offset, local_stride_};
    }
    default:
      if (!last_allocation_.contains(address, 1)) last_allocation_ = launch_.memory.nearest(address);
      return last_allocation_;
  }
}

}  // namespace ptxsim
