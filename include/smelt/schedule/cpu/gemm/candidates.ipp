// Ranks the configs of a contraction by a model of the registers and the caches.
#pragma once

#include "smelt/core/sort.hpp"
#include "smelt/schedule/cpu/gemm/tile_sizes.hpp"
#include "smelt/schedule/cpu/gemm/winograd/patches.hpp"
#include "smelt/schedule/cpu/schedules.hpp"

namespace smelt::schedule::cpu {

/// For one step of K over a whole line of M.
inline double cycles_a_step(const fuse::Contraction& contraction, const MicroTile& micro, const Target& target) {
  const std::int64_t rows = contraction.m[micro.axis].extent;
  const auto tiles = static_cast<double>(core::ceil_div(rows, micro.mr));
  const auto panels = static_cast<double>(count_panels(contraction, micro));
  return panels * tiles * cycles_of_step(static_cast<double>(rows) / tiles, micro.vectors, target);
}

/// The best planar config, and its cycles for the same.
inline std::pair<PlanarConfig, double> best_planar(const fuse::Kernel& kernel, const Target& target) {
  const fuse::Contraction& contraction = *kernel.contraction;
  const int lanes = lanes_of(kernel, target);
  const std::int64_t length = core::ceil_div(contraction.m.back().extent, lanes);
  std::pair<PlanarConfig, double> best{{}, __builtin_inf()};
  for (int vectors = 1; vectors <= target.vector_registers / 8 + 1; ++vectors) {
    const PlanarConfig config{tallest_block(target, vectors, splits_bytes(kernel))};
    const MicroTile micro = fit_planar_micro_tile(kernel, target, config.registers);
    const std::int64_t tiles = core::ceil_div(length, micro.mr / lanes);
    const double height = static_cast<double>(length) / static_cast<double>(tiles);
    const double cycles = static_cast<double>(tiles * count_panels(contraction, micro)) *
                          cycles_of_step(static_cast<double>(micro.nr()), height, target);
    if (cycles < best.second) best = {config, cycles};
  }
  return best;
}

/// Puts the planar config first or second, unless it is expected to be far slower than the first, which has
/// `registers`.
inline void add_planar(const fuse::Kernel& kernel, const Target& target, RegisterBlock registers,
                       core::Vector<Config>& configs) {
  constexpr double far_slower = 1.4;
  if (!can_be_planar(kernel, target)) return;
  const fuse::Contraction& contraction = *kernel.contraction;
  const auto [planar, planar_cycles] = best_planar(kernel, target);
  const MicroTile micro = fit_micro_tile(kernel, target, registers);
  const std::int64_t length = contraction.m.back().extent;
  const auto vectors = static_cast<double>(length * core::ceil_div(contraction.n[0].extent, micro.lanes));
  const double cycles = cycles_a_step(contraction, micro, target) * static_cast<double>(length) /
                            static_cast<double>(contraction.m[micro.axis].extent) +
                        vectors * target.fusion_costs().transpose / static_cast<double>(volume(contraction.k));
  if (planar_cycles < far_slower * cycles)
    configs.insert(configs.begin() + (planar_cycles < 0.95 * cycles ? 0 : 1), planar);
}

/// The fastest first.
inline core::Vector<RegisterBlock> rank_register_blocks(fuse::Kernel kernel, const Target& target) {
  // A length that every micro-tile divides favours none for this size alone.
  constexpr std::int64_t any_length = 360360;
  for (Variable& axis : kernel.contraction->m) axis.extent = target.is_dynamic ? any_length : axis.extent;
  core::Vector<RegisterBlock> blocks;
  const int most_vectors = target.vector_registers / 8 + (target.vector_registers <= 16 ? 1 : 0);
  for (int vectors = 1; vectors <= most_vectors; ++vectors) {
    const RegisterBlock block = tallest_block(target, vectors, splits_bytes(kernel));
    if (fit_panel(kernel, target, block).vectors >= vectors) blocks.push_back(block);
  }
  core::sort_by(blocks, [&](RegisterBlock block) {
    return cycles_a_step(*kernel.contraction, fit_micro_tile(kernel, target, block), target);
  });
  return blocks;
}

SMELT_INLINE core::Vector<Config> gemm_configs(const fuse::Kernel& given, const Target& target) {
  constexpr int usual_m = 256;
  constexpr int usual_n = 1024;
  constexpr int short_k = 128;
  constexpr int long_k = 1024;
  const fuse::Kernel plain = oriented(given);
  const fuse::Kernel kernel = interleaved(plain, target);
  const core::Vector<RegisterBlock> blocks = rank_register_blocks(kernel, target);
  const auto k = static_cast<int>(std::min<std::int64_t>(volume(kernel.contraction->k), 2 * long_k));

  // The model sees only the registers, so the best block is tried with each other choice first.
  core::Vector<Config> configs;
  const auto add = [&](RegisterBlock registers, int tile_m, int tile_k) {
    if (tile_k != short_k && 4 * k <= 5 * short_k) return;
    // A little more than a block of K is not worth a second pass over the accumulators.
    configs.push_back(
        GemmConfig{tile_m, usual_n, k > tile_k && 4 * k <= 5 * tile_k ? tile_k * 5 / 4 : tile_k, registers});
  };
  for (const RegisterBlock& block : blocks) {
    add(block, usual_m, short_k);
    add(block, usual_m, long_k);
    if (&block != blocks.data()) continue;
    add(block, usual_m / 4, short_k);
    add(block, usual_m * 4, short_k);
    add(block, usual_m, long_k / 3);
  }
  add_planar(kernel, target, blocks[0], configs);
  if (!target.allows.winograd) return configs;

  // The default is always a plain sum, against which the tuner checks the others.
  const core::Vector<Config> winograd = winograd_configs(plain, blocks, target);
  configs.insert(configs.begin() + 1, winograd.begin(), winograd.end());
  return configs;
}

}  // namespace smelt::schedule::cpu
