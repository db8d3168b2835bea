// Decides how blocks share the reductions of a row or column kernel, from a model of its time.
#pragma once

#include "smelt/schedule/gpu/pass_cutter.hpp"
#include "smelt/schedule/gpu/teams.hpp"

namespace smelt::schedule::gpu {

// In bytes a nanosecond for each multiprocessor, and in nanoseconds.
inline constexpr double lone_rate = 40;    // of sectors, while the others leave the memory idle
inline constexpr double memory_rate = 23;  // its part of the memory's
inline constexpr double launch_time = 1800;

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

inline double time_in_one_launch(const fuse::Kernel& kernel, const Target& target, const Teams& teams) {
  Variables box = kernel.outer;
  std::int64_t left = teams.points();
  for (std::size_t axis = box.size(); axis-- > 0;) {
    box[axis].extent = std::min(box[axis].extent, left);
    left = core::ceil_div(left, box[axis].extent);
  }
  const bool keeps_rows = teams.copied_in >= 0 || longest_stage(kernel) * teams.outer_lanes <= most_held * teams.size;
  const auto waves = static_cast<double>(core::ceil_div(teams.blocks(kernel), target.processors));
  return launch_time + std::max(waves * bytes_moved(kernel, box, keeps_rows) / lone_rate,
                                bytes_moved(kernel, kernel.outer, keeps_rows) / (memory_rate * target.processors));
}

inline double time_by_passes(const fuse::Kernel& kernel, const Target& target) {
  const std::size_t launches = 2 * passes_of(kernel).size() + (kernel.stages.back().axes.empty() ? 0 : 1);
  return launch_time * static_cast<double>(launches) +
         bytes_moved(kernel, kernel.outer, false) / (memory_rate * target.processors);
}

/// Whether a kernel has long reductions, with which a block for each would leave the GPU idle or waste its sectors.
inline bool is_worth_sharing(const fuse::Kernel& kernel, const Target& target) {
  constexpr std::int64_t shortest = 1024;
  if (kernel.family != fuse::Family::row && kernel.family != fuse::Family::column) return false;
  if (!kernel.tiles.empty() || kernel.reductions() == 0 || longest_stage(kernel) < shortest) return false;
  return continuation_of(kernel, kernel.stages[0]) ||
         teams_for(kernel, target, {}).blocks(kernel) < 2 * std::int64_t{target.processors};
}

}  // namespace smelt::schedule::gpu
