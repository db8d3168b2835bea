// What gathers and scatters require of their positions.
#pragma once

#include "smelt/graph/indexing.hpp"
#include "smelt/graph/reindex.hpp"

namespace smelt::graph {

/// Positions in a type that holds `extent` too.
inline Value as_positions(Value positions, std::int64_t extent) {
  const DType dtype = positions.dtype();
  if (core::is_float(dtype) || dtype == DType::boolean) {
    core::fail("{}: the indices have the type {}, but must be integers", positions.caller(), dtype);
  }
  return cast(positions, dtype == DType::i64 || extent > INT32_MAX ? DType::i64 : DType::i32);
}

inline Value checked_positions(Value positions, std::int64_t extent, OutOfRange out_of_range) {
  const Value wide = as_positions(positions, extent);
  return out_of_range == OutOfRange::fault ? require(wide, is_within(wide, extent)) : wide;
}

/// The shape that `x` and `positions` broadcast to, with the extent of `positions` along `axis`.
inline Shape shape_of_picks(Value x, int axis, const Shape& positions) {
  require_whole_tensor(x);
  core::ensure(axis >= 0 && axis < x.rank(), "an axis is normalised before it reaches the graph");
  bool fits = positions.rank() == x.rank();
  std::vector<std::int64_t> extents = positions.extents();
  for (int other = 0; fits && other < x.rank(); ++other) {
    if (other == axis || x.shape()[other] == 1) continue;
    fits = extents[other] == 1 || extents[other] == x.shape()[other];
    extents[other] = x.shape()[other];
  }
  if (fits) return extents;
  core::fail("{}: the indices {} must have the rank of the input {}, and broadcast with it on all axes but {}",
             x.caller(), positions, x.shape(), axis);
}

}  // namespace smelt::graph
