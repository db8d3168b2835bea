// Cuts axes into tasks, tiles and vectors. With dynamic shapes, what is written here has one form for all extents.
#pragma once

#include "smelt/schedule/evaluator.hpp"
#include "smelt/schedule/extents.hpp"
#include "smelt/schedule/nests.hpp"

namespace smelt::schedule {

/// The point of `axes` at a position in row-major order.
inline Bindings digits_of(Builder& builder, const Variables& axes, Index rest) {
  Bindings digits;
  for (std::size_t left = axes.size(); left-- > 0;) {
    const auto [high, low] = left == 0 ? std::pair(Index(), rest) : builder.divide(rest, axes[left].extent);
    digits.bind(axes[left], builder.place(low, axes[left].extent));
    rest = high;
  }
  return digits;
}

/// Declares a task for each point of some axes, and gives the running one's.
inline Bindings task_among(Builder& builder, const Variables& axes) {
  return digits_of(builder, axes, builder.task(volume(axes)));
}

/// The same within each of a kernel's tiles.
inline Point task_in_tile(Evaluator& evaluator, Variables axes) {
  axes.insert(axes.begin(), evaluator.kernel.tiles.begin(), evaluator.kernel.tiles.end());
  return {task_among(evaluator.builder, axes)};
}

/// The position of a vector's lanes, or of one, with nothing else to be deduced from it for dynamic shapes.
inline Index opaque(Builder& builder, const Index& position, int lanes) {
  if (!builder.target().is_dynamic) return position;
  const Index vector = position / lanes;
  return builder.place(vector, vector.range().high + 1) * lanes + position % lanes;
}

/// Some consecutive positions of an axis.
struct Span {
  /// The piece of that `number`, where all but the last have `length` positions.
  Span(Builder& builder, const Index& number, std::int64_t length, std::int64_t axis_extent)
      : first(number * length),
        count(graph::min(builder.size(length), builder.size(axis_extent) - first)),
        extent(axis_extent) {}

  void for_each(Builder& builder, Builder::LoopBody visit) const {
    builder.loop(count, [&](const Index& step) { visit(builder.place(first + step, extent)); });
  }

  Index first;
  Index count;
  std::int64_t extent;
};

/// Takes the lanes' positions, and an index that is not negative in those that are in range.
using VectorVisitor = core::FunctionRef<void(const Index& position, const Index& room)>;

/// Visits the part of [0, extent) that does not fill a vector, if there is any.
inline void for_last_lanes(Builder& builder, const Index& extent, int lanes, VectorVisitor visit) {
  const Index room = builder.place(extent % lanes, lanes) - 1;
  builder.when(Mask().require_nonnegative(room), [&] { visit(extent - 1 - room + lane(lanes), room - lane(lanes)); });
}

/// Visits [0, extent) a vector at a time. The last, partial vector is outside the loop, so only it needs a mask.
inline void for_each_vector(Builder& builder, const Index& extent, int lanes, VectorVisitor visit) {
  builder.loop(extent / lanes, [&](const Index& vector) { visit(vector * lanes + lane(lanes), 0); });
  for_last_lanes(builder, extent, lanes, visit);
}

}  // namespace smelt::schedule
