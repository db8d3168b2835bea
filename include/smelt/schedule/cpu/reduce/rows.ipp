// Row kernels. A task takes one row through all the stages, with the lanes along each stage's last axis.
#pragma once

#include "smelt/schedule/cpu/elementwise/sweep.hpp"
#include "smelt/schedule/cpu/reduce/kept_terms.hpp"
#include "smelt/schedule/cpu/schedules.hpp"

namespace smelt::schedule::cpu {

/// How far on the next row lies, or 0 if it is not to be fetched.
///
/// A row's first stage would only wait for memory, and its last one leaves memory idle. So the last fetches the next
/// row, if there is room for both in the cache.
inline std::int64_t distance_to_next_row(const fuse::Kernel& kernel, const Target& target) {
  const std::int64_t longest = target.cpu_costs->prefetched_row_elements;
  const fuse::Stage& last = kernel.stages.back();
  const fuse::Term* source = source_of(kernel, last);
  if (source == nullptr || kernel.outer.empty() || volume(last.axes) > longest || !kernel.writes_large_output) return 0;
  return source->index.stride(last.axes.back()) == 1 ? fuse::first_step(source->index, kernel.outer.back()) : 0;
}

/// Each lane folds its share of a stage's terms, and then the lanes are folded together.
inline Tuple fold_row(Evaluator& evaluator, const fuse::Stage& stage, const Point& row, int lanes) {
  Builder& builder = evaluator.builder;
  const Variable axis = stage.axes.back();
  const std::int64_t vectors = axis.extent / lanes;
  Accumulators totals(builder);
  evaluator.start(stage, lanes, totals);
  const auto fold_line = [&](const Point& line) {
    const auto fold = [&](const Index& position, const Index& room) {
      evaluator.accumulate(stage, line.at(axis, position, room), totals);
    };
    const Index extent = builder.size(axis.extent);
    totals.loop({extent / lanes, vectors}, [&](const Index& vector) { fold(vector * lanes + lane(lanes), 0); });
    for_last_lanes(builder, extent, lanes, fold);
  };
  evaluator.for_each_point(stage, {stage.axes.begin(), stage.axes.end() - 1}, row, totals,
                           std::max<std::int64_t>(vectors, 1), fold_line);
  return fold_lanes(stage.members(), totals.results(0, stage.width()));
}

SMELT_INLINE Launch schedule_rows(const fuse::Kernel& original, const Target& target, const Config& given) {
  const auto config = config_as<RowConfig>(given);
  const KeptTerms kept(original, target.cpu_costs->kept_elements);
  const fuse::Kernel& kernel = kept.kernel;
  Evaluator evaluator(kernel, target);
  kept.place(evaluator, 1);
  int widest = 1;
  const auto choose_lanes = [&](const fuse::Stage& stage) {
    const std::int64_t extent = stage.axes.back().extent;
    const int lanes = varied_lanes(lanes_along(kernel, target, extent, stage.stores.empty()), extent, config.width);
    widest = std::max(widest, lanes);
    return lanes;
  };

  Point row = task_in_tile(evaluator, kernel.outer);
  for (int position = 0; position < kernel.reductions(); ++position) {
    const fuse::Stage& stage = kernel.stages[position];
    for (const Register result : fold_row(evaluator, stage, row, choose_lanes(stage))) row.results.push_back(result);
  }
  const fuse::Stage& last = kernel.stages.back();
  const char* manner = "";
  if (last.axes.empty()) {
    evaluator.store(row);
  } else {
    const Variable axis = last.axes.back();
    Sweep sweep(evaluator, axis, choose_lanes(last), config.streams);
    sweep.fetch_ahead(source_of(original, original.stages.back()), distance_to_next_row(original, target));
    evaluator.for_each_point(last, {last.axes.begin(), last.axes.end() - 1}, row,
                             [&](const Point& line) { sweep.write(line, 0, evaluator.builder.size(axis.extent)); });
    manner = sweep.summary();
  }
  return evaluator.finish(core::format("{} rows of {}, {} stages, {} lanes{}", volume(kernel.outer),
                                       volume(kernel.stages[0].axes), kernel.stages.size(), widest, manner));
}

}  // namespace smelt::schedule::cpu
