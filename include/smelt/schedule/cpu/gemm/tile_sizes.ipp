#pragma once

#include "smelt/schedule/cpu/gemm/tile_sizes.hpp"
#include "smelt/schedule/rewrites.hpp"

namespace smelt::schedule::cpu {

SMELT_INLINE fuse::Kernel oriented(fuse::Kernel kernel) {
  fuse::Contraction& contraction = kernel.contraction.value();
  const auto longest = contraction.n.begin() + longest_of(contraction.n);
  std::rotate(longest, longest + 1, contraction.n.end());
  contraction.batch.insert(contraction.batch.end(), contraction.n.begin(), contraction.n.end() - 1);
  contraction.batch.insert(contraction.batch.begin(), kernel.tiles.begin(), kernel.tiles.end());
  contraction.n.erase(contraction.n.begin(), contraction.n.end() - 1);
  return kernel;
}

SMELT_INLINE MicroTile fit_panel(const fuse::Kernel& kernel, const Target& target, RegisterBlock registers) {
  const std::int64_t n = kernel.contraction->n[0].extent;
  // The instructions for words take four or more.
  const int lanes = std::max(lanes_for(n, lanes_of(kernel, target)), kernel.contraction->interleaving ? 4 : 1);
  return {.vectors = static_cast<int>(balanced(core::ceil_div(n, lanes), registers.vectors)), .lanes = lanes};
}

SMELT_INLINE MicroTile fit_micro_tile(const fuse::Kernel& kernel, const Target& target, RegisterBlock registers) {
  constexpr std::int64_t least_mr = 4;
  const Variables& m = kernel.contraction->m;
  MicroTile micro = fit_panel(kernel, target, registers);
  micro.axis = m.back().extent >= least_mr ? m.size() - 1 : longest_of(m);
  micro.mr = target.is_dynamic ? registers.broadcasts : balanced(m[micro.axis].extent, registers.broadcasts);
  return micro;
}

SMELT_INLINE MicroTile fit_planar_micro_tile(const fuse::Kernel& kernel, const Target& target,
                                             RegisterBlock registers) {
  const fuse::Contraction& contraction = *kernel.contraction;
  const int lanes = lanes_of(kernel, target);
  const std::int64_t vectors = target.is_dynamic
                                   ? registers.vectors
                                   : balanced(core::ceil_div(contraction.m.back().extent, lanes), registers.vectors);
  return {contraction.m.size() - 1, vectors * lanes,
          static_cast<int>(balanced(contraction.n[0].extent, registers.broadcasts)), 1};
}

SMELT_INLINE bool can_be_planar(const fuse::Kernel& kernel, const Target& target) {
  const fuse::Contraction& contraction = *kernel.contraction;
  const std::int64_t step = kernel.stages.back().stores[0].offset.stride(contraction.m.back()).value_or(0);
  if (step < 1 || step > 2 || compressed_source(kernel, contraction.b)) return false;
  Footprint footprint(kernel, target);
  footprint.fit(contraction.m);
  return footprint.offset().stride(contraction.m.back()) == 1;
}

SMELT_INLINE TaskTile fit_task(const fuse::Contraction& contraction, const MicroTile& micro, const Target& target,
                               int most_m, int most_n, Footprint& footprint) {
  constexpr std::int64_t short_m = 64;  // with fewer, streaming B costs more than outgrowing the cache
  const target::CpuCosts& costs = *target.cpu_costs;
  const double spare_rounds = target.processors > 1 ? costs.straggling : 0;
  const std::int64_t panels = count_panels(contraction, micro);
  const std::int64_t most_panels = std::min(panels, core::ceil_div(most_n, micro.nr()));

  TaskTile best;
  double best_cycles = __builtin_inf();
  const auto consider = [&](const Variables& tile) {
    footprint.fit(tile);
    const bool is_too_large =
        volume(tile) > most_m || (volume(tile) > short_m && footprint.elements() > costs.staged_elements);
    if (is_too_large && !best.m.empty()) return false;
    const std::int64_t tiles = volume(contraction.batch) * volume(in_tiles(contraction.m, tile));
    for (std::int64_t share = 1; share <= most_panels; ++share) {
      const auto vectors = static_cast<double>(volume(contraction.k) * share * micro.vectors);
      const double task = vectors * (static_cast<double>(volume(tile)) * costs.multiply_add + costs.stream_b) +
                          costs.start_task +
                          static_cast<double>(footprint.elements() * footprint.blocks()) / micro.lanes * costs.stage_a;
      const double cycles = (rounds_of_tasks(tiles, panels, share, target) + spare_rounds) * task;
      if (cycles >= best_cycles) continue;
      best_cycles = cycles;
      best = {tile, share, true};
    }
    return true;
  };

  // The tile grows in whole micro-tiles, and then along the other axes, the last first. A few rows that follow each
  // of a micro-tile's in memory, as a filter's taps do, are in it from the start.
  constexpr std::int64_t most_following = 32;
  Variables tile = contraction.m;
  const bool takes_following = graph::volume({tile.begin() + micro.axis + 1, tile.end()}) <= most_following;
  for (std::size_t axis = 0; axis < (takes_following ? micro.axis + 1 : tile.size()); ++axis) tile[axis].extent = 1;
  // Micro-tiles may have any height, so tasks can be equal. With the lanes along M, they need whole vectors.
  const bool evens_out = micro.lanes > 1 && !target.is_dynamic;
  const auto grow = [&](std::size_t axis, std::int64_t first, std::int64_t step) {
    const std::int64_t whole = contraction.m[axis].extent;
    for (std::int64_t extent = first; extent < whole + step; extent += step) {
      tile[axis].extent = evens_out ? balanced(whole, extent) : std::min(extent, whole);
      if (!consider(tile)) return false;
    }
    return true;
  };
  bool fits = grow(micro.axis, micro.mr, micro.mr);
  for (std::size_t axis = tile.size(); fits && axis-- > 0;) fits = grow(axis, tile[axis].extent + 1, 1);
  footprint.fit(best.m);
  return best;
}

}  // namespace smelt::schedule::cpu
