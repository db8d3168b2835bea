// Scatters. An element takes its updates one by one, so a sum that may be long is taken in f64.
#pragma once

#include "smelt/graph/indexing.hpp"
#include "smelt/graph/picks.hpp"
#include "smelt/graph/reindex.hpp"

namespace smelt::graph {

/// The positions have been checked, and one that is out of range is skipped.
inline Value add_scatter(Value base, int axis, Value positions, Value updates, MapOp op) {
  return {base.graph(), base.graph().add({.primitive = Primitive::scatter,
                                          .dtype = base.dtype(),
                                          .shape = base.shape(),
                                          .operands = {base.id(), positions.id(), updates.id()},
                                          .op = op,
                                          .axis = axis})};
}

inline Value scatter_in(DType wide, Value base, int axis, Value positions, Value updates, MapOp op) {
  return cast(add_scatter(cast(base, wide), axis, positions, cast(updates, wide), op), base.dtype());
}

/// The updates, with those of each element summed into the last of them and the others zero. That takes memory for the
/// updates alone, and not for a base such as an embedding's table.
inline Value merge_updates(int axis, std::int64_t extent, Value positions, Value updates) {
  Graph& graph = updates.graph();
  const std::int64_t count = updates.shape()[axis];
  const Shape lines = with_extent(positions.shape(), axis, count);
  const Value turns = broadcast_to(iota(graph, lines, Index(Variable{axis, count}) + 1), lines);
  const Value none = broadcast_to(turns.literal(0), with_extent(lines, axis, extent));
  const Value last_turns = add_scatter(none, axis, positions, turns, MapOp::select);
  const Value owners = gather(last_turns, axis, positions, OutOfRange::zero) - 1;
  return scatter_in(DType::f64, broadcast_to(updates.literal(0), updates.shape()), axis, owners, updates, MapOp::add);
}

SMELT_INLINE Value scatter(Value base, int axis, Value positions, Value values, std::optional<MapOp> combine,
                           OutOfRange out_of_range) {
  require_whole_tensor(positions);
  require_whole_tensor(values);
  core::ensure(base.dtype() == values.dtype(), "a scatter's values have the type of its base");
  const Shape updates =
      shape_of_picks(base, axis, core::broadcast_shapes(base.caller(), positions.shape(), values.shape()));
  if (with_extent(updates, axis, base.shape()[axis]) != base.shape()) {
    core::fail("{}: the indices {} and the values {} must broadcast to the input {} on all axes but {}", base.caller(),
               positions.shape(), values.shape(), base.shape(), axis);
  }
  const Value checked = checked_positions(positions, base.shape()[axis], out_of_range);
  if (updates.numel() == 0) return in_place_of(base, {positions, values});
  if (base.shape()[axis] == 0) {
    if (out_of_range == OutOfRange::zero) return base;
    core::fail("{}: every index is out of range for axis {} of {}", base.caller(), axis, base.shape());
  }
  const MapOp op = combine.value_or(MapOp::select);
  const Value all = broadcast_to(values, updates);
  const DType wide = op == MapOp::add || op == MapOp::multiply ? core::arithmetic_type(base.dtype()) : base.dtype();
  if (op != MapOp::add || wide != DType::f32 || updates[axis] <= longest_f32_chain) {
    return scatter_in(wide, base, axis, checked, all, op);
  }
  if (base.shape()[axis] <= 2 * updates[axis]) return scatter_in(DType::f64, base, axis, checked, all, op);
  return scatter_in(wide, base, axis, checked, merge_updates(axis, base.shape()[axis], checked, widen(all)), op);
}

}  // namespace smelt::graph
