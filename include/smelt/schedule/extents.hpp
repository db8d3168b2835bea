// Arithmetic on extents. A tile is a list of axes with extents of its own.
#pragma once

#include <algorithm>
#include <string>

#include "smelt/core/error.hpp"
#include "smelt/core/join.hpp"
#include "smelt/graph/index.hpp"

namespace smelt::schedule {

/// The smallest piece with which `extent` takes no more pieces than with `most`.
inline std::int64_t balanced(std::int64_t extent, std::int64_t most) {
  return core::ceil_div(extent, core::ceil_div(extent, most));
}

/// `most` lanes, or fewer for an axis that would not fill them.
inline int lanes_for(std::int64_t extent, int most) {
  return static_cast<int>(std::min<std::int64_t>(core::round_up_to_power_of_two(extent), most));
}

/// The most lanes, up to `lanes`, with which no vector straddles the end of the last axis.
inline int lanes_dividing(const graph::Variables& axes, int lanes) {
  while (lanes > 1 && (axes.empty() || axes.back().extent % lanes != 0)) lanes /= 2;
  return lanes;
}

/// The position of the longest axis, or of the last of several.
inline std::size_t longest_of(const graph::Variables& axes) {
  std::size_t longest = 0;
  for (std::size_t axis = 1; axis < axes.size(); ++axis) {
    if (axes[axis].extent >= axes[longest].extent) longest = axis;
  }
  return longest;
}

/// Removes the last axes while they span at most so many points, and gives them. The first axis stays.
inline graph::Variables take_innermost(graph::Variables& axes, std::int64_t most) {
  graph::Variables taken;
  for (; axes.size() > 1 && volume(taken) * axes.back().extent <= most; axes.pop_back()) {
    taken.insert(taken.begin(), axes.back());
  }
  return taken;
}

/// The tile of one point.
inline graph::Variables unit_tile(graph::Variables axes) {
  for (graph::Variable& axis : axes) axis.extent = 1;
  return axes;
}

/// About the tile that so many points in a row cover.
inline graph::Variables innermost_tile(graph::Variables axes, std::int64_t points) {
  for (std::size_t axis = axes.size(); axis-- > 0;) {
    axes[axis].extent = std::min(axes[axis].extent, points);
    points = core::ceil_div(points, axes[axis].extent);
  }
  return axes;
}

/// `axes`, counted in the tiles that cover them.
inline graph::Variables in_tiles(graph::Variables axes, const graph::Variables& tile) {
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    axes[axis].extent = core::ceil_div(axes[axis].extent, tile[axis].extent);
  }
  return axes;
}

/// As in 4x7x8.
inline std::string describe_tile(const graph::Variables& tile) {
  core::Words extents;
  for (const graph::Variable axis : tile) extents.push_back(axis.extent);
  return core::format("{}", fmt::join(extents, "x"));
}

}  // namespace smelt::schedule
