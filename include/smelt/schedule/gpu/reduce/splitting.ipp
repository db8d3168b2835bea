// Decides where a GPU cuts a long reduction into several launches.
#pragma once

#include <algorithm>

#include "smelt/schedule/gpu/reduce/sharing.hpp"
#include "smelt/schedule/gpu/schedules.hpp"
#include "smelt/schedule/pass_cutter.hpp"

namespace smelt::schedule::gpu {

SMELT_INLINE std::int64_t split_length(const fuse::Kernel& kernel, const Target& target) {
  constexpr std::int64_t shortest_row = 1 << 13;
  constexpr std::int64_t shortest_column = 1 << 8;
  const std::int64_t length = volume(kernel.stages[0].axes);
  const bool is_row = kernel.family == fuse::Family::row;
  // A column's reduction group of 32 takes four results at once.
  const std::int64_t threads_a_result = kernel.family == fuse::Family::contraction ? 1 : is_row ? usual_block : 8;
  std::int64_t run = fuse::longest_chain * threads_a_result;
  if (kernel.family != fuse::Family::contraction) {
    const std::int64_t runs =
        core::ceil_div(2 * target.gpu_costs->enough_threads, volume(kernel.outer) * threads_a_result);
    run = std::clamp(core::round_up_to_power_of_two(length / runs), is_row ? shortest_row : shortest_column, run);
  }
  return length > 2 * run ? run : 0;
}

SMELT_INLINE int choose_sharing(const fuse::Kernel& kernel, const Target& target, const ReduceConfig& config) {
  if (!has_reduction_groups(kernel)) return 1;
  const bool is_possible = config.blocks != 0 && (config.blocks <= 1 || target.has(Feature::clusters));
  if (is_possible && !must_split(kernel, target)) return config.blocks;
  // The config may have been tuned for a shorter sum, and would lose precision in this one.
  const core::Vector<int> ranked = rank_sharings(kernel, target);
  return std::find(ranked.begin(), ranked.end(), config.blocks) != ranked.end() ? config.blocks : ranked[0];
}

/// The terms in a run that leave each multiprocessor about four blocks, and each thread a few loads.
inline std::int64_t run_length_of_pass(fuse::Family family, std::int64_t points, std::int64_t length, int lanes,
                                       const Target& target) {
  constexpr std::int64_t blocks_a_processor = 4;
  constexpr std::int64_t columns_a_block = 8;  // in vectors
  constexpr std::int64_t shortest_row = 1 << 12;
  constexpr std::int64_t shortest_column = 1 << 7;
  const bool is_row = family == fuse::Family::row;
  const std::int64_t blocks = is_row ? points : core::ceil_div(points, columns_a_block * lanes);
  const std::int64_t runs = core::ceil_div(blocks_a_processor * target.processors, blocks);
  return std::clamp(core::round_up_to_power_of_two(core::ceil_div(length, runs)),
                    is_row ? shortest_row : shortest_column,
                    fuse::longest_chain * (is_row ? usual_block : columns_a_block));
}

SMELT_INLINE core::Vector<fuse::Kernel> cut_by_passes(const fuse::Kernel& kernel, const Target& target,
                                                      const ReduceConfig& config) {
  const auto run_length = [&](const fuse::Kernel& partial, std::int64_t points, std::int64_t length) {
    return scaled(run_length_of_pass(partial.family, points, length, widest_lanes(kernel, target), target),
                  config.split);
  };
  core::Vector<fuse::Kernel> kernels = PassCutter(kernel, target, run_length).cut();
  if (workspace_of(kernels.back().parameters) > kernel.workspace_limit) return {};
  return kernels;
}

}  // namespace smelt::schedule::gpu
