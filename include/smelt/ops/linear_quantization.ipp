#pragma once

#include "smelt/graph/reindex.hpp"
#include "smelt/ops/checks.hpp"
#include "smelt/ops/formulas.hpp"
#include "smelt/ops/linear_quantization.hpp"

namespace smelt::ops {

SMELT_INLINE Value spread_over(Value x, Value parameter, const QuantizeOptions& options) {
  constexpr const char* role = "scale or zero point";
  at_least(x, "block_size", options.block_size, 0);
  if (parameter.shape().numel() == 1) return graph::reshape(parameter, {});
  if (!options.axis) {
    core::fail("{}: the {} {} is not one number, so the option axis must say what it lies along", x.caller(), role,
               parameter.shape());
  }
  const int axis = core::normalize_axis(x.caller(), *options.axis, x.rank());
  const std::int64_t extent = x.shape()[axis];
  if (options.block_size == 0) return per_channel(parameter, role, extent, x.rank() - 1 - axis);
  const std::int64_t blocks = core::ceil_div(extent, options.block_size);
  require_shape(parameter, role, graph::with_extent(x.shape(), axis, blocks));
  graph::Indices indices = graph::own_axes(x.shape());
  indices[axis] = indices[axis] / options.block_size;
  return graph::reindex(parameter, x.shape(), indices);
}

inline Value unsaturated_levels(Value steps, std::optional<Value> zero_point) {
  const Value whole = map(MapOp::round, steps);
  return zero_point ? whole + graph::cast(*zero_point, steps.dtype()) : whole;
}

SMELT_INLINE Value quantize_steps(DType dtype, Value steps, std::optional<Value> zero_point) {
  return graph::cast(unsaturated_levels(steps, zero_point), dtype);
}

SMELT_INLINE Value dequantize_levels(Value levels, Value scale, std::optional<Value> zero_point) {
  const DType wide = core::arithmetic_type(scale.dtype());
  const Value steps = graph::cast(levels, wide);
  return (zero_point ? steps - graph::cast(*zero_point, wide) : steps) * widen(scale);
}

SMELT_INLINE Value fake_quantize_value(DType dtype, Value x, Value scale, std::optional<Value> zero_point) {
  const Value step = graph::cast(scale, core::arithmetic_type(x.dtype()));
  const Value levels = quantize_steps(dtype, widen(x) / step, zero_point);
  const Value fits =
      map(MapOp::equal, graph::cast(levels, step.dtype()), unsaturated_levels(widen(x) / step, zero_point));
  return graph::cast(differentiated_as(dequantize_levels(levels, step, zero_point), graph::where(fits, widen(x), 0)),
                     x.dtype());
}

SMELT_INLINE Value extreme_for(MapOp op, Value x, std::optional<std::int64_t> axis) {
  core::Vector<int> others = axes_from(x, 0);
  if (axis) core::erase(others, core::normalize_axis(x.caller(), *axis, x.rank()));
  const Value extreme = without_axes(reduce(op, graph::cast(x, DType::f32), others), others);
  // Stored side by side, a whole tensor's least and greatest come from one pass over it.
  return axis ? extreme : graph::materialize(extreme);
}

SMELT_INLINE Calibrated calibrate(DType dtype, Value low, Value high, bool symmetric) {
  low = graph::minimum(low, 0);
  high = graph::maximum(high, 0);
  const Value scale =
      graph::where(map(MapOp::equal, high, low), 1, symmetric ? graph::maximum(-low, high) / 127 : (high - low) / 255);
  const bool is_signed = dtype == DType::i8;
  if (!symmetric) return {scale, quantize_steps(dtype, is_signed ? -128 - low / scale : -low / scale, std::nullopt)};
  if (is_signed) return {scale, std::nullopt};
  return {scale, graph::broadcast_to(literal(low.graph(), dtype, {0, 128}), scale.shape())};
}

}  // namespace smelt::ops
