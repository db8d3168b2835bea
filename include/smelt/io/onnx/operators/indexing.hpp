// Reading and writing at indices that are data. A negative index counts from the end.
#pragma once

#include "smelt/io/onnx/operators/common.hpp"

namespace smelt::io::onnx {

inline Value as_indices(Value indices) {
  if (indices.dtype() == DType::i64 || indices.dtype() == DType::i32) return cast(indices, DType::i64);
  core::fail("the indices are of {}, but must be of i32 or i64", indices.dtype());
}

inline Value from_start(Value indices, std::int64_t extent) {
  const Value wide = as_indices(indices);
  return where(wide < 0, wide + literal(wide.graph(), DType::i64, {0, extent}), wide);
}

/// `x` at the flattened `indices` along `axis`. Packed integers are picked as bytes, and so are never stored unpacked.
inline Value picked(const Datum& x, int axis, Value indices,
                    graph::OutOfRange out_of_range = graph::OutOfRange::fault) {
  const Value whole = x.as_tensor();
  const Value positions = along(indices, axis, whole.rank());
  if (!x.packed || axis == whole.rank() - 1) return gather(whole, axis, positions, out_of_range);
  return unpacked(gather(*x.packed, axis, positions, out_of_range), x.bits, whole.shape()[-1]);
}

inline Shape gathered_shape(Value x, int axis, Value indices) {
  return joined(joined(extents_of(x, 0, axis), indices.shape().extents()), extents_of(x, axis + 1));
}

inline Value gathered(const Call& call) {
  const Value x = call[0];
  const int axis = call.axis(x, 0);
  const Value indices = from_start(call[1], x.shape()[axis]);
  const Shape shape = gathered_shape(x, axis, indices);
  const std::optional<Numbers> known = call.builder.known(indices);
  if (!known) return reshape(picked(call.datum(0), axis, indices), shape);
  Integers picks;
  for (const core::Number& index : *known) {
    if (index.integer < 0 || index.integer >= x.shape()[axis]) {
      core::fail("an index is out of range for axis {} of {}", axis, x.shape());
    }
    picks.push_back(index.integer);
  }
  return reshape(take(call.builder, x, axis, picks), shape);
}

inline Value gathered_elements(const Call& call) {
  const int axis = call.axis(call[0], 0);
  return ops::Gather{axis}.lower(call[0], from_start(call[1], call[0].shape()[axis]));
}

/// The row-major position that each tuple of indices, along their last axis, has in the axes of `x` from `first` on.
inline Value flat_positions(Value indices, Value x, int first) {
  const std::int64_t length = indices.shape()[-1];
  if (first + length > x.rank()) {
    core::fail("the indices {} must end in an extent of at most {} for the input {}", indices.shape(), x.rank() - first,
               x.shape());
  }
  Value position = broadcast_to(literal(x.graph(), DType::i64, {}), extents_of(indices, 0, indices.rank() - 1));
  for (int axis = 0; axis < length; ++axis) {
    const std::int64_t extent = x.shape()[first + axis];
    const Value index = from_start(select(indices, -1, axis), extent);
    position = position * literal(x.graph(), DType::i64, {0, extent}) + require(index, is_within(index, extent));
  }
  return position;
}

inline Value gathered_slices(const Call& call) {
  const Value x = call[0];
  const Value indices = call.ranked(1, 1);
  const std::int64_t shared = call.integer("batch_dims", 0);
  const auto first = static_cast<int>(shared);
  if (shared < 0 || shared >= std::min(x.rank(), indices.rank()) ||
      extents_of(x, 0, first) != extents_of(indices, 0, first)) {
    core::fail("the input {} and the indices {} must share batch_dims={} axes", x.shape(), indices.shape(), shared);
  }
  const Value position = flat_positions(indices, x, first);
  const int rest = first + static_cast<int>(indices.shape()[-1]);
  const Value table = reshape(x, {volume_of(x, 0, first), volume_of(x, first, rest), volume_of(x, rest)});
  const Value slices = gather(table, 1, reshape(position, {table.shape()[0], volume_of(position, first), 1}));
  return reshape(slices, joined(position.shape().extents(), extents_of(x, rest)));
}

inline std::optional<ScatterReduction> scatter_reduction(const Call& call) {
  const std::string_view name = call.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (name == "none") return std::nullopt;
  // For booleans a sum is "or", and a product is "and".
  const bool is_boolean = call[0].dtype() == DType::boolean;
  if (name == "mean" && is_boolean) core::fail("booleans have no mean");
  if (name == "mean") return ScatterReduction::mean;
  if (name == "add") return is_boolean ? ScatterReduction::amax : ScatterReduction::sum;
  if (name == "mul") return is_boolean ? ScatterReduction::amin : ScatterReduction::prod;
  return name == "max" ? ScatterReduction::amax : ScatterReduction::amin;
}

inline Value scattered_elements(const Call& call) {
  const int axis = call.axis(call[0], 0);
  const Value updates = ops::require_shape(call.like_first(2), "input updates", call[1].shape());
  return ops::lower_scatter(call[0], axis, from_start(call[1], call[0].shape()[axis]), updates, scatter_reduction(call),
                            {});
}

inline Value scattered_slices(const Call& call) {
  const Value x = call[0];
  const Value position = flat_positions(call.ranked(1, 1), x, 0);
  const auto rest = static_cast<int>(call[1].shape()[-1]);
  ops::require_shape(call.like_first(2), "input updates", joined(position.shape().extents(), extents_of(x, rest)));
  const Shape rows{position.shape().numel(), volume_of(x, rest)};
  const Value table =
      ops::lower_scatter(reshape(x, {volume_of(x, 0, rest), rows[1]}), 0, broadcast_to(along(position, 0, 2), rows),
                         reshape(call[2], rows), scatter_reduction(call), {});
  return reshape(table, x.shape());
}

/// Each element of the cache finds its own update, so this is no scatter.
inline Value updated_cache(const Call& call) {
  const Value cache = call[0];
  const Value update = call.like_first(1);
  const int axis = call.axis(cache, -2);
  const std::int64_t room = cache.shape()[axis];
  if (axis == 0 || update.rank() != cache.rank() || update.shape()[axis] > room ||
      graph::with_extent(update.shape(), axis, room) != cache.shape()) {
    core::fail("the update {} must fit the cache {} along axis {}, which is not the batch's", update.shape(),
               cache.shape(), axis);
  }
  Value start = call.builder.integer(0);
  if (call.has(2))
    start = along(as_indices(ops::require_shape(call[2], "write_indices", {cache.shape()[0]})), 0, cache.rank());
  Value source = positions(cache, axis);
  if (call.choice("mode", {"linear", "circular"}) == "circular") {
    source = from_start((source - start) % call.builder.integer(room), room);
  } else {
    source = source - require(start, is_within(start, room - update.shape()[axis] + 1));
  }
  return where(is_within(source, update.shape()[axis]), gather(update, axis, source, graph::OutOfRange::zero), cache);
}

inline Value reversed_sequences(const Call& call) {
  const Value x = call.ranked(0, 2);
  const int time = call.integer("time_axis", 0) == 0 ? 0 : 1;
  if (call.integer("time_axis", 0) != time || call.integer("batch_axis", 1) != 1 - time) {
    core::fail("of time_axis and batch_axis, one must be 0 and the other 1");
  }
  const Value lengths =
      along(as_indices(ops::require_shape(call[1], "sequence_lens", {x.shape()[1 - time]})), 1 - time, x.rank());
  const Value step = positions(x, time);
  return gather(x, time, where(step < lengths, lengths - 1 - step, step));
}

inline constexpr Operator indexing_operators[] = {
    {"Gather", 2, Takes::anything, "axis", gathered},
    {"GatherElements", 2, Takes::anything, "axis", gathered_elements},
    {"GatherND", 2, Takes::anything, "batch_dims", gathered_slices},
    {"Scatter", 3, Takes::anything, "axis", scattered_elements},
    {"ScatterElements", 3, Takes::anything, "axis reduction", scattered_elements},
    {"ScatterND", 3, Takes::anything, "reduction", scattered_slices},
    {"TensorScatter", 3, Takes::anything, "axis mode", updated_cache},
    {"ReverseSequence", 2, Takes::anything, "batch_axis time_axis", reversed_sequences},
};

}  // namespace smelt::io::onnx
