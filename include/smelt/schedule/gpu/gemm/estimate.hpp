// Estimates a GEMM's time under a config, and finds its split-K. The tuner has the last word.
#pragma once

#include <algorithm>

#include "smelt/schedule/gpu/gemm/candidates.hpp"

namespace smelt::schedule::gpu {

struct Estimate {
  std::int64_t split_k = 1;
  double cycles = __builtin_inf();
};

/// What a block that takes one tile, in fused multiply-adds or on `mma.sync`, needs of its multiprocessor.
struct BlockCosts {
  BlockCosts(const Gemm& gemm, const Config& config, const target::GpuCosts& costs) {
    const TileShape tile = tile_of(config);
    const double area = tile.m * tile.n * tile.k;
    const double edges = (tile.m + tile.n) * tile.k;
    if (const auto* simt = std::get_if<SimtConfig>(&config)) {
      const int accumulators = simt->thread_m * simt->thread_n;
      registers = threads_of(config) * (costs.simt_registers + accumulators * (sums_in_blocks(gemm.k()) ? 2 : 1));
      shared_bytes = 2 * stage_bytes(gemm, tile);
      cycles_a_k_tile = area / costs.multiply_adds_a_cycle + edges * costs.simt_fetch + costs.between_k_tiles;
      return;
    }
    const auto& mma = std::get<MmaConfig>(config);
    registers = mma.warps() * (mma.warp_m * mma.warp_n + costs.mma_registers * warp_size);
    shared_bytes = mma_stages(gemm, mma) * stage_bytes(gemm, tile);
    const auto size = static_cast<double>(size_of(gemm.dtype()));
    const double multiplying = area * size / costs.mma_bytes_a_cycle;
    const double fetching = edges * size / costs.l2_bytes_a_cycle;
    cycles_a_k_tile =
        std::max(multiplying, fetching) + std::min(multiplying, fetching) * costs.exposed_share + costs.between_k_tiles;
  }

  /// The cycles that a multiprocessor spends on so many, of which some run together.
  double cycles_of(std::int64_t blocks, double computing, double storing, const Target& target) const {
    const std::int64_t together =
        std::min(target::registers_a_multiprocessor / registers, blocks_in_shared_memory(shared_bytes, target));
    const auto overlap = static_cast<double>(std::clamp<std::int64_t>(together, 1, blocks));
    const double starting = static_cast<double>(main_loops) * target.gpu_costs->start_block;
    return static_cast<double>(blocks) *
           (std::max(computing, storing) + (std::min(computing, storing) + starting) / overlap);
  }

  std::int64_t registers = 0;
  std::int64_t shared_bytes = 0;
  double cycles_a_k_tile = 0;
  std::int64_t main_loops = 1;  // each of which first waits for its operands
};

/// One way to run a GEMM, as its busiest multiprocessor sees it.
struct Workload {
  std::int64_t split_k = 1;
  std::int64_t result_tiles = 1;
  std::int64_t k_tiles = 1;  // for each of those
  double stored_bytes = 0;   // likewise
};

inline double cycles_of_plain_blocks(const Gemm& gemm, const Config& config, const Target& target,
                                     const Workload& work) {
  const target::GpuCosts& costs = *target.gpu_costs;
  const BlockCosts block(gemm, config, costs);
  const double storing = work.stored_bytes / costs.stored_bytes_a_cycle;
  return block.cycles_of(work.result_tiles, static_cast<double>(work.k_tiles) * block.cycles_a_k_tile, storing,
                         target) +
         (work.split_k > 1 ? costs.launch + storing : 0);
}

/// Each `wgmma` reads both its tiles from shared memory, so a narrow tile waits for that. Blocks that share a
/// multiprocessor have fewer stages each, but one multiplies while another stores.
inline double cycles_of_persistent_blocks(const Gemm& gemm, const WgmmaConfig& config, const Target& target,
                                          const Workload& work) {
  const target::WgmmaCosts& costs = target.gpu_costs->wgmma;
  const TileShape tile = config.tile;
  const bool shares = config.residents > 1;
  const int panels = tile.m / gemm.instruction->m;
  const double multiplying = tile.m * tile.n * (target::swizzled_line_bytes / 2.0) / costs.multiply_adds_a_cycle;
  const double reading =
      panels * (gemm.instruction->m + tile.n) * target::swizzled_line_bytes / costs.shared_bytes_a_cycle;
  const double summing =
      static_cast<double>(work.k_tiles) * std::max(multiplying, reading) * (shares ? costs.crowding : 1);
  const double storing = work.stored_bytes / costs.epilogue_bytes_a_cycle + costs.between_tiles;
  const auto tiles = static_cast<double>(work.result_tiles);
  const double hidden = shares ? costs.hidden_share * (tiles - 1) * std::min(summing, storing) : 0;
  return target.gpu_costs->start_block + tiles * (summing + storing) - hidden +
         (work.split_k > 1 ? costs.split_k_launch + tiles * work.stored_bytes / costs.split_k_bytes_a_cycle : 0);
}

/// Larger tiles reuse more. But they waste more at the edges, may leave multiprocessors idle, and leave no room for
/// another block to multiply while one starts or stores. Split-K fills idle multiprocessors, at the price of a kernel.
inline Estimate estimate(const Gemm& gemm, const Config& config, const Target& target) {
  constexpr std::int64_t fewest_tiles_a_split = 4;
  const TileShape tile = tile_of(config);
  const std::int64_t k_tiles = gemm.k_tiles(tile);
  const auto* const wgmma = std::get_if<WgmmaConfig>(&config);
  Estimate best;
  for (std::int64_t wanted = 1; wanted == 1 || wanted * fewest_tiles_a_split <= k_tiles; wanted += 1 + wanted / 4) {
    Workload work{.k_tiles = core::ceil_div(k_tiles, wanted)};
    work.split_k = core::ceil_div(k_tiles, work.k_tiles);
    work.result_tiles = core::ceil_div(gemm.result_tiles(tile) * work.split_k, target.processors);
    const std::int64_t size = size_of(work.split_k > 1 ? DType::f32 : gemm.kernel.result().dtype);
    work.stored_bytes = static_cast<double>(size * tile.m * tile.n);
    const double cycles = wgmma != nullptr ? cycles_of_persistent_blocks(gemm, *wgmma, target, work)
                                           : cycles_of_plain_blocks(gemm, config, target, work);
    if (cycles < best.cycles) best = {work.split_k, cycles};
    if (work.result_tiles > 2) break;
  }
  return best;
}

/// A launch that only moves so many bytes.
inline double cycles_to_stream(std::int64_t bytes, const Target& target) {
  return target.gpu_costs->launch +
         static_cast<double>(bytes) / target.gpu_costs->stored_bytes_a_cycle / target.processors;
}

/// The launches that pack operands in each run. Each reads about as much as it writes.
inline double cycles_to_pack(const Gemm& gemm, const Target& target) {
  double cycles = 0;
  for (const fuse::Kernel& packing : gemm.packings) {
    const fuse::Parameter& copy = packing.result();
    cycles += copy.is_constant ? 0 : cycles_to_stream(2 * copy.offsets.size() * size_of(copy.dtype), target);
  }
  return cycles;
}

}  // namespace smelt::schedule::gpu
