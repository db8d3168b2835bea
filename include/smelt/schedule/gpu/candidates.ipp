// The candidates of the kernels that are no contractions.
#pragma once

#include "smelt/schedule/gpu/reduce/sharing.hpp"
#include "smelt/schedule/gpu/schedules.hpp"

namespace smelt::schedule::gpu {

SMELT_INLINE core::Vector<Config> other_configs(const fuse::Kernel& kernel, const Target& target) {
  core::Vector<Config> configs(1);
  const bool splits = can_split(kernel) && split_length(kernel, target) > 0;
  if (kernel.family == fuse::Family::window) {
    constexpr WindowConfig windows[] = {{.task = -1},
                                        {.task = -1, .width = 1},
                                        {.width = -1},
                                        {.task = -1, .vector = 1},
                                        {.width = -1, .vector = -1},
                                        {.task = -1, .width = 1, .vector = 1},
                                        {.task = -1, .width = 1, .vector = -1}};
    configs.insert(configs.end(), std::begin(windows), std::end(windows));
    if (splits) configs.insert(configs.end(), {WindowConfig{.split = 2}, WindowConfig{.split = -2}});
  } else if (kernel.reductions() > 0) {
    const core::Vector<int> ranked = rank_sharings(kernel, target);
    for (std::size_t rank = 1; rank < ranked.size(); ++rank) configs.push_back(ReduceConfig{.blocks = ranked[rank]});
    if (ranked[0] == by_passes && !splits)
      configs.insert(configs.end(), {ReduceConfig{.split = -1}, ReduceConfig{.split = 1}});
    configs.insert(configs.end(), {ReduceConfig{.width = 2}, ReduceConfig{.width = -2}});
    if (splits) configs.insert(configs.end(), {ReduceConfig{.split = 2}, ReduceConfig{.split = -2}});
  }
  return configs;
}

}  // namespace smelt::schedule::gpu
