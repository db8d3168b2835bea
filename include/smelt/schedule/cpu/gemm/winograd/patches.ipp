#pragma once

#include "smelt/core/sort.hpp"
#include "smelt/schedule/cpu/gemm/winograd/patches.hpp"
#include "smelt/schedule/rewrites.hpp"

namespace smelt::schedule::cpu {

SMELT_INLINE std::optional<Filter> as_filter(const fuse::Kernel& kernel, const fuse::Contraction& contraction,
                                             int points) {
  const bool is_single = computed_as(kernel, contraction.left) == DType::f32;
  if (points == 0 || !is_single || compressed_source(kernel, contraction.right)) return std::nullopt;
  // A chain's tile may reach past its tensor, where a prologue could make a NaN for a patch to spread.
  for (const fuse::TermId id : kernel.needed_by({contraction.left})) {
    const fuse::Term& term = kernel.terms[id];
    const bool computes = term.kind == fuse::Term::Kind::map && term.op != MapOp::select && term.op != MapOp::cast;
    if (computes && !kernel.tiles.empty()) return std::nullopt;
  }
  Filter filter{.points = points, .depth = contraction.depth, .patches = contraction.rows};
  for (std::size_t found = 0;
       found < std::min<std::size_t>(2, contraction.rows.size()) && filter.windows.size() == found; ++found) {
    for (const Variable tap : filter.depth) {
      const auto window =
          as_sliding(kernel, contraction.left, contraction.rows[contraction.rows.size() - 1 - found], tap);
      if (!window || window->stride != 1 || std::abs(window->dilation) != 1 || tap.extent >= points) continue;
      filter.windows.insert(filter.windows.begin(), *window);
      core::erase(filter.depth, tap);
      break;
    }
  }
  if (filter.windows.empty() || filter.depth.empty()) return std::nullopt;
  core::sort_by(filter.depth, [](Variable axis) { return axis.extent; });
  for (Variable& axis : filter.patches) axis.extent = core::ceil_div(axis.extent, filter.results_along(axis));
  return filter;
}

/// About the cycles for one vector of the right factor, which `rows` use in turn.
inline double cycles_a_vector(double rows, std::int64_t elements_of_right) {
  constexpr std::int64_t most_cached = 160 << 10;
  constexpr double from_cache = 1.5;
  constexpr double from_memory = 14;
  return std::max(rows / 2, elements_of_right > most_cached ? from_memory : 0) + from_cache;
}

SMELT_INLINE PatchBox fit_patches(const fuse::Contraction& contraction, const Filter& filter, const Target& target,
                                  const Tiling& tiling) {
  constexpr std::int64_t most_cached = 200 << 10;  // elements of the spread inputs and the products
  constexpr double cycles_to_spill_a_vector = 8;   // of the inputs, and as many again for each panel that reads it
  constexpr double cycles_to_spread_a_vector = 7;
  constexpr double cycles_to_gather_a_vector = 5;
  const std::int64_t columns = contraction.columns[0].extent;
  RegisterTile registers = fit_columns(contraction, target.lanes(DType::f32), tiling);
  const std::int64_t panels = count_panels(contraction, registers);
  const std::int64_t depth = volume(filter.depth);
  const std::int64_t input_vectors =
      depth / filter.depth.back().extent * core::ceil_div(filter.depth.back().extent, target.lanes(DType::f32));

  PatchBox best;
  Variables box = unit_box(filter.patches);
  for (std::size_t cut = box.size(); cut-- > 0;) {
    for (std::int64_t extent = 1; extent <= filter.patches[cut].extent; ++extent) {
      box[cut].extent = extent;
      const std::int64_t patches = volume(box);
      if (patches > tiling.tile_rows) return best;
      registers.rows = balanced(patches, tiling.register_rows);
      const std::int64_t boxes = volume(contraction.batch) * volume(in_boxes(filter.patches, box));
      const bool is_cached = patches * filter.products() * (depth + registers.columns()) <= most_cached;
      const double panel =
          registers.vectors * (static_cast<double>(depth) *
                                   cycles_a_vector(static_cast<double>(patches), filter.products() * depth * columns) +
                               cycles_to_gather_a_vector * static_cast<double>(patches));
      for (std::int64_t share = 1; share <= panels; ++share) {
        const double task =
            static_cast<double>(share) * panel +
            (cycles_to_spread_a_vector + (is_cached ? 0 : cycles_to_spill_a_vector * static_cast<double>(1 + share))) *
                static_cast<double>(patches * input_vectors);
        const double rounds = rounds_of_tasks(boxes, panels, share, target) + straggling;
        const double cycles = rounds * task * static_cast<double>(filter.products());
        if (cycles < best.cycles) best = {{box, share}, cut, registers, cycles};
      }
    }
  }
  return best;
}

SMELT_INLINE core::Vector<Tiling> winograd_tilings(const fuse::Kernel& kernel, const core::Vector<Tiling>& shapes,
                                                   const Target& target) {
  constexpr int most_patches = 64;
  constexpr double leeway = 1.1;
  const fuse::Contraction contraction = orient(kernel);
  const std::int64_t weights = volume(contraction.depth) * contraction.columns[0].extent;
  const double plain_cycles =
      static_cast<double>(volume(contraction.batch) * core::ceil_div(weights, target.lanes(DType::f32))) *
      cycles_a_vector(static_cast<double>(volume(contraction.rows)), weights) / target.processors;
  core::Vector<std::pair<double, Tiling>> ranked;
  for (const int points : {6, 4}) {
    const std::optional<Filter> filter = as_filter(kernel, contraction, points);
    for (std::size_t rank = 0; filter && rank < std::min<std::size_t>(shapes.size(), 2); ++rank) {
      Tiling tiling = shapes[rank];
      tiling.points = points;
      tiling.tile_rows = most_patches;
      // The best shape of each size comes before the second best of either.
      const double cycles = fit_patches(contraction, *filter, target, tiling).cycles;
      if (cycles < leeway * plain_cycles)
        ranked.emplace_back(cycles + static_cast<double>(rank) * plain_cycles, tiling);
    }
  }
  core::sort_by(ranked, [](const auto& entry) { return entry.first; });
  core::Vector<Tiling> tilings;
  for (const auto& [cycles, tiling] : ranked) tilings.push_back(tiling);
  return tilings;
}

}  // namespace smelt::schedule::cpu
