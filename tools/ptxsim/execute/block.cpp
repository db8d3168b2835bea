#include "execute/block.hpp"

#include <algorithm>

namespace ptxsim {
namespace {

constexpr U64 widest_access = 16;

}  // namespace

Block::Block(const Launch& launch)
    : launch_(launch),
      shared_(kernel().static_shared_bytes + launch.dynamic_shared_bytes),
      local_stride_(round_up(kernel().local_bytes, widest_access)) {
  const U64 warp_count = round_up(launch.block_shape.volume(), warp_size) / warp_size;
  Lanes poisoned;
  poisoned.fill(~U32{0});
  registers_.assign(warp_count * kernel().rows, poisoned);
  local_.resize(warp_count * warp_size * local_stride_);
  for (U64 index = 0; index < warp_count; ++index) {
    fill_unchanging_rows(warps_.emplace_back(*this, kernel(), index, registers_.data() + index * kernel().rows));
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
          .block_shape = launch_.block_shape,
          .block = position_,
          .thread = launch_.block_shape.position_of(thread_index),
          .thread_index = thread_index,
          .dynamic_shared_bytes = launch_.dynamic_shared_bytes};
}

void Block::start(U64 index_in_grid) {
  position_ = launch_.grid_shape.position_of(index_in_grid);
  std::fill(shared_.begin(), shared_.end(), poison);
  std::fill(local_.begin(), local_.end(), poison);
  const Place place = place_of(0);
  for (Warp& warp : warps_) {
    for (const auto& [row, value] : kernel().block_registers) warp[row].fill(value(place));
    const U64 threads_left = launch_.block_shape.volume() - warp.index() * warp_size;
    warp.start(threads_left >= warp_size ? all_lanes : (Mask{1} << threads_left) - 1);
  }
}

void Block::run(U64 index_in_grid) {
  start(index_in_grid);
  while (true) {
    U32 live_warps = 0;
    for (Warp& warp : warps_) {
      warp.run();
      live_warps += warp.is_finished() ? 0 : 1;
    }
    if (live_warps == 0) return;
    if (!release_barriers(live_warps)) std::ranges::find_if_not(warps_, &Warp::is_finished)->report_deadlock();
  }
}

// As on hardware, a barrier for the whole block does not wait for threads that have exited.
bool Block::release_barriers(U32 live_warps) {
  std::array<U32, barrier_count> arrived_warps{};
  for (const Warp& warp : warps_) {
    if (const auto barrier = warp.barrier()) ++arrived_warps[barrier->number];
  }
  bool released = false;
  for (Warp& warp : warps_) {
    const auto barrier = warp.barrier();
    if (!barrier) continue;
    const U32 expected_warps = barrier->threads == 0 ? live_warps : barrier->threads / warp_size;
    if (arrived_warps[barrier->number] < expected_warps) continue;
    warp.leave_barrier();
    released = true;
  }
  return released;
}

Region Block::region_near(Space space, U64 address, const Warp& warp) {
  const Space actual = space == Space::generic ? space_of(address) : space;
  const U64 start = space == Space::generic ? window_of(actual) : 0;
  switch (actual) {
    case Space::shared: return {start, shared_.size(), shared_.data()};
    case Space::constant: return {start, kernel().constant_bank.size(), kernel().constant_bank.data()};
    case Space::parameter: return {start, launch_.parameters.size(), launch_.parameters.data()};
    case Space::local:
      return {start, kernel().local_bytes, local_.data() + local_stride_ * warp_size * warp.index(), local_stride_};
    default:
      if (!last_allocation_.contains(address, 1)) last_allocation_ = launch_.memory.nearest(address);
      return last_allocation_;
  }
}

}  // namespace ptxsim
