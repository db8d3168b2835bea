// Shares a contraction's result out to tasks. Each takes a tile of M by some panels of N.
#pragma once

#include "smelt/schedule/accumulator_tile.hpp"
#include "smelt/schedule/cpu/gemm/tile_sizes.hpp"
#include "smelt/schedule/nests.hpp"
#include "smelt/schedule/spans.hpp"

namespace smelt::schedule::cpu {

/// The running task, as its tile loaders, its main loop and its epilogue see it.
class Task {
 public:
  /// Declares the tasks.
  Task(Evaluator& writer, const MicroTile& micro_tile, TaskTile task_tile)
      : evaluator(writer), micro(micro_tile), tile(std::move(task_tile)) {
    Variables digits = contraction.batch;
    for (const Variable tiles : in_tiles(contraction.m, tile.m)) digits.push_back(tiles);
    digits.insert(tile.shares_rows ? digits.end() : digits.begin() + std::ssize(contraction.batch),
                  {n.id, core::ceil_div(count_panels(contraction, micro), tile.panels)});
    // The phases of a transposed convolution write to the same cache lines, so they follow each other.
    for (const Variable axis : contraction.batch) {
      if (kernel.stages.back().stores[0].offset.stride(axis) != 1 || contains(kernel.tiles, axis)) continue;
      core::erase(digits, axis);
      digits.push_back(axis);
    }
    corner.positions = task_among(builder, digits);
    for (std::size_t axis = 0; axis < tile.m.size(); ++axis) {
      const Variable row = contraction.m[axis];
      spans.emplace_back(builder, *corner.positions.find(row), tile.m[axis].extent, row.extent);
      corner.positions.bind(row, spans.back().first);
    }
  }

  /// Visits the first column of each of the task's panels.
  void for_each_panel(Builder::LoopBody visit) const {
    const std::int64_t panels = count_panels(contraction, micro);
    const Span share(builder, *corner.positions.find(n), tile.panels, panels);
    builder.loop(share.count, [&](const Index& step) { visit(builder.let(share.first + step, panels) * micro.nr()); });
  }

  /// Loops over the tile's axes but those from `first` to before `end`. Positions count from the corner.
  void for_each_line(std::size_t first, std::size_t end, BindingsVisitor visit) const {
    Variables axes = tile.m;
    axes.erase(axes.begin() + first, axes.begin() + end);
    const auto walk = [&](std::size_t level, const Bindings&, Builder::LoopBody take) {
      builder.loop(spans[level < first ? level : level + end - first].count, take);
    };
    walk_nest(axes, {}, walk, visit);
  }

  /// The point of a row of the tile. Along the axes that `row` lacks, it is at the corner.
  Point point_at(const Bindings& row) const {
    Point point = corner;
    for (std::size_t axis = 0; axis < spans.size(); ++axis) {
      const Index* within = row.find(tile.m[axis]);
      if (within != nullptr) point.positions.bind(tile.m[axis], spans[axis].first + *within);
    }
    return point;
  }

  /// For broadcast elements of one operand, and vectors of the other.
  AccumulatorTile accumulators(fuse::Operand broadcast, int lanes, std::int64_t rows, std::int64_t vectors) const {
    const std::optional<fuse::Interleaving>& words = contraction.interleaving;
    if (!words) return {builder, {dtype, lanes}, rows, vectors};
    const bool swaps = words->swaps_operands == (broadcast == fuse::Operand::a);
    return {builder, *words->instruction, swaps, {dtype, lanes}, rows, vectors};
  }

  /// The axis of M along which a micro-tile lies, with its extent in the task's tile.
  Variable along() const { return tile.m[micro.axis]; }

  Evaluator& evaluator;
  Builder& builder = evaluator.builder;
  const fuse::Kernel& kernel = evaluator.kernel;
  const fuse::Contraction& contraction = *kernel.contraction;
  const Variable n = contraction.n[0];
  const DType dtype = evaluator.dtype_of(kernel.stages[0]);  // of the accumulators
  const MicroTile micro;
  const TaskTile tile;
  Point corner;
  core::Vector<Span> spans;  // for each axis of M
};

}  // namespace smelt::schedule::cpu
