// Decides whether a GPU runs one of the chains that fusion offers, and under which configs.
#pragma once

#include <algorithm>

#include "smelt/schedule/gpu/chain/chain_writer.hpp"
#include "smelt/schedule/gpu/gemm/gemm.ipp"

namespace smelt::schedule::gpu {

/// The whole kernels, each in a launch of its own. Empty if their sizes or types rule out a chain.
inline std::optional<double> cycles_apart(const fuse::BlockChain& chain, const core::Vector<fuse::Kernel>& kernels,
                                          const Target& target) {
  const auto bytes_of = [&](int link) {
    const fuse::Parameter& result = kernels[chain.kernels[link]].result();
    return result.offsets.size() * size_of(result.dtype);
  };
  if (bytes_of(0) < target.gpu_costs->cached_result_bytes * target.processors) return std::nullopt;
  double cycles = cycles_to_stream(bytes_of(0) + bytes_of(1), target);
  for (const int position : chain.kernels) {
    const fuse::Kernel& kernel = kernels[position];
    const DType dtype = kernel.result().dtype;
    const bool is_passed = position != chain.kernels.back();
    if (kernel.result().is_constant || (is_passed && (!core::is_float(dtype) || size_of(dtype) > 4)))
      return std::nullopt;
    if (!kernel.contraction) continue;
    if (split_length(kernel, target) > 0 || size_of(computed_as(kernel, kernel.stages[0].value)) > 4)
      return std::nullopt;
    const Config config = gemm_configs(kernel, target)[0];
    cycles += estimate(gemm_for(kernel, target, config).value(), config, target).cycles;
    cycles += position != chain.kernels[0] ? target.gpu_costs->launch : 0;
  }
  return cycles;
}

/// For one slice.
inline double cycles_of_window(const ChainPlan& plan, const Target& target) {
  std::int64_t taps = 0;
  for (const fuse::Stage& stage : plan.window.stages) taps += stage.stores.empty() ? volume(stage.axes) : 0;
  return static_cast<double>(plan.results() * plan.slice() * taps) / target.gpu_costs->window_taps_a_cycle;
}

/// The consumers multiply nothing while they store a slice and run its window.
inline double cycles_on_wgmma(const ChainPlan& plan, const WgmmaConfig& config, const Target& target) {
  if (wgmma_stages(plan.first, config, plan.slice_bytes(), target) < 2) return __builtin_inf();
  const Workload work{
      .result_tiles = core::ceil_div(volume(plan.chain->tiles) * plan.slices(), target.processors),
      .k_tiles = plan.first.k_tiles(config.tile),
      .stored_bytes = static_cast<double>(plan.results() * plan.slice() * size_of(plan.window.result().dtype))};
  const double passing = static_cast<double>(plan.slice_bytes()) / target.gpu_costs->wgmma.shared_bytes_a_cycle;
  return cycles_of_persistent_blocks(plan.first, config, target, work) +
         static_cast<double>(work.result_tiles) * (passing + cycles_of_window(plan, target));
}

/// Every tile sums all its rows, halo and spare ones too, and its shared memory may leave room for fewer blocks. It is
/// infinite if there is room for none.
inline double cycles_together(const ChainPlan& plan, const Target& target) {
  if (const auto* wgmma = std::get_if<WgmmaConfig>(&plan.first_config)) return cycles_on_wgmma(plan, *wgmma, target);
  const target::GpuCosts& costs = *target.gpu_costs;
  const std::int64_t slices = plan.last ? plan.slices() : 1;  // for each block
  const auto results = static_cast<double>(plan.results() * plan.slice());

  BlockCosts block(plan.first, plan.first_config, costs);
  block.shared_bytes = std::max(block.shared_bytes, plan.slice_bytes());
  block.main_loops = slices;
  double computing = static_cast<double>(slices) *
                     (static_cast<double>(plan.first.k_tiles(tile_of(plan.first_config))) * block.cycles_a_k_tile +
                      cycles_of_window(plan, target));
  double stored_bytes = results * static_cast<double>(size_of(plan.window.result().dtype));
  if (plan.last) {
    const TileShape tile = tile_of(plan.last_config);
    const BlockCosts last(*plan.last, plan.last_config, costs);
    const std::int64_t turns = plan.last->result_tiles(tile);
    block.registers = std::max(block.registers, last.registers);
    block.shared_bytes =
        std::max({block.shared_bytes, last.shared_bytes, epilogue_bytes(*plan.last, plan.last_config)});
    block.shared_bytes += core::round_up(plan.kept_bytes(), costs.cache_line_bytes);
    block.main_loops += turns;
    computing += static_cast<double>(turns * plan.last->k_tiles(tile)) * last.cycles_a_k_tile;
    stored_bytes = static_cast<double>(volume(plan.last->kernel.outer) * size_of(plan.last->kernel.result().dtype));
  }
  if (block.shared_bytes > std::min(target.shared_bytes, target::portable_shared_bytes)) return __builtin_inf();
  const std::int64_t blocks = volume(plan.chain->tiles) * plan.slices() / slices;
  return block.cycles_of(core::ceil_div(blocks, target.processors), computing,
                         stored_bytes / costs.stored_bytes_a_cycle, target);
}

/// Gives the plan its best configs, and returns their cycles. Both GEMMs have the block's threads.
inline double choose_configs(ChainPlan& plan, const Target& target) {
  core::Vector<Config> last_configs(1);
  if (plan.last) {
    last_configs = short_configs(*plan.last);
    for (const Config& config : tall_configs(*plan.last)) last_configs.push_back(config);
  }
  double least = __builtin_inf();
  std::pair<Config, Config> best;
  for (const Config& first : tall_configs(plan.first)) {
    for (const Config& last : last_configs) {
      if (tile_of(first).m < volume(plan.chain->positions)) continue;
      if (plan.last && threads_of(last) != threads_of(first)) continue;
      plan.first_config = first;
      plan.last_config = last;
      const double cycles = cycles_together(plan, target);
      if (cycles < least) best = {first, last};
      least = std::min(least, cycles);
    }
  }
  std::tie(plan.first_config, plan.last_config) = best;
  return least;
}

/// On `wgmma`, whose chains are unproven, there is no last GEMM.
inline core::Vector<Gemm> first_gemms(const fuse::BlockChain& chain, const fuse::Kernel& first, const Target& target) {
  core::Vector<Gemm> gemms{as_gemm(first, target)};
  if (!target.takes_unproven || chain.readers.size() > 1) return gemms;
  if (auto on_wgmma = for_tensor_cores(first, target, MatrixInstruction::Kind::wgmma))
    gemms.push_back(std::move(*on_wgmma));
  return gemms;
}

SMELT_INLINE std::optional<ChainSchedule> schedule_chain(const core::Vector<const fuse::BlockChain*>& offers,
                                                         const core::Vector<fuse::Kernel>& kernels,
                                                         const Target& target) {
  core::Vector<ChainPlan> best;
  double most_saved = 0;
  for (const fuse::BlockChain* chain : offers) {
    const std::optional<double> apart = cycles_apart(*chain, kernels, target);
    if (!apart) continue;
    for (Gemm& first : first_gemms(*chain, kernels[chain->kernels[0]], target)) {
      std::optional<ChainPlan> plan = prepare_chain(*chain, std::move(first), target);
      const double saved = plan ? *apart - choose_configs(*plan, target) : 0;
      if (saved <= most_saved) continue;
      best.push_back(std::move(*plan));
      most_saved = saved;
    }
  }
  if (best.empty()) return std::nullopt;
  const ChainPlan& plan = best.back();
  return ChainSchedule{plan.chain, plan.parameters, {plan.packings, ChainWriter(plan, target).write()}};
}

}  // namespace smelt::schedule::gpu
