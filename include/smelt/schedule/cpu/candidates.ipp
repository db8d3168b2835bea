// The candidates of the kernels that are no contractions.
#pragma once

#include "smelt/schedule/cpu/elementwise/sweep.hpp"
#include "smelt/schedule/cpu/schedules.hpp"

namespace smelt::schedule::cpu {

SMELT_INLINE core::Vector<Config> other_configs(const fuse::Kernel& kernel, const Target& target) {
  core::Vector<Config> configs(1);
  const auto add = [&](const ElementwiseConfig& config) {
    const bool is_row = kernel.family == fuse::Family::row;
    configs.push_back(is_row ? Config(RowConfig{config.width, config.split, config.streams}) : Config(config));
  };
  const auto add_all = [&](std::initializer_list<ElementwiseConfig> list) {
    for (const ElementwiseConfig& config : list) add(config);
  };
  if (can_stream(kernel, target)) add({.streams = true});
  if (kernel.family == fuse::Family::row) add_all({{.width = 1}, {.width = -1}});
  if (kernel.family == fuse::Family::column) add_all({{.width = 2}, {.width = 3}, {.width = 1}, {.task = 3}});
  if (kernel.family == fuse::Family::window) add_all({{.width = 1}, {.width = 2}, {.task = 3}, {.width = -1}});
  if (can_split(kernel) && split_length(kernel, target) > 0) add_all({{.split = 2}, {.split = -2}});
  return configs;
}

}  // namespace smelt::schedule::cpu
