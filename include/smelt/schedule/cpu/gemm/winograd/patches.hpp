// Where Winograd's algorithm applies: to a contraction that slides a short filter along the last axis of M, or its last
// two.
#pragma once

#include "smelt/schedule/cpu/gemm/tile_sizes.hpp"
#include "smelt/schedule/cpu/gemm/winograd/toom_cook.hpp"
#include "smelt/schedule/schedule.hpp"
#include "smelt/schedule/spans.hpp"

namespace smelt::schedule::cpu {

/// Such a contraction, cut into patches. A patch has `points` products along each window, and gives a few results.
struct Filter {
  int points = 0;
  core::Vector<Sliding> windows = {};
  Variables k = {};        // without the windows' taps; last is the longest, the channels
  Variables patches = {};  // the axes of M, counted in patches

  std::int64_t products() const { return windows.size() == 1 ? points : points * points; }

  Variables taps() const {
    Variables axes;
    for (const Sliding& window : windows) axes.push_back(window.tap);
    return axes;
  }

  /// The results of a patch along one of the axes of M.
  std::int64_t results_along(Variable row) const {
    for (const Sliding& window : windows) {
      if (window.row.id == row.id) return points + 1 - window.tap.extent;
    }
    return 1;
  }

  TaskTile in_results(TaskTile tile) const {
    for (Variable& axis : tile.m) axis.extent *= results_along(axis);
    return tile;
  }

  /// How many patches cover a task's span of an axis.
  Index patches_in(const Span& span, Variable axis) const {
    return (span.count + (results_along(axis) - 1)) / results_along(axis);
  }
};

/// Empty if the algorithm does not apply with so many points.
std::optional<Filter> as_filter(const fuse::Kernel& kernel, int points);

/// Those that are expected to come near the plain schedule or to beat it, likeliest first.
core::Vector<Config> winograd_configs(const fuse::Kernel& kernel, const core::Vector<RegisterBlock>& blocks,
                                      const Target& target);

/// A task's tile, counted in patches. Its axes are whole from the last back, but for one, and 1 before that.
struct PatchTile {
  TaskTile tile = {};
  std::size_t cut = 0;  // that one
  MicroTile micro = {};
  double cycles = __builtin_inf();  // estimated, for all tasks
};

PatchTile fit_patches(const fuse::Kernel& kernel, const Filter& filter, const Target& target,
                      const WinogradConfig& config);

using Transform = ToomCook::Registers (ToomCook::*)(const ToomCook::Registers&) const;

/// Applies a transform along each of the filter's windows. `values` is row-major, with `width` along the last window.
inline core::Vector<Register> transform_patch(const Filter& filter, Transform transform, core::Vector<Register> values,
                                              std::size_t width) {
  for (std::size_t window = filter.windows.size(); window-- > 0;) {
    const ToomCook algorithm(filter.points, filter.windows[window].tap.extent);
    const std::size_t lines = values.size() / width;
    core::Vector<Register> turned;
    for (std::size_t line = 0; line < lines; ++line) {
      const core::Vector<Register> results =
          (algorithm.*transform)({values.begin() + line * width, values.begin() + (line + 1) * width});
      turned.resize(lines * results.size());
      for (std::size_t i = 0; i < results.size(); ++i) turned[i * lines + line] = results[i];
    }
    values = std::move(turned);
    width = lines;
  }
  return values;
}

}  // namespace smelt::schedule::cpu

#ifndef SMELT_COMPILED
#include "smelt/schedule/cpu/gemm/winograd/patches.ipp"
#endif
