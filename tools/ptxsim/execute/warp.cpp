#include "execute/warp.hpp"

#include <algorithm>
#include <utility>

#include "error.hpp"
#include "execute/block.hpp"

namespace ptxsim {

Mask true_lanes(const Lanes& predicate) {
  Mask lanes = 0;
  for (int lane = 0; lane < warp_size; ++lane) lanes |= -(predicate[lane] & 1) & lane_bits[lane];
  return lanes;
}

void blend(Lanes& destination, const Lanes& source, Mask active) {
#pragma omp simd
  for (int lane = 0; lane < warp_size; ++lane) {
    const U32 chosen = (active & lane_bits[lane]) != 0 ? ~U32{0} : 0;
    destination[lane] = (source[lane] & chosen) | (destination[lane] & ~chosen);
  }
}

void Warp::start(Mask lanes) {
  live_ = lanes;
  ready_.assign({{steps_, lanes}});
}

void Warp::run() {
  while (!ready_.empty()) {
    follow(take_lowest_rank());
    if (!at_warp_sync_.empty()) release_warp_syncs();
  }
}

void Warp::park(std::vector<Path>& paths, const Step* step, Mask lanes) {
  if (lanes == 0) return;
  const auto same = std::ranges::find(paths, step, &Path::step);
  if (same == paths.end()) {
    paths.push_back({step, lanes});
  } else {
    same->lanes |= lanes;
  }
}

inline Mask Warp::enabled_lanes(const Step& step, Mask lanes) const {
  if (step.guard == no_row) return lanes;
  const Mask passing = true_lanes(registers_[step.guard]);
  return lanes & (step.guard_is_negated ? ~passing : passing);
}

Warp::Path Warp::take_lowest_rank() {
  const auto lowest = std::ranges::min_element(ready_, {}, [](const Path& path) { return path.step->rank; });
  const Path path = *lowest;
  *lowest = ready_.back();
  ready_.pop_back();
  return path;
}

void Warp::follow(Path path) {
  const Step* step = path.step;
  if (Counter* counter = block_->counter()) counter->start_path(*step);
  for (; step->flow == Flow::next; ++step) {
    if (const Mask active = enabled_lanes(*step, path.lanes)) step->handler(*this, *step, active);
  }
  const Mask active = enabled_lanes(*step, path.lanes);
  park(ready_, step + 1, path.lanes & ~active);
  switch (step->flow) {
    case Flow::next:
    case Flow::join: park(ready_, step + 1, active); break;
    case Flow::branch: park(ready_, steps_ + step->immediate, active); break;
    case Flow::exit: live_ &= ~active; break;
    case Flow::warp_sync: park(at_warp_sync_, step, active); break;
    case Flow::barrier: park(at_barrier_, step, active); break;
    case Flow::mbarrier_wait:
    case Flow::register_wait:
    case Flow::cluster_wait:
      if (active != 0) park(polling_, step, try_to_pass(*step, active));
      break;
  }
}

/// Returns the lanes that must go on waiting.
Mask Warp::try_to_pass(const Step& step, Mask lanes) {
  step.handler(*this, step, lanes);
  const Mask passing = lanes & true_lanes(registers_[step.operands[0]]);
  park(ready_, &step + 1, passing);
  return lanes & ~passing;
}

bool Warp::poll() {
  bool has_passed = false;
  for (Path& path : polling_) {
    const Mask left = try_to_pass(*path.step, path.lanes);
    has_passed = std::exchange(path.lanes, left) != left || has_passed;
  }
  std::erase_if(polling_, [](const Path& path) { return path.lanes == 0; });
  return has_passed;
}

bool Warp::time_out() {
  return 0 != std::erase_if(polling_, [&](const Path& path) {
           if (path.step->flow != Flow::mbarrier_wait) return false;
           park(ready_, path.step + 1, path.lanes);
           return true;
         });
}

Mask Warp::awaited_lanes(const Path& path) const {
  const Lanes& members = registers_[path.step->operands[0]];
  Mask awaited = 0;
  for_each_lane(path.lanes, [&](int lane) {
    if (!has_lane(members[lane], lane)) {
      fault(*path.step, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the thread is not in its own member mask");
    }
    awaited |= members[lane];
  });
  return awaited & live_;
}

void Warp::order_accesses(const Path& path) const {
  SharedRaces* const races = block_->shared_races();
  if (races == nullptr) return;
  const Lanes& members = registers_[path.step->operands[0]];
  for (Mask left = path.lanes; left != 0;) {
    const Mask group = members[first_lane(left)];
    if (group == all_lanes) return races->order().join_whole_warp(index_);
    races->order().join_lanes(index_, group);
    left &= ~group;
  }
}

void Warp::release_warp_syncs() {
  // Lanes that exchange nothing may meet from different bar.warp.sync instructions.
  Mask only_waiting = 0;
  for (const Path& path : at_warp_sync_) {
    if (path.step->handler == nullptr) only_waiting |= path.lanes;
  }
  std::erase_if(at_warp_sync_, [&](const Path& path) {
    const Handler exchange = path.step->handler;
    if ((awaited_lanes(path) & ~(exchange != nullptr ? path.lanes : only_waiting)) != 0) return false;
    order_accesses(path);
    if (exchange != nullptr) exchange(*this, *path.step, path.lanes);
    park(ready_, path.step + 1, path.lanes);
    return true;
  });
}

std::optional<Warp::Barrier> Warp::barrier() const {
  if (at_barrier_.empty() || !at_warp_sync_.empty() || !polling_.empty()) return std::nullopt;
  const auto operand = [&](const Path& path, int index) {
    return registers_[path.step->operands[index]][first_lane(path.lanes)];
  };
  const Barrier first{operand(at_barrier_[0], 0), operand(at_barrier_[0], 1)};
  for (const Path& path : at_barrier_) {
    if (operand(path, 0) != first.number) return std::nullopt;
  }
  require_valid(first, *at_barrier_[0].step, first_lane(at_barrier_[0].lanes));
  return first;
}

void Warp::require_valid(Barrier barrier, const Step& step, int lane) const {
  if (barrier.number < Block::barrier_count && barrier.threads % warp_size == 0) return;
  fault(step, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "a barrier needs a number below 16 and a whole number of warps");
}

void Warp::require_same_barrier(const Warp& other) const {
  const Path& first = other.at_barrier_.front();
  for (const Path& path : at_barrier_) {
    if (path.step == first.step || !(path.step->is_aligned || first.step->is_aligned)) continue;
    const Dim3 thread = block_->place_of(other.index_ * warp_size + first_lane(first.lanes)).thread;
    fault(*path.step, first_lane(path.lanes), CUDA_ERROR_LAUNCH_FAILED,
          fmt::format("divergent barrier: thread {} waits at another, at line {}", describe(thread), first.step->line));
  }
}

void Warp::leave_barrier() {
  for (const Path& path : at_barrier_) park(ready_, path.step + 1, path.lanes);
  at_barrier_.clear();
}

void Warp::fault(const Step& step, int lane, CUresult code, std::string_view problem) const {
  const Place place = block_->place_of(index_ * warp_size + lane);
  fail(code, "kernel {}, block {}, thread {}, line {}: {}", block_->kernel().name, describe(place.block),
       describe(place.thread), step.line, problem);
}

Warp::Wait Warp::wait() const {
  const auto [step, lanes] = (!polling_.empty()        ? polling_
                              : !at_warp_sync_.empty() ? at_warp_sync_
                                                       : at_barrier_)
                                 .front();
  const int lane = first_lane(lanes);
  if (polling_.empty()) return {step, lane, "threads that never arrive"};
  if (step->flow == Flow::register_wait) return {step, lane, "registers that no warp gives up"};
  if (step->flow == Flow::cluster_wait) return {step, lane, "threads of its cluster that never arrive"};
  const U32 address = registers_[step->operands[1]][lane];
  const Mbarrier& mbarrier = block_->mbarrier(address);
  return {step, lane,
          fmt::format("phase {} of the mbarrier at {:#x} (pending: {} of {} arrivals, {} bytes)", mbarrier.phase,
                      address, mbarrier.pending_arrivals, mbarrier.expected_arrivals, mbarrier.pending_bytes)};
}

}  // namespace ptxsim
