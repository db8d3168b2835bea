// Chooses how a convolution or a matrix product runs on a GPU: on which units, in which tiles and in how many parts.
#pragma once

#include <algorithm>

#include "smelt/core/sort.hpp"
#include "smelt/schedule/gpu/gemm/candidates.hpp"
#include "smelt/schedule/gpu/gemm/estimate.hpp"
#include "smelt/schedule/gpu/gemm/mma_mainloop.hpp"
#include "smelt/schedule/gpu/gemm/simt_mainloop.hpp"
#include "smelt/schedule/gpu/gemm/wgmma_mainloop.hpp"
#include "smelt/schedule/gpu/schedules.hpp"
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

/// Warpgroup products take both operands straight from shared memory, so any prologue runs in a launch before them.
inline std::optional<Gemm> for_warpgroups(const fuse::Kernel& kernel, const Target& target) {
  if (!target.has(Feature::wgmma)) return std::nullopt;
  std::optional<Gemm> gemm = for_tensor_cores(kernel, target, true);
  return gemm && gemm->matrix_type != DType::f32 && copies_both_operands(*gemm) ? gemm : std::nullopt;
}

SMELT_INLINE ContractionSchedule schedule_contraction(const fuse::Kernel& kernel, const Target& target,
                                                      const Tiling& tiling) {
  std::optional<Gemm> chosen = tiling.consumers > 0 ? for_warpgroups(kernel, target) : as_gemm(kernel, target);
  // A part of a long reduction is given the whole one's tiling.
  if (!chosen) return schedule_contraction(kernel, target, contraction_tilings(kernel, target)[0]);
  Gemm& gemm = *chosen;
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
  const std::optional<Gemm> copied = for_warpgroups(kernel, target);
  const auto cycles = [&](const Tiling& tiling) {
    const Gemm& own = tiling.consumers > 0 ? copied.value() : gemm;
    return estimate(own, tiling, target).cycles + cycles_to_pack(own, target);
  };
  core::sort_by(tilings, cycles);
  if (!copied) return tilings;
  // Beside warpgroup products, mma.sync wins only with a prologue, or where its smaller tiles suit a narrow result.
  core::erase_if(tilings, has_largest_warp_tile);
  tilings.resize(3);
  for (const Tiling& tiling : warpgroup_tilings(*copied, target)) tilings.push_back(tiling);
  core::sort_by(tilings, cycles);
  return tilings;
}

}  // namespace smelt::schedule::gpu
