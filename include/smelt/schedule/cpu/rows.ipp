#pragma once

#include "smelt/schedule/cpu/schedules.hpp"
#include "smelt/schedule/cpu/sweep.hpp"

namespace smelt::schedule::cpu {

/// A row's first stage would only wait for memory, and its last one leaves memory idle. So the last fetches the next
/// row, if there is room for both in the cache. 0 otherwise.
inline std::int64_t distance_to_next_row(const fuse::Kernel& kernel) {
  constexpr std::int64_t longest = 64 << 10;
  const fuse::Stage& last = kernel.stages.back();
  const fuse::Term* source = kernel.largest_load(kernel.needed_by(last));
  if (source == nullptr || kernel.outer.empty() || volume(last.axes) > longest || !kernel.writes_large_output) return 0;
  return source->index.stride(last.axes.back()) == 1 ? fuse::first_step(source->index, kernel.outer.back()) : 0;
}

SMELT_INLINE Launch schedule_rows(const fuse::Kernel& kernel, const Target& target, const Tiling& tiling) {
  Evaluator evaluator(kernel, target);
  Builder& builder = evaluator.builder;
  Point row = task_in_tile(evaluator, kernel.outer);
  int widest = 1;
  const char* manner = "";
  for (const fuse::Stage& stage : kernel.stages) {
    if (stage.axes.empty()) {
      evaluator.store(row);
      break;
    }
    const Variable axis = stage.axes.back();
    const bool is_reduction = stage.stores.empty();
    const int lanes = varied_lanes(lanes_along(kernel, target, axis.extent, is_reduction), axis.extent, tiling);
    widest = std::max(widest, lanes);
    const Variables lines(stage.axes.begin(), stage.axes.end() - 1);
    if (!is_reduction) {
      Sweep sweep(evaluator, axis, lanes, tiling);
      sweep.fetch_ahead(distance_to_next_row(kernel));
      evaluator.for_each_point(stage, lines, row,
                               [&](const Point& line) { sweep.write(line, 0, builder.size(axis.extent)); });
      manner = sweep.summary();
      break;
    }
    const Local total = evaluator.start(stage, lanes);
    evaluator.for_each_point(stage, lines, row, [&](const Point& line) {
      for_each_vector(builder, builder.size(axis.extent), lanes, [&](const Index& position, const Index& room) {
        evaluator.accumulate(stage, line.at(axis, position, room), total);
      });
    });
    row.results.push_back(fold_lanes(stage.op, total.get()));
  }
  return evaluator.finish(core::format("{} rows of {}, {} stages, {} lanes{}", volume(kernel.outer),
                                       volume(kernel.stages[0].axes), kernel.stages.size(), widest, manner));
}

SMELT_INLINE std::int64_t split_length(const fuse::Kernel& kernel) {
  // A chain of additions much longer than this loses precision, and a staged tile this deep outgrows the caches.
  constexpr std::int64_t longest_chain = 1 << 14;
  constexpr std::int64_t chains_in_a_row = 16;
  constexpr std::int64_t enough_tasks = 32;
  constexpr std::int64_t terms_in_a_task = 1 << 15;
  const std::int64_t length = volume(kernel.stages[0].axes);
  if (kernel.family == fuse::Family::contraction) {
    // A weight's gradient sums over the whole batch, and only short runs of that leave room to stage many rows. A run
    // is longer than the rows are many, so that the partial sums are smaller than the factors.
    constexpr std::int64_t shortest_run = 1 << 10;
    const fuse::Contraction contraction = fuse::as_contraction(kernel).value();
    const std::int64_t run = std::max(2 * volume(contraction.rows), shortest_run);
    if (!contraction.right_is_constant && length > std::max(longest_chain / 2, 4 * run))
      return std::min(run, longest_chain);
    return length > 2 * longest_chain ? longest_chain : 0;
  }
  const bool is_row = kernel.family == fuse::Family::row;
  const std::int64_t results_in_a_task = is_row ? 1 : std::min<std::int64_t>(volume(kernel.outer), 64);
  const bool is_starved = volume(kernel.outer) < enough_tasks * results_in_a_task;
  const std::int64_t run = is_starved ? terms_in_a_task / core::round_up_to_power_of_two(results_in_a_task)
                                      : longest_chain * (is_row ? chains_in_a_row : 1);
  return length > 2 * run ? run : 0;
}

}  // namespace smelt::schedule::cpu
