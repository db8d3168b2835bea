// Decides where a GPU rewrites a kernel into several.
#pragma once

#include <algorithm>

#include "smelt/fuse/axes.hpp"
#include "smelt/schedule/gpu/reduce/sharing.hpp"
#include "smelt/schedule/gpu/schedules.hpp"
#include "smelt/schedule/gpu/threads.hpp"

namespace smelt::schedule::gpu {

/// Moves last the outer axis along which a window's source is contiguous.
inline void face_source(fuse::Kernel& kernel) {
  constexpr std::int64_t shortest = 4;
  const fuse::Term* source = source_of(kernel, kernel.stages[0]);
  Variable fastest = kernel.outer.back();
  for (const Variable axis : kernel.outer) {
    if (source != nullptr && source->index.stride(axis) == 1 && axis.extent >= shortest) fastest = axis;
  }
  fuse::sort_by_step(kernel.outer, kernel.stages.back().stores[0].offset);
  core::erase(kernel.outer, fastest);
  kernel.outer.push_back(fastest);
}

/// Joins a pointwise kernel's last two axes where only both together fill vectors, as groups and their channels do.
inline void join_short_lines(fuse::Kernel& kernel, const Target& target) {
  constexpr std::int64_t longest = 32;
  const fuse::Term* source = source_of(kernel, kernel.stages[0]);
  if (source == nullptr || kernel.outer.size() < 3) return;
  const Index stored = kernel.stages[0].stores[0].offset;
  Variables axes = kernel.outer;
  fuse::sort_by_step(axes, stored);
  const Variable low = axes.back();
  const Variable high = axes[axes.size() - 2];
  const int lanes = widest_lanes(kernel, target);
  const auto runs_on = [&](const Index& offset) {
    return offset.stride(low) == 1 && offset.stride(high) == low.extent;
  };
  if (low.extent > longest || low.extent % lanes == 0 || high.extent * low.extent % lanes != 0) return;
  if (runs_on(stored) && runs_on(source->index)) join_axes(kernel, high, low);
}

SMELT_INLINE std::optional<KernelPair> repack_for_lanes(fuse::Kernel& kernel, const Target& target) {
  if (kernel.family == fuse::Family::pointwise) join_short_lines(kernel, target);
  if (kernel.family != fuse::Family::window || kernel.outer.empty()) return std::nullopt;
  face_source(kernel);
  if (kernel.result().is_constant) return std::nullopt;
  const fuse::Term* source = source_of(kernel, kernel.stages[0]);
  for (const fuse::Term* load : kernel.loads_of(kernel.needed_by(kernel.stages[0]))) {
    if (load == source || !kernel.parameters[load->slot].is_constant) continue;
    const fuse::TermId id = id_of(kernel, *load);
    std::int64_t reads = 1;
    for (const Variables* axes : {&kernel.outer, &kernel.stages[0].axes}) {
      for (const Variable axis : *axes) reads *= kernel.depends_on({id}, axis) ? axis.extent : 1;
    }
    if (load->index.stride(kernel.outer.back()) > 1 && reads <= load->index.range().size())
      return pack_for_lanes(kernel, id);
  }
  return std::nullopt;
}

SMELT_INLINE std::int64_t split_length(const fuse::Kernel& kernel) {
  constexpr std::int64_t shortest_row = 1 << 13;
  constexpr std::int64_t shortest_column = 1 << 8;
  const std::int64_t length = volume(kernel.stages[0].axes);
  const bool is_row = kernel.family == fuse::Family::row;
  // A column's team of 32 takes four results at once.
  const std::int64_t threads_a_result = kernel.family == fuse::Family::contraction ? 1 : is_row ? usual_block : 8;
  std::int64_t run = longest_chain * threads_a_result;
  if (kernel.family != fuse::Family::contraction) {
    const std::int64_t runs = core::ceil_div(2 * enough_threads, volume(kernel.outer) * threads_a_result);
    run = std::clamp(core::round_up_to_power_of_two(length / runs), is_row ? shortest_row : shortest_column, run);
  }
  return length > 2 * run ? run : 0;
}

SMELT_INLINE int choose_sharing(const fuse::Kernel& kernel, const Target& target, const Tiling& tiling) {
  if (!has_teams(kernel)) return 1;
  const bool is_possible = tiling.blocks != 0 && (tiling.blocks <= 1 || target.has(Feature::clusters));
  if (is_possible && !must_split(kernel)) return tiling.blocks;
  // The tiling may have been tuned for a shorter sum, and would lose precision in this one.
  const core::Vector<int> ranked = rank_sharings(kernel, target);
  return std::find(ranked.begin(), ranked.end(), tiling.blocks) != ranked.end() ? tiling.blocks : ranked[0];
}

SMELT_INLINE core::Vector<fuse::Kernel> cut_by_passes(const fuse::Kernel& kernel, const Target& target,
                                                      const Tiling& tiling) {
  core::Vector<fuse::Kernel> kernels = PassCutter(kernel, target, tiling).cut();
  if (workspace_of(kernels.back().parameters) > kernel.workspace_limit) return {};
  return kernels;
}

SMELT_INLINE core::Vector<Tiling> other_sharings(const fuse::Kernel& kernel, const Target& target) {
  const core::Vector<int> ranked = rank_sharings(kernel, target);
  core::Vector<Tiling> tilings;
  for (std::size_t rank = 1; rank < ranked.size(); ++rank) tilings.push_back({.blocks = ranked[rank]});
  if (ranked[0] == by_passes && !must_split(kernel)) tilings.insert(tilings.end(), {{.split = -1}, {.split = 1}});
  return tilings;
}

}  // namespace smelt::schedule::gpu
