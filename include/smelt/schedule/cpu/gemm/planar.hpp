// Contractions with lanes along the rows. A planar tiling's `register_rows` are vectors, and its columns single ones.
#pragma once

#include "smelt/schedule/cpu/gemm/tile_sizes.hpp"
#include "smelt/schedule/schedule.hpp"

namespace smelt::schedule::cpu {

/// Whether the result and the staged left factor both have the last row axis innermost.
bool can_be_planar(const fuse::Kernel& kernel, const fuse::Contraction& contraction, const Target& target);

/// The best, and about its cycles for one step of depth over a whole line of rows.
std::pair<Tiling, double> planar_tiling(const fuse::Kernel& kernel, const fuse::Contraction& contraction,
                                        const Target& target);

/// Empty if it cannot be planar.
std::optional<ContractionSchedule> schedule_planar(const fuse::Kernel& kernel, fuse::Contraction contraction,
                                                   const Target& target, const Tiling& tiling);

}  // namespace smelt::schedule::cpu

#ifndef SMELT_COMPILED
#include "smelt/schedule/cpu/gemm/planar.ipp"
#endif
