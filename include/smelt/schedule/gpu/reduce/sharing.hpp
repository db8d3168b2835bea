// Decides how blocks share the reductions of a row or column kernel, from a model of its time.
#pragma once

#include "smelt/core/sort.hpp"
#include "smelt/schedule/gpu/reduce/groups.hpp"
#include "smelt/schedule/gpu/reduce/pass_cutter.hpp"
#include "smelt/schedule/gpu/schedules.hpp"

namespace smelt::schedule::gpu {

// In bytes a nanosecond for each multiprocessor, and in nanoseconds.
inline constexpr double lone_rate = 40;    // of sectors, while the others leave the memory idle
inline constexpr double memory_rate = 23;  // its part of the memory's
inline constexpr double launch_time = 1800;
inline constexpr double cluster_barrier_time = 600;  // its release is a fence for the whole GPU

/// The sectors that some terms load over a box of outer points. Loads that differ only by their stage count once.
inline std::int64_t bytes_of_pass(const fuse::Kernel& kernel, const Pass& pass, const Variables& points) {
  core::Vector<std::int64_t> bytes(kernel.parameters.size(), 0);
  for (const int position : pass) {
    const fuse::Stage& stage = kernel.stages[position];
    Variables box = points;
    box.insert(box.end(), stage.axes.begin(), stage.axes.end());
    for (const fuse::Term* load : kernel.loads_of(kernel.needed_by(stage))) {
      bytes[load->slot] = std::max(bytes[load->slot], bytes_touched(load->index, load->dtype, box, in_sectors));
    }
    for (const fuse::Store& store : stage.stores) {
      bytes.push_back(bytes_touched(store.offset, kernel.parameters[store.parameter].dtype, box, in_sectors));
    }
  }
  return std::accumulate(bytes.begin(), bytes.end(), std::int64_t{0});
}

/// All that a kernel moves for a box of outer points, if it keeps its rows on chip or if it does not.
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

inline bool holds_rows(const fuse::Kernel& kernel, const Target& target, const Teams& teams) {
  return teams.share(longest_stage(kernel), target) * teams.outer_lanes <= most_held * teams.size;
}

inline double time_in_one_launch(const fuse::Kernel& kernel, const Target& target, const Teams& teams) {
  // A block that fills shared memory computes nothing meanwhile.
  constexpr double copying_penalty = 1.1;
  Variables box = kernel.outer;
  std::int64_t left = teams.points();
  for (std::size_t axis = box.size(); axis-- > 0;) {
    box[axis].extent = std::min(box[axis].extent, left);
    left = core::ceil_div(left, box[axis].extent);
  }
  const bool keeps_rows = teams.copied_in >= 0 || holds_rows(kernel, target, teams);
  const auto waves = static_cast<double>(core::ceil_div(teams.blocks(kernel), target.processors));
  // A loop has only a few loads in flight for each thread.
  const double rate = lone_rate * (keeps_rows ? 1 : std::min(waves * teams.threads() / largest_block, 1.0));
  const double moving = std::max(waves * bytes_moved(kernel, box, keeps_rows) / teams.cluster / rate,
                                 bytes_moved(kernel, kernel.outer, keeps_rows) / (memory_rate * target.processors));
  const double barriers = teams.cluster > 1 ? static_cast<double>(passes_of(kernel).size()) : 0;
  return launch_time + barriers * cluster_barrier_time + moving * (teams.copied_in >= 0 ? copying_penalty : 1);
}

inline double time_by_passes(const fuse::Kernel& kernel, const Target& target) {
  const std::size_t launches = 2 * passes_of(kernel).size() + (kernel.stages.back().axes.empty() ? 0 : 1);
  return launch_time * static_cast<double>(launches) +
         bytes_moved(kernel, kernel.outer, false) / (memory_rate * target.processors);
}

inline bool has_teams(const fuse::Kernel& kernel) {
  return kernel.family == fuse::Family::row || kernel.family == fuse::Family::column;
}

/// A lone reduction that is too long for one block's precision, or for its speed.
inline bool must_split(const fuse::Kernel& kernel) {
  return has_teams(kernel) && can_split(kernel) && split_length(kernel) > 0;
}

/// Whether a kernel has long reductions, with which a block for each would leave the GPU idle, waste its sectors, or
/// outgrow its registers.
inline bool is_worth_sharing(const fuse::Kernel& kernel, const Target& target) {
  constexpr std::int64_t shortest = 1024;
  if (!has_teams(kernel) || !kernel.tiles.empty() || longest_stage(kernel) < shortest) return false;
  const Teams teams = teams_for(kernel, target, {});
  return continuation_of(kernel, kernel.stages[0]) || teams.blocks(kernel) < 2 * std::int64_t{target.processors} ||
         (target.has(Feature::clusters) && reads_again(kernel) && !holds_rows(kernel, target, teams));
}

/// The values of `Tiling::blocks` that suit a kernel, likeliest first.
inline core::Vector<int> rank_sharings(const fuse::Kernel& kernel, const Target& target) {
  constexpr std::int64_t least_share = 512;
  const bool splits = must_split(kernel);
  if (!splits && !is_worth_sharing(kernel, target)) return {1};
  struct Option {
    int blocks;
    double time;
  };
  core::Vector<Option> options;
  for (int blocks = splits ? 2 : 1; blocks <= (target.has(Feature::clusters) ? target::largest_cluster : 1);
       blocks *= 2) {
    const Teams teams = teams_for(kernel, target, {.blocks = blocks});
    const std::int64_t share = longest_stage(kernel) / blocks;
    const bool suits = teams.cluster == blocks && share >= least_share && share <= longest_chain * teams.size;
    if (blocks == 1 || suits) options.push_back({blocks, time_in_one_launch(kernel, target, teams)});
  }
  options.push_back({by_passes, time_by_passes(kernel, target)});
  core::sort_by(options, [](const Option& option) { return static_cast<std::int64_t>(option.time); });
  core::Vector<int> ranked;
  for (const Option& option : options) ranked.push_back(option.blocks);
  return ranked;
}

}  // namespace smelt::schedule::gpu
