// The end of a GEMM on a CPU. Accumulators wait in scratch memory, and the kernel's last stage runs on them from there.
#pragma once

#include <bit>

#include "smelt/fuse/axes.hpp"
#include "smelt/schedule/cpu/gemm/task_tile.hpp"
#include "smelt/schedule/cpu/scratch.hpp"

namespace smelt::schedule::cpu {

/// For a panel whose lanes run along N. Its accumulators are transposed first if the result is contiguous along M.
class Epilogue {
 public:
  explicit Epilogue(const Task& task) : task_(task), memory(builder_.scratch(task.dtype, padded_rows_ * micro_.nr())) {}

  /// Where in `memory` a row has one of its vectors.
  Index place_of(const Bindings& row, const Index& vector) const {
    return ordinal(task_.tile.m, row) * micro_.nr() + vector * micro_.lanes + lane(micro_.lanes);
  }

  /// Then it needs the whole panel. Otherwise each row may be finished as soon as it is summed.
  bool transposes() const {
    const std::int64_t step = fuse::first_step(stored_, m_.back());
    return stored_.stride(task_.n) != 1 && (step == 1 || step == 2);
  }

  /// For a row whose accumulators are in the place of `kept_as`. Several vectors at once overlap their waits.
  void finish_row(const Index& first_n, const Bindings& row, const Bindings& kept_as) const {
    constexpr std::int64_t longest_unrolled = 128;
    const int vectors = static_cast<int>(std::bit_floor(static_cast<unsigned>(micro_.vectors)));
    const bool is_short = cost_of(task_.kernel, task_.kernel.stages.back()) <= longest_unrolled;
    const auto finish_vectors = [&](const Index& first, int count) {
      const Index column = first * micro_.lanes + lane(count * micro_.lanes);
      Point point = task_.point_at(row).at(task_.n, first_n + column);
      point.results.push_back(builder_.load(memory, ordinal(task_.tile.m, kept_as) * micro_.nr() + column));
      task_.evaluator.store(point);
    };
    if (!is_short || stored_.stride(task_.n) != 1) {
      return builder_.loop(micro_.vectors, [&](const Index& vector) { finish_vectors(vector, 1); });
    }
    finish_vectors(0, vectors);
    for (int vector = vectors; vector < micro_.vectors; ++vector) finish_vectors(vector, 1);
  }

  void finish_panel(const Index& first_n) const {
    if (transposes()) return finish_transposed(first_n);
    task_.for_each_line(0, 0, [&](const Bindings& row) { finish_row(first_n, row, row); });
  }

 private:
  /// The first of the tile's last axes that lie in the result as one line.
  std::size_t start_of_line() const {
    std::size_t start = m_.size() - 1;
    while (start > 0 && task_.tile.m[start] == m_[start] &&
           fuse::move_together(task_.kernel, task_.kernel.stages.back(), m_[start - 1], m_[start])) {
      --start;
    }
    return start;
  }

  void finish_transposed(const Index& first_n) const {
    const int width = micro_.lanes;
    const int most_lanes = builder_.target().lanes(task_.dtype);
    const std::size_t start = start_of_line();
    const Span& span = task_.spans[start];
    const Variables merged(m_.begin() + start, m_.end());
    const std::int64_t inner = volume(merged) / merged[0].extent;
    const std::int64_t longest = task_.tile.m[start].extent * inner;
    const Index length = builder_.place(span.count * inner, longest + 1);
    const int lanes = builder_.target().is_dynamic ? most_lanes : lanes_for(longest, most_lanes);
    const std::int64_t pitch = padded_rows_ + most_lanes;  // a line's last vector reads past its end
    const int turned = builder_.scratch(task_.dtype, width * pitch);

    builder_.loop(micro_.vectors, [&](const Index& vector) {
      builder_.loop(builder_.size(padded_rows_ / width), [&](const Index& square) {
        const core::Vector<Register> vectors =
            load_transposed(builder_, memory, (square * micro_.nr() + vector) * width, micro_.nr(), width);
        for (int column = 0; column < width; ++column) {
          builder_.store(turned, square * width + lane(width) + column * pitch, vectors[column]);
        }
      });
      const Index first = first_n + vector * width;
      builder_.loop(graph::min(width, task_.n.extent - first), [&](const Index& column) {
        const Index position = builder_.let(first + column, task_.n.extent);
        task_.for_each_line(start, m_.size(), [&](const Bindings& line) {
          for_each_vector(builder_, length, lanes, [&](const Index& row, const Index& room) {
            Point point = task_.point_at(line).at(task_.n, position);
            point.positions.bind_digits(merged, span.first * inner + row);
            point.guards.push_back({merged[0], room});
            point.results.push_back(builder_.load(turned, column * pitch + ordinal(task_.tile.m, line) + row));
            task_.evaluator.store(point);
          });
        });
      });
    });
  }

  const Task& task_;
  Builder& builder_ = task_.builder;
  const MicroTile& micro_ = task_.micro;
  const Variables& m_ = task_.contraction.m;
  const Index& stored_ = task_.kernel.stages.back().stores[0].offset;
  const std::int64_t padded_rows_ = core::round_up(volume(task_.tile.m), micro_.lanes);

 public:
  const int memory;
};

/// For a micro-tile whose lanes run along M.
class PlanarEpilogue {
 public:
  explicit PlanarEpilogue(const Task& task)
      : task_(task), memory(builder_.scratch(task.dtype, micro_.mr * micro_.nr())) {}

  Index place_of(const Index& column, const Index& vector) const {
    return column * micro_.mr + vector * lanes_ + lane(lanes_);
  }

  void finish(const Index& first_n, const Bindings& line, const Index& first_vector, const Index& vectors) const {
    const Variable n = task_.n;
    const Variable rows = task_.contraction.m.back();
    const Index first = task_.spans.back().first + first_vector * lanes_;
    const Index length =
        builder_.place(graph::min(vectors * lanes_, builder_.size(rows.extent) - first), micro_.mr + 1);
    builder_.loop(graph::min(micro_.nr(), n.extent - first_n), [&](const Index& column) {
      const Point corner = task_.point_at(line).at(n, builder_.let(first_n + column, n.extent), 0);
      for_each_vector(builder_, length, lanes_, [&](const Index& row, const Index& room) {
        Point point = corner.at(rows, first + row, room);
        point.results.push_back(builder_.load(memory, column * micro_.mr + row));
        task_.evaluator.store(point);
      });
    });
  }

 private:
  const Task& task_;
  Builder& builder_ = task_.builder;
  const MicroTile& micro_ = task_.micro;
  const int lanes_ = builder_.target().lanes(task_.dtype);

 public:
  const int memory;
};

}  // namespace smelt::schedule::cpu
