// Chooses how a convolution or a matrix product runs on a GPU: on which instruction, in which tiles, and with what
// split-K.
#pragma once

#include "smelt/schedule/gpu/gemm/estimate.hpp"
#include "smelt/schedule/gpu/gemm/kernels.hpp"
#include "smelt/schedule/gpu/schedules.hpp"

namespace smelt::schedule::gpu {

/// Empty if the config is not for this kernel, as when a piece of a long reduction is given the whole one's.
inline std::optional<Gemm> gemm_for(const fuse::Kernel& kernel, const Target& target, const Config& config) {
  using Kind = MatrixInstruction::Kind;
  if (std::holds_alternative<WgmmaConfig>(config)) return for_tensor_cores(kernel, target, Kind::wgmma);
  if (std::holds_alternative<MmaConfig>(config)) return for_tensor_cores(kernel, target, Kind::mma_sync);
  if (!std::holds_alternative<SimtConfig>(config)) return std::nullopt;
  Gemm gemm = as_gemm(kernel, target);
  return gemm.is(Kind::fma) ? std::optional(std::move(gemm)) : std::nullopt;
}

SMELT_INLINE GemmSchedule schedule_gemm(fuse::Kernel kernel, const Target& target, const Config& config) {
  std::optional<Gemm> gemm = gemm_for(kernel, target, config);
  if (!gemm) {
    const Config usual = gemm_configs(kernel, target)[0];
    return gpu::schedule_gemm(std::move(kernel), target, usual);
  }
  GemmSchedule schedule{std::move(gemm->packings)};
  gemm->split_k = estimate(*gemm, config, target).split_k;
  if (gemm->split_k > 1) {
    KernelPair pair = split_k(gemm->kernel, gemm->split_k);
    gemm->kernel = std::move(pair.first);
    schedule.reduction = std::move(pair.second);
  }
  schedule.launch = write_kernel(*gemm, target, config);
  if (gemm->split_k > 1) schedule.launch.summary += core::format(", split-K {}", gemm->split_k);
  return schedule;
}

/// A result that leaves multiprocessors idle waits on latency, of which only the model of `wgmma` was fitted to
/// timings. So that goes first, unless its tile would be mostly empty or it packs more.
inline bool is_left_to_wgmma(const Gemm& usual, const Gemm& on_wgmma, const Target& target) {
  const int side = on_wgmma.instruction->m;
  const fuse::Contraction& contraction = on_wgmma.contraction();
  return on_wgmma.result_tiles({side, side}) < target.processors &&
         2 * std::min(volume(contraction.m), volume(contraction.n)) > side &&
         cycles_to_pack(on_wgmma, target) <= cycles_to_pack(usual, target);
}

SMELT_INLINE core::Vector<Config> gemm_configs(const fuse::Kernel& kernel, const Target& target) {
  core::Vector<RankedConfig> ranked;
  const auto add_all = [&](const Gemm& gemm) {
    const double packing = cycles_to_pack(gemm, target);
    for (const Config& config : configs_for(gemm, target))
      ranked.push_back({config, estimate(gemm, config, target).cycles + packing});
  };
  const Gemm usual = as_gemm(kernel, target);
  const std::optional<Gemm> on_wgmma = for_tensor_cores(kernel, target, MatrixInstruction::Kind::wgmma);
  add_all(usual);
  if (on_wgmma) {
    // Beside wgmma, mma.sync wins only with a prologue, or where its smaller tiles suit a narrow result. In TF32 and
    // on bytes, wgmma is unproven and packs more.
    if (core::is_narrow_float(on_wgmma->dtype())) {
      core::erase_if(ranked, [](const RankedConfig& each) { return has_largest_warp_tile(each.config); });
      sort_by_cycles(ranked);
      ranked.resize(3);
    }
    add_all(*on_wgmma);
  }
  core::Vector<Config> configs = fastest_first(std::move(ranked));
  auto* const best =
      std::ranges::find_if(configs, [](const Config& each) { return std::holds_alternative<WgmmaConfig>(each); });
  if (on_wgmma && best != configs.end() && is_left_to_wgmma(usual, *on_wgmma, target))
    std::rotate(configs.begin(), best, best + 1);
  if (!target.takes_unproven) put_unproven_last(configs);
  return configs;
}

}  // namespace smelt::schedule::gpu
