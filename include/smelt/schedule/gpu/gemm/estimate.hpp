// Ranks a contraction's tilings, and finds in how many parts to sum it. The figures for warpgroups are fitted to an
// H200's timings, and the others are from an A100's data sheet. The tuner has the last word.
#pragma once

#include <algorithm>

#include "smelt/schedule/gpu/gemm/resources.hpp"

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
inline std::int64_t resident_blocks(const Gemm& gemm, const Tiling& tiling, const Target& target,
                                    std::int64_t shared_bytes = 0) {
  constexpr std::int64_t registers = 1 << 16;
  const std::int64_t sums = tiling.register_rows * tiling.register_columns * (gemm.matrix_type ? 2 : 4);
  const std::int64_t others = gemm.matrix_type ? 100 : 60 + (sums_in_blocks(gemm.depth()) ? sums : 0);
  const std::int64_t ring =
      gemm.matrix_type ? mma_stages(gemm, tiling) * stage_bytes(gemm, tiling) : 2 * stage_bytes(gemm, tiling);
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

/// One way to run a contraction, as its busiest multiprocessor sees it.
struct Workload {
  std::int64_t parts = 1;
  std::int64_t result_tiles = 1;
  std::int64_t depth_tiles = 1;  // for each of those
  double stored_bytes = 0;       // likewise
};

inline double cycles_of_plain_blocks(const Gemm& gemm, const Tiling& tiling, const Target& target,
                                     const Workload& work) {
  const double summing = static_cast<double>(work.depth_tiles) * cycles_a_tile(gemm, tiling);
  const double storing = work.stored_bytes / stored_bytes_a_cycle;
  return cycles_of_blocks(work.result_tiles, resident_blocks(gemm, tiling, target), summing, storing) +
         (work.parts > 1 ? cycles_to_launch + storing : 0);
}

/// Each product of 64 rows reads both its tiles from shared memory, so a narrow tile waits for that. Blocks that share
/// a multiprocessor have fewer stages each, but one multiplies while another stores.
inline double cycles_of_warpgroups(const Tiling& tiling, const Workload& work) {
  constexpr double multiplies_a_cycle = 1900;
  constexpr double shared_bytes_a_cycle = 86;
  constexpr double epilogue_bytes_a_cycle = 14;
  constexpr double cycles_to_start = 1500;
  constexpr double cycles_between_tiles = 370;
  constexpr double crowding = 1.19;
  constexpr double hidden_share = 0.35;
  constexpr double cycles_to_sum_parts = 2500;
  constexpr double summed_bytes_a_cycle = 30;
  const bool shares = tiling.residents > 1;
  const int products = tiling.tile_rows / product_rows;
  const double multiplying = tiling.tile_rows * tiling.tile_columns * tiling.tile_depth / multiplies_a_cycle;
  const double reading =
      products * (product_rows + tiling.tile_columns) * target::swizzled_line_bytes / shared_bytes_a_cycle;
  const double summing =
      static_cast<double>(work.depth_tiles) * std::max(multiplying, reading) * (shares ? crowding : 1);
  const double storing = work.stored_bytes / epilogue_bytes_a_cycle + cycles_between_tiles;
  const auto tiles = static_cast<double>(work.result_tiles);
  const double hidden = shares ? hidden_share * (tiles - 1) * std::min(summing, storing) : 0;
  return cycles_to_start + tiles * (summing + storing) - hidden +
         (work.parts > 1 ? cycles_to_sum_parts + tiles * work.stored_bytes / summed_bytes_a_cycle : 0);
}

/// Larger tiles reuse more. But they waste more at the edges, may leave multiprocessors idle, and leave no room for
/// another block to multiply while one starts or stores. Parts fill idle multiprocessors, at the price of a kernel.
inline Estimate estimate(const Gemm& gemm, const Tiling& tiling, const Target& target) {
  constexpr std::int64_t fewest_tiles_a_part = 4;
  const std::int64_t tiles = gemm.depth_tiles(tiling);
  Estimate best;
  for (std::int64_t wanted = 1; wanted == 1 || wanted * fewest_tiles_a_part <= tiles; wanted += 1 + wanted / 4) {
    Workload work{.depth_tiles = core::ceil_div(tiles, wanted)};
    work.parts = core::ceil_div(tiles, work.depth_tiles);
    work.result_tiles = core::ceil_div(gemm.result_tiles(tiling) * work.parts, target.processors);
    const std::int64_t size = size_of(work.parts > 1 ? DType::f32 : gemm.kernel.result().dtype);
    work.stored_bytes = static_cast<double>(size * tiling.tile_rows * tiling.tile_columns);
    const double cycles =
        tiling.consumers > 0 ? cycles_of_warpgroups(tiling, work) : cycles_of_plain_blocks(gemm, tiling, target, work);
    if (cycles < best.cycles) best = {work.parts, cycles};
    if (work.result_tiles > 2) break;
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
  return cycles_of_blocks(core::ceil_div(tiles, target.processors), resident_blocks(gemm, tiling, target, shared_bytes),
                          computing, storing);
}

}  // namespace smelt::schedule::gpu
