// Reductions, running totals and the places of extremes.
#pragma once

#include "smelt/io/onnx/operators/common.hpp"

namespace smelt::io::onnx {

using AxisList = core::Vector<int>;

template <MapOp op>
Value folded_by(Value x, const AxisList& axes) {
  return reduce(op, x, axes);
}

inline Value reduced_mean(Value x, const AxisList& axes) {
  return mean(core::is_float(x.dtype()) ? widen(x) : cast(x, DType::i64), axes);
}
inline Value reduced_l1(Value x, const AxisList& axes) { return ops::sum_of_powers(widen(x), 1, axes); }
inline Value reduced_squares(Value x, const AxisList& axes) { return ops::sum_of_powers(widen(x), 2, axes); }
inline Value reduced_l2(Value x, const AxisList& axes) { return ops::p_norm(as_real(x), 2, axes); }
inline Value reduced_log_sum(Value x, const AxisList& axes) { return log(sum(as_real(x), axes)); }
inline Value reduced_log_sum_exp(Value x, const AxisList& axes) {
  return ops::Logsumexp{Integers(axes.begin(), axes.end()), true}.lower(as_real(x));
}

template <Value (*fold)(Value, const AxisList&)>
Value reduction(const Call& call) {
  const Value x = call[0];
  AxisList axes = core::normalize_axes(x.caller(), call.list("axes", 1), x.rank());
  if (axes.empty() && !call.flag("noop_with_empty_axes")) axes = axes_from(x, 0);
  const Value kept = carried_as(fold(x, axes), x.dtype());
  return call.flag("keepdims", true) ? kept : ops::without_axes(kept, axes);
}

template <MapOp op>
Value place_of_extreme(const Call& call) {
  const Value x = call[0];
  const int axis = call.axis(x, 0);
  const Value place = call.flag("select_last_index")
                          ? call.builder.integer(x.shape()[axis] - 1) - arg_reduce(op, flip(x, axis), axis)
                          : arg_reduce(op, x, axis);
  return call.flag("keepdims", true) ? place : squeeze(place, axis);
}

template <MapOp op>
Value running(const Call& call) {
  const int axis = core::normalize_axis(call[0].caller(), call.read_integer(1), call[0].rank());
  const auto oriented = [&](Value x) { return call.flag("reverse") ? flip(x, axis) : x; };
  Value x = oriented(call[0]);
  if (call.flag("exclusive")) x = pad_axis(x, axis, 1, -1, {.value = op == MapOp::add ? 0.0 : 1.0});
  return oriented(cast(ops::lower_scan(op, x, axis), x.dtype()));
}

/// Each round doubles the run that an element has summed.
inline Value running_log_sum_exp(const Call& call) {
  Value y = widen(call[0]);
  const int axis = call.axis(y, 0);
  for (std::int64_t run = 1; run < y.shape()[axis]; run *= 2) {
    const Value earlier = pad_axis(y, axis, run, -run, {.value = -HUGE_VAL});
    const Value lead = where(equal(y, earlier) & equal(magnitude(y), HUGE_VAL), 0, y - earlier);
    const auto shares = [&](Value dy) { return Values{dy * ops::logistic(lead), dy * ops::logistic(-lead)}; };
    y = with_gradient(maximum(y, earlier) + map(MapOp::log1p, exp(-magnitude(lead))), {y, earlier}, shares);
  }
  return cast(y, call[0].dtype());
}

/// They are always sorted, which `sorted` = 0 allows.
inline Data top_k(const Call& call) {
  const std::int64_t count = call.has(1) ? call.read_integer(1) : call.integer("k");
  const auto part = [&](bool gives_indices) {
    return ops::lower_sort(call[0], call.axis(call[0], -1), call.flag("largest", true), count, gives_indices);
  };
  return {part(false), part(true)};
}

inline constexpr std::string_view reduction_attributes = "axes keepdims noop_with_empty_axes";

inline constexpr Operator reduction_operators[] = {
    {"ReduceSum", 2, Takes::numbers, reduction_attributes, reduction<folded_by<MapOp::add>>},
    {"ReduceProd", 2, Takes::numbers, reduction_attributes, reduction<folded_by<MapOp::multiply>>},
    {"ReduceMax", 2, Takes::anything, reduction_attributes, reduction<folded_by<MapOp::maximum>>},
    {"ReduceMin", 2, Takes::anything, reduction_attributes, reduction<folded_by<MapOp::minimum>>},
    {"ReduceMean", 2, Takes::numbers, reduction_attributes, reduction<reduced_mean>},
    {"ReduceL1", 2, Takes::numbers, reduction_attributes, reduction<reduced_l1>},
    {"ReduceL2", 2, Takes::numbers, reduction_attributes, reduction<reduced_l2>},
    {"ReduceSumSquare", 2, Takes::numbers, reduction_attributes, reduction<reduced_squares>},
    {"ReduceLogSum", 2, Takes::numbers, reduction_attributes, reduction<reduced_log_sum>},
    {"ReduceLogSumExp", 2, Takes::numbers, reduction_attributes, reduction<reduced_log_sum_exp>},
    {"ArgMax", 1, Takes::numbers, "axis keepdims select_last_index", place_of_extreme<MapOp::maximum>},
    {"ArgMin", 1, Takes::numbers, "axis keepdims select_last_index", place_of_extreme<MapOp::minimum>},
    {"CumSum", 2, Takes::numbers, "exclusive reverse", running<MapOp::add>},
    {"CumProd", 2, Takes::numbers, "exclusive reverse", running<MapOp::multiply>},
    {"LogCumSumExp", 1, Takes::floats, "axis", running_log_sum_exp},
    {"TopK", 2, Takes::numbers, "axis k largest sorted", top_k},
};

}  // namespace smelt::io::onnx
