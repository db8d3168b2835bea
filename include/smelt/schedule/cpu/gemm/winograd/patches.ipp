#pragma once

#include "smelt/core/sort.hpp"
#include "smelt/schedule/cpu/gemm/winograd/patches.hpp"
#include "smelt/schedule/rewrites.hpp"

namespace smelt::schedule::cpu {

SMELT_INLINE std::optional<Filter> as_filter(const fuse::Kernel& kernel, int points) {
  const fuse::Contraction& contraction = *kernel.contraction;
  const bool is_single = computed_as(kernel, contraction.a) == DType::f32;
  if (!is_single || compressed_source(kernel, contraction.b)) return std::nullopt;
  // A chain's tile may reach past its tensor, where a prologue could make a NaN for a patch to spread.
  for (const fuse::TermId id : kernel.needed_by({contraction.a})) {
    const fuse::Term& term = kernel.terms[id];
    const bool computes = term.kind == fuse::Term::Kind::map && term.op != MapOp::select && term.op != MapOp::cast;
    if (computes && !kernel.tiles.empty()) return std::nullopt;
  }
  Filter filter{.points = points, .k = contraction.k, .patches = contraction.m};
  for (std::size_t found = 0; found < std::min<std::size_t>(2, contraction.m.size()) && filter.windows.size() == found;
       ++found) {
    for (const Variable tap : filter.k) {
      const auto window = as_sliding(kernel, contraction.a, contraction.m[contraction.m.size() - 1 - found], tap);
      if (!window || window->stride != 1 || std::abs(window->dilation) != 1 || tap.extent >= points) continue;
      filter.windows.insert(filter.windows.begin(), *window);
      core::erase(filter.k, tap);
      break;
    }
  }
  if (filter.windows.empty() || filter.k.empty()) return std::nullopt;
  core::sort_by(filter.k, [](Variable axis) { return axis.extent; });
  for (Variable& axis : filter.patches) axis.extent = core::ceil_div(axis.extent, filter.results_along(axis));
  return filter;
}

/// About the cycles for one vector of B, which `rows` use in turn.
inline double cycles_a_vector(double rows, std::int64_t elements_of_b, const target::CpuCosts& costs) {
  const bool is_cached = elements_of_b * size_of(DType::f32) <= costs.cache_bytes;
  return std::max(rows * costs.multiply_add, is_cached ? 0 : costs.filter_from_memory) + costs.filter_from_cache;
}

SMELT_INLINE PatchTile fit_patches(const fuse::Kernel& kernel, const Filter& filter, const Target& target,
                                   const WinogradConfig& config) {
  const target::CpuCosts& costs = *target.cpu_costs;
  const fuse::Contraction& contraction = *kernel.contraction;
  MicroTile micro = fit_panel(kernel, target, config.registers);
  const std::int64_t panels = count_panels(contraction, micro);
  const std::int64_t k = volume(filter.k);
  const std::int64_t elements_of_b = filter.products() * k * contraction.n[0].extent;
  const std::int64_t input_vectors =
      k / filter.k.back().extent * core::ceil_div(filter.k.back().extent, target.lanes(DType::f32));

  PatchTile best;
  Variables tile = unit_tile(filter.patches);
  for (std::size_t cut = tile.size(); cut-- > 0;) {
    for (std::int64_t extent = 1; extent <= filter.patches[cut].extent; ++extent) {
      tile[cut].extent = extent;
      const std::int64_t patches = volume(tile);
      if (patches > config.patches) return best;
      micro.mr = balanced(patches, config.registers.broadcasts);
      const std::int64_t tiles = volume(contraction.batch) * volume(in_tiles(filter.patches, tile));
      const bool is_cached = patches * filter.products() * (k + micro.nr()) <= costs.winograd_elements;
      const auto rows = static_cast<double>(patches);
      const double panel = micro.vectors * (static_cast<double>(k) * cycles_a_vector(rows, elements_of_b, costs) +
                                            costs.output_transform * rows);
      for (std::int64_t share = 1; share <= panels; ++share) {
        const double input =
            costs.input_transform + (is_cached ? 0 : costs.spill_input * static_cast<double>(1 + share));
        const double task = static_cast<double>(share) * panel + input * static_cast<double>(patches * input_vectors);
        const double rounds = rounds_of_tasks(tiles, panels, share, target) + costs.straggling;
        const double cycles = rounds * task * static_cast<double>(filter.products());
        if (cycles < best.cycles) best = {{tile, share}, cut, micro, cycles};
      }
    }
  }
  return best;
}

SMELT_INLINE core::Vector<Config> winograd_configs(const fuse::Kernel& kernel,
                                                   const core::Vector<RegisterBlock>& blocks, const Target& target) {
  constexpr int most_patches = 64;
  constexpr double leeway = 1.1;
  const fuse::Contraction& contraction = *kernel.contraction;
  const std::int64_t weights = volume(contraction.k) * contraction.n[0].extent;
  const double plain_cycles =
      static_cast<double>(volume(contraction.batch) * core::ceil_div(weights, target.lanes(DType::f32))) *
      cycles_a_vector(static_cast<double>(volume(contraction.m)), weights, *target.cpu_costs) / target.processors;

  core::Vector<RankedConfig> ranked;
  for (const int points : {6, 4}) {
    const std::optional<Filter> filter = as_filter(kernel, points);
    for (std::size_t rank = 0; filter && rank < std::min<std::size_t>(blocks.size(), 2); ++rank) {
      const WinogradConfig config{points, most_patches, blocks[rank]};
      // The best register block of each size comes before the second best of either.
      const double cycles = fit_patches(kernel, *filter, target, config).cycles;
      if (cycles < leeway * plain_cycles) ranked.push_back({config, cycles + static_cast<double>(rank) * plain_cycles});
    }
  }
  return fastest_first(std::move(ranked));
}

}  // namespace smelt::schedule::cpu
