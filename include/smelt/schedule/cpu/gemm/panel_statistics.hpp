// Takes a norm's statistics from each panel of a task's result, which is in the cache once the epilogue has stored it.
#pragma once

#include "smelt/schedule/cpu/gemm/task_tile.hpp"
#include "smelt/schedule/run_statistics.hpp"

namespace smelt::schedule::cpu {

/// A task's rows are one run. It does nothing where none are offered.
class PanelStatistics {
 public:
  explicit PanelStatistics(const Task& task) : task_(task) {}

  void take(const Index& first_n) const {
    if (!statistics_) return;
    const int lanes = task_.micro.lanes * (task_.micro.vectors % 2 == 0 ? 2 : 1);
    builder_.loop(task_.micro.nr() / lanes, [&](const Index& vector) {
      const Index column = first_n + vector * lanes + lane(lanes);
      statistics_->store(totals_of(column, lanes), run(), column);
    });
  }

 private:
  Tuple totals_of(const Index& column, int lanes) const {
    const fuse::Store& source = statistics_->source;
    const Variables& rows = task_.tile.m;
    Accumulators totals = statistics_->start(lanes);
    const auto walk = [&](std::size_t level, const Bindings&, Builder::LoopBody take_row) {
      totals.loop({task_.spans[level].count, rows[level].extent, volume_after(rows, level)}, take_row);
    };
    walk_nest(rows, {}, walk, [&](const Bindings& row) {
      const Point point = task_.point_at(row).at(task_.n, column);
      statistics_->add(totals, builder_.load(task_.evaluator.memory_of(source.parameter),
                                             source.offset.substitute(point.positions), point.within({task_.n})));
    });
    return totals.results(0, fuse::run_statistics);
  }

  Index run() const {
    const Variables tiles = in_tiles(task_.contraction.m, task_.tile.m);
    Bindings position;
    for (std::size_t axis = 0; axis < tiles.size(); ++axis)
      position.bind(tiles[axis], task_.spans[axis].first / task_.tile.m[axis].extent);
    return ordinal(tiles, position);
  }

  const Task& task_;
  Builder& builder_ = task_.builder;
  const std::optional<RunStatistics> statistics_ =
      RunStatistics::of(task_.evaluator, task_.contraction.m, task_.tile.m);
};

}  // namespace smelt::schedule::cpu
