// Steps that several families of operators share.
#pragma once

#include "smelt/io/onnx/operator.hpp"
#include "smelt/ops/checks.hpp"
#include "smelt/ops/formulas.hpp"
#include "smelt/ops/windows.hpp"

namespace smelt::io::onnx {

inline Value equal(const graph::Argument& a, const graph::Argument& b) { return map(MapOp::equal, a, b); }
inline Value magnitude(Value x) { return map(MapOp::abs, x); }

/// The type in which a formula for floats takes `x`.
inline Value as_real(Value x) { return core::is_float(x.dtype()) ? widen(x) : cast(x, DType::f64); }

inline Value slice(Value x, std::int64_t axis, std::int64_t start, std::int64_t stop) {
  return ops::Slice{axis, {start, stop}}.lower(x);
}
inline Value select(Value x, std::int64_t axis, std::int64_t position) { return ops::Select{axis, position}.lower(x); }
inline Value permute(Value x, const Integers& order) { return ops::Permute{order}.lower(x); }
inline Value transpose(Value x, std::int64_t first, std::int64_t second) {
  return ops::Transpose{first, second}.lower(x);
}
inline Value flip(Value x, std::int64_t axis) { return ops::Flip{axis}.lower(x); }
inline Value concat(const Values& parts, std::int64_t axis) { return ops::Concat{axis}.lower(parts); }
inline Value stack(const Values& parts, std::int64_t axis) { return ops::Stack{axis}.lower(parts); }

inline Value move_axis(Value x, int from, int to) {
  Integers order;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != from) order.push_back(axis);
  }
  order.insert(order.begin() + to, from);
  return permute(x, order);
}

/// The extents of the axes from `first` up to `end`.
inline Integers extents_of(Value x, int first, int end = max_rank) {
  return {x.shape().begin() + first, x.shape().begin() + std::min(end, x.rank())};
}

inline std::int64_t volume_of(Value x, int first, int end = max_rank) {
  return Shape(extents_of(x, first, end)).numel();
}

inline Integers joined(Integers first, const Integers& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The elements of `list`, laid along one of `rank` axes.
inline Value along(Value list, int axis, int rank) {
  return reshape(list, graph::with_extent(Integers(rank, 1), axis, list.shape().numel()));
}

/// 0, 1, ..., count - 1.
inline Value counting(graph::Graph& graph, std::int64_t count) {
  return broadcast_to(iota(graph, {count}, graph::Variable{0, count}), {count});
}

/// The position along `axis` of `x`, with the rank of `x`.
inline Value positions(Value x, int axis) { return along(counting(x.graph(), x.shape()[axis]), axis, x.rank()); }

/// Adds elements around `axis`, or takes them away where a width is negative.
inline Value pad_axis(Value x, int axis, std::int64_t before, std::int64_t after, const PadOptions& options = {}) {
  return ops::Pad{joined(Integers(2 * (x.rank() - 1 - axis), 0), {before, after}), options}.lower(x);
}

/// `x` at known positions along `axis`. Where they advance evenly, alone or in runs, that is a view.
inline Value take(Builder& builder, Value x, int axis, const Integers& picks) {
  const std::int64_t count = std::ssize(picks);
  if (count == 0) return slice(x, axis, 0, 0);
  std::int64_t run = 1;
  while (run < count && picks[run] == picks[0]) ++run;
  const std::int64_t step = run < count ? picks[run] - picks[0] : 0;
  for (std::int64_t i = 0; i < count; ++i) {
    if (picks[i] != picks[0] + i / run * step) return gather(x, axis, along(builder.integers(picks), axis, x.rank()));
  }
  const Shape shape = graph::with_extent(x.shape(), axis, count);
  const graph::Variables axes = graph::axes_of(shape);
  graph::Indices indices(axes.begin(), axes.end());
  indices[axis] = indices[axis] / run * step + picks[0];
  return reindex(x, shape, indices);
}

/// Throws unless a list has `count` values.
template <class T>
std::vector<T> counted(std::vector<T> values, std::string_view name, std::int64_t count) {
  if (std::ssize(values) != count) core::fail("{} has {} values, but needs {}", name, values.size(), count);
  return values;
}

/// An attribute with `count` values from `least` to 2^31 - 1. They are all `least` if it is absent.
inline Integers per_axis(const Call& call, const char* name, int count, std::int64_t least) {
  const Integers values = call.has(name) ? counted(call.integers(name), name, count) : Integers(count, least);
  for (const std::int64_t value : values) ops::at_least(call[0], name, value, least);
  return values;
}

/// The axes in the attribute or the input `axes`, or else all.
inline core::Vector<int> chosen_axes(const Call& call, int input = Operator::many) {
  if (!call.has("axes") && !call.has(input)) return axes_from(call[0], 0);
  return core::normalize_axes(call[0].caller(), call.list("axes", input), call[0].rank());
}

/// For the operators that have Smelt's meaning as they are.
template <class Op>
Value lowered(const Call& call) {
  return Op{}.lower(call[0]);
}

template <MapOp op>
Value unary(const Call& call) {
  return map(op, call[0]);
}

/// A formula that is computed in f32 for a narrow float.
template <Value (*formula)(Value)>
Value widened(const Call& call) {
  return cast(formula(widen(call[0])), call[0].dtype());
}

}  // namespace smelt::io::onnx
