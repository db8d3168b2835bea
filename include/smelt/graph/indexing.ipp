#pragma once

#include "smelt/graph/indexing.hpp"
#include "smelt/graph/picks.hpp"
#include "smelt/graph/reindex.hpp"

namespace smelt::graph {

SMELT_INLINE Value is_within(Value positions, std::int64_t extent) {
  const Value wide = as_positions(positions, extent);
  return (wide > -1) & (wide < literal(wide.graph(), wide.dtype(), {0, extent}));
}

SMELT_INLINE Value require(Value x, Value condition) {
  require_whole_tensor(x);
  core::ensure(condition.dtype() == DType::boolean, "a requirement is a boolean");
  if (x.shape().numel() == 0) return x;
  if (!core::broadcasts_to(condition.shape(), x.shape())) {
    condition = reshape(reduce(MapOp::minimum, condition, axes_from(condition, 0)), {});
  }
  return {x.graph(), x.graph().add({.primitive = Primitive::check,
                                    .dtype = x.dtype(),
                                    .shape = x.shape(),
                                    .operands = {x.id(), condition.id()}})};
}

/// Gathers from `x` at `indices`. Views and casts are seen through, so that a table is not copied for a few rows. A
/// long chain of them is cut and stored, which bounds this recursion and the indices.
inline Value gather_at(Value x, const Indices& indices, Value positions, const Shape& shape, std::int64_t extent,
                       int depth = 0) {
  constexpr int deepest = 64;
  Graph& graph = x.graph();
  const Node& source = graph[x.id()];
  const bool sees_through = depth < deepest && complexity_of(indices) < most_index_atoms;
  if (sees_through && source.primitive == Primitive::map && source.op == MapOp::cast) {
    return cast(gather_at({graph, source.operands[0]}, indices, positions, shape, extent, depth + 1), source.dtype);
  }
  if (sees_through && source.primitive == Primitive::reindex && source.mask.always()) {
    return gather_at({graph, source.operands[0]}, substituted(source.indices, Bindings(indices)), positions, shape,
                     extent, depth + 1);
  }
  return {graph, graph.add({.primitive = Primitive::gather,
                            .dtype = x.dtype(),
                            .shape = shape,
                            .operands = {x.id(), positions.id()},
                            .number = {0, extent},
                            .indices = indices})};
}

SMELT_INLINE Value gather(Value x, int axis, Value positions, OutOfRange out_of_range) {
  require_whole_tensor(positions);
  const Shape shape = shape_of_picks(x, axis, positions.shape());
  const std::int64_t extent = x.shape()[axis];
  const Value checked = checked_positions(positions, extent, out_of_range);
  if (shape.numel() == 0) return in_place_of(broadcast_to(x.literal(0), shape), {x, positions});
  // Every position in an empty axis is out of range, but must still be checked.
  if (extent == 0) return broadcast_to(where(checked < 0, x.literal(0), 0), shape);
  Indices indices = own_axes(x.shape());
  indices[axis] = picked(extent);
  return gather_at(x, indices, checked, shape, extent);
}

SMELT_INLINE Value random_uniform(Value seed, const Shape& shape, int stream) {
  if (seed.dtype() != DType::i64 || seed.shape().numel() != 1) {
    core::fail("{}: the seed must be a single i64, but is {} {}", seed.caller(), seed.dtype(), seed.shape());
  }
  return random_uniform_by_seed(reshape(seed, {}), shape, stream);
}

SMELT_INLINE Value random_uniform_by_seed(Value seeds, const Shape& shape, int stream) {
  Graph& graph = seeds.graph();
  Variables shared = axes_of(shape);
  core::erase_if(shared, [&](Variable axis) {
    const int back = shape.rank() - axis.id;
    return back <= seeds.rank() && seeds.shape()[-back] > 1;
  });
  if (shape.numel() == 0) return broadcast_to(literal(graph, DType::f32, {}), shape);
  return {graph, graph.add({.primitive = Primitive::random,
                            .shape = shape,
                            .operands = {seeds.id()},
                            .stream = stream,
                            .indices = Indices(1, flatten(shared))})};
}

SMELT_INLINE Value arg_reduce(MapOp op, Value x, int axis) {
  const std::int64_t extent = x.shape()[axis];
  if (extent == 0) core::fail("{}: axis {} of {} has no elements to choose from", x.caller(), axis, x.shape());
  Value is_extreme = map(MapOp::equal, x, reduce(op, x, {axis}));
  if (core::is_float(x.dtype())) is_extreme = is_extreme | map(MapOp::not_equal, x, x);
  const Value position =
      cast(iota(x.graph(), x.shape(), Variable{axis, extent}), extent > INT32_MAX ? DType::i64 : DType::i32);
  return cast(reduce(MapOp::minimum, where(is_extreme, position, static_cast<double>(extent - 1)), {axis}), DType::i64);
}

}  // namespace smelt::graph
