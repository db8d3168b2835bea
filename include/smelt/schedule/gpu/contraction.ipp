// Chooses how a convolution or a matrix product runs on a GPU: on which units, in which tiles and in how many parts.
#pragma once

#include <algorithm>

#include "smelt/core/sort.hpp"
#include "smelt/schedule/gpu/estimate.hpp"
#include "smelt/schedule/gpu/fma_writer.hpp"
#include "smelt/schedule/gpu/mma_writer.hpp"
#include "smelt/schedule/gpu/schedules.hpp"
#include "smelt/schedule/gpu/tilings.hpp"
#include "smelt/schedule/gpu/warpgroup_writer.hpp"
#include "smelt/schedule/rewrites.hpp"

namespace smelt::schedule::gpu {

inline Gemm as_gemm(const fuse::Kernel& kernel, const Target& target) {
  constexpr std::int64_t widest_panel = 64;
  if (auto gemm = for_tensor_cores(kernel, target)) return std::move(*gemm);
  Gemm gemm{kernel, fuse::as_contraction(kernel).value()};
  fuse::Contraction& contraction = gemm.contraction;
  gemm.follow_left_source();
  if (contraction.right_is_constant && !compressed_source(kernel, contraction.right)) {
    const std::int64_t width = std::min(core::round_up(contraction.columns.back().extent, quad), widest_panel);
    gemm.add_packing(pack_right(kernel, contraction, width));
  }
  gemm.face_result();
  return gemm;
}

inline Launch write_launch(const Gemm& gemm, const Target& target, const Tiling& tiling) {
  if (tiling.consumers > 0) return WarpgroupWriter(gemm, target, tiling).write();
  return gemm.matrix_type ? MmaWriter(gemm, target, tiling).write() : FmaWriter(gemm, target, tiling).write();
}

SMELT_INLINE ContractionSchedule schedule_contraction(const fuse::Kernel& kernel, const Target& target,
                                                      const Tiling& wanted) {
  Gemm gemm = as_gemm(kernel, target);
  // A part of a long reduction takes the whole one's tiling, but may compute an operand that the whole would repack.
  const Tiling tiling = wanted.consumers > 0 && !copies_both_operands(gemm) ? contraction_tilings(kernel, target)[0] : wanted;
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

SMELT_INLINE core::Vector<Tiling> contraction_tilings(const fuse::Kernel& kernel, const Target& target) {
  const Gemm gemm = as_gemm(kernel, target);
  core::Vector<Tiling> tilings = gemm.matrix_type ? mma_tilings(gemm) : fma_tilings(gemm);
  const auto cycles = [&](const Tiling& tiling) { return estimate(gemm, tiling, target).cycles; };
  core::sort_by(tilings, cycles);
  const core::Vector<Tiling> by_warpgroups = warpgroup_tilings(gemm, target);
  if (by_warpgroups.empty()) return tilings;
  // Beside those, mma.sync wins only where its smaller tiles suit a narrow result.
  tilings.resize(2);
  tilings.insert(tilings.end(), by_warpgroups.begin(), by_warpgroups.end());
  core::sort_by(tilings, cycles);
  return tilings;
}

}  // namespace smelt::schedule::gpu
