// ONNX Runtime's operators on quantised activations. Most are a float operator between dequantising and quantising.
#pragma once

#include "smelt/io/onnx/operators/activations.hpp"
#include "smelt/io/onnx/operators/pooling.hpp"
#include "smelt/io/onnx/operators/quantization.hpp"

namespace smelt::io::onnx {

inline std::optional<Value> one_zero_point(const Call& call, int input) {
  return zero_point_in(call, input, [&] { return call.scalar(input); });
}

/// The floats that an input stands for. Its scale and its zero point follow it.
inline Value dequantized(const Call& call, int input) {
  return ops::dequantize_levels(call[input], float_scale(call.scalar(input + 1)), one_zero_point(call, input + 2));
}

/// `y` in `dtype`, by the scale in an input and the zero point after it.
inline Value quantized(const Call& call, Value y, int scale, DType dtype) {
  return rounded_to(dtype, y / cast(call.scalar(scale), y.dtype()), one_zero_point(call, scale + 1));
}

/// An operator for [batch, channels, ...], on an input 0 that has its channels last.
inline Value with_channels_last(const Call& call, Value (*translation)(const Call&)) {
  Data inputs = call.data_from(0);
  const int last = call.ranked(0, 2).rank() - 1;
  inputs[0] = move_axis(call[0], last, 1);
  return move_axis(translation(call.with_inputs(inputs)), 1, last);
}

template <Value (*translation)(const Call&)>
Value in_stated_layout(const Call& call) {
  return call.flag("channels_last") ? with_channels_last(call, translation) : translation(call);
}

template <Value (*translation)(const Call&)>
Value qlinear_unary(const Call& call) {
  return quantized(call, translation(call.with_inputs({dequantized(call, 0)})), 3, call[0].dtype());
}

inline Value qlinear_mul(const Call& call) {
  return quantized(call, dequantized(call, 0) * dequantized(call, 3), 6, call[0].dtype());
}

/// The roundings are in ONNX Runtime's order, so that a result near a tie takes the same level.
inline Value qlinear_add(const Call& call) {
  const auto scale = [&](int input) { return cast(float_scale(call.scalar(input)), DType::f32); };
  const auto zero = [&](int input) {
    return cast(one_zero_point(call, input).value_or(call[0].literal(0)), DType::f32);
  };
  const Value first = scale(1) / scale(6);
  const Value second = scale(4) / scale(6);
  const Value offset = zero(7) - (first * zero(2) + second * zero(5));
  const Value steps = cast(call[0], DType::f32) * first + (cast(call[3], DType::f32) * second + offset);
  return rounded_to(call[0].dtype(), steps, std::nullopt);
}

inline Value softmax_of_stated_opset(const Call& call) {
  return over_classes(call[0], call.axis(call[0], -1), call.integer("opset"), softmax_along<false>);
}

/// An input in the result's parameters, which are at `scale`. If they are its own, it stays as it is.
inline Value rescaled(const Call& call, int input, int scale) {
  const auto is_same = [&](int own, int other) { return call[own].id() == call[other].id(); };
  if (is_same(input + 1, scale) && is_same(input + 2, scale + 1)) return call[input];
  return quantized(call, dequantized(call, input), scale, call[scale + 1].dtype());
}

inline Value qlinear_concat(const Call& call) {
  Values parts{rescaled(call, 2, 0)};
  for (int input = 5; input < call.inputs(); input += 3) parts.push_back(rescaled(call, input, 0));
  return concat(parts, call.integer("axis"));
}

inline Value qlinear_where(const Call& call) { return where(call[0], rescaled(call, 1, 7), rescaled(call, 4, 7)); }

inline Value qgemm(const Call& call) {
  const auto operand = [&](int input, const char* is_transposed, int axis) {
    call.ranked(input, 2, 2);
    const bool turns = call.flag(is_transposed);
    const Value x = centred(call, input, input + 2, turns ? 1 - axis : axis);
    return turns ? transpose(x, 0, 1) : x;
  };
  Value sums = ops::Matmul::lower(operand(0, "transA", 0), operand(3, "transB", 1));
  if (call.has(6)) sums = sums + broadcast_to(call[6], sums.shape());
  const auto scale = [&](int input) { return cast(aligned_with(sums, call[input], 1), DType::f32); };
  const Value factor = call.real("alpha", 1) * scale(1) * scale(4);
  if (!call.has(7)) return cast(sums, DType::f32) * factor;
  return rounded_to(call[8].dtype(), cast(sums, DType::f32) * (factor / scale(7)), one_zero_point(call, 8));
}

/// Its inputs are two matrices, their scales, their zero points and a bias.
inline Value matmul_integer_to_float(const Call& call) {
  const Value sums = ops::Matmul::lower(centred(call, 0, 4, -2), centred(call, 1, 5, -1));
  const DType wide = core::arithmetic_type(float_scale(call[3]).dtype());
  const auto scale = [&](int input) { return cast(aligned_with(sums, call[input], -1), wide); };
  const Value y = cast(sums, wide) * (scale(2) * scale(3));
  return cast(call.has(6) ? y + broadcast_to(cast(call[6], wide), y.shape()) : y, call[3].dtype());
}

inline Value dynamic_quantize_matmul(const Call& call) {
  const Data a = dynamic_quantize_linear(call);
  Data inputs{a[0], call[1], a[1], call[2], a[2]};
  for (const Datum& other : call.data_from(3)) inputs.push_back(other);
  return matmul_integer_to_float(call.with_inputs(inputs));
}

inline Value nhwc_max_pool(const Call& call) {
  return with_channels_last(call, [](const Call& planar) { return max_pool_values(Pool(planar)); });
}

inline constexpr Operator qlinear_operators[] = {
    {"com.microsoft.QuantizeLinear", 3, Takes::floats, "axis", quantize_linear},
    {"com.microsoft.DequantizeLinear", 3, Takes::integers, "axis", dequantize_linear},
    {"com.microsoft.QLinearAdd", 8, Takes::integers, "", qlinear_add},
    {"com.microsoft.QLinearMul", 8, Takes::integers, "", qlinear_mul},
    {"com.microsoft.QLinearSigmoid", 5, Takes::integers, "", qlinear_unary<lowered<ops::Sigmoid>>},
    {"com.microsoft.QLinearLeakyRelu", 5, Takes::integers, "alpha", qlinear_unary<leaky_relu>},
    {"com.microsoft.QLinearSoftmax", 5, Takes::integers, "axis opset", qlinear_unary<softmax_of_stated_opset>},
    {"com.microsoft.QLinearAveragePool", 5, Takes::integers,
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides",
     in_stated_layout<qlinear_unary<average_pool>>},
    {"com.microsoft.QLinearGlobalAveragePool", 5, Takes::integers, "channels_last",
     in_stated_layout<qlinear_unary<global_average_pool>>},
    {"com.microsoft.QLinearConv", 9, Takes::integers,
     "auto_pad channels_last dilations group kernel_shape pads strides", in_stated_layout<qlinear_conv>},
    {"com.microsoft.NhwcMaxPool", 1, Takes::integers, "auto_pad ceil_mode dilations kernel_shape pads strides",
     nhwc_max_pool},
    {"com.microsoft.QLinearConcat", Operator::many, Takes::floats, "axis", qlinear_concat},
    {"com.microsoft.QLinearWhere", 9, Takes::booleans, "", qlinear_where},
    {"com.microsoft.QGemm", 9, Takes::integers, "alpha transA transB", qgemm},
    {"com.microsoft.MatMulIntegerToFloat", 7, Takes::integers, "", matmul_integer_to_float},
    {"com.microsoft.DynamicQuantizeMatMul", 5, Takes::floats, "", dynamic_quantize_matmul},
};

}  // namespace smelt::io::onnx
