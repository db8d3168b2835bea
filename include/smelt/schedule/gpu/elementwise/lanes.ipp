// Chooses between a stream, boxes and teams for a kernel whose lanes run along its outer axes.
#pragma once

#include "smelt/schedule/gpu/elementwise/stream_writer.hpp"
#include "smelt/schedule/gpu/elementwise/tile_writer.hpp"
#include "smelt/schedule/gpu/schedules.hpp"

namespace smelt::schedule::gpu {

inline Launch schedule_pointwise(fuse::Kernel kernel, const Target& target) {
  constexpr double worthwhile = 0.96;
  constexpr std::int64_t shortest_line = 16;
  // Scattered stores cost more than scattered loads, which L1 gathers.
  fuse::sort_by_step(kernel.outer, kernel.stages[0].stores[0].offset);
  StreamWriter stream(kernel, target);
  if (kernel.outer.size() < 2) return stream.write();
  const Boxes boxes = choose_boxes(kernel, target, {});
  const bool transposes = axis_across(kernel) && kernel.outer.back().extent >= shortest_line;
  const bool boxes_save = bytes_a_point(kernel, boxes.block, in_sectors) <
                          worthwhile * bytes_a_point(kernel, stream.block_box(), in_sectors);
  return transposes || boxes_save ? BoxWriter(kernel, target, boxes).write() : stream.write();
}

SMELT_INLINE Launch schedule_lanes(const fuse::Kernel& kernel, const Target& target, const Tiling& tiling) {
  if (kernel.family == fuse::Family::pointwise) return schedule_pointwise(kernel, target);
  const bool is_small_window = kernel.family == fuse::Family::window && !kernel.outer.empty() &&
                               !unrolled_axes(kernel, kernel.stages[0], outer_lanes(kernel, target)).empty();
  return is_small_window ? BoxWriter(kernel, target, choose_boxes(kernel, target, tiling)).write()
                         : schedule_teams(kernel, target, tiling);
}

}  // namespace smelt::schedule::gpu
