// Cuts a kernel's outer axes into a tile for each thread and a tile for each block, so that what neighbouring points
// share is loaded once: the overlap of windows, a weight for each channel, the sectors that a transposition crosses.
#pragma once

#include "smelt/schedule/gpu/threads.hpp"
#include "smelt/schedule/gpu/traffic.hpp"

namespace smelt::schedule::gpu {

/// Both have the kernel's outer axes. A thread's extents divide the kernel's, and its last is its lanes.
struct ThreadTiles {
  Variables thread;
  Variables block;  // in points, not in threads

  std::int64_t threads_along(std::size_t axis) const { return block[axis].extent / thread[axis].extent; }
  std::int64_t threads() const { return volume(block) / volume(thread); }
};

/// Whether the result or the largest operand is contiguous along an axis.
inline bool is_contiguous(const fuse::Kernel& kernel, Variable axis) {
  const fuse::Term* source = source_of(kernel, kernel.stages[0]);
  return kernel.stages.back().stores[0].offset.stride(axis) == 1 ||
         (source != nullptr && source->index.stride(axis) == 1);
}

/// The position of the last such axis before the kernel's last, if there is one.
inline std::optional<std::size_t> axis_across(const fuse::Kernel& kernel) {
  for (std::size_t axis = kernel.outer.size() - 1; axis-- > 0;) {
    if (is_contiguous(kernel, kernel.outer[axis])) return axis;
  }
  return std::nullopt;
}

/// The tile of one vector.
inline Variables vector_tile(const fuse::Kernel& kernel, const Target& target) {
  Variables tile = unit_tile(kernel.outer);
  tile.back().extent = outer_lanes(kernel, target);
  return tile;
}

/// The innermost axes of a stage whose loads all fit in registers for a tile, with room for it to grow.
inline Variables unrolled_axes(const fuse::Kernel& kernel, const fuse::Stage& stage, int lanes) {
  constexpr std::int64_t most_terms = 256;
  const Variables vector(1, Variable{kernel.outer.back().id, lanes});
  Variables axes = stage.axes;
  while (!axes.empty() && (bytes_loaded(kernel, stage, vector, axes, in_elements) > most_preloaded_bytes * 2 / 3 ||
                           volume(axes) * std::ssize(kernel.needed_by(stage)) > most_terms)) {
    axes.erase(axes.begin());
  }
  return axes;
}

/// Whether a thread's tile leaves its loads in registers, and its code of a moderate size.
inline bool fits_a_thread(const fuse::Kernel& kernel, const Variables& tile, int doublings) {
  constexpr std::int64_t most_points = 64;
  constexpr std::int64_t most_instructions = 2048;
  std::int64_t bytes = 0;
  std::int64_t instructions = 0;
  for (const fuse::Stage& stage : kernel.stages) {
    const Variables axes = unrolled_axes(kernel, stage, static_cast<int>(tile.back().extent));
    bytes = std::max(bytes, bytes_loaded(kernel, stage, tile, axes, in_elements));
    // What is the same at all taps is computed once.
    instructions +=
        volume(tile) * (cost_of(kernel, stage) + (volume(axes) - 1) * kernel.cost_of(kernel.varying_in(stage)));
  }
  // Each point keeps the totals of its reductions as well.
  bytes += volume(tile) * kernel.reductions() * size_of(DType::f32);
  return bytes <= most_preloaded_bytes * (2 + doublings) / 2 && instructions <= scaled(most_instructions, doublings) &&
         volume(tile) <= most_points;
}

/// A window's thread converts each narrow float that it loads. With fewer lanes it has room for more windows, which
/// share that work, and a filter's too. Timed on an H200, two lanes halve a depthwise convolution's time.
inline int window_halvings(const fuse::Kernel& kernel, std::int64_t lanes) {
  if (lanes < 8) return 0;
  return kernel.loads_of(kernel.needed_by(kernel.stages[0])).size() > 1 ? 2 : 1;
}

/// Grows a vector across the other axes for as long as that saves accesses and leaves threads enough.
inline Variables thread_tile(const fuse::Kernel& kernel, const Target& target, const WindowConfig& config) {
  constexpr double worthwhile = 0.9;
  Variables tile = vector_tile(kernel, target);
  const int doublings =
      config.vector - (kernel.family == fuse::Family::window ? window_halvings(kernel, tile.back().extent) : 0);
  tile.back().extent = scaled(tile.back().extent, std::min(doublings, 0));
  for (bool has_grown = config.width >= 0; has_grown;) {
    Variables best = tile;
    double least = worthwhile * bytes_a_point(kernel, tile, in_accesses);
    for (std::size_t axis = 0; axis + 1 < tile.size(); ++axis) {
      const std::int64_t room = kernel.outer[axis].extent / tile[axis].extent;
      Variables grown = tile;
      grown[axis].extent *= room % 2 == 0 ? 2 : room % 3 == 0 ? 3 : 1;
      const double cost = bytes_a_point(kernel, grown, in_accesses);
      const bool fills_the_gpu =
          volume(kernel.outer) / volume(grown) >= std::int64_t{target.processors} * usual_block / 2;
      if (cost >= least || !fills_the_gpu || !fits_a_thread(kernel, grown, config.width)) continue;
      least = cost;
      best = grown;
    }
    has_grown = std::exchange(tile, best) != best;
  }
  return tile;
}

/// Tries each way of giving the axes before `end` to at most `threads`, each cut into even pieces, for as
/// long as `visit` asks for more.
inline bool for_each_block(const fuse::Kernel& kernel, ThreadTiles& tiles, std::size_t end, std::int64_t threads,
                           core::FunctionRef<bool()> visit) {
  if (end == 0) return visit();
  const std::int64_t step = tiles.thread[end - 1].extent;
  const std::int64_t count = kernel.outer[end - 1].extent / step;
  const bool keeps_sectors = is_contiguous(kernel, kernel.outer[end - 1]);
  // The outermost axis takes all that are left.
  for (std::int64_t most = threads; most > 0; most = end == 1 ? 0 : std::min(most, count) / 2) {
    std::int64_t along = balanced(count, most);
    // Neighbouring blocks should not share a sector.
    const std::int64_t unit = along < count && keeps_sectors ? std::min<std::int64_t>(most, 4) : 1;
    along = std::min(core::round_up(along, unit), most / unit * unit);
    tiles.block[end - 1].extent = along * step;
    if (!for_each_block(kernel, tiles, end - 1, threads / along, visit)) return false;
  }
  return true;
}

/// ThreadTiles that few extents decide: a vector for each thread, and for a block some of the last axis and of one
/// more.
inline ThreadTiles plain_tiles(const fuse::Kernel& kernel, const Target& target) {
  const Variables thread = vector_tile(kernel, target);
  const std::size_t last = thread.size() - 1;
  const std::size_t second = axis_across(kernel).value_or(last > 0 ? last - 1 : last);
  const std::int64_t vectors = kernel.outer[last].extent / thread[last].extent;
  const std::int64_t along = last == 0 ? usual_block : vectors > 16 ? warp_size : 8;
  ThreadTiles tiles{thread, thread};
  tiles.block[last].extent *= along;
  tiles.block[second].extent *= usual_block / along;
  return tiles;
}

inline ThreadTiles choose_tiles(const fuse::Kernel& kernel, const Target& target, const WindowConfig& config) {
  if (target.is_dynamic) return plain_tiles(kernel, target);
  constexpr double weight_of_idling = 0.25;
  constexpr int most_tries = 1000;
  const Variables thread = thread_tile(kernel, target, config);
  ThreadTiles tiles{thread, thread};
  ThreadTiles best = tiles;
  double least = __builtin_inf();
  int tries = 0;
  for_each_block(kernel, tiles, thread.size(), scaled(usual_block, config.task), [&] {
    const std::int64_t threads = std::max<std::int64_t>(core::round_up(tiles.threads(), warp_size), usual_block / 2);
    const auto launched = static_cast<double>(threads * volume(thread) * volume(in_tiles(kernel.outer, tiles.block)));
    const double idle = launched / static_cast<double>(volume(kernel.outer)) - 1;
    const double cost = bytes_a_point(kernel, tiles.block, in_sectors) * (1 + weight_of_idling * idle);
    if (cost < least) best = tiles;
    least = std::min(least, cost);
    return ++tries < most_tries;
  });
  return best;
}

}  // namespace smelt::schedule::gpu
