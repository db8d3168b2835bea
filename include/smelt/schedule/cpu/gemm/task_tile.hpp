// The results of one task of a contraction: a box of the row axes, by some panels of columns. A panel's sums wait in
// scratch memory for the epilogue, and are transposed first if the result is contiguous along the rows.
#pragma once

#include <bit>

#include "smelt/fuse/axes.hpp"
#include "smelt/schedule/cpu/gemm/tile_sizes.hpp"
#include "smelt/schedule/cpu/scratch.hpp"
#include "smelt/schedule/spans.hpp"

namespace smelt::schedule::cpu {

class TaskBox {
 public:
  /// Declares the tasks. Neighbouring ones share their panels. `sums` has room for `kept_rows`, or else for all.
  TaskBox(Evaluator& evaluator, const fuse::Contraction& contraction, const RegisterTile& registers,
          const TaskTile& tile, std::int64_t kept_rows = 0)
      : evaluator_(evaluator),
        contraction_(contraction),
        registers_(registers),
        tile_(tile),
        sums(builder_.scratch(dtype_, (kept_rows > 0 ? kept_rows : padded_rows_) * registers_.columns())) {
    Variables digits = contraction.batch;
    digits.push_back({column_.id, core::ceil_div(panels_, tile.panels)});
    for (const Variable boxes : in_boxes(contraction.rows, tile.rows)) digits.push_back(boxes);
    // The phases of a transposed convolution write to the same cache lines, so they follow each other.
    for (const Variable axis : contraction.batch) {
      if (stored_.stride(axis) != 1 || contains(evaluator.kernel.tiles, axis)) continue;
      core::erase(digits, axis);
      digits.push_back(axis);
    }
    corner.positions = task_among(builder_, digits);
    for (std::size_t axis = 0; axis < tile.rows.size(); ++axis) {
      const Variable row = contraction.rows[axis];
      spans.emplace_back(builder_, *corner.positions.find(row), tile.rows[axis].extent, row.extent);
      corner.positions.bind(row, spans.back().first);
    }
  }

  /// Visits the first column of each of the task's panels.
  void for_each_panel(Builder::LoopBody visit) {
    const Span share(builder_, *corner.positions.find(column_), tile_.panels, panels_);
    builder_.loop(share.count,
                  [&](const Index& step) { visit(builder_.let(share.first + step, panels_) * registers_.columns()); });
  }

  /// Loops over the box's axes but those from `first` to before `end`. Positions count from the corner.
  void for_each_line(std::size_t first, std::size_t end, BindingsVisitor visit) {
    Variables axes = tile_.rows;
    axes.erase(axes.begin() + first, axes.begin() + end);
    const auto walk = [&](std::size_t level, const Bindings&, Builder::LoopBody take) {
      builder_.loop(spans[level < first ? level : level + end - first].count, take);
    };
    walk_nest(axes, {}, walk, visit);
  }

  /// Where in `sums` a row has one of its vectors.
  Index place_of(const Bindings& row, const Index& vector) const {
    return ordinal(tile_.rows, row) * registers_.columns() + vector * registers_.lanes + lane(registers_.lanes);
  }

  bool stores_along_rows() const {
    const std::int64_t step = fuse::first_step(stored_, contraction_.rows.back());
    return stored_.stride(column_) != 1 && (step == 1 || step == 2);
  }

  /// Runs the epilogue on a row, whose sums are in those of `kept_as`. Several vectors at once overlap their waits.
  void finish_row(const Index& first_column, const Bindings& row, const Bindings& kept_as) {
    constexpr std::int64_t longest_unrolled = 128;
    const int vectors = static_cast<int>(std::bit_floor(static_cast<unsigned>(registers_.vectors)));
    const bool is_short = cost_of(evaluator_.kernel, evaluator_.kernel.stages.back()) <= longest_unrolled;
    const auto finish_vectors = [&](const Index& first, int count) {
      const Index column = first * registers_.lanes + lane(count * registers_.lanes);
      Point point = point_at(row).at(column_, first_column + column);
      point.results.push_back(builder_.load(sums, ordinal(tile_.rows, kept_as) * registers_.columns() + column));
      evaluator_.store(point);
    };
    if (!is_short || stored_.stride(column_) != 1)
      return builder_.loop(registers_.vectors, [&](const Index& vector) { finish_vectors(vector, 1); });
    finish_vectors(0, vectors);
    for (int vector = vectors; vector < registers_.vectors; ++vector) finish_vectors(vector, 1);
  }

  /// Runs the epilogue on all of `sums`.
  void finish(const Index& first_column) {
    if (stores_along_rows()) return finish_along_rows(first_column);
    for_each_line(0, 0, [&](const Bindings& row) { finish_row(first_column, row, row); });
  }

  /// The point of a row of the box. Along the axes that `row` lacks, it is at the corner.
  Point point_at(const Bindings& row) const {
    Point point = corner;
    for (std::size_t axis = 0; axis < spans.size(); ++axis) {
      const Index* within = row.find(tile_.rows[axis]);
      if (within != nullptr) point.positions.bind(tile_.rows[axis], spans[axis].first + *within);
    }
    return point;
  }

 private:
  /// The first of the box's last axes that lie in the result as one line.
  std::size_t start_of_line() const {
    const Variables& rows = contraction_.rows;
    std::size_t start = rows.size() - 1;
    const fuse::Kernel& kernel = evaluator_.kernel;
    while (start > 0 && tile_.rows[start] == rows[start] &&
           fuse::move_together(kernel, kernel.stages.back(), rows[start - 1], rows[start])) {
      --start;
    }
    return start;
  }

  void finish_along_rows(const Index& first_column) {
    const int width = registers_.lanes;
    const int most_lanes = builder_.target().lanes(dtype_);
    const std::size_t start = start_of_line();
    const Variables merged(contraction_.rows.begin() + start, contraction_.rows.end());
    const std::int64_t inner = volume(merged) / merged[0].extent;
    const std::int64_t longest = tile_.rows[start].extent * inner;
    const Index length = builder_.place(spans[start].count * inner, longest + 1);
    const int lanes = builder_.target().is_dynamic ? most_lanes : lanes_for(longest, most_lanes);
    const std::int64_t pitch = padded_rows_ + most_lanes;  // a line's last vector reads past its end
    const int turned = builder_.scratch(dtype_, width * pitch);
    builder_.loop(registers_.vectors, [&](const Index& vector) {
      builder_.loop(builder_.size(padded_rows_ / width), [&](const Index& square) {
        const core::Vector<Register> vectors = load_transposed(
            builder_, sums, (square * registers_.columns() + vector) * width, registers_.columns(), width);
        for (int column = 0; column < width; ++column) {
          builder_.store(turned, square * width + lane(width) + column * pitch, vectors[column]);
        }
      });
      const Index first = first_column + vector * width;
      builder_.loop(graph::min(width, column_.extent - first), [&](const Index& column) {
        const Index position = builder_.let(first + column, column_.extent);
        for_each_line(start, tile_.rows.size(), [&](const Bindings& line) {
          for_each_vector(builder_, length, lanes, [&](const Index& row, const Index& room) {
            Point point = point_at(line).at(column_, position);
            point.positions.bind_digits(merged, spans[start].first * inner + row);
            point.guards.push_back({merged[0], room});
            point.results.push_back(builder_.load(turned, column * pitch + ordinal(tile_.rows, line) + row));
            evaluator_.store(point);
          });
        });
      });
    });
  }

  Evaluator& evaluator_;
  Builder& builder_ = evaluator_.builder;
  const fuse::Contraction& contraction_;
  const RegisterTile& registers_;
  const TaskTile& tile_;
  const Variable column_ = contraction_.columns[0];
  const Index& stored_ = evaluator_.kernel.stages.back().stores[0].offset;
  const std::int64_t panels_ = count_panels(contraction_, registers_);
  const DType dtype_ = evaluator_.dtype_of(evaluator_.kernel.stages[0]);
  const std::int64_t padded_rows_ = core::round_up(volume(tile_.rows), registers_.lanes);

 public:
  Point corner;
  core::Vector<Span> spans;  // for each row axis
  const int sums;
};

}  // namespace smelt::schedule::cpu
