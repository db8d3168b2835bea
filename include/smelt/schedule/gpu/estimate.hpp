// Ranks a contraction's tilings, and finds in how many parts to sum it. The figures are an A100's, from its data sheet
// and not from timings; the tuner has the last word.
#pragma once

#include <algorithm>

#include "smelt/schedule/gpu/gemm.hpp"

namespace smelt::schedule::gpu {

struct Estimate {
  std::int64_t parts = 1;
  double cycles = __builtin_inf();
};

/// The cycles that a multiprocessor spends on one tile of depth.
inline double cycles_a_tile(const Gemm& gemm, const Tiling& tiling) {
  constexpr double multiplies_a_cycle = 64;
  constexpr double matrix_bytes_a_cycle = 2048;
  constexpr double l2_bytes_a_cycle = 32;
  constexpr double instructions_to_fetch = 12;
  constexpr double cycles_to_turn = 50;
  const double area = tiling.tile_rows * tiling.tile_columns * tiling.tile_depth;
  const double edges = (tiling.tile_rows + tiling.tile_columns) * tiling.tile_depth;
  if (!gemm.matrix_type) return (area + instructions_to_fetch * edges) / multiplies_a_cycle + cycles_to_turn;
  const auto size = static_cast<double>(size_of(*gemm.matrix_type));
  const double multiplying = area * size / matrix_bytes_a_cycle;
  const double fetching = edges * size / l2_bytes_a_cycle;
  return std::max(multiplying, fetching) + std::min(multiplying, fetching) / 4 + cycles_to_turn;
}

/// How many blocks a multiprocessor's registers hold.
inline std::int64_t resident_blocks(const Gemm& gemm, const Tiling& tiling) {
  constexpr std::int64_t registers = 1 << 16;
  const std::int64_t sums = tiling.register_rows * tiling.register_columns * (gemm.matrix_type ? 2 : 4);
  const std::int64_t others = gemm.matrix_type ? 100 : 60;
  return registers / (tiling.tile_rows * tiling.tile_columns / sums * (sums + others));
}

/// Larger tiles reuse more. But they waste more at the edges, may leave multiprocessors idle, and leave no room for
/// another block to multiply while one starts or stores. Parts fill idle multiprocessors, at the price of a kernel.
inline Estimate estimate(const Gemm& gemm, const Tiling& tiling, const Target& target) {
  constexpr double stored_bytes_a_cycle = 16;
  constexpr double cycles_to_start = 1500;
  constexpr double cycles_to_launch = 4000;
  constexpr std::int64_t fewest_tiles_a_part = 4;
  const std::int64_t tiles = gemm.depth_tiles(tiling);
  Estimate best;
  for (std::int64_t wanted = 1; wanted == 1 || wanted * fewest_tiles_a_part <= tiles; wanted += 1 + wanted / 4) {
    const std::int64_t tiles_a_part = core::ceil_div(tiles, wanted);
    const std::int64_t parts = core::ceil_div(tiles, tiles_a_part);
    const std::int64_t blocks = core::ceil_div(gemm.result_tiles(tiling) * parts, target.processors);
    const std::int64_t size = size_of(parts > 1 ? DType::f32 : gemm.kernel.result().dtype);
    const double summing = static_cast<double>(tiles_a_part) * cycles_a_tile(gemm, tiling);
    const double storing = static_cast<double>(tiling.tile_rows * tiling.tile_columns * size) / stored_bytes_a_cycle;
    const auto together = static_cast<double>(std::clamp<std::int64_t>(resident_blocks(gemm, tiling), 1, blocks));
    const double a_block = std::max(summing, storing) + (std::min(summing, storing) + cycles_to_start) / together;
    const double cycles = static_cast<double>(blocks) * a_block + (parts > 1 ? cycles_to_launch + storing : 0);
    if (cycles < best.cycles) best = {parts, cycles};
    if (blocks > 2) break;
  }
  return best;
}

}  // namespace smelt::schedule::gpu
