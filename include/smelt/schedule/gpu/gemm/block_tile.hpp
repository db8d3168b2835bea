// Which part of a contraction's result, and of its depth, each block takes.
#pragma once

#include "smelt/schedule/gpu/gemm/gemm.hpp"
#include "smelt/schedule/spans.hpp"

namespace smelt::schedule::gpu {

/// Where the running block's tile starts.
struct BlockTile {
  BlockTile(Builder& builder, const Gemm& gemm, const Tiling& tiling) : gemm_(gemm) {
    gemm.pooling ? locate_box(builder, *gemm.pooling, tiling)
                 : locate_tile(builder, tiling, builder.task(gemm.result_tiles(tiling)));
  }

  /// One of the tiles that a persistent block takes.
  BlockTile(Builder& builder, const Gemm& gemm, const Tiling& tiling, const Index& number) : gemm_(gemm) {
    locate_tile(builder, tiling, number);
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

  void locate_tile(Builder& builder, const Tiling& tiling, const Index& task) {
    const std::int64_t tallest_band = tiling.consumers > 0 ? 16 : 8;
    const std::int64_t row_tiles = core::ceil_div(volume(gemm_.contraction.rows), tiling.tile_rows);
    const std::int64_t column_tiles = core::ceil_div(volume(gemm_.contraction.columns), tiling.tile_columns);
    const std::int64_t tasks = gemm_.result_tiles(tiling);
    // Blocks run down bands of a wide result, so that those which run together cover a square and share more in L2.
    std::int64_t band = column_tiles > 8 ? tallest_band : 1;
    while (row_tiles % band != 0) --band;
    if (builder.target().is_dynamic) {
      const auto [line, column_tile] = builder.divide(task, column_tiles);
      const auto [matrix, row_tile] = builder.divide(line, row_tiles);
      batch = Point().at(gemm_.contraction.batch, builder.let(matrix, volume(gemm_.contraction.batch)));
      row = row_tile * tiling.tile_rows;
      column = column_tile * tiling.tile_columns;
    } else {
      const Index tile = task % (row_tiles * column_tiles);
      batch = Point().at(gemm_.contraction.batch, task / (row_tiles * column_tiles));
      row = builder.let(tile / (band * column_tiles) * band + tile % band, row_tiles) * tiling.tile_rows;
      column = builder.let(tile / band % column_tiles, column_tiles) * tiling.tile_columns;
    }
    depth = builder.let(task / (tasks / gemm_.parts), gemm_.parts) * (gemm_.depth_tiles(tiling) * tiling.tile_depth);
  }

  const Gemm& gemm_;
};

}  // namespace smelt::schedule::gpu
