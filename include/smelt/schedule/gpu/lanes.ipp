#pragma once

#include "smelt/schedule/gpu/schedules.hpp"
#include "smelt/schedule/gpu/threads.hpp"

namespace smelt::schedule::gpu {

SMELT_INLINE Launch schedule_lanes(const fuse::Kernel& kernel, const Target& target) {
  const std::int64_t points = volume(kernel.outer);
  int lanes = widest_lanes(kernel, target);
  // A pointwise kernel's vectors may run on from one line into the next: what is contiguous stays so.
  if (kernel.family != fuse::Family::pointwise || points < lanes) lanes = lanes_dividing(kernel.outer, lanes);
  while (kernel.family == fuse::Family::column && lanes > 1 && points / lanes < enough_threads) lanes /= 2;
  const std::int64_t threads = core::ceil_div(points, lanes);
  const int block = static_cast<int>(std::min<std::int64_t>(usual_block, core::round_up(threads, warp_size)));

  Evaluator evaluator(kernel, target);
  Builder& builder = evaluator.builder;
  const Index first = builder.task(core::ceil_div(threads, block)) * block;
  const Index thread = first + builder.thread(block);
  const std::int64_t whole = points / lanes;
  const auto run_vector = [&](const Index& vector) {
    evaluator.run_stages(Point().at(kernel.outer, vector * lanes + lane(lanes)), lanes);
  };
  builder.when(Mask().require_within(thread, whole), [&] { run_vector(builder.let(thread, whole)); });
  if (whole < threads) builder.when(Mask().require_within(thread - whole, 1), [&] { run_vector(whole); });
  return evaluator.finish(
      core::format("{} elements a thread, {} blocks of {}", lanes, core::ceil_div(threads, block), block));
}

}  // namespace smelt::schedule::gpu
