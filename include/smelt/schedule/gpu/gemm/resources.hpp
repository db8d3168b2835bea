// How the blocks of a GEMM share a multiprocessor's registers and shared memory.
#pragma once

#include <algorithm>

#include "smelt/schedule/accumulators.hpp"
#include "smelt/schedule/gpu/gemm/staged_epilogue.hpp"
#include "smelt/schedule/gpu/warpgroups.hpp"

namespace smelt::schedule::gpu {

inline std::int64_t blocks_in_shared_memory(std::int64_t bytes, const Target& target) {
  return (target.shared_bytes + target::reserved_shared_bytes) / (bytes + target::reserved_shared_bytes);
}

/// Of both operands' tiles.
inline std::int64_t stage_bytes(const Gemm& gemm, TileShape tile) {
  return std::int64_t{tile.m + tile.n} * tile.k * size_of(gemm.dtype());
}

/// Whether multiply-adds end their sums in blocks. That takes a second set of accumulators, which two blocks are not
/// worth.
inline bool sums_in_blocks(std::int64_t k) { return k > 2 * contraction_block; }

/// A small block takes less shared memory than it could, so that several fit.
inline int mma_stages(const Gemm& gemm, const MmaConfig& config) {
  constexpr std::int64_t most = 4;
  const std::int64_t budget = target::portable_shared_bytes * (config.warps() > 4 ? 4 : 3) / 4;
  return static_cast<int>(std::min({budget / stage_bytes(gemm, config.tile), most, gemm.k_tiles(config.tile)}));
}

/// Gives the consumers of a block, of which a multiprocessor has so many `residents`, all that its producer can spare.
inline RegisterShares share_registers(int consumers, int residents, int least_producer) {
  constexpr int unit = 8;
  const int warpgroups = consumers + 1;
  const int all =
      target::registers_a_multiprocessor / (residents * warpgroups * warpgroup_size) / unit * unit * warpgroups;
  const int consumer = (all - least_producer) / consumers / unit * unit;
  return {all - consumers * consumer, consumer};
}

/// Empty if equal shares leave a consumer enough.
inline std::optional<RegisterShares> share_registers(const WgmmaConfig& config, bool producer_gathers) {
  constexpr int beside_accumulators = 88;
  const int equal = target::registers_a_multiprocessor / (config.residents * (config.consumers + 1) * warpgroup_size);
  if (equal >= config.accumulators() + beside_accumulators) return std::nullopt;
  // A thread that gathers keeps an address and a mask for one row in sixteen.
  return share_registers(config.consumers, config.residents, !producer_gathers ? 32 : config.tile.m < 256 ? 72 : 88);
}

/// Its rows are whole lines of 128 bytes in a narrow result. Three warpgroups have room for half slabs only.
inline StagedEpilogue::Slab slab_of(const WgmmaConfig& config) {
  return {config.residents * config.consumers > 2 ? 8 : 16, 64};
}

inline std::int64_t epilogue_bytes(const WgmmaConfig& config) { return slab_of(config).bytes() * 4 * config.consumers; }

/// As many as there is room for beside the epilogue's bytes.
inline int wgmma_stages(const Gemm& gemm, const WgmmaConfig& config, std::int64_t for_epilogue, const Target& target) {
  constexpr std::int64_t for_mbarriers = 256;
  constexpr std::int64_t most = 8;
  constexpr std::int64_t reserved = target::reserved_shared_bytes;
  const std::int64_t share = (target.shared_bytes + reserved) / config.residents - reserved;
  const std::int64_t room = share - for_mbarriers - for_epilogue;
  return static_cast<int>(std::min(room / stage_bytes(gemm, config.tile), most));
}

}  // namespace smelt::schedule::gpu
