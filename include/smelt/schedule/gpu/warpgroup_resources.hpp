// How the blocks of a warp-specialised GEMM share a multiprocessor's registers and shared memory.
#pragma once

#include <algorithm>
#include <optional>

#include "smelt/schedule/gpu/epilogue.hpp"

namespace smelt::schedule::gpu {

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
  const int producer = std::min(producer_gathers ? 72 : 40, equal - unit);
  return RegisterShares{producer, (warpgroups * equal - producer) / tiling.consumers / unit * unit};
}

inline int slab_columns_of(const Tiling& tiling) { return tiling.residents * tiling.consumers > 2 ? 32 : 64; }

/// As many as there is room for.
inline int count_stages(const Tiling& tiling, const Target& target) {
  constexpr std::int64_t reserved_for_a_block = 1024;
  constexpr std::int64_t for_mbarriers = 256;
  constexpr std::int64_t most = 8;
  const std::int64_t share = (target.shared_bytes + reserved_for_a_block) / tiling.residents - reserved_for_a_block;
  const std::int64_t room = share - for_mbarriers - Epilogue::bytes_for(slab_columns_of(tiling), 4 * tiling.consumers);
  return static_cast<int>(std::min(room / ((tiling.tile_rows + tiling.tile_columns) * swizzled_line_bytes), most));
}

}  // namespace smelt::schedule::gpu
