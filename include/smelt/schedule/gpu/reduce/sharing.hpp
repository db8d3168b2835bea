// Decides how blocks share the reductions of a row or column kernel, from a model of its time.
#pragma once

#include "smelt/schedule/gpu/reduce/groups.hpp"
#include "smelt/schedule/gpu/schedules.hpp"
#include "smelt/schedule/pass_cutter.hpp"

namespace smelt::schedule::gpu {

/// The sectors that some terms load over a tile of outer points. Loads that differ only by their stage count once.
inline std::int64_t bytes_of_pass(const fuse::Kernel& kernel, const Pass& pass, const Variables& points) {
  core::Vector<std::int64_t> bytes(kernel.parameters.size(), 0);
  for (const int position : pass) {
    const fuse::Stage& stage = kernel.stages[position];
    Variables tile = points;
    tile.insert(tile.end(), stage.axes.begin(), stage.axes.end());
    for (const fuse::Term* load : kernel.loads_of(kernel.needed_by(stage))) {
      bytes[load->parameter] =
          std::max(bytes[load->parameter], bytes_touched(load->index, load->dtype, tile, in_sectors));
    }
    for (const fuse::Store& store : stage.stores) {
      bytes.push_back(bytes_touched(store.offset, kernel.parameters[store.parameter].dtype, tile, in_sectors));
    }
  }
  return std::accumulate(bytes.begin(), bytes.end(), std::int64_t{0});
}

/// All that a kernel moves for a tile of outer points, if it keeps its rows on chip or if it does not.
inline double bytes_moved(const fuse::Kernel& kernel, const Variables& points, bool keeps_rows) {
  core::Vector<Pass> passes = passes_of(kernel);
  passes.emplace_back().push_back(kernel.reductions());
  if (keeps_rows) {
    passes.resize(1);
    passes[0].resize(kernel.stages.size());
    std::iota(passes[0].begin(), passes[0].end(), 0);
  }
  std::int64_t bytes = 0;
  for (const Pass& pass : passes) bytes += bytes_of_pass(kernel, pass, points);
  return static_cast<double>(bytes);
}

inline bool holds_rows(const fuse::Kernel& kernel, const Target& target, const ReductionGroups& groups) {
  return groups.share(longest_stage(kernel), target) * groups.outer_lanes <= most_held * groups.size;
}

inline double cycles_in_one_launch(const fuse::Kernel& kernel, const Target& target, const ReductionGroups& groups) {
  const target::GpuCosts& costs = *target.gpu_costs;
  const Variables tile = innermost_tile(kernel.outer, groups.points());
  const bool keeps_rows = groups.copied_in >= 0 || holds_rows(kernel, target, groups);
  const auto waves = static_cast<double>(core::ceil_div(groups.blocks(kernel), target.processors));
  // A loop has only a few loads in flight for each thread.
  const double rate =
      costs.lone_bytes_a_cycle * (keeps_rows ? 1 : std::min(waves * groups.threads() / largest_block, 1.0));
  const double moving =
      std::max(waves * bytes_moved(kernel, tile, keeps_rows) / groups.cluster / rate,
               bytes_moved(kernel, kernel.outer, keeps_rows) / (costs.memory_bytes_a_cycle * target.processors));
  const double barriers = groups.cluster > 1 ? static_cast<double>(passes_of(kernel).size()) : 0;
  return costs.launch + barriers * costs.cluster_barrier + moving * (groups.copied_in >= 0 ? costs.copying_rows : 1);
}

inline double cycles_by_passes(const fuse::Kernel& kernel, const Target& target) {
  const target::GpuCosts& costs = *target.gpu_costs;
  const std::size_t launches = 2 * passes_of(kernel).size() + (kernel.stages.back().axes.empty() ? 0 : 1);
  return costs.launch * static_cast<double>(launches) +
         bytes_moved(kernel, kernel.outer, false) / (costs.memory_bytes_a_cycle * target.processors);
}

inline bool has_reduction_groups(const fuse::Kernel& kernel) {
  return kernel.family == fuse::Family::row || kernel.family == fuse::Family::column;
}

/// A lone reduction that is too long for one block's precision, or for its speed.
inline bool must_split(const fuse::Kernel& kernel, const Target& target) {
  return has_reduction_groups(kernel) && can_split(kernel) && split_length(kernel, target) > 0;
}

/// Whether a kernel has long reductions, with which a block for each would leave the GPU idle, waste its sectors, or
/// outgrow its registers.
inline bool is_worth_sharing(const fuse::Kernel& kernel, const Target& target) {
  constexpr std::int64_t shortest = 1024;
  if (!has_reduction_groups(kernel) || !kernel.tiles.empty() || longest_stage(kernel) < shortest) return false;
  const ReductionGroups groups = reduction_groups_for(kernel, target, {});
  return continuation_of(kernel, kernel.stages[0]) || groups.blocks(kernel) < 2 * std::int64_t{target.processors} ||
         (target.has(Feature::clusters) && reads_again(kernel) && !holds_rows(kernel, target, groups));
}

/// The values of `ReduceConfig::blocks` that suit a kernel, likeliest first.
inline core::Vector<int> rank_sharings(const fuse::Kernel& kernel, const Target& target) {
  constexpr std::int64_t least_share = 512;
  const bool splits = must_split(kernel, target);
  if (!splits && !is_worth_sharing(kernel, target)) return {1};
  core::Vector<RankedConfig> options;
  for (int blocks = splits ? 2 : 1; blocks <= (target.has(Feature::clusters) ? target::largest_cluster : 1);
       blocks *= 2) {
    const ReductionGroups groups = reduction_groups_for(kernel, target, {.blocks = blocks});
    const std::int64_t share = longest_stage(kernel) / blocks;
    const bool suits = groups.cluster == blocks && share >= least_share && share <= fuse::longest_chain * groups.size;
    if (blocks == 1 || suits)
      options.push_back({ReduceConfig{.blocks = blocks}, cycles_in_one_launch(kernel, target, groups)});
  }
  options.push_back({ReduceConfig{.blocks = by_passes}, cycles_by_passes(kernel, target)});
  core::Vector<int> ranked;
  for (const Config& option : fastest_first(std::move(options)))
    ranked.push_back(std::get<ReduceConfig>(option).blocks);
  return ranked;
}

}  // namespace smelt::schedule::gpu
