// How the blocks of a GEMM share a multiprocessor's registers and shared memory.
#pragma once

#include <algorithm>
#include <optional>

#include "smelt/schedule/gpu/gemm/staged_epilogue.hpp"

namespace smelt::schedule::gpu {

/// A multiprocessor has this much more shared memory than a block may ask for, and keeps as much for each block.
inline constexpr std::int64_t reserved_shared_bytes = 1024;

inline std::int64_t blocks_in_shared_memory(std::int64_t bytes, const Target& target) {
  return (target.shared_bytes + reserved_shared_bytes) / (bytes + reserved_shared_bytes);
}

/// Of both operands' tiles.
inline std::int64_t stage_bytes(const Gemm& gemm, const Tiling& tiling) {
  const DType dtype = gemm.matrix_type.value_or(computed_as(gemm.kernel, gemm.contraction.left));
  return std::int64_t{tiling.tile_rows + tiling.tile_columns} * tiling.tile_depth * size_of(dtype);
}

/// Every GPU with mma.sync gives a block 96 KiB. A small block takes less, so that several fit.
inline int mma_stages(const Gemm& gemm, const Tiling& tiling) {
  constexpr std::int64_t most = 4;
  const int warps = tiling.tile_rows * tiling.tile_columns / (64 * tiling.register_rows * tiling.register_columns);
  const std::int64_t budget = warps > 4 ? 96 << 10 : 72 << 10;
  return static_cast<int>(std::min({budget / stage_bytes(gemm, tiling), most, gemm.depth_tiles(tiling)}));
}

/// The M of a warpgroup product.
inline constexpr int product_rows = 64;

/// For each thread.
struct RegisterShares {
  int producer = 0;
  int consumer = 0;
};

/// Empty if equal shares leave a consumer enough.
inline std::optional<RegisterShares> share_registers(const Tiling& tiling, bool producer_gathers) {
  constexpr int in_a_multiprocessor = 1 << 16;
  constexpr int unit = 8;
  constexpr int beside_accumulators = 88;
  const int warpgroups = tiling.consumers + 1;
  const int equal = in_a_multiprocessor / (tiling.residents * warpgroups * warpgroup_size) / unit * unit;
  const int accumulators = tiling.tile_rows * tiling.tile_columns / (tiling.consumers * warpgroup_size);
  if (equal >= accumulators + beside_accumulators) return std::nullopt;
  const int all = warpgroups * equal;
  const int consumer = (all - (producer_gathers ? 72 : 32)) / tiling.consumers / unit * unit;
  return RegisterShares{all - tiling.consumers * consumer, consumer};
}

/// Its rows are whole lines of 128 bytes in a narrow result. Three warpgroups have room for half slabs only.
inline Epilogue::Slab slab_of(const Tiling& tiling) { return {tiling.residents * tiling.consumers > 2 ? 8 : 16, 64}; }

/// As many as there is room for.
inline int warpgroup_stages(const Tiling& tiling, const Target& target) {
  constexpr std::int64_t for_mbarriers = 256;
  constexpr std::int64_t most = 8;
  const std::int64_t share = (target.shared_bytes + reserved_shared_bytes) / tiling.residents - reserved_shared_bytes;
  const std::int64_t room = share - for_mbarriers - slab_of(tiling).bytes() * 4 * tiling.consumers;
  return static_cast<int>(
      std::min(room / ((tiling.tile_rows + tiling.tile_columns) * target::swizzled_line_bytes), most));
}

/// Whether multiply-adds end their sums in blocks. That takes a second set of registers, which two blocks are not
/// worth.
inline bool sums_in_blocks(std::int64_t depth) { return depth > 2 * contraction_block; }

}  // namespace smelt::schedule::gpu
