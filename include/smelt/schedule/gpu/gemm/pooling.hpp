// A pooling, seen as tiles of the rows of the contraction whose result it reads.
//
//   t[row, c] = conv;   y[h, w, c] = max over r, s of t[112*(2*h + r - 1) + 2*w + s - 1, c]
//     =>   7x8 results need 15 runs of 17 rows, 112 apart, and those fill a tile of 256
//
// Under the pooling's padding a run strays into the next line or image. Those rows are computed, and masked as before.
#pragma once

#include <algorithm>
#include <numeric>

#include "smelt/fuse/axes.hpp"
#include "smelt/schedule/extents.hpp"
#include "smelt/schedule/sliding.hpp"
#include "smelt/schedule/terms.hpp"

namespace smelt::schedule::gpu {

struct Pooling {
  /// One of the pooling's outer axes, with the tap that slides along it, if any does.
  struct Axis {
    Sliding window;
    std::int64_t rows_apart = 1;  // neighbouring positions, in the contraction's rows
    std::int64_t in_tile = 1;     // results

    std::int64_t tiles() const { return core::ceil_div(window.row.extent, in_tile); }
  };

  fuse::TermId load = 0;
  graph::Variable channel = {};
  std::int64_t first_row = 0;
  core::Vector<Axis> axes = {};

  std::int64_t tiles() const {
    std::int64_t count = 1;
    for (const Axis& axis : axes) count *= axis.tiles();
    return count;
  }

  /// The results of one tile.
  graph::Variables results() const {
    graph::Variables tile;
    for (const Axis& axis : axes) tile.push_back({axis.window.row.id, axis.in_tile});
    return tile;
  }

  /// The positions that they read, which are the tile's rows in row-major order.
  graph::Variables positions() const {
    graph::Variables tile;
    for (const Axis& axis : axes) tile.push_back({axis.window.row.id, axis.window.span(axis.in_tile)});
    return tile;
  }

  /// Makes the fewest tiles whose positions fit in so many rows. False if not even one window does.
  bool cut(std::int64_t rows) {
    core::Vector<Axis> best;
    std::int64_t fewest = INT64_MAX;
    for_each_cut(0, rows, [&] {
      if (tiles() < fewest) best = axes;
      fewest = std::min(fewest, tiles());
    });
    if (!best.empty()) axes = best;
    return !best.empty();
  }

 private:
  void for_each_cut(std::size_t position, std::int64_t rows, core::FunctionRef<void()> visit) {
    if (position == axes.size()) return visit();
    Axis& axis = axes[position];
    for (axis.in_tile = 1; axis.in_tile <= axis.window.row.extent; ++axis.in_tile) {
      const std::int64_t span = axis.window.span(axis.in_tile);
      if (span > rows) break;
      const bool is_even = balanced(axis.window.row.extent, axis.in_tile) == axis.in_tile;
      if (is_even) for_each_cut(position + 1, rows / span, visit);
    }
  }
};

/// Gives a tap to the free axis whose step is most like its own. Any would be right, but would span more rows.
inline bool add_tap(Pooling& pooling, graph::Variable tap, std::int64_t step) {
  const auto mismatch = [&](const Pooling::Axis& axis) {
    return std::max(axis.rows_apart, step) / std::gcd(axis.rows_apart, step);
  };
  Pooling::Axis* best = nullptr;
  for (Pooling::Axis& axis : pooling.axes) {
    if (axis.window.tap.extent == 1 && (best == nullptr || mismatch(axis) < mismatch(*best))) best = &axis;
  }
  if (best == nullptr) return false;
  const std::int64_t common = std::gcd(best->rows_apart, step);
  *best = {{best->window.row, tap, best->rows_apart / common, step / common}, common};
  return true;
}

/// Empty unless the kernel folds a small window of one load, whose buffer is rows of so many columns.
inline std::optional<Pooling> as_pooling(const fuse::Kernel& kernel, int buffer, std::int64_t columns) {
  constexpr std::int64_t most_taps = 32;
  if (kernel.family != fuse::Family::window || kernel.reductions() != 1 || kernel.outer.size() < 2) return std::nullopt;
  const graph::Variables& taps = kernel.stages[0].axes;
  const core::Vector<const fuse::Term*> loads = kernel.loads_of(kernel.needed_by(kernel.stages[0]));
  if (volume(taps) > most_taps || loads.size() != 1) return std::nullopt;
  for (const fuse::Term& term : kernel.terms) {
    const bool reads_buffer = term.reads_memory() && kernel.parameters[term.parameter].buffer == buffer;
    if (reads_buffer != (&term == loads[0])) return std::nullopt;
  }

  const graph::Index& index = loads[0]->index;
  const auto rows_a_step = [&](graph::Variable axis) {
    const std::int64_t stride = index.stride(axis).value_or(0);
    return stride > 0 && stride % columns == 0 ? stride / columns : 0;
  };
  Pooling pooling{id_of(kernel, *loads[0]), {}, index.constant() / columns};
  graph::Variables outer = kernel.outer;
  fuse::sort_by_step(outer, index);
  pooling.channel = outer.back();
  outer.pop_back();
  if (pooling.channel.extent != columns || index.stride(pooling.channel) != 1 || index.constant() % columns != 0) {
    return std::nullopt;
  }
  for (const graph::Variable axis : outer) {
    if (rows_a_step(axis) == 0) return std::nullopt;
    pooling.axes.push_back({{.row = axis, .stride = 1}, rows_a_step(axis)});
  }
  for (const graph::Variable tap : taps) {
    if (rows_a_step(tap) == 0 || !add_tap(pooling, tap, rows_a_step(tap))) return std::nullopt;
  }
  return pooling;
}

}  // namespace smelt::schedule::gpu
