// Chooses how a convolution or a matrix product runs on a GPU: on which units, in which tiles and in how many parts.
#pragma once

#include <algorithm>

#include "smelt/core/sort.hpp"
#include "smelt/fuse/axes.hpp"
#include "smelt/schedule/gpu/estimate.hpp"
#include "smelt/schedule/gpu/fma_writer.hpp"
#include "smelt/schedule/gpu/mma_writer.hpp"
#include "smelt/schedule/gpu/schedules.hpp"
#include "smelt/schedule/rewrites.hpp"

namespace smelt::schedule::gpu {

inline Gemm as_gemm(const fuse::Kernel& kernel, const Target& target) {
  constexpr std::int64_t widest_panel = 64;
  if (auto gemm = for_tensor_cores(kernel, target)) return std::move(*gemm);
  Gemm gemm{kernel, fuse::as_contraction(kernel).value()};
  fuse::Contraction& contraction = gemm.contraction;
  if (const fuse::Term* load = kernel.largest_load(kernel.needed_by({contraction.left}))) {
    fuse::sort_by_step(contraction.depth, load->index);
  }
  if (contraction.right_is_constant && !compressed_source(kernel, contraction.right)) {
    KernelPair pair = pack_right(kernel, contraction,
                                 std::min(core::round_up(contraction.columns.back().extent, quad), widest_panel));
    gemm.packings.push_back(std::move(pair.first));
    gemm.kernel = std::move(pair.second);
  }
  gemm.face_result();
  return gemm;
}

inline Launch write_launch(const Gemm& gemm, const Target& target, const Tiling& tiling) {
  return gemm.matrix_type ? MmaWriter(gemm, target, tiling).write() : FmaWriter(gemm, target, tiling).write();
}

SMELT_INLINE ContractionSchedule schedule_contraction(const fuse::Kernel& kernel, const Target& target,
                                                      const Tiling& tiling) {
  Gemm gemm = as_gemm(kernel, target);
  ContractionSchedule schedule{std::move(gemm.packings)};
  gemm.parts = estimate(gemm, tiling, target).parts;
  if (gemm.parts > 1) {
    KernelPair pair = sum_in_parts(gemm.kernel, gemm.contraction, gemm.parts);
    gemm.kernel = std::move(pair.first);
    schedule.summing = std::move(pair.second);
  }
  schedule.launch = write_launch(gemm, target, tiling);
  if (gemm.parts > 1) schedule.launch.summary += core::format(", the depth in {} parts", gemm.parts);
  return schedule;
}

inline core::Vector<Tiling> fma_tilings(const Gemm& gemm) {
  core::Vector<Tiling> tilings{{128, 128, 8, 8, 2}, {128, 64, 8, 8, 1},  {64, 128, 8, 4, 2}, {64, 64, 16, 4, 1},
                               {128, 16, 16, 4, 1}, {16, 128, 16, 4, 1}, {32, 32, 16, 4, 1}};
  // In f64, the larger register tiles would spill.
  if (gemm.kernel.terms[gemm.contraction.left].dtype == DType::f64) tilings.erase(tilings.begin(), tilings.begin() + 3);
  return tilings;
}

/// The largest warp tiles leave no registers for one.
inline bool has_prologue(const Gemm& gemm) {
  const fuse::Contraction& contraction = gemm.contraction;
  return !route_of(gemm, contraction.left, contraction.rows)->load ||
         !route_of(gemm, contraction.right, contraction.columns)->load;
}

inline core::Vector<Tiling> mma_tilings(const Gemm& gemm) {
  // The depths are in bytes here.
  core::Vector<Tiling> tilings{{128, 128, 64, 8, 8}, {256, 128, 64, 8, 8}, {128, 256, 64, 8, 8}, {128, 128, 128, 8, 4},
                               {128, 64, 64, 8, 4},  {64, 128, 64, 4, 8},  {128, 64, 128, 8, 4}, {64, 128, 128, 4, 8},
                               {64, 64, 128, 4, 4},  {128, 32, 128, 4, 4}, {32, 128, 128, 4, 4}, {64, 16, 64, 2, 2},
                               {16, 64, 128, 2, 2}};
  if (has_prologue(gemm)) tilings.erase(tilings.begin(), tilings.begin() + 3);
  for (Tiling& tiling : tilings) tiling.tile_depth /= static_cast<int>(size_of(*gemm.matrix_type));
  return tilings;
}

SMELT_INLINE core::Vector<Tiling> contraction_tilings(const fuse::Kernel& kernel, const Target& target) {
  const Gemm gemm = as_gemm(kernel, target);
  core::Vector<Tiling> tilings = gemm.matrix_type ? mma_tilings(gemm) : fma_tilings(gemm);
  core::sort_by(tilings, [&](const Tiling& tiling) { return estimate(gemm, tiling, target).cycles; });
  return tilings;
}

}  // namespace smelt::schedule::gpu
