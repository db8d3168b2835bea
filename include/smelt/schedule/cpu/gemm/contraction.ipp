// Convolution and matrix multiplication on a CPU. One task:
//
//   stage the left factor's footprint, with its padding and prologue
//   for each panel of columns:
//     for each block of depth:                  the panel's block stays in the first-level cache
//       expand the block, if it is compressed
//       for each register tile of the rows:     sums += broadcast(left) * vectors of the packed right, from zero
//     run the epilogue on the sums              after each register tile, if the result has its columns adjacent
//
// A left factor that lies in memory as it would be staged is read in place, unless many panels share the copy. Taps
// that see only padding for a whole register tile are skipped.
#pragma once

#include "smelt/fuse/padding.hpp"
#include "smelt/schedule/cpu/gemm/planar.hpp"
#include "smelt/schedule/cpu/gemm/register_tiles.hpp"
#include "smelt/schedule/cpu/gemm/task_tile.hpp"
#include "smelt/schedule/cpu/gemm/winograd/winograd.hpp"
#include "smelt/schedule/cpu/schedules.hpp"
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
    if (!is_read_in_place_) staged_ = builder_.scratch(dtype_, footprint_.elements());
    if (is_compressed_) expanded_ = builder_.scratch(dtype_, volume(steps_) * registers_.columns());
    if (!is_read_in_place_ && footprint_.blocks() == 1) footprint_.stage(evaluator_, staged_, box_.corner);
    box_.for_each_panel([&](const Index& first_column) {
      builder_.loop(volume(blocks_), [&](const Index& block) { multiply_block(first_column, block); });
      if (!finishes_tiles_) box_.finish(first_column);
    });
    return evaluator_.finish(core::format("{}x{} in registers, {}x{} a task, depth in {} blocks of {}", registers_.rows,
                                          registers_.columns(), volume(tile_.rows), tile_.panels * registers_.columns(),
                                          volume(blocks_), volume(steps_)));
  }

 private:
  bool can_read_in_place() const {
    constexpr std::int64_t most_columns = 256;
    constexpr std::int64_t crowding = 512;
    const fuse::Term& left = evaluator_.kernel.terms[contraction_.left];
    if (left.kind != fuse::Term::Kind::load || left.dtype != dtype_ || !left.mask.always()) return false;
    const std::optional<std::int64_t> pitch = left.index.stride(contraction_.rows[registers_.axis]);
    const bool is_few = builder_.target().is_dynamic || tile_.panels * registers_.columns() <= most_columns;
    return left.index.stride(contraction_.depth.back()) == 1 && pitch &&
           (*pitch % crowding != 0 || registers_.rows <= 6) && is_few;
  }

  /// Parts the depth axes into `blocks_` and the `steps_` within one. The axis on the border is in both.
  void cut_depth(std::int64_t block_depth) {
    blocks_ = contraction_.depth;
    steps_ = take_innermost(blocks_, block_depth);
    cut_ = blocks_.back();
    blocks_.back().extent = core::ceil_div(cut_.extent, block_depth / volume(steps_));
    steps_.insert(steps_.begin(), {cut_.id, core::ceil_div(cut_.extent, blocks_.back().extent)});
  }

  /// Only the last panel's loads are masked, since a masked load of bytes is slow.
  void expand_block(const Index& first_column, const Index& block) {
    const Variable columns = contraction_.columns[0];
    const auto expand = [&](bool is_whole) {
      for_each_step(
          block, nullptr, [] {},
          [&](const Bindings& depth, const Index& step) {
            for (std::int64_t vector = 0; vector < registers_.vectors; ++vector) {
              const Index column = vector * registers_.lanes + lane(registers_.lanes);
              const Index position = first_column + column;
              const Point point = box_.corner.at(columns, position, is_whole ? 0 : columns.extent - 1 - position);
              builder_.store(expanded_, step * registers_.columns() + column,
                             evaluator_.value(contraction_.right, point.with(contraction_.depth, depth)));
            }
          });
    };
    const Index spare = columns.extent - registers_.columns() - first_column;
    builder_.when(Mask().require_nonnegative(spare), [&] { expand(true); });
    builder_.when(Mask().require_nonnegative(-1 - spare), [&] { expand(false); });
  }

  void multiply_block(const Index& first_column, const Index& block) {
    if (is_compressed_) expand_block(first_column, block);
    if (!is_read_in_place_ && footprint_.blocks() > 1) footprint_.stage(evaluator_, staged_, box_.corner, block);
    box_.for_each_line(registers_.axis, registers_.axis + 1, [&](const Bindings& line) {
      const auto finish_tile = [&](const Index& first_row, const Index& height) {
        if (!finishes_tiles_) return;
        builder_.when(Mask().require_nonnegative(block + 1 - volume(blocks_)), [&] {
          builder_.loop(height, [&](const Index& row) {
            const Index position = builder_.place(first_row + row, along_.extent);
            box_.finish_row(first_column, Bindings(line).bind(along_, position), kept_as(line, first_row, row));
          });
        });
      };
      line_.for_each_tile([&](const Index& first_row,
                              std::int64_t height) { multiply_tile(first_column, block, line, first_row, height); },
                          finish_tile);
    });
  }

  /// Tiles that are finished at once all keep their sums in one place.
  Bindings kept_as(const Bindings& line, const Index& first_row, const Index& row) const {
    if (finishes_tiles_ && volume(blocks_) == 1) return {tile_.rows.back(), row};
    return Bindings(line).bind(along_, first_row + row);
  }

  Register load_left(const Index& block, const Bindings& depth, const Bindings& row) {
    if (!is_read_in_place_)
      return builder_.load(staged_, footprint_.offset().substitute(depth).substitute(row) - footprint_.start_of(block));
    const fuse::Term& left = evaluator_.kernel.terms[contraction_.left];
    return builder_.load(evaluator_.memory_of(left.slot),
                         left.index.substitute(depth).substitute(box_.point_at(row).positions));
  }

  void multiply_tile(const Index& first_column, const Index& block, const Bindings& line, const Index& first_row,
                     std::int64_t height) {
    const auto row_at = [&](std::int64_t row) { return Bindings(line).bind(along_, first_row + row); };
    Variables in_turn = tile_.rows;
    std::rotate(in_turn.begin() + registers_.axis, in_turn.begin() + registers_.axis + 1, in_turn.end());
    const Index rows_done = ordinal(in_turn, row_at(0));
    const RegisterSums sums(builder_, {dtype_, registers_.lanes}, height, registers_.vectors);
    const auto place = [&](std::int64_t row, std::int64_t vector) {
      return box_.place_of(kept_as(line, first_row, row), vector);
    };
    const auto end_sums = [&] { sums.move_to(builder_, box_.sums, place); };
    const bool is_deep = volume(steps_) > contraction_block;
    const bool has_parts = is_deep || volume(blocks_) > 1;
    if (has_parts)
      builder_.when(Mask().require_nonnegative(block * -1), [&] { sums.store(builder_, box_.sums, place); });
    for_each_step(block, &line, end_sums, [&](const Bindings& depth, const Index& step) {
      const auto left_at = [&](std::int64_t row) { return load_left(block, depth, row_at(row)); };
      if (is_compressed_) {
        return sums.add_products(left_at, load_vectors(builder_, registers_, expanded_, step * registers_.columns()));
      }
      const fuse::Term& packed = evaluator_.kernel.terms[contraction_.right];
      const int memory = evaluator_.memory_of(packed.slot);
      const Index offset = packed.index.substitute({contraction_.columns[0], first_column})
                               .substitute(depth)
                               .substitute(box_.corner.positions);
      prefetch_next_block(builder_, memory, offset, registers_, volume(steps_), step, volume(tile_.rows), rows_done);
      sums.add_products(left_at, load_vectors(builder_, registers_, memory, offset));
    });
    if (!has_parts) sums.store(builder_, box_.sums, place);
    if (has_parts && !is_deep) end_sums();
  }

  /// Visits a block's positions in the depth, each with its step in the block. With a `line`, it leaves out those that
  /// add nothing to it. In a deep block, `end_sums` follows each run of steps.
  void for_each_step(const Index& block, const Bindings* line, Builder::Body end_sums,
                     core::FunctionRef<void(const Bindings& depth, const Index& step)> visit) {
    const Bindings start = Bindings().bind_digits(blocks_, block);
    const Index first = *start.find(cut_) * steps_[0].extent;
    const auto walk = [&](std::size_t level, const Bindings& depth, Builder::LoopBody take) {
      Mask counts;
      if (line != nullptr) {
        counts =
            decided_at(counts_, steps_, level, along_).substitute(depth).substitute(box_.point_at(*line).positions);
      }
      const std::int64_t extent = steps_[level].extent;
      const auto loop = [&](const Index& count, Builder::LoopBody body) {
        const std::int64_t inner = graph::volume({steps_.begin() + level + 1, steps_.end()});
        loop_in_blocks(builder_, {count, extent, inner}, contraction_block, body, end_sums);
      };
      builder_.when(counts, [&] {
        if (level == 0) {
          return loop(graph::min(extent, cut_.extent - first), [&](const Index& step) { take(first + step); });
        }
        if (!unrolls(level)) return loop(extent, take);
        for (std::int64_t position = 0; position < extent; ++position) take(position);
      });
    };
    walk_nest(steps_, start, walk, [&](const Bindings& depth) {
      visit(depth, ordinal(steps_, Bindings(depth).bind(cut_, *depth.find(cut_) - first)));
    });
  }

  /// A loop over a few taps costs a small tile much. Unrolled, they share their broadcasts, which need registers.
  bool unrolls(std::size_t axis) const {
    constexpr std::int64_t most_taps = 5;
    const std::int64_t taps = steps_[axis].extent;
    const std::int64_t needed = (registers_.rows + 1) * (registers_.vectors + 1) + taps;
    const Target& target = builder_.target();
    return axis + 1 == steps_.size() && taps <= most_taps && needed <= target.vector_registers && !target.is_dynamic;
  }

  Evaluator evaluator_;
  Builder& builder_ = evaluator_.builder;
  const fuse::Contraction& contraction_;
  const Footprint& footprint_;
  const RegisterTile& registers_;
  const TaskTile& tile_;
  const Variable along_ = tile_.rows[registers_.axis];
  const DType dtype_ = evaluator_.dtype_of(evaluator_.kernel.stages[0]);
  const bool is_compressed_ = evaluator_.kernel.terms[contraction_.right].kind != fuse::Term::Kind::load;
  TaskBox box_{evaluator_, contraction_, registers_, tile_};
  const CutLine line_{builder_, box_.spans[registers_.axis], along_.extent, registers_.rows};
  const bool is_read_in_place_ = can_read_in_place();
  const bool finishes_tiles_ = !box_.stores_along_rows();
  const Mask counts_ = fuse::where_not(evaluator_.kernel, contraction_.left, {});
  Variables blocks_;
  Variables steps_;
  Variable cut_;
  int staged_ = 0;
  int expanded_ = 0;
};

/// A lone panel uses each block of depth just once. So the block can be staged when it is needed, which leaves room for
/// more rows.
inline bool stages_by_block(const fuse::Contraction& contraction, const RegisterTile& registers,
                            std::int64_t block_depth, Footprint& footprint) {
  const Variable outermost = contraction.depth[0];
  const std::int64_t most = block_depth / (volume(contraction.depth) / outermost.extent);
  const bool is_alone = registers.columns() >= contraction.columns[0].extent;
  return is_alone && most > 0 && most < outermost.extent &&
         footprint.cut_into_blocks(outermost, balanced(outermost.extent, most));
}

SMELT_INLINE ContractionSchedule schedule_contraction(const fuse::Kernel& kernel, const Target& target,
                                                      const Tiling& tiling) {
  fuse::Contraction contraction = orient(kernel);
  if (const std::optional<Filter> filter = as_filter(kernel, contraction, tiling.points)) {
    return schedule_winograd(kernel, contraction, *filter, target, tiling);
  }
  if (tiling.is_planar) {
    if (std::optional<ContractionSchedule> planar = schedule_planar(kernel, contraction, target, tiling))
      return std::move(*planar);
    core::Vector<Tiling> others = contraction_tilings(kernel, target);
    core::erase_if(others, [](const Tiling& other) { return other.is_planar || other.points > 0; });
    return schedule_contraction(kernel, target, others[0]);
  }
  const RegisterTile registers = fit_registers(kernel, contraction, target, tiling);
  Footprint footprint(kernel, contraction, target);
  TaskTile tile = fit_task(contraction, registers, target, tiling, footprint);
  fuse::sort_by_step(contraction.depth, footprint.offset());
  if (stages_by_block(contraction, registers, tiling.tile_depth, footprint)) {
    Tiling taller = tiling;
    taller.tile_rows *= 2;
    tile = fit_task(contraction, registers, target, taller, footprint);
  }
  KernelPair kernels = pack_right(kernel, contraction, registers.columns());
  return {{std::move(kernels.first)},
          ContractionWriter(kernels.second, contraction, footprint, registers, tile, target).write(tiling.tile_depth)};
}

}  // namespace smelt::schedule::cpu
