// Fits a config's bounds to a contraction. All of this is heuristic: any answer gives the right result.
#pragma once

#include <algorithm>

#include "smelt/schedule/cpu/gemm/footprint.hpp"
#include "smelt/schedule/extents.hpp"
#include "smelt/schedule/schedule.hpp"
#include "smelt/schedule/terms.hpp"

namespace smelt::schedule::cpu {

/// The accumulators that stay in registers: `mr` positions of one axis of M, by `vectors` of N.
struct MicroTile {
  std::size_t axis = 0;  // among those of M
  std::int64_t mr = 1;
  int vectors = 1;
  int lanes = 1;

  std::int64_t nr() const { return std::int64_t{vectors} * lanes; }
};

/// What one task computes: a tile of M, by some panels of N. A panel is as wide as a micro-tile.
struct TaskTile {
  Variables m;  // with their extents in the tile
  std::int64_t panels = 1;
  /// Whether neighbouring tasks share their rows, and not their panels. A thread then keeps to the same rows of all
  /// kernels, and finds them in its own cache.
  bool shares_rows = false;
};

/// About the cycles for one step of K on so many broadcast elements and vectors. The limit is the multiply-add units,
/// the load units, the latency of a multiply-add, or the vectors' way from the second-level cache.
inline double cycles_of_step(double broadcasts, double vectors, const Target& target) {
  const target::CpuCosts& costs = *target.cpu_costs;
  const double loads = broadcasts + vectors;
  const double busiest = std::max({broadcasts * vectors * costs.multiply_add, loads * costs.load,
                                   costs.multiply_add_latency, vectors * costs.fusion.cached_load});
  return broadcasts == 0 ? 0 : busiest + loads * costs.load_issue;
}

/// The most accumulators with so many vectors in a row. A step also needs a register for each of those vectors, and
/// one to broadcast into. Bytes that are split take twice as many.
inline RegisterBlock tallest_block(const Target& target, int vectors, bool splits_bytes = false) {
  constexpr int most = 14;  // more would save few loads, and lengthen the code
  const int spare = target.vector_registers - (splits_bytes ? 2 : 1) * (vectors + 1);
  return {std::min(spare / vectors, most), vectors};
}

inline std::int64_t count_panels(const fuse::Contraction& contraction, const MicroTile& micro) {
  return core::ceil_div(contraction.n[0].extent, micro.nr());
}

/// How many tasks the busiest thread takes, if each is one of so many `tiles` by a `share` of the `panels`.
inline double rounds_of_tasks(std::int64_t tiles, std::int64_t panels, std::int64_t share, const Target& target) {
  return static_cast<double>(core::ceil_div(tiles * core::ceil_div(panels, share), target.processors));
}

/// The kernel with one axis of N, the others having joined the batch. All that follows takes such a kernel.
fuse::Kernel oriented(fuse::Kernel kernel);

inline int lanes_of(const fuse::Kernel& kernel, const Target& target) {
  return target.lanes(computed_as(kernel, kernel.contraction->a));
}

/// A micro-tile of one row.
MicroTile fit_panel(const fuse::Kernel& kernel, const Target& target, RegisterBlock registers);

MicroTile fit_micro_tile(const fuse::Kernel& kernel, const Target& target, RegisterBlock registers);

/// The same with the lanes along M. It counts both M and N in elements.
MicroTile fit_planar_micro_tile(const fuse::Kernel& kernel, const Target& target, RegisterBlock registers);

/// Leaves `footprint` fitted to the result.
TaskTile fit_task(const fuse::Contraction& contraction, const MicroTile& micro, const Target& target, int most_m,
                  int most_n, Footprint& footprint);

/// Whether the lanes can run along M: the result and A's footprint both have its last axis innermost.
bool can_be_planar(const fuse::Kernel& kernel, const Target& target);

}  // namespace smelt::schedule::cpu

#ifndef SMELT_COMPILED
#include "smelt/schedule/cpu/gemm/tile_sizes.ipp"
#endif
