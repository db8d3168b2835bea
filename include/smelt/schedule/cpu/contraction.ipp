// Convolution and matrix multiplication on a CPU. One task:
//
//   stage the left factor's footprint, with its padding and prologue
//   for each panel of columns:
//     for each block of depth:                  the panel's block stays in the first-level cache
//       expand the block, if it is compressed
//       for each register tile of the rows:     sums += broadcast(left) * vectors of the packed right
//     run the epilogue on the sums              transposed first if the result is contiguous along the rows
#pragma once

#include <cstdlib>

#include "smelt/fuse/axes.hpp"
#include "smelt/schedule/cpu/schedules.hpp"
#include "smelt/schedule/cpu/tiles.hpp"
#include "smelt/schedule/cpu/vectors.hpp"
#include "smelt/schedule/rewrites.hpp"

namespace smelt::schedule::cpu {

class ContractionWriter {
 public:
  ContractionWriter(const fuse::Kernel& kernel, const fuse::Contraction& contraction, const Footprint& footprint,
                    const RegisterTile& registers, const TaskTile& tile, const Target& target)
      : evaluator_(kernel, target),
        contraction_(contraction),
        footprint_(footprint),
        registers_(registers),
        tile_(tile) {}

  Launch write(std::int64_t block_depth) {
    cut_depth(block_depth);
    staged_ = builder_.scratch(dtype_, footprint_.elements());
    sums_ = builder_.scratch(dtype_, padded_rows_ * registers_.columns());
    if (is_compressed_) expanded_ = builder_.scratch(dtype_, volume(steps_) * registers_.columns());
    const std::int64_t panels = core::ceil_div(column_.extent, registers_.columns());
    const Span share(builder_, locate_task(core::ceil_div(panels, tile_.panels)), tile_.panels, panels);
    cut_line();

    footprint_.stage(evaluator_, staged_, corner_);
    builder_.loop(share.count, [&](const Index& step) {
      const Index first_column = builder_.let(share.first + step, panels) * registers_.columns();
      builder_.loop(volume(blocks_), [&](const Index& block) { multiply_block(first_column, block); });
      const bool is_along_rows =
          stored_.stride(column_) != 1 && fuse::first_step(stored_, contraction_.rows.back()) == 1;
      is_along_rows ? store_along_rows(first_column) : store_along_columns(first_column);
    });
    return evaluator_.finish(core::format("{}x{} in registers, {}x{} a task, depth in {} blocks of {}", registers_.rows,
                                          registers_.columns(), volume(tile_.rows), tile_.panels * registers_.columns(),
                                          volume(blocks_), volume(steps_)));
  }

 private:
  using LineVisitor = core::FunctionRef<void(const Bindings&)>;

  /// Parts the depth axes into `blocks_` and the `steps_` within one. The axis on the border is in both.
  void cut_depth(std::int64_t block_depth) {
    blocks_ = contraction_.depth;
    for (; blocks_.size() > 1 && volume(steps_) * blocks_.back().extent <= block_depth; blocks_.pop_back()) {
      steps_.insert(steps_.begin(), blocks_.back());
    }
    cut_ = blocks_.back();
    blocks_.back().extent = core::ceil_div(cut_.extent, block_depth / volume(steps_));
    steps_.insert(steps_.begin(), {cut_.id, core::ceil_div(cut_.extent, blocks_.back().extent)});
  }

  /// Sets the corner of this task's box, and gives its group of panels. Neighbouring tasks share their panels.
  Index locate_task(std::int64_t groups) {
    Variables digits = contraction_.batch;
    digits.push_back({column_.id, groups});
    for (std::size_t axis = 0; axis < tile_.rows.size(); ++axis) {
      digits.push_back({tile_.rows[axis].id, core::ceil_div(contraction_.rows[axis].extent, tile_.rows[axis].extent)});
    }
    corner_.positions = task_among(builder_, digits);
    for (std::size_t axis = 0; axis < tile_.rows.size(); ++axis) {
      const Variable row = contraction_.rows[axis];
      box_.emplace_back(builder_, *corner_.positions.find(row), tile_.rows[axis].extent, row.extent);
      corner_.positions.bind(row, box_.back().first);
    }
    return *corner_.positions.find(column_);
  }

  /// Cuts a line of the box into register tiles whose heights differ by one at most. The last box may be shorter.
  void cut_line() {
    const Span& line = box_[registers_.axis];
    const std::int64_t last = (line.extent - 1) % along_.extent + 1;
    const Mask is_whole = Mask().require_nonnegative(builder_.size(line.extent - last) - 1 - line.first);
    const auto tiles_of = [&](std::int64_t height, std::int64_t length) {
      const std::int64_t tiles = core::ceil_div(length, registers_.rows);
      return height == length / tiles ? tiles - length % tiles : height == length / tiles + 1 ? length % tiles : 0;
    };
    for (std::int64_t height = 1; height <= registers_.rows; ++height) {
      tiles_by_height_.push_back(builder_.either(is_whole, tiles_of(height, along_.extent), tiles_of(height, last)));
    }
  }

  /// Loops over the box's axes but those from `first` to before `end`. Positions count from the corner.
  void for_each_line(std::size_t first, std::size_t end, LineVisitor visit, std::size_t axis = 0,
                     const Bindings& outer = {}) {
    if (axis == first) axis = end;
    if (axis == tile_.rows.size()) return visit(outer);
    builder_.loop(box_[axis].count, [&](const Index& position) {
      for_each_line(first, end, visit, axis + 1, Bindings(outer).bind(tile_.rows[axis], position));
    });
  }

  /// The row-major position of a point among the box's `axes`, of which those that it lacks count as zero.
  static Index ordinal(const Variables& axes, const Bindings& point) {
    Index position;
    for (const Variable axis : axes)
      position = position * axis.extent + (point.find(axis) != nullptr ? *point.find(axis) : 0);
    return position;
  }

  Index row_in_sums(const Bindings& row) const { return ordinal(tile_.rows, row); }

  /// Only the last panel's loads are masked, since a masked load of bytes is slow.
  void expand_block(const Index& first_column, const Index& block) {
    const auto expand = [&](bool is_whole) {
      for_each_step(Bindings().bind_digits(blocks_, block), 0, 0, [&](const Bindings& depth, const Index& step) {
        for (std::int64_t vector = 0; vector < registers_.vectors; ++vector) {
          const Index column = vector * registers_.lanes + lane(registers_.lanes);
          Point point = corner_.at(column_, first_column + column);
          if (is_whole) point.guards = corner_.guards;
          for (const Variable axis : contraction_.depth) point.positions.bind(axis, *depth.find(axis));
          builder_.store(expanded_, step * registers_.columns() + column, evaluator_.value(contraction_.right, point));
        }
      });
    };
    const Index spare = column_.extent - registers_.columns() - first_column;
    builder_.when(Mask().require_nonnegative(spare), [&] { expand(true); });
    builder_.when(Mask().require_nonnegative(-1 - spare), [&] { expand(false); });
  }

  void multiply_block(const Index& first_column, const Index& block) {
    if (is_compressed_) expand_block(first_column, block);
    for_each_line(registers_.axis, registers_.axis + 1, [&](const Bindings& line) {
      Index first_row;
      for (std::int64_t height = registers_.rows; height > 0; --height) {
        const Index& tiles = tiles_by_height_[height - 1];
        builder_.loop(tiles, [&](const Index& tile) {
          multiply_tile(first_column, block, line, first_row + tile * height, height);
        });
        first_row = builder_.place(first_row + tiles * height, along_.extent + 1);
      }
    });
  }

  void multiply_tile(const Index& first_column, const Index& block, const Bindings& line, const Index& first_row,
                     std::int64_t rows) {
    const auto row_at = [&](std::int64_t row) { return Bindings(line).bind(along_, first_row + row); };
    const auto place_of = [&](std::size_t sum) {
      const auto [row, vector] = std::div(static_cast<int>(sum), registers_.vectors);
      return row_in_sums(row_at(row)) * registers_.columns() + Index(vector) * registers_.lanes +
             lane(registers_.lanes);
    };
    Variables in_turn = tile_.rows;
    std::rotate(in_turn.begin() + registers_.axis, in_turn.begin() + registers_.axis + 1, in_turn.end());
    const Index rows_done = ordinal(in_turn, row_at(0));
    core::Vector<Local> sums(rows * registers_.vectors);
    for (Local& sum : sums) sum = builder_.local(zero(builder_, {dtype_, registers_.lanes}));
    builder_.when(Mask().require_nonnegative(block - 1), [&] {
      for (std::size_t sum = 0; sum < sums.size(); ++sum) sums[sum].set(builder_.load(sums_, place_of(sum)));
    });

    for_each_step(Bindings().bind_digits(blocks_, block), 0, 0, [&](const Bindings& depth, const Index& step) {
      const core::Vector<Register> right = load_right(first_column, depth, rows_done, step);
      const Index left = footprint_.offset().substitute(depth);
      for (std::int64_t row = 0; row < rows; ++row) {
        const Register factor = builder_.load(staged_, left.substitute(row_at(row)));
        for (int vector = 0; vector < registers_.vectors; ++vector) {
          const Local& sum = sums[row * registers_.vectors + vector];
          sum.set(fma(factor, right[vector], sum.get()));
        }
      }
    });
    for (std::size_t sum = 0; sum < sums.size(); ++sum) builder_.store(sums_, place_of(sum), sums[sum].get());
  }

  void for_each_step(const Bindings& depth, std::size_t axis, const Index& step,
                     core::FunctionRef<void(const Bindings&, const Index&)> visit) {
    if (axis == steps_.size()) return visit(depth, step);
    const Index first = axis == 0 ? *depth.find(cut_) * steps_[0].extent : 0;
    builder_.loop(axis == 0 ? graph::min(steps_[0].extent, cut_.extent - first) : steps_[axis].extent,
                  [&](const Index& position) {
                    for_each_step(Bindings(depth).bind(steps_[axis], first + position), axis + 1,
                                  step * steps_[axis].extent + position, visit);
                  });
  }

  /// Also fetches ahead: the box's tiles each take a slice of the next block, so it streams in at an even rate.
  core::Vector<Register> load_right(const Index& first_column, const Bindings& depth, const Index& rows_done,
                                    const Index& step) {
    if (is_compressed_) return load_vectors(expanded_, step * registers_.columns());
    const fuse::Term& packed = evaluator_.kernel.terms[contraction_.right];
    const int memory = evaluator_.memory_of(packed.slot);
    const Index offset =
        packed.index.substitute({column_, first_column}).substitute(depth).substitute(corner_.positions);
    const std::int64_t columns = registers_.columns();
    const std::int64_t rate = core::ceil_div(columns * registers_.rows, volume(tile_.rows));
    const Index slice = rows_done * core::ceil_div(volume(steps_) * columns, volume(tile_.rows));
    builder_.prefetch(memory, offset + (volume(steps_) - step) * columns + slice + step * rate);
    return load_vectors(memory, offset);
  }

  core::Vector<Register> load_vectors(int memory, const Index& offset) {
    core::Vector<Register> vectors(registers_.vectors);
    for (int vector = 0; vector < registers_.vectors; ++vector) {
      vectors[vector] =
          builder_.load(memory, offset + std::int64_t{vector} * registers_.lanes + lane(registers_.lanes));
    }
    return vectors;
  }

  /// The point at a column, and at `line` along the first `count` axes of the box.
  Point point_at(const Index& column, const Bindings& line, std::size_t count) const {
    Point point = corner_.at(column_, column);
    for (std::size_t axis = 0; axis < count; ++axis) {
      const Variable row = contraction_.rows[axis];
      point.positions.bind(row, box_[axis].first + *line.find(row));
    }
    return point;
  }

  void store_along_columns(const Index& first_column) {
    for_each_line(0, 0, [&](const Bindings& row) {
      builder_.loop(registers_.vectors, [&](const Index& vector) {
        const Index column = vector * registers_.lanes + lane(registers_.lanes);
        Point point = point_at(first_column + column, row, tile_.rows.size());
        point.results.push_back(builder_.load(sums_, row_in_sums(row) * registers_.columns() + column));
        evaluator_.store(point);
      });
    });
  }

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

  void store_along_rows(const Index& first_column) {
    const int width = registers_.lanes;
    const std::size_t start = start_of_line();
    const Variables merged(contraction_.rows.begin() + start, contraction_.rows.end());
    const std::int64_t inner = volume(merged) / merged[0].extent;
    const std::int64_t longest = tile_.rows[start].extent * inner;
    const Index length = builder_.place(box_[start].count * inner, longest + 1);
    const int lanes = builder_.target().is_flexible ? builder_.target().lanes(dtype_)
                                                    : lanes_for(longest, builder_.target().lanes(dtype_));
    const std::int64_t pitch =
        padded_rows_ + builder_.target().lanes(dtype_);  // a line's last vector reads past its end
    const int turned = builder_.scratch(dtype_, width * pitch);
    builder_.loop(registers_.vectors, [&](const Index& vector) {
      builder_.loop(builder_.size(padded_rows_ / width), [&](const Index& square) {
        const core::Vector<Register> vectors = load_transposed(
            builder_, sums_, (square * registers_.columns() + vector) * width, registers_.columns(), width);
        for (int column = 0; column < width; ++column) {
          builder_.store(turned, square * width + lane(width) + column * pitch, vectors[column]);
        }
      });
      const Index first = first_column + vector * width;
      builder_.loop(graph::min(width, column_.extent - first), [&](const Index& column) {
        const Index position = builder_.let(first + column, column_.extent);
        for_each_line(start, tile_.rows.size(), [&](const Bindings& line) {
          for_each_vector(builder_, length, lanes, [&](const Index& row, const Index& room) {
            Point point = point_at(position, line, start);
            point.positions.bind_digits(merged, box_[start].first * inner + row);
            point.guards.push_back({merged[0], room});
            point.results.push_back(builder_.load(turned, column * pitch + row_in_sums(line) + row));
            evaluator_.store(point);
          });
        });
      });
    });
  }

  Evaluator evaluator_;
  Builder& builder_ = evaluator_.builder;
  const fuse::Contraction& contraction_;
  const Footprint& footprint_;
  const RegisterTile& registers_;
  const TaskTile& tile_;
  const Variable column_ = contraction_.columns[0];
  const Variable along_ = tile_.rows[registers_.axis];
  const Index& stored_ = evaluator_.kernel.stages.back().stores[0].offset;
  const DType dtype_ = evaluator_.dtype_of(evaluator_.kernel.stages[0]);
  const std::int64_t padded_rows_ = core::round_up(volume(tile_.rows), registers_.lanes);
  const bool is_compressed_ = evaluator_.kernel.terms[contraction_.right].kind != fuse::Term::Kind::load;
  Variables blocks_;
  Variables steps_;
  Variable cut_;
  Point corner_;
  core::Vector<Span> box_;
  graph::Indices tiles_by_height_;  // from one row up
  int staged_ = 0;
  int sums_ = 0;
  int expanded_ = 0;
};

SMELT_INLINE ContractionSchedule schedule_contraction(const fuse::Kernel& kernel, const Target& target,
                                                      const Tiling& tiling) {
  fuse::Contraction contraction = orient(kernel);
  const RegisterTile registers = fit_registers(kernel, contraction, target, tiling);
  Footprint footprint(kernel, contraction, target);
  const TaskTile tile = fit_task(contraction, registers, target, tiling, footprint);
  fuse::sort_by_step(contraction.depth, footprint.offset());
  KernelPair kernels = pack_right(kernel, contraction, registers.columns());
  return {{std::move(kernels.first)},
          ContractionWriter(kernels.second, contraction, footprint, registers, tile, target).write(tiling.tile_depth)};
}

}  // namespace smelt::schedule::cpu
