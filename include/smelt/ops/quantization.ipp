#pragma once

#include "smelt/graph/reindex.hpp"
#include "smelt/ops/checks.hpp"
#include "smelt/ops/formulas.hpp"
#include "smelt/ops/linear.hpp"
#include "smelt/ops/quantization.hpp"

namespace smelt::ops {

/// How many scales each row of a weight has.
inline std::int64_t scales_a_row(Value weight, const QuantizationOptions& options) {
  if (options.bits != 8 && options.bits != 4)
    core::fail("{}: bits is {}, but must be 8 or 4", weight.caller(), options.bits);
  if (weight.rank() != 2) core::fail("{}: the weight {} must have two axes", weight.caller(), weight.shape());
  if (options.group_size == -1) return 1;
  if (options.group_size < 1 || weight.shape()[1] % options.group_size != 0) {
    core::fail("{}: group_size={} must be -1, or divide the {} columns of the weight {}", weight.caller(),
               options.group_size, weight.shape()[1], weight.shape());
  }
  return weight.shape()[1] / options.group_size;
}

inline double largest_level(int bits) { return bits == 8 ? 127 : 7; }

/// The nearest level, ties away from zero. A step of 0 belongs to zeros alone.
inline Value level_of(Value x, Value step, int bits) {
  const Value exact = x / graph::where(map(MapOp::equal, step, 0), 1, step);
  const Value whole = map(MapOp::trunc, exact);
  return graph::clamp(whole + map(MapOp::trunc, 2 * (exact - whole)), -largest_level(bits), largest_level(bits));
}

/// The scale of each element of a weight [out, in].
inline Value scale_by_element(Value scale, std::int64_t in, const QuantizationOptions& options) {
  if (options.group_size == -1) return graph::unsqueeze(widen(scale), 1);
  const Shape shape{scale.shape()[1], in};
  const graph::Variables axes = graph::axes_of(shape);
  return widen(graph::reindex(scale, shape, {axes[1] / options.group_size, axes[0]}));
}

/// The integers [out, in] in a quantised weight, as floats of `dtype`.
inline Value levels_in(Value weight, Value scale, DType dtype, const QuantizationOptions& options) {
  const std::int64_t groups = scales_a_row(weight, options);
  const std::int64_t out = scale.rank() > 0 ? scale.shape()[-1] : 0;
  if (scale.shape() != (options.group_size == -1 ? Shape{out} : Shape{groups, out}) ||
      weight.shape()[0] != core::ceil_div(out * options.bits, 8)) {
    core::fail("{}: the weight {} and the scale {} do not belong together with bits={} and group_size={}",
               weight.caller(), weight.shape(), scale.shape(), options.bits, options.group_size);
  }
  if (options.bits == 8) return graph::cast(weight, dtype);
  // One shift takes a row's four bits to the top of a word, from where another brings them down with their sign.
  const Shape shape{out, weight.shape()[1]};
  const graph::Variables axes = graph::axes_of(shape);
  const Value shift = graph::cast(graph::iota(weight.graph(), shape, 28 - axes[0] % 2 * 4), DType::i32);
  const Value bytes = graph::cast(graph::reindex(weight, shape, {axes[0] / 2, axes[1]}), DType::i32);
  return graph::cast(bytes << shift >> 28, dtype);
}

SMELT_INLINE Value QuantizationScale::lower(Value weight) const {
  const std::int64_t groups = scales_a_row(weight, options);
  const std::int64_t out = weight.shape()[0];
  const bool by_row = options.group_size == -1;
  const Value grouped = by_row ? weight
                               : view(graph::reshape(weight, {out, groups, options.group_size}),
                                      core::transpose_view({out, groups, options.group_size}, 0, 1));
  const Value largest = p_norm(widen(grouped), __builtin_inf(), {grouped.rank() - 1});
  return graph::squeeze(graph::cast(largest / largest_level(options.bits), weight.dtype()), -1);
}

SMELT_INLINE Value WeightQuantize::lower(Value weight) const {
  const Value scale = QuantizationScale{options}.lower(weight);
  const Value levels = graph::cast(
      level_of(widen(weight), scale_by_element(scale, weight.shape()[1], options), options.bits), DType::i8);
  if (options.bits == 8) return levels;
  const Shape shape{core::ceil_div(weight.shape()[0], 2), weight.shape()[1]};
  const graph::Variables axes = graph::axes_of(shape);
  const Value low = graph::reindex(levels, shape, {axes[0] * 2, axes[1]});
  return graph::reindex(levels, shape, {axes[0] * 2 + 1, axes[1]}) * 16 + graph::where(low < 0, low + 16, low);
}

SMELT_INLINE Value WeightDequantize::lower(Value weight, Value scale) const {
  const Value levels = levels_in(weight, scale, core::arithmetic_type(scale.dtype()), options);
  return graph::cast(levels * scale_by_element(scale, weight.shape()[1], options), scale.dtype());
}

/// The product is still widened.
inline Value multiply_quantized(Value x, Value weight, Value scale, std::optional<Value> bias,
                                const QuantizationOptions& options) {
  Value factor = levels_in(weight, scale, core::arithmetic_type(x.dtype()), options);
  if (x.rank() == 0 || x.shape()[-1] != factor.shape()[1]) {
    core::fail("{}: the input {} must end with the {} columns of the weight {}", x.caller(), x.shape(),
               factor.shape()[1], weight.shape());
  }
  // A row's one scale waits for the sum. The factor is rounded to the input's type for the sake of tensor cores, which
  // a single row does not reach.
  const bool by_row = options.group_size == -1;
  if (!by_row) factor = factor * scale_by_element(scale, x.shape()[-1], options);
  if (x.shape().numel() > x.shape()[-1]) factor = widen(graph::cast(factor, x.dtype()));
  Value y = Linear::lower(widen(graph::rounded(x)), factor);
  if (by_row) y = y * widen(scale);
  return bias ? y + widen(per_channel(*bias, "bias", factor.shape()[0], 0)) : y;
}

SMELT_INLINE Value WeightOnlyLinear::lower(Value x, Value weight, Value scale, std::optional<Value> bias) const {
  return graph::cast(multiply_quantized(x, weight, scale, bias, options), x.dtype());
}

/// The integer product and that of the outliers are one product here: of the input as its levels stand for it.
SMELT_INLINE Value LlmInt8Linear::lower(Value x, Value weight, Value scale, std::optional<Value> bias) const {
  const int last = core::normalize_axis(name, -1, x.rank());
  core::Vector<int> rows = axes_from(x, 0);
  rows.pop_back();
  const Value size = map(MapOp::abs, widen(x));
  const Value is_ordinary = map(MapOp::less_equal, size, not_negative(x.caller(), "threshold", options.threshold));
  const Value step = reduce(MapOp::maximum, graph::where(is_ordinary, size, 0), {last}) / largest_level(8);
  const Value rounded =
      graph::where(reduce(MapOp::minimum, is_ordinary, rows), level_of(widen(x), step, 8) * step, widen(x));
  return graph::cast(multiply_quantized(differentiated_as(rounded, widen(x)), weight, scale, bias, {}), x.dtype());
}

}  // namespace smelt::ops
