// What both of a GPU's contraction schedules share: the view as a matrix product, and each block's part of it.
#pragma once

#include <algorithm>

#include "smelt/fuse/family.hpp"
#include "smelt/schedule/gpu/pooling.hpp"
#include "smelt/schedule/spans.hpp"

namespace smelt::schedule::gpu {

/// A contraction as it will run.
struct Gemm {
  fuse::Kernel kernel;
  fuse::Contraction contraction;
  core::Vector<fuse::Kernel> packings = {};  // of its factors; they run first
  std::optional<DType> matrix_type = {};     // on tensor cores; f32 stands for TF32
  std::int64_t depth_multiple = 1;           // the last axis of depth is walked as if padded to this
  std::int64_t parts = 1;                    // blocks that share the depth of a tile; the first batch axis if several
  std::optional<Pooling> pooling = {};       // of its result, in the same launch

  std::int64_t line_of_depth() const { return core::round_up(contraction.depth.back().extent, depth_multiple); }
  std::int64_t depth() const { return volume(contraction.depth) / contraction.depth.back().extent * line_of_depth(); }

  /// The tiles of depth that one block sums.
  std::int64_t depth_tiles(const Tiling& tiling) const {
    return core::ceil_div(core::ceil_div(depth(), tiling.tile_depth), parts);
  }

  std::int64_t result_tiles(const Tiling& tiling) const {
    return volume(contraction.batch) * core::ceil_div(volume(contraction.rows), tiling.tile_rows) *
           core::ceil_div(volume(contraction.columns), tiling.tile_columns);
  }

  Point at_depth(const Point& point, const Index& position) const {
    if (contraction.depth.size() == 1) return point.at(contraction.depth, position);
    const Variables lines(contraction.depth.begin(), contraction.depth.end() - 1);
    return point.at(lines, position / line_of_depth()).at(contraction.depth.back(), position % line_of_depth());
  }

  /// Makes the columns the side along which the result is contiguous.
  void face_result() {
    if (!contains(contraction.rows, kernel.outer.back())) return;
    std::swap(contraction.left, contraction.right);
    std::swap(contraction.rows, contraction.columns);
  }
};

/// Where the running block's tile starts.
struct BlockTile {
  BlockTile(Builder& builder, const Gemm& gemm, const Tiling& tiling) : gemm_(gemm) {
    gemm.pooling ? locate_box(builder, *gemm.pooling, tiling) : locate_tile(builder, gemm, tiling);
  }

  /// A row of the tile. Under a pooling, one that lies outside the result stands in for the nearest.
  Point at_row(Builder& builder, const Index& position) const {
    const Variables& rows = gemm_.contraction.rows;
    if (!gemm_.pooling) return batch.at(rows, row + position);
    const Bindings digits = Bindings().bind_digits(gemm_.pooling->positions(), position);
    Index wanted = row;
    for (const Pooling::Axis& axis : gemm_.pooling->axes) {
      wanted = wanted + *digits.find(axis.window.row) * axis.rows_apart;
    }
    return batch.at(rows, builder.let(min(max(wanted, 0), volume(rows) - 1), volume(rows)));
  }

  Point batch;
  Index row;
  Index column;
  Index depth;
  graph::Indices corner;  // among a pooling's results

 private:
  void locate_box(Builder& builder, const Pooling& pooling, const Tiling& tiling) {
    Variables tiles;
    for (const Pooling::Axis& axis : pooling.axes) tiles.push_back({axis.window.row.id, axis.tiles()});
    tiles.push_back({pooling.channel.id, core::ceil_div(pooling.channel.extent, tiling.tile_columns)});
    const Bindings tile = task_among(builder, tiles);
    row = pooling.first_row;
    for (const Pooling::Axis& axis : pooling.axes) {
      corner.push_back(*tile.find(axis.window.row) * axis.in_tile);
      row = row + corner.back() * (axis.window.stride * axis.rows_apart);
    }
    column = *tile.find(pooling.channel) * tiling.tile_columns;
  }

  void locate_tile(Builder& builder, const Gemm& gemm, const Tiling& tiling) {
    constexpr std::int64_t tallest_band = 8;
    const std::int64_t row_tiles = core::ceil_div(volume(gemm.contraction.rows), tiling.tile_rows);
    const std::int64_t column_tiles = core::ceil_div(volume(gemm.contraction.columns), tiling.tile_columns);
    const std::int64_t tasks = gemm.result_tiles(tiling);
    const Index task = builder.task(tasks);
    // Blocks run down bands of a wide result, so that those which run together cover a square and share more in L2.
    std::int64_t band = column_tiles > tallest_band ? tallest_band : 1;
    while (row_tiles % band != 0) --band;
    if (builder.target().is_flexible) {
      const auto [line, column_tile] = builder.divide(task, column_tiles);
      const auto [matrix, row_tile] = builder.divide(line, row_tiles);
      batch = Point().at(gemm.contraction.batch, builder.let(matrix, volume(gemm.contraction.batch)));
      row = row_tile * tiling.tile_rows;
      column = column_tile * tiling.tile_columns;
    } else {
      const Index tile = task % (row_tiles * column_tiles);
      batch = Point().at(gemm.contraction.batch, task / (row_tiles * column_tiles));
      row = builder.let(tile / (band * column_tiles) * band + tile % band, row_tiles) * tiling.tile_rows;
      column = builder.let(tile / band % column_tiles, column_tiles) * tiling.tile_columns;
    }
    depth = builder.let(task / (tasks / gemm.parts), gemm.parts) * (gemm.depth_tiles(tiling) * tiling.tile_depth);
  }

  const Gemm& gemm_;
};

/// A factor's value. Past the end of the depth a load gives zero, but a prologue need not keep it so.
inline Register factor_at(Evaluator& evaluator, const Gemm& gemm, fuse::TermId factor, const Point& point) {
  const Register value = evaluator.value(factor, point);
  const Mask counts = point.within(gemm.contraction.depth);
  return counts.always() ? value : select(evaluator.builder.holds(counts), value, 0);
}

/// Whether each `lanes` steps along `axis` are one aligned access, masked as a whole or, if `may_cut`, at its end.
inline bool reads_vectors(const fuse::Kernel& kernel, const fuse::Term& load, Variable axis, int lanes, bool may_cut) {
  const Bindings vectors(axis, Variable{axis.id, core::ceil_div(axis.extent, lanes)} * lanes + lane(lanes));
  const Index first = load.index.substitute(vectors) - lane(lanes);
  bool reads = (may_cut || axis.extent % lanes == 0) && first.is_multiple_of(lanes) && !first.depends_on(lane(lanes)) &&
               kernel.parameters[load.slot].alignment >= std::min<std::int64_t>(lanes * size_of(load.dtype), 16);
  for (const Index& condition : load.mask.conditions()) {
    const Index bound = condition.substitute(vectors);
    reads = reads && (!(bound / lanes).depends_on(lane(lanes)) || (may_cut && bound.stride(lane(lanes)) == -1));
  }
  return reads;
}

}  // namespace smelt::schedule::gpu
