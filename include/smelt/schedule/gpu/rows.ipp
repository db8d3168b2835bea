#pragma once

#include "smelt/schedule/gpu/schedules.hpp"
#include "smelt/schedule/gpu/threads.hpp"

namespace smelt::schedule::gpu {

class RowWriter {
 public:
  RowWriter(const fuse::Kernel& kernel, const Target& target)
      : evaluator_(kernel, target), widest_(widest_lanes(kernel, target)) {
    constexpr std::int64_t vectors_a_thread = 4;
    constexpr std::int64_t largest_team = 512;
    std::int64_t vectors = 1;
    for (const fuse::Stage& stage : kernel.stages) {
      vectors = std::max(vectors, volume(stage.axes) / lanes_dividing(stage.axes, widest_));
    }
    // Short rows are shared as widely as a warp allows, so that a warp's loads are contiguous.
    team_ = static_cast<int>(core::round_up_to_power_of_two(std::clamp(
        core::ceil_div(vectors, vectors_a_thread), std::min<std::int64_t>(vectors, warp_size), largest_team)));
    block_ = static_cast<int>(std::clamp<std::int64_t>(core::round_up_to_power_of_two(team_ * volume(kernel.outer)),
                                                       warp_size, std::max(team_, usual_block)));
  }

  Launch write() {
    const fuse::Kernel& kernel = evaluator_.kernel;
    const std::int64_t teams = block_ / team_;
    const Index first_row = builder_.task(core::ceil_div(volume(kernel.outer), teams)) * teams;
    thread_ = builder_.thread(block_);
    // Threads past the last row still take part in the shuffles and barriers; their accesses are masked.
    const Index row = first_row + thread_ / team_;
    Point point = Point().at(kernel.outer, row);
    for (int position = 0; position < kernel.reductions(); ++position) {
      const fuse::Stage& stage = kernel.stages[position];
      const Local total = evaluator_.start(stage, lanes_dividing(stage.axes, widest_));
      share_out(stage, point, [&](const Point& mine) { evaluator_.accumulate(stage, mine, total); });
      point.results.push_back(fold_team(stage.op, fold_lanes(stage.op, total.get())));
    }
    const fuse::Stage& last = kernel.stages.back();
    Mask stores = Mask().require_within(row, volume(kernel.outer));
    if (last.axes.empty()) stores.require_within(thread_ % team_, 1);
    builder_.when(stores, [&] { share_out(last, point, [&](const Point& mine) { evaluator_.store(mine); }); });
    return evaluator_.finish(
        core::format("{} threads a row of {}, {} stages", team_, volume(kernel.stages[0].axes), kernel.stages.size()));
  }

 private:
  /// Deals a stage's vectors to the team. While the turns are unrolled, a later stage that reads the same elements
  /// finds them in registers.
  void share_out(const fuse::Stage& stage, const Point& point, Evaluator::Visitor visit) {
    constexpr std::int64_t most_unrolled = 8;
    const int lanes = lanes_dividing(stage.axes, widest_);
    const std::int64_t turns = core::ceil_div(volume(stage.axes), std::int64_t{lanes} * team_);
    const auto take_turn = [&](const Index& turn) {
      visit(point.at(stage.axes, (turn * team_ + thread_ % team_) * lanes + lane(lanes)));
    };
    if (turns > most_unrolled) return builder_.loop(turns, take_turn);
    for (std::int64_t turn = 0; turn < turns; ++turn) take_turn(turn);
  }

  static Register fold_by_shuffles(MapOp op, Register value, int threads) {
    for (int distance = threads / 2; distance > 0; distance /= 2) value = apply(op, value, exchange(value, distance));
    return value;
  }

  /// Leaves the team's result in each of its threads.
  Register fold_team(MapOp op, Register value) {
    value = fold_by_shuffles(op, value, std::min(team_, warp_size));
    const int warps = team_ / warp_size;
    if (warps <= 1) return value;
    const int partials = builder_.scratch(value.type.dtype, block_ / warp_size);
    builder_.store(partials, thread_ / warp_size, value, Mask().require_within(thread_ % warp_size, 1));
    builder_.barrier();
    return fold_by_shuffles(op, builder_.load(partials, thread_ / team_ * warps + thread_ % warps), warps);
  }

  Evaluator evaluator_;
  Builder& builder_ = evaluator_.builder;
  int widest_;
  int team_ = 1;  // the threads that share a row
  int block_ = warp_size;
  Index thread_;
};

SMELT_INLINE Launch schedule_rows(const fuse::Kernel& kernel, const Target& target) {
  return RowWriter(kernel, target).write();
}

SMELT_INLINE std::int64_t split_length(const fuse::Kernel& kernel) {
  constexpr std::int64_t longest_chain = 1 << 14;
  constexpr std::int64_t shortest_row = 1 << 13;
  constexpr std::int64_t shortest_column = 1 << 6;
  const std::int64_t length = volume(kernel.stages[0].axes);
  const bool is_row = kernel.family == fuse::Family::row;
  const std::int64_t threads_a_result = is_row ? usual_block : 1;
  std::int64_t run = longest_chain * threads_a_result;
  if (kernel.family != fuse::Family::contraction) {
    const std::int64_t runs = core::ceil_div(enough_threads, volume(kernel.outer) * threads_a_result);
    run = std::clamp(core::round_up_to_power_of_two(length / runs), is_row ? shortest_row : shortest_column, run);
  }
  return length > 2 * run ? run : 0;
}

}  // namespace smelt::schedule::gpu
