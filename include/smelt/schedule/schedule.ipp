#pragma once

#include "smelt/schedule/cpu/schedules.hpp"
#include "smelt/schedule/gpu/schedules.hpp"
#include "smelt/schedule/rewrites.hpp"
#include "smelt/schedule/schedule.hpp"

namespace smelt::schedule {

/// What a kind of target provides.
struct Schedules {
  decltype(&cpu::schedule_lanes) lanes;
  decltype(&cpu::schedule_rows) rows;
  decltype(&cpu::schedule_contraction) contraction;
  decltype(&cpu::contraction_tilings) tilings;
  decltype(&cpu::split_length) split_length;
};

inline Schedules schedules_for(const Target& target) {
  if (target.is_gpu) {
    return {gpu::schedule_lanes, gpu::schedule_rows, gpu::schedule_contraction, gpu::contraction_tilings,
            gpu::split_length};
  }
  return {cpu::schedule_lanes, cpu::schedule_rows, cpu::schedule_contraction, cpu::contraction_tilings,
          cpu::split_length};
}

SMELT_INLINE std::string to_string(const Tiling& tiling) {
  return core::format("tile {}x{}x{} registers {}x{}", tiling.tile_rows, tiling.tile_columns, tiling.tile_depth,
                      tiling.register_rows, tiling.register_columns);
}

SMELT_INLINE std::vector<Tiling> candidates(const fuse::Kernel& kernel, const Target& target) {
  return kernel.family == fuse::Family::contraction ? schedules_for(target).tilings(kernel, target)
                                                    : std::vector<Tiling>(1);
}

inline void add_launches(Lowered& lowered, fuse::Kernel kernel, const Target& target, const Tiling& tiling) {
  const Schedules schedules = schedules_for(target);
  if (kernel.parameters.size() > lowered.parameters.size()) lowered.parameters = kernel.parameters;
  kernel.parameters = lowered.parameters;

  // Either half may be of another family than the whole, and too long for that one.
  if (const std::int64_t length = can_split(kernel) ? schedules.split_length(kernel) : 0) {
    KernelPair halves = split_reduction(kernel, length);
    add_launches(lowered, std::move(halves.first), target, tiling);
    return add_launches(lowered, std::move(halves.second), target, tiling);
  }
  if (kernel.family != fuse::Family::contraction) {
    return lowered.launches.push_back(
        (kernel.family == fuse::Family::row ? schedules.rows : schedules.lanes)(kernel, target));
  }
  ContractionSchedule contraction =
      schedules.contraction(kernel, target, tiling.tile_rows > 0 ? tiling : candidates(kernel, target)[0]);
  if (contraction.packing) {
    add_launches(lowered, std::move(*contraction.packing), target, {});
    lowered.launches.back().summary = "repack a factor";
  }
  lowered.launches.push_back(std::move(contraction.launch));
}

SMELT_INLINE Lowered lower(const fuse::Kernel& kernel, const Target& target, const Tiling& tiling) {
  Lowered lowered;
  add_launches(lowered, kernel, target, tiling);
  return lowered;
}

}  // namespace smelt::schedule
