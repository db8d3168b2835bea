// Linear quantisation as ONNX defines it: an integer q stands for (q - zero_point) * scale.
#pragma once

#include "smelt/ops/pointwise.hpp"

namespace smelt {

/// The types that floats are quantised to.
template <class Q>
concept QuantizedElement = std::is_same_v<Q, std::int8_t> || std::is_same_v<Q, std::uint8_t>;

/// What a scale and a zero point of more than one element apply to.
struct QuantizeOptions {
  /// They are lists with an element for each position along this axis.
  std::optional<std::int64_t> axis = std::nullopt;
  /// If positive, they have the shape of the tensor instead, with one element for each block of this size along the
  /// axis.
  std::int64_t block_size = 0;
};

struct CalibrationOptions {
  /// Each position along this axis has parameters of its own. Without it they are for the whole tensor.
  std::optional<std::int64_t> axis = std::nullopt;
  /// Whether zero is in the middle of the integers, and the largest magnitude is 127 steps from it.
  bool symmetric = false;
};

template <QuantizedElement Q>
struct QuantizationParameters {
  Lazy<float> scale = {};
  /// Undefined for zero, which is cheaper in a product than a tensor of zeros.
  Lazy<Q> zero_point = {};
  QuantizeOptions options = {};
};

namespace ops {

/// A scale or a zero point, laid out to broadcast to `x`.
Value spread_over(Value x, Value parameter, const QuantizeOptions& options);

// The parameters of these two already broadcast. The compiler finds integer contractions by their form.

/// Rounds to even, adds the zero point and saturates.
Value quantize_steps(DType dtype, Value steps, std::optional<Value> zero_point);
/// The result is in the scale's arithmetic type.
Value dequantize_levels(Value levels, Value scale, std::optional<Value> zero_point);

/// The least and the greatest element, for the whole tensor or for each position along `axis`.
Value extreme_for(MapOp op, Value x, std::optional<std::int64_t> axis);

struct Calibrated {
  Value scale;
  std::optional<Value> zero_point;
};

/// The parameters that cover zero and the f32 range from `low` to `high`.
Calibrated calibrate(DType dtype, Value low, Value high, bool symmetric);

template <QuantizedElement Q>
struct Quantize {
  static constexpr std::string_view name = "quantize";
  template <class...>
  using Result = Q;
  QuantizeOptions options;

  Value lower(Value x, Value scale, std::optional<Value> zero_point = {}) const {
    if (zero_point) zero_point = spread_over(x, *zero_point, options);
    const Value step = graph::cast(spread_over(x, scale, options), core::arithmetic_type(x.dtype()));
    return quantize_steps(dtype_of<Q>, widen(x) / step, zero_point);
  }
};

template <FloatElement T>
struct Dequantize {
  static constexpr std::string_view name = "dequantize";
  template <class...>
  using Result = T;
  QuantizeOptions options;

  Value lower(Value levels, Value scale, std::optional<Value> zero_point = {}) const {
    if (zero_point) zero_point = spread_over(levels, *zero_point, options);
    return graph::cast(dequantize_levels(levels, spread_over(levels, scale, options), zero_point), dtype_of<T>);
  }
};

/// `x` quantised to `dtype` and back. The gradient passes wherever it does not saturate.
Value fake_quantize_value(DType dtype, Value x, Value scale, std::optional<Value> zero_point);

template <QuantizedElement Q>
struct FakeQuantize {
  static constexpr std::string_view name = "fake_quantize";
  QuantizeOptions options;

  Value lower(Value x, Value scale, std::optional<Value> zero_point = {}) const {
    if (zero_point) zero_point = spread_over(x, *zero_point, options);
    return fake_quantize_value(dtype_of<Q>, x, spread_over(x, scale, options), zero_point);
  }
};

struct Extreme {
  static constexpr std::string_view name = "quantization_parameters";
  template <class...>
  using Result = float;
  MapOp op;
  std::optional<std::int64_t> axis;

  Value lower(Value x) const { return extreme_for(op, x, axis); }
};

/// The scale of a range for `Q` if `T` is float, or else its zero point.
template <QuantizedElement Q, Element T>
struct RangeParameter {
  static constexpr std::string_view name = "quantization_parameters";
  template <class...>
  using Result = T;
  bool symmetric;

  Value lower(Value low, Value high) const {
    const Calibrated parameters = calibrate(dtype_of<Q>, low, high, symmetric);
    return FloatElement<T> ? parameters.scale : parameters.zero_point.value();
  }
};

template <QuantizedElement Q>
QuantizationParameters<Q> parameters_for_range(const Lazy<float>& low, const Lazy<float>& high,
                                               const CalibrationOptions& options) {
  QuantizationParameters<Q> parameters{
      make_expr(RangeParameter<Q, float>{options.symmetric}, low, high), {}, {options.axis}};
  if (!options.symmetric || std::is_unsigned_v<Q>) {
    parameters.zero_point = make_expr(RangeParameter<Q, Q>{options.symmetric}, low, high);
  }
  return parameters;
}

/// The type of an operand, or else `Otherwise`.
template <class E, class Otherwise>
using TypeOr = expr::ElementTypeOf<E, Lazy<Otherwise>>;

template <class Z, class Q>
concept ZeroPointFor = OperandOf<Z, Q> || std::is_integral_v<Z>;

/// The number 0 is left out.
template <Element Q, class Z>
Lazy<Q> as_zero_point(Z zero_point) {
  if constexpr (!Operand<Z>) {
    if (zero_point == 0) return {};
    if (!std::in_range<Q>(+zero_point))
      core::fail("the zero point {} does not fit in {}, the quantised type", zero_point, dtype_of<Q>);
  }
  return expr::as_operand<Q>(std::move(zero_point));
}

template <class Op, class X, class Scale, class Q>
auto with_zero_point(const Op& op, const X& x, const Scale& scale, const Lazy<Q>& zero_point) {
  return zero_point.defined() ? Lazy(make_expr(op, x, scale, zero_point)) : Lazy(make_expr(op, x, scale));
}

}  // namespace ops

namespace functions {

/// round(x / scale) + zero_point, with ties to even, saturated. The result is of `Q`, or else of the zero point's type
/// if that is a tensor or an expression, or else u8.
template <class Given = void, FloatOperand E, expr::OperandOrNumber Scale, expr::OperandOrNumber Zero,
          QuantizedElement Q = std::conditional_t<std::is_void_v<Given>, ops::TypeOr<Zero, std::uint8_t>, Given>>
  requires ops::ZeroPointFor<Zero, Q> && FloatElement<ops::TypeOr<Scale, float>>
Lazy<Q> quantize(E x, Scale scale, Zero zero_point, const QuantizeOptions& options = {}) {
  return ops::with_zero_point(ops::Quantize<Q>{options}, x,
                              expr::as_operand<ops::Widened<typename E::value_type>>(std::move(scale)),
                              ops::as_zero_point<Q>(std::move(zero_point)));
}

/// The same with a zero point of 0.
template <QuantizedElement Q = std::uint8_t, FloatOperand E, expr::OperandOrNumber Scale>
  requires FloatElement<ops::TypeOr<Scale, float>>
Lazy<Q> quantize(E x, Scale scale, const QuantizeOptions& options = {}) {
  return functions::quantize<Q>(std::move(x), std::move(scale), 0, options);
}

template <QuantizedElement Q>
Lazy<Q> quantize(FloatOperand auto x, const QuantizationParameters<Q>& parameters) {
  return ops::with_zero_point(ops::Quantize<Q>{parameters.options}, x, parameters.scale, parameters.zero_point);
}
SMELT_USAGE(quantize, Floats, "x, scale, [zero_point], [options]");

/// (q - zero_point) * scale, for q of i8, u8 or i32. The result has the scale's type, or f32 if that is a number.
template <Operand E, expr::OperandOrNumber Scale, ops::ZeroPointFor<typename E::value_type> Zero,
          FloatElement T = ops::TypeOr<Scale, float>>
  requires QuantizedElement<typename E::value_type> || OperandOf<E, std::int32_t>
Lazy<T> dequantize(E q, Scale scale, Zero zero_point, const QuantizeOptions& options = {}) {
  return ops::with_zero_point(ops::Dequantize<T>{options}, q, expr::as_operand<T>(std::move(scale)),
                              ops::as_zero_point<typename E::value_type>(std::move(zero_point)));
}

/// The same with a zero point of 0.
template <Operand E, expr::OperandOrNumber Scale, FloatElement T = ops::TypeOr<Scale, float>>
  requires QuantizedElement<typename E::value_type> || OperandOf<E, std::int32_t>
Lazy<T> dequantize(E q, Scale scale, const QuantizeOptions& options = {}) {
  return functions::dequantize(std::move(q), std::move(scale), 0, options);
}

template <QuantizedElement Q, OperandOf<Q> E>
Lazy<float> dequantize(E q, const QuantizationParameters<Q>& parameters) {
  return ops::with_zero_point(ops::Dequantize<float>{parameters.options}, q, parameters.scale, parameters.zero_point);
}
SMELT_USAGE(dequantize, Integers, "q, scale, [zero_point], [options]");

/// dequantize(quantize(x)), in the type of x. Its gradient is 1 wherever x does not saturate, and 0 elsewhere.
template <QuantizedElement Q, FloatOperand E>
Lazy<typename E::value_type> fake_quantize(E x, const QuantizationParameters<Q>& parameters) {
  return ops::with_zero_point(ops::FakeQuantize<Q>{parameters.options}, x, parameters.scale, parameters.zero_point);
}
SMELT_USAGE(fake_quantize, Floats, "x, parameters");

/// The parameters that cover zero and the range of x, as expressions of it: those of dynamic quantisation.
template <QuantizedElement Q = std::uint8_t>
QuantizationParameters<Q> quantization_parameters(FloatOperand auto x, const CalibrationOptions& options = {}) {
  const Lazy whole = std::move(x);
  return ops::parameters_for_range<Q>(ops::make_expr(ops::Extreme{graph::MapOp::minimum, options.axis}, whole),
                                      ops::make_expr(ops::Extreme{graph::MapOp::maximum, options.axis}, whole),
                                      options);
}
SMELT_UNARY_USAGE(quantization_parameters, Floats, "x, [options]");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/linear_quantization.ipp"
#endif
