// The configs that a GPU's GEMMs are written for.
#pragma once

#include <span>

#include "smelt/schedule/gpu/gemm/operand_routes.hpp"
#include "smelt/schedule/gpu/gemm/resources.hpp"
#include "smelt/schedule/gpu/gemm/tensor_access.hpp"

namespace smelt::schedule::gpu {

inline TileShape tile_of(const Config& config) {
  if (const auto* wgmma = std::get_if<WgmmaConfig>(&config)) return wgmma->tile;
  const auto* const mma = std::get_if<MmaConfig>(&config);
  return mma != nullptr ? mma->tile : std::get<SimtConfig>(config).tile;
}

/// Those that hold accumulators.
inline int threads_of(const Config& config) {
  if (const auto* wgmma = std::get_if<WgmmaConfig>(&config)) return wgmma->consumers * warpgroup_size;
  const auto* const simt = std::get_if<SimtConfig>(&config);
  return simt != nullptr ? simt->tile.m * simt->tile.n / (simt->thread_m * simt->thread_n)
                         : std::get<MmaConfig>(config).warps() * warp_size;
}

inline bool has_largest_warp_tile(const Config& config) {
  const auto* const mma = std::get_if<MmaConfig>(&config);
  return mma != nullptr && mma->warp_m == 64 && mma->warp_n == 64;
}

/// Those of some configs, whose K is given in bytes, that suit a GEMM.
inline core::Vector<Config> fit_to_operands(const Gemm& gemm, std::span<const MmaConfig> all) {
  const bool has_prologue = !copies_both_operands(gemm);
  core::Vector<Config> configs;
  for (MmaConfig config : all) {
    // The largest warp tiles leave no registers for a prologue. With TF32's rounding, the largest blocks spill on
    // sm_90.
    if (has_prologue && has_largest_warp_tile(config)) continue;
    if (gemm.dtype() == DType::f32 && config.tile.m * config.tile.n > 128 * 128) continue;
    config.tile.k /= static_cast<int>(size_of(gemm.dtype()));
    configs.push_back(config);
  }
  return configs;
}

/// The same for configs of `wgmma`, whose K is a swizzled line. Only TMA rounds to TF32; a tensor core would truncate
/// what is gathered. A producer that gathers beside 128 accumulators leaves two blocks too few registers.
inline core::Vector<Config> fit_to_operands(const Gemm& gemm, std::span<const WgmmaConfig> all) {
  core::Vector<Config> configs;
  for (WgmmaConfig config : all) {
    config.tile.k = target::swizzled_line_bytes / static_cast<int>(size_of(gemm.dtype()));
    const auto gathers = [&](fuse::Operand operand) { return !tensor_access({gemm, config.tile, operand}); };
    const bool needs_tma = gemm.dtype() == DType::f32 || (config.residents > 1 && config.accumulators() >= 128);
    if (needs_tma && (gathers(fuse::Operand::a) || gathers(fuse::Operand::b))) continue;
    if (gemm.result_tiles(config.tile) < INT32_MAX / 4) configs.push_back(config);
  }
  return configs;
}

inline core::Vector<Config> configs_for(const Gemm& gemm, const Target& target) {
  static constexpr SimtConfig simt[] = {{{128, 128, 8}, 8, 8}, {{128, 64, 8}, 8, 4},  {{64, 128, 8}, 4, 8},
                                        {{64, 64, 16}, 4, 4},  {{128, 16, 16}, 4, 4}, {{16, 128, 16}, 4, 4},
                                        {{32, 32, 16}, 4, 4}};
  static constexpr MmaConfig mma[] = {{{128, 128, 64}, 64, 64},  {{256, 128, 64}, 64, 64}, {{128, 256, 64}, 64, 64},
                                      {{128, 128, 128}, 64, 32}, {{128, 64, 64}, 64, 32},  {{64, 128, 64}, 32, 64},
                                      {{128, 64, 128}, 64, 32},  {{64, 128, 128}, 32, 64}, {{64, 64, 128}, 32, 32},
                                      {{128, 32, 128}, 32, 32},  {{32, 128, 128}, 32, 32}, {{128, 16, 64}, 32, 16},
                                      {{64, 16, 64}, 16, 16},    {{16, 64, 128}, 16, 16}};
  static constexpr WgmmaConfig wgmma[] = {{{128, 256}, 2, 1}, {{256, 128}, 2, 1}, {{192, 128}, 3, 1},
                                          {{128, 128}, 2, 1}, {{128, 128}, 1, 2}, {{256, 64}, 2, 1},
                                          {{128, 64}, 1, 2},  {{128, 64}, 2, 1},  {{64, 128}, 1, 2},
                                          {{64, 128}, 1, 1},  {{64, 64}, 1, 2},   {{64, 64}, 1, 1}};

  // In f64, more than one square of accumulators would spill.
  if (gemm.is(MatrixInstruction::Kind::fma))
    return {std::begin(simt) + (gemm.dtype() == DType::f64 ? 3 : 0), std::end(simt)};
  if (gemm.is(MatrixInstruction::Kind::mma_sync)) return fit_to_operands(gemm, mma);
  core::Vector<Config> configs = fit_to_operands(gemm, wgmma);
  core::erase_if(configs, [&](const Config& config) {
    const auto& own = std::get<WgmmaConfig>(config);
    return wgmma_stages(gemm, own, epilogue_bytes(own), target) < 2;
  });
  return configs;
}

/// For a chain, whose halo is small beside a tall tile.
inline core::Vector<Config> tall_configs(const Gemm& gemm) {
  static constexpr SimtConfig simt[] = {
      {{256, 64, 8}, 8, 8}, {{128, 128, 8}, 8, 8}, {{256, 32, 8}, 8, 4}, {{128, 64, 8}, 8, 4}, {{256, 16, 8}, 4, 4}};
  static constexpr MmaConfig mma[] = {{{256, 64, 64}, 64, 64}, {{256, 64, 64}, 64, 32}, {{128, 128, 64}, 64, 32},
                                      {{128, 64, 64}, 64, 32}, {{256, 32, 64}, 64, 32}, {{256, 16, 64}, 64, 16}};
  static constexpr WgmmaConfig wgmma[] = {{{256, 128}, 2, 1}, {{256, 64}, 2, 1}, {{128, 128}, 2, 1}, {{128, 64}, 1, 2}};
  if (gemm.is(MatrixInstruction::Kind::fma)) return {std::begin(simt), std::end(simt)};
  return gemm.is(MatrixInstruction::Kind::wgmma) ? fit_to_operands(gemm, wgmma) : fit_to_operands(gemm, mma);
}

/// For the GEMM that ends a chain, which has the threads of a tall tile and often few results for them.
inline core::Vector<Config> short_configs(const Gemm& gemm) {
  static constexpr SimtConfig simt[] = {{{128, 32, 8}, 4, 4}, {{64, 64, 8}, 4, 4}};
  static constexpr MmaConfig mma[] = {{{128, 32, 64}, 32, 32}, {{64, 64, 64}, 32, 32},  {{64, 32, 64}, 16, 32},
                                      {{32, 32, 64}, 16, 16},  {{128, 32, 64}, 16, 32}, {{64, 64, 64}, 16, 32},
                                      {{64, 32, 64}, 16, 16}};
  if (gemm.is(MatrixInstruction::Kind::fma)) return {std::begin(simt), std::end(simt)};
  return fit_to_operands(gemm, mma);
}

}  // namespace smelt::schedule::gpu
