// Loops over a list of axes, the first outermost.
#pragma once

#include "smelt/schedule/language.hpp"

namespace smelt::schedule {

using BindingsVisitor = core::FunctionRef<void(const Bindings&)>;

/// Has `take` visit the positions of one level's axis, in a loop or otherwise. `outer` has those of the levels before.
using LevelWalker = core::FunctionRef<void(std::size_t level, const Bindings& outer, Builder::LoopBody take)>;

/// Visits `outer` with `axes` bound to each point that `walk` reaches.
inline void walk_nest(const Variables& axes, const Bindings& outer, LevelWalker walk, BindingsVisitor visit,
                      std::size_t level = 0) {
  if (level == axes.size()) return visit(outer);
  walk(level, outer, [&](const Index& position) {
    walk_nest(axes, Bindings(outer).bind(axes[level], position), walk, visit, level + 1);
  });
}

/// The points of the levels within one.
inline std::int64_t volume_after(const Variables& axes, std::size_t level) {
  return graph::volume({axes.begin() + level + 1, axes.end()});
}

/// The row-major position of a point among `axes`, of which those that it lacks count as zero.
inline Index ordinal(const Variables& axes, const Bindings& point) {
  Index position;
  for (const Variable axis : axes) {
    position = position * axis.extent + (point.find(axis) != nullptr ? *point.find(axis) : 0);
  }
  return position;
}

}  // namespace smelt::schedule
