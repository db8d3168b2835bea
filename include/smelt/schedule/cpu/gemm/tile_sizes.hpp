// Fits a tiling's bounds to a contraction. All of this is heuristic: any answer gives the right result.
#pragma once

#include <algorithm>

#include "smelt/schedule/cpu/gemm/footprint.hpp"
#include "smelt/schedule/extents.hpp"

namespace smelt::schedule::cpu {

/// What stays in registers: `rows` positions of one row axis, by `vectors` of the column axis.
struct RegisterTile {
  std::size_t axis = 0;  // among the rows
  std::int64_t rows = 1;
  int vectors = 1;
  int lanes = 1;

  std::int64_t columns() const { return std::int64_t{vectors} * lanes; }
};

/// What one task computes: a box of the row axes, by some panels of columns.
struct TaskTile {
  Variables rows;  // the row axes, with their extents in the box
  std::int64_t panels = 1;
};

/// About the cycles for one step of depth on so many broadcast elements and vectors: the limit is the two multiply-add
/// units, the two load units, the latency of a multiply-add, or the vectors' way from the second-level cache.
inline double cycles_of_step(double broadcasts, double vectors) {
  const double loads = broadcasts + vectors;
  return broadcasts == 0 ? 0 : std::max({broadcasts * vectors / 2, loads / 2, 4.0, 2 * vectors}) + loads / 4;
}

/// How many elements may be broadcast against so many vectors. Besides the sums, a step needs a register for each of
/// those vectors, and one to broadcast into.
inline int most_broadcasts(const Target& target, int vectors) {
  constexpr int most = 14;  // more would save few loads, and lengthen the code
  return std::min((target.vector_registers - vectors - 1) / vectors, most);
}

inline std::int64_t count_panels(const fuse::Contraction& contraction, const RegisterTile& registers) {
  return core::ceil_div(contraction.columns[0].extent, registers.columns());
}

/// The part of a task by which one thread is expected to finish after the others.
inline constexpr double straggling = 0.1;

/// How many tasks the busiest thread takes, if each is one of so many `boxes` by a `share` of the `panels`.
inline double rounds_of_tasks(std::int64_t boxes, std::int64_t panels, std::int64_t share, const Target& target) {
  return static_cast<double>(core::ceil_div(boxes * core::ceil_div(panels, share), target.processors));
}

/// The contraction with one column axis, the others having joined the batch.
fuse::Contraction orient(const fuse::Kernel& kernel);

/// A register tile of one row, whose vectors have at most so many lanes.
RegisterTile fit_columns(const fuse::Contraction& contraction, int most_lanes, const Tiling& tiling);

RegisterTile fit_registers(const fuse::Kernel& kernel, const fuse::Contraction& contraction, const Target& target,
                           const Tiling& tiling);

/// Leaves `footprint` fitted to the result.
TaskTile fit_task(const fuse::Contraction& contraction, const RegisterTile& registers, const Target& target,
                  const Tiling& tiling, Footprint& footprint);

}  // namespace smelt::schedule::cpu

#ifndef SMELT_COMPILED
#include "smelt/schedule/cpu/gemm/tile_sizes.ipp"
#endif
