// Which part of a contraction's result, and of its K, each block takes.
#pragma once

#include "smelt/schedule/gpu/gemm/gemm.hpp"
#include "smelt/schedule/spans.hpp"

namespace smelt::schedule::gpu {

/// Takes a row and some columns of a block's tile, with the accumulators that a thread holds for them.
using AccumulatorVisitor = core::FunctionRef<void(const Index& row, const Index& columns, Register accumulators)>;

/// Where the running block's tile starts.
struct BlockTile {
  BlockTile(Builder& builder, const Gemm& gemm, TileShape tile)
      : BlockTile(builder, gemm, tile, builder.task(gemm.result_tiles(tile))) {}

  /// One of the tiles that a persistent block takes.
  BlockTile(Builder& builder, const Gemm& gemm, TileShape tile, const Index& number) : gemm_(gemm) {
    locate_tile(builder, tile, number);
  }

  /// One of those of a chain.
  BlockTile(const Gemm& gemm, Point outside, Index first_m, Index first_n)
      : batch(std::move(outside)), m(std::move(first_m)), n(std::move(first_n)), gemm_(gemm) {}

  /// Where a row of the tile is along M. Among gathered rows, the nearest stands in for one outside the result.
  Index row(Builder& builder, const Index& position) const {
    if (gathered == nullptr) return m + position;
    const std::int64_t rows = volume(gemm_.contraction().m);
    return builder.let(min(max(m.substitute(Bindings().bind_digits(*gathered, position)), 0), rows - 1), rows);
  }

  Point at_row(Builder& builder, const Index& position) const {
    return batch.at(gemm_.contraction().m, row(builder, position));
  }

  Point batch;
  Index m;
  Index n;
  Index k;
  /// If not null, the tile's rows are not neighbours. They are the values of `m` at the points of these axes.
  const Variables* gathered = nullptr;

 private:
  void locate_tile(Builder& builder, TileShape tile, const Index& task) {
    const std::int64_t tallest_band = gemm_.is(MatrixInstruction::Kind::wgmma) ? 16 : 8;
    const std::int64_t m_tiles = core::ceil_div(volume(gemm_.contraction().m), tile.m);
    const std::int64_t n_tiles = core::ceil_div(volume(gemm_.contraction().n), tile.n);
    const std::int64_t tasks = gemm_.result_tiles(tile);
    // The threadblock swizzle: blocks run down bands of a wide result, so that those which run together cover a square
    // and share more in L2.
    std::int64_t band = n_tiles > 8 ? tallest_band : 1;
    while (m_tiles % band != 0) --band;
    if (builder.target().is_dynamic) {
      const auto [line, n_tile] = builder.divide(task, n_tiles);
      const auto [matrix, m_tile] = builder.divide(line, m_tiles);
      batch = Point().at(gemm_.contraction().batch, builder.let(matrix, volume(gemm_.contraction().batch)));
      m = m_tile * tile.m;
      n = n_tile * tile.n;
    } else {
      const Index within = task % (m_tiles * n_tiles);
      batch = Point().at(gemm_.contraction().batch, task / (m_tiles * n_tiles));
      m = builder.let(within / (band * n_tiles) * band + within % band, m_tiles) * tile.m;
      n = builder.let(within / band % n_tiles, n_tiles) * tile.n;
    }
    k = builder.let(task / (tasks / gemm_.split_k), gemm_.split_k) * (gemm_.k_tiles(tile) * tile.k);
  }

  const Gemm& gemm_;
};

}  // namespace smelt::schedule::gpu
