// Linear quantisation to i8 and u8, and the products of what is quantised.
#pragma once

#include "smelt/io/onnx/operators/convolution.hpp"

namespace smelt::io::onnx {

/// A scale or a zero point for the whole of input 0, for each position along an axis, or for each block along it.
inline Value spread_over(const Call& call, int input) {
  const Value x = call[0];
  const Value given = call[input];
  const std::int64_t block = call.integer("block_size", 0);
  if (given.shape().numel() == 1) return reshape(given, {});
  const int axis = call.axis(x, 1);
  const std::int64_t extent = x.shape()[axis];
  if (block == 0) return along(ops::require_shape(given, "scale or zero point", {extent}), axis, x.rank());
  const std::int64_t blocks = core::ceil_div(extent, ops::at_least(x, "block_size", block, 1));
  ops::require_shape(given, "scale or zero point", graph::with_extent(x.shape(), axis, blocks));
  return slice(ops::RepeatInterleave{block, axis}.lower(given), axis, 0, extent);
}

/// The cast saturates.
inline Value rounded_to(DType dtype, Value steps, Value zero_point) {
  if (dtype != DType::i8 && dtype != DType::u8) core::fail("quantising to {} is not supported", dtype);
  return cast(map(MapOp::round, steps) + cast(zero_point, steps.dtype()), dtype);
}

inline Value quantize_linear(const Call& call) {
  const Value scale = spread_over(call, 1);
  const Value zero_point = call.has(2) ? spread_over(call, 2) : literal(scale.graph(), DType::u8, {});
  const DType stated = call.type("precision", scale.dtype());
  const DType precision = core::is_float(stated) ? stated : DType::f64;
  const Value steps = cast(widen(cast(call[0], precision)) / widen(cast(scale, precision)), precision);
  return rounded_to(call.type("output_dtype", zero_point.dtype()), widen(steps), zero_point);
}

inline Value dequantize_linear(const Call& call) {
  const Value scale = spread_over(call, 1);
  if (!core::is_float(scale.dtype())) core::fail("the scale is of {}, but must be a float", scale.dtype());
  const DType wide = core::arithmetic_type(scale.dtype());
  const Value steps = call.has(2) ? cast(call[0], wide) - cast(spread_over(call, 2), wide) : cast(call[0], wide);
  return cast(steps * widen(scale), call.type("output_dtype", scale.dtype()));
}

inline Data dynamic_quantize_linear(const Call& call) {
  const Value x = cast(call[0], DType::f32);
  const Value low = minimum(reshape(reduce(MapOp::minimum, x, axes_from(x, 0)), {}), 0);
  const Value high = maximum(reshape(reduce(MapOp::maximum, x, axes_from(x, 0)), {}), 0);
  const Value scale = where(equal(high, low), 1, high - low) / 255;
  const Value zero_point = rounded_to(DType::u8, -low / scale, x.literal(0));
  return {rounded_to(DType::u8, x / scale, zero_point), scale, zero_point};
}

/// A scale or a zero point that is one number, or a list along `axis` of `like`, or already broadcasts against that.
inline Value aligned_with(Value like, Value given, int axis) {
  if (given.shape().numel() == 1) return reshape(given, {});
  const Value aligned =
      given.rank() == 1 ? along(given, core::normalize_axis(like.caller(), axis, like.rank()), like.rank()) : given;
  broadcast_to(aligned, like.shape());
  return aligned;
}

/// An input as i32, less its zero point.
inline Value centred(const Call& call, int input, int zero_point, int axis) {
  if (size_of(call[input].dtype()) != 1)
    core::fail("input {} is of {}, but must be of i8 or u8", input, call[input].dtype());
  const Value x = cast(call[input], DType::i32);
  return call.has(zero_point) ? x - cast(aligned_with(x, call[zero_point], axis), DType::i32) : x;
}

inline Value matmul_integer(const Call& call) {
  return ops::Matmul::lower(centred(call, 0, 2, -2), centred(call, 1, 3, -1));
}
inline Value conv_integer(const Call& call) {
  return convolve(call, centred(call, 0, 2, 1), centred(call, 1, 3, 0), {});
}

/// Takes sums of products to the output's scale. The factors' scales lie along the given axes of the sums.
inline Value requantized(const Call& call, Value sums, int first_axis, int second_axis) {
  const auto scale = [&](int input, int axis) { return cast(aligned_with(sums, call[input], axis), DType::f32); };
  const Value factor = scale(1, first_axis) * scale(4, second_axis) / scale(6, first_axis);
  return rounded_to(call[7].dtype(), cast(sums, DType::f32) * factor, aligned_with(sums, call[7], first_axis));
}

inline Value qlinear_matmul(const Call& call) {
  return requantized(call, ops::Matmul::lower(centred(call, 0, 2, -2), centred(call, 3, 5, -1)), -2, -1);
}

inline Value qlinear_conv(const Call& call) {
  call.scalar(1);
  return requantized(call, convolve(call, centred(call, 0, 2, 1), centred(call, 3, 5, 0), call.optional(8)), 1, 1);
}

inline constexpr Operator quantization_operators[] = {
    {"QuantizeLinear", 3, Takes::numbers, "axis block_size output_dtype precision saturate", quantize_linear},
    {"DequantizeLinear", 3, Takes::integers, "axis block_size output_dtype", dequantize_linear},
    {"DynamicQuantizeLinear", 1, Takes::floats, "", dynamic_quantize_linear},
    {"MatMulInteger", 4, Takes::integers, "", matmul_integer},
    {"ConvInteger", 4, Takes::integers, convolution_attributes, conv_integer},
    {"QLinearMatMul", 8, Takes::integers, "", qlinear_matmul},
    {"QLinearConv", 9, Takes::integers, convolution_attributes, qlinear_conv},
};

}  // namespace smelt::io::onnx
