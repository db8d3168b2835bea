// Ranks a contraction's tilings, and finds in how many parts to sum it. The figures are an A100's, from its data sheet
// and not from timings; the tuner has the last word.
#pragma once

#include <algorithm>

#include "smelt/schedule/gpu/resources.hpp"

namespace smelt::schedule::gpu {

inline constexpr double stored_bytes_a_cycle = 16;
inline constexpr double cycles_to_launch = 4000;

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

/// How many blocks a multiprocessor's registers and shared memory hold, if each takes at least `shared_bytes`.
inline std::int64_t resident_blocks(const Gemm& gemm, const Tiling& tiling, const Target& target, std::int64_t shared_bytes = 0) {
  constexpr std::int64_t registers = 1 << 16;
  const std::int64_t sums = tiling.register_rows * tiling.register_columns * (gemm.matrix_type ? 2 : 4);
  const std::int64_t others = gemm.matrix_type ? 100 : 60;
  const std::int64_t ring = gemm.matrix_type ? mma_stages(gemm, tiling) * stage_bytes(gemm, tiling) : 2 * stage_bytes(gemm, tiling);
  return std::min(registers / (tiling.tile_rows * tiling.tile_columns / sums * (sums + others)),
                  blocks_in_shared_memory(std::max(ring, shared_bytes), target));
}

/// The cycles that a multiprocessor spends on so many blocks, of which some run `together`.
inline double cycles_of_blocks(std::int64_t blocks, std::int64_t together, double computing, double storing) {
  constexpr double cycles_to_start = 1500;
  const auto overlap = static_cast<double>(std::clamp<std::int64_t>(together, 1, blocks));
  return static_cast<double>(blocks) *
         (std::max(computing, storing) + (std::min(computing, storing) + cycles_to_start) / overlap);
}

/// Hopper's persistent blocks, which fill their ring for the next tile while they store this one.
inline double cycles_of_warpgroups(const Tiling& tiling, std::int64_t tiles, std::int64_t depth_tiles, double storing) {
  const double multiplying = tiling.tile_rows * tiling.tile_columns / 32.0;
  const double fetching = (tiling.tile_rows + tiling.tile_columns) * 128 / 72.0;
  const double summing = static_cast<double>(depth_tiles) * (std::max(multiplying, fetching) + 20);
  const auto overlap = static_cast<double>(std::min<std::int64_t>(tiling.residents, tiles));
  return 1000 + static_cast<double>(tiles) * (std::max(summing, storing) + std::min(summing, storing) / overlap / 2 + 300 / overlap);
}

/// Larger tiles reuse more. But they waste more at the edges, may leave multiprocessors idle, and leave no room for
/// another block to multiply while one starts or stores. Parts fill idle multiprocessors, at the price of a kernel.
inline Estimate estimate(const Gemm& gemm, const Tiling& tiling, const Target& target) {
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
    const double cycles = (tiling.consumers > 0 ? cycles_of_warpgroups(tiling, blocks, tiles_a_part, storing) : cycles_of_blocks(blocks, resident_blocks(gemm, tiling, target), summing, storing)) +
                          (parts > 1 ? cycles_to_launch + 2 * storing : 0);
    if (cycles < best.cycles) best = {parts, cycles};
    if (blocks > 2) break;
  }
  return best;
}

/// A launch that only moves so many bytes.
inline double cycles_to_stream(std::int64_t bytes, const Target& target) {
  return cycles_to_launch + static_cast<double>(bytes) / stored_bytes_a_cycle / target.processors;
}

/// The launches that repack operands in each run. Each reads about as much as it writes.
inline double cycles_to_pack(const Gemm& gemm, const Target& target) {
  double cycles = 0;
  for (const fuse::Kernel& packing : gemm.packings) {
    const fuse::Parameter& copy = packing.result();
    cycles += copy.is_constant ? 0 : cycles_to_stream(2 * copy.offsets.size() * size_of(copy.dtype), target);
  }
  return cycles;
}

/// A contraction and its pooling in one launch. Every tile sums all its rows, halo and spare ones too, and takes
/// `shared_bytes`, which may leave room for fewer blocks.
inline double estimate_pooled(const Gemm& gemm, const fuse::Kernel& consumer, const Pooling& pooling,
                              const Tiling& tiling, std::int64_t shared_bytes, const Target& target) {
  constexpr double taps_a_cycle = 32;
  const std::int64_t tiles = pooling.tiles() * core::ceil_div(pooling.channel.extent, tiling.tile_columns);
  const auto results = static_cast<double>(volume(pooling.results()) * tiling.tile_columns);
  const double computing = static_cast<double>(gemm.depth_tiles(tiling)) * cycles_a_tile(gemm, tiling) +
                           results * static_cast<double>(volume(consumer.stages[0].axes)) / taps_a_cycle;
  const double storing = results * static_cast<double>(size_of(consumer.result().dtype)) / stored_bytes_a_cycle;
  return cycles_of_blocks(core::ceil_div(tiles, target.processors),
                          resident_blocks(gemm, tiling, target, shared_bytes), computing,
                          storing);
}

}  // namespace smelt::schedule::gpu
