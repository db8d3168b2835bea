// Estimates how much memory a tile of a kernel's points touches. A tile is a list of axes with extents of its own.
#pragma once

#include <algorithm>

#include "smelt/fuse/axes.hpp"
#include "smelt/target/costs.hpp"

namespace smelt::schedule::gpu {

/// Memory moves in whole `bytes`, and each contiguous run costs `overhead` more.
struct Granule {
  std::int64_t bytes = 1;
  std::int64_t overhead = 0;
};

/// What a thread's registers hold.
inline constexpr Granule in_elements{1, 0};
/// How many accesses a thread makes, times 16.
inline constexpr Granule in_accesses{16, 0};
/// What a block asks of L2, with longer runs preferred.
inline constexpr Granule in_sectors{target::GpuCosts::sector_bytes, target::GpuCosts::run_overhead_bytes};

/// Axes are taken from the finest up. One whose step stays within what those before it cover, as the tap and the
/// position of a window do, lengthens that; any other repeats it.
inline std::int64_t bytes_touched(const graph::Index& offset, DType dtype, graph::Variables tile, Granule granule) {
  const std::int64_t size = size_of(dtype);
  fuse::sort_by_step(tile, offset);
  std::int64_t finished = 0;  // the bytes of one step at the current pitch, once that is not the contiguous run
  std::int64_t pitch = 1;
  std::int64_t length = 1;
  const auto bytes = [&] {
    return finished > 0 ? finished * length : core::round_up(length * size, granule.bytes) + granule.overhead;
  };
  for (auto axis = tile.rbegin(); axis != tile.rend() && offset.depends_on(*axis); ++axis) {
    if (axis->extent == 1) continue;
    const std::int64_t step = std::max<std::int64_t>(std::abs(fuse::first_step(offset, *axis)), 1);
    const std::int64_t gap = finished > 0 ? 0 : (granule.bytes - 1) / size;
    if (step % pitch == 0 && step / pitch <= length + gap) {
      length += step / pitch * (axis->extent - 1);
    } else {
      finished = bytes();
      pitch = step;
      length = axis->extent;
    }
  }
  return bytes();
}

/// What a stage loads over a tile of outer points and some of its own axes.
inline std::int64_t bytes_loaded(const fuse::Kernel& kernel, const fuse::Stage& stage, graph::Variables tile,
                                 const graph::Variables& own_axes, Granule granule) {
  tile.insert(tile.end(), own_axes.begin(), own_axes.end());
  std::int64_t bytes = 0;
  for (const fuse::Term* load : kernel.loads_of(kernel.needed_by(stage))) {
    bytes += bytes_touched(load->index, load->dtype, tile, granule);
  }
  return bytes;
}

/// All that a kernel moves for each point of a tile of its outer axes.
inline double bytes_a_point(const fuse::Kernel& kernel, const graph::Variables& tile, Granule granule) {
  std::int64_t bytes = 0;
  for (const fuse::Stage& stage : kernel.stages) bytes += bytes_loaded(kernel, stage, tile, stage.axes, granule);
  for (const fuse::Store& store : kernel.stages.back().stores) {
    bytes += bytes_touched(store.offset, kernel.parameters[store.parameter].dtype, tile, granule);
  }
  return static_cast<double>(bytes) / static_cast<double>(volume(tile));
}

}  // namespace smelt::schedule::gpu
