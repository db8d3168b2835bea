#pragma once

#include "smelt/graph/loop.hpp"
#include "smelt/ops/checks.hpp"
#include "smelt/ops/indexing.hpp"
#include "smelt/ops/positions.hpp"

namespace smelt::ops {

/// The corner of `x` that has `shape`, filled up where `x` is smaller.
inline Value corner_of(Value x, const Shape& shape, core::Number fill = {}) {
  const graph::Variables axes = graph::axes_of(shape);
  return reindex(x, shape, {axes.begin(), axes.end()}, fill);
}

/// `index` must be no larger than `x`, on any axis but `except`.
inline void require_covered(Value index, Value x, const char* role, int except) {
  bool is_covered = index.rank() == x.rank();
  for (int axis = 0; is_covered && axis < x.rank(); ++axis) {
    is_covered = axis == except || index.shape()[axis] <= x.shape()[axis];
  }
  if (is_covered) return;
  core::fail("{}: the index {} must have the rank of the {} {}, and be no larger{}", x.caller(), index.shape(), role,
             x.shape(), except < 0 ? "" : core::format(" except on axis {}", except));
}

/// A list of indices, laid along one axis of `x`.
inline Value as_list_along(Value index, Value x, int axis) {
  if (index.rank() > 1) core::fail("{}: the index {} must have at most one axis", x.caller(), index.shape());
  return graph::reshape(index, graph::with_extent(std::vector<std::int64_t>(x.rank(), 1), axis, index.shape().numel()));
}

/// 0, 1, ..., count - 1.
inline Value counting(graph::Graph& graph, std::int64_t count) {
  return broadcast_to(positions_along(graph, {count}, 0), {count});
}

SMELT_INLINE Value Gather::lower(Value x, Value index) const {
  const int along = core::normalize_axis(name, axis, x.rank());
  require_covered(index, x, "input", along);
  return graph::gather(corner_of(x, graph::with_extent(index.shape(), along, x.shape()[along])), along, index);
}

SMELT_INLINE Value TakeAlongDim::lower(Value x, Value indices) const {
  const int along = core::normalize_axis(name, axis, x.rank());
  const Value wide = graph::cast(indices, DType::i64);
  return graph::gather(x, along, graph::where(wide < 0, wide + static_cast<double>(x.shape()[along]), wide));
}

SMELT_INLINE Value IndexSelect::lower(Value x, Value index) const {
  const int along = core::normalize_axis(name, axis, x.rank());
  return graph::gather(x, along, as_list_along(index, x, along));
}

/// Scatters at an index that may cover only a corner of `x`.
inline Value scatter_corner(Value x, int axis, Value index, Value source, std::optional<MapOp> combine) {
  const Shape whole = graph::with_extent(x.shape(), axis, index.shape()[axis]);
  const Value values = source.rank() == 0 ? broadcast_to(source, whole) : corner_of(source, whole);
  if (index.shape() == whole) return graph::scatter(x, axis, index, values, combine);
  const Value checked = checked_below(index, x.shape()[axis]);
  return graph::scatter(x, axis, corner_of(checked, whole, {0, -1}), values, combine, graph::OutOfRange::zero);
}

SMELT_INLINE Value lower_scatter(Value x, std::int64_t axis, Value index, Value source,
                                 std::optional<ScatterReduction> reduction, const ScatterOptions& options) {
  const int along = core::normalize_axis(x.caller(), axis, x.rank());
  if (index.shape().numel() == 0) return x;
  require_covered(index, x, "input", along);
  if (source.rank() > 0) require_covered(index, source, "source", -1);
  if (!reduction) return scatter_corner(x, along, index, source, {});

  constexpr MapOp folds[] = {MapOp::add, MapOp::multiply, MapOp::add, MapOp::maximum, MapOp::minimum};
  const MapOp op = folds[static_cast<int>(*reduction)];
  const Value wide = widen(x);
  const Value identity = literal(x.graph(), wide.dtype(), identity_of(op, wide.dtype()));
  const Value start = options.include_self ? wide : scatter_corner(wide, along, index, identity, {});
  const Value total = scatter_corner(start, along, index, widen(source), op);
  if (reduction != ScatterReduction::mean) return graph::cast(total, x.dtype());

  const Value one = literal(x.graph(), DType::i64, {0, 1});
  const Value own = broadcast_to(one.literal(options.include_self ? 1 : 0), x.shape());
  const Value count = graph::maximum(scatter_corner(own, along, index, one, MapOp::add), 1);
  if (core::is_float(x.dtype())) return graph::cast(total / graph::cast(count, wide.dtype()), x.dtype());
  const Value sum = graph::cast(total, DType::i64);
  return graph::cast(sum / count - graph::cast(sum % count < 0, DType::i64), x.dtype());
}

SMELT_INLINE Value lower_index_update(Value x, std::int64_t axis, Value index, Value source,
                                      std::optional<MapOp> combine) {
  const int along = core::normalize_axis(x.caller(), axis, x.rank());
  const Value list = as_list_along(index, x, along);
  const Shape expected = graph::with_extent(x.shape(), along, index.shape().numel());
  if (source.shape() != expected) {
    core::fail("{}: the source has the shape {}, but the input {} and the index {} need {}", x.caller(), source.shape(),
               x.shape(), index.shape(), expected);
  }
  return graph::scatter(x, along, list, source, combine);
}

SMELT_INLINE Value Embedding::lower(Value weight, Value indices) const {
  if (weight.rank() != 2) core::fail("embedding: the weight {} must be [rows, features]", weight.shape());
  const std::int64_t rows = weight.shape()[0];
  const std::int64_t padding = options.padding_idx.value_or(0);
  if (options.padding_idx && (padding < -rows || padding >= rows)) {
    core::fail("embedding: padding_idx={} is not a row of the weight {}", padding, weight.shape());
  }
  const Value column = graph::reshape(indices, {indices.shape().numel(), 1});
  Value picked = graph::gather(weight, 0, column);
  if (options.padding_idx) {
    const auto row = static_cast<double>(padding < 0 ? padding + rows : padding);
    const Value zeroed = graph::where(map(MapOp::equal, graph::cast(column, DType::i64), row), 0, picked);
    picked = options.zero_padding ? zeroed : differentiated_as(picked, zeroed);
  }
  std::vector<std::int64_t> extents = indices.shape().extents();
  extents.push_back(weight.shape()[1]);
  return graph::reshape(picked, extents);
}

SMELT_INLINE Value OneHot::lower(Value x) const {
  const Value checked = checked_below(x, positive(name, "num_classes", classes));
  return graph::cast(map(MapOp::equal, graph::unsqueeze(checked, -1), counting(x.graph(), classes)), DType::i64);
}

SMELT_INLINE Value SequenceMask::lower(Value lengths) const {
  not_negative(name, "max_length", longest);
  return counting(lengths.graph(), longest) < graph::unsqueeze(graph::cast(lengths, DType::i64), -1);
}

SMELT_INLINE Value GatherTree::lower(Value ids, Value parents) {
  if (ids.rank() != 3 || parents.shape() != ids.shape()) {
    core::fail("gather_tree: the ids {} and the parents {} must both be [time, batch, beams]", ids.shape(),
               parents.shape());
  }
  const Shape shape{ids.shape()[1], ids.shape()[2]};
  graph::LoopBuilder loop(ids.graph(), ids.shape()[0], true);
  const Value beams = loop.carry(broadcast_to(positions_along(ids.graph(), shape, 1), shape));
  const Value earlier = graph::cast(gather(loop.element(parents), 1, beams), DType::i64);
  return loop.finish({earlier}, {gather(loop.element(ids), 1, beams)}).stacked[0];
}

}  // namespace smelt::ops
