// Chooses between a stream, tiles and reduction groups for a kernel whose lanes run along its outer axes.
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
  const ThreadTiles tiles = choose_tiles(kernel, target, {});
  const bool transposes = axis_across(kernel) && kernel.outer.back().extent >= shortest_line;
  const bool tiles_save = bytes_a_point(kernel, tiles.block, in_sectors) <
                          worthwhile * bytes_a_point(kernel, stream.block_tile(), in_sectors);
  return transposes || tiles_save ? TileWriter(kernel, target, tiles).write() : stream.write();
}

SMELT_INLINE Launch schedule_elementwise(const fuse::Kernel& kernel, const Target& target, const Config& config) {
  if (kernel.family == fuse::Family::pointwise) return schedule_pointwise(kernel, target);
  const bool is_small_window = kernel.family == fuse::Family::window && !kernel.outer.empty() &&
                               !unrolled_axes(kernel, kernel.stages[0], outer_lanes(kernel, target)).empty();
  return is_small_window
             ? TileWriter(kernel, target, choose_tiles(kernel, target, config_as<WindowConfig>(config))).write()
             : schedule_reduce(kernel, target, config);
}

}  // namespace smelt::schedule::gpu
