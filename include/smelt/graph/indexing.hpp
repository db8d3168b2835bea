// The operations whose accesses depend on data, and random numbers. An `axis` is in [0, rank).
#pragma once

#include "smelt/graph/bits.hpp"
#include "smelt/graph/value.hpp"

namespace smelt::graph {

/// A position out of range never reaches memory. It may also raise the index fault: an error that names the operator,
/// thrown by the evaluation on a CPU, and by a read of its results on a GPU.
enum class OutOfRange : std::uint8_t { fault, zero };

/// result[i, k, j] = x[i, positions[i, k, j], j], or zero. The integer `positions` has the rank of `x`, and the axes
/// other than `axis` broadcast. Views and casts of a tensor are read in place; any other `x` is stored first.
Value gather(Value x, int axis, Value positions, OutOfRange out_of_range = OutOfRange::fault);

/// `x`. Computing an element of it where `condition` is false raises the index fault, even if a `where` then drops it.
Value require(Value x, Value condition);

/// Whether integer `positions` are in [0, extent).
Value is_within(Value positions, std::int64_t extent);

/// `base` after result[i, positions[i, k, j], j] = values[i, k, j] for each k in turn. With `combine` (add, multiply,
/// minimum or maximum) a value is folded into the element instead. All have one rank; `positions` and `values`
/// broadcast to each other, and to `base` but for `axis`. With `OutOfRange::zero` a bad position is just skipped.
Value scatter(Value base, int axis, Value positions, Value values, std::optional<MapOp> combine = std::nullopt,
              OutOfRange out_of_range = OutOfRange::fault);

/// An f32 in [0, 1) for each element: a pure function of the i64 `seed`, the `stream` and the row-major position p.
/// It is the top 24 bits of word p % 4 of Philox, under the key `seed` at the counter (p / 4 in two words, stream, 1).
Value random_uniform(Value seed, const Shape& shape, int stream = 0);
/// The same with `seeds` that broadcast to `shape`. A position counts only the elements that share a seed.
Value random_uniform_by_seed(Value seeds, const Shape& shape, int stream = 0);

/// The first position of the minimum or the maximum, as an i64. A NaN counts as both. The axis stays, with extent 1.
Value arg_reduce(MapOp op, Value x, int axis);

/// Each element folded with all before it along `axis`, by add, multiply, minimum or maximum.
Value scan(MapOp op, Value x, int axis);

/// The i64 positions that sort `x` along `axis`, or the first `count` of them, which takes less work. Equal elements
/// keep their order, and NaN is the largest.
Value argsort(Value x, int axis, bool descending, std::optional<std::int64_t> count = std::nullopt);

}  // namespace smelt::graph

#ifndef SMELT_COMPILED
#include "smelt/graph/indexing.ipp"
#include "smelt/graph/scan.ipp"
#include "smelt/graph/scatter.ipp"
#include "smelt/graph/sort.ipp"
#endif
