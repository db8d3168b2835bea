// One of a GEMM's two operands, as its tile loaders see it.
#pragma once

#include "smelt/schedule/gpu/gemm/block_tile.hpp"
#include "smelt/schedule/gpu/gemm/operand_routes.hpp"

namespace smelt::schedule::gpu {

struct GemmOperand {
  enum class Side { rows, columns };

  GemmOperand(const Gemm& whole, const Tiling& tiling, Side side)
      : gemm(whole),
        is_rows(side == Side::rows),
        extent(is_rows ? tiling.tile_rows : tiling.tile_columns),
        depth(tiling.tile_depth) {}

  /// Where its tile starts on its own side.
  const Index& start(const BlockTile& block) const { return is_rows ? block.row : block.column; }

  /// The chunk that starts at some element of a line of the tile, in one of a block's tiles of depth.
  Point chunk_at(Builder& builder, const BlockTile& block, const Index& tile, const Index& line,
                 const Index& element) const {
    const Index elements = element + lane(chunk);
    const Index& position = route.is_along_depth ? line : elements;
    return gemm.at_depth(is_rows ? block.at_row(builder, position) : block.batch.at(axes, block.column + position),
                         block.depth + tile * depth + (route.is_along_depth ? elements : line));
  }

  /// Starts to copy such a chunk to shared memory.
  void copy_chunk(Evaluator& evaluator, const Point& point, int memory, const Index& place) const {
    const fuse::Term& load = route.load.value();
    Request source = evaluator.locate(load, point);
    source.mask.require(point.within(gemm.contraction.depth));
    evaluator.builder.cp_async(memory, place, evaluator.memory_of(load.slot), source.offset, source.mask,
                               has_short_lines());
  }

  /// Whether a cache line holds chunks of several taps, as in a stem or a narrow group. L1 then serves the later ones.
  bool has_short_lines() const {
    const Variables& lines = route.is_along_depth ? gemm.contraction.depth : axes;
    return lines.size() > 1 && lines.back().extent < 8 * chunk;
  }

  const Gemm& gemm;
  const bool is_rows;
  const std::int64_t extent;  // of its tile, on its own side
  const std::int64_t depth;
  const fuse::TermId factor = is_rows ? gemm.contraction.left : gemm.contraction.right;
  const Variables& axes = is_rows ? gemm.contraction.rows : gemm.contraction.columns;
  const Route route = route_of(gemm, factor, axes).value();
  const int chunk = static_cast<int>(gemm.chunk);  // the elements in 16 bytes
};

}  // namespace smelt::schedule::gpu
