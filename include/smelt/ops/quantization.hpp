// Linear layers whose weight [out, in] is stored as small integers, each of which stands for itself times a scale.
//
// With 8 bits the integers are an i8 tensor [out, in]. With 4 it is [ceil(out / 2), in]: row r holds row 2r in its low
// four bits and row 2r + 1 in its high four, in two's complement. The scale is [out], or [in / group_size, out].
#pragma once

#include "smelt/ops/normalization.hpp"

namespace smelt {

struct QuantizationOptions {
  /// 8 or 4.
  int bits = 8;
  /// How many neighbours in a row share a scale; -1 for the whole row.
  std::int64_t group_size = -1;
};

struct LlmInt8Options {
  /// A column of the input in which any magnitude is above this is not quantised.
  double threshold = 6;
};

template <FloatElement T>
struct QuantizedWeight {
  Lazy<std::int8_t> weight;
  Lazy<T> scale;
};

namespace ops {

struct QuantizationScale {
  static constexpr std::string_view name = "weight_quantize";
  QuantizationOptions options;

  Value lower(Value weight) const;
};

struct WeightQuantize {
  static constexpr std::string_view name = "weight_quantize";
  template <class...>
  using Result = std::int8_t;
  QuantizationOptions options;

  Value lower(Value weight) const;
};

struct WeightDequantize {
  static constexpr std::string_view name = "weight_dequantize";
  template <class, class Scale>
  using Result = Scale;
  QuantizationOptions options;

  Value lower(Value weight, Value scale) const;
};

struct WeightOnlyLinear {
  static constexpr std::string_view name = "weight_only_linear";
  QuantizationOptions options;

  Value lower(Value x, Value weight, Value scale, std::optional<Value> bias = {}) const;
};

struct LlmInt8Linear {
  static constexpr std::string_view name = "llm_int8_linear";
  LlmInt8Options options;

  Value lower(Value x, Value weight, Value scale, std::optional<Value> bias = {}) const;
};

}  // namespace ops

namespace functions {

/// Scales the largest magnitude of each row or group of weight [out, in] to 127 or 7, and rounds, ties away from zero.
template <FloatOperand E>
QuantizedWeight<typename E::value_type> weight_quantize(E weight, const QuantizationOptions& options = {}) {
  const Lazy whole = std::move(weight);
  return {ops::make_expr(ops::WeightQuantize{options}, whole), ops::make_expr(ops::QuantizationScale{options}, whole)};
}
SMELT_UNARY_USAGE(weight_quantize, Floats, "weight, [options]");

/// The weight [out, in] that the integers stand for, in the type of the scale.
auto weight_dequantize(OperandOf<std::int8_t> auto weight, FloatOperand auto scale,
                       const QuantizationOptions& options = {}) {
  return ops::make_expr(ops::WeightDequantize{options}, std::move(weight), std::move(scale));
}
SMELT_USAGE(weight_dequantize, Integers, "weight, scale, [options]");

/// `linear` with a quantised weight, which is expanded only a tile at a time, as it is multiplied.
template <FloatOperand E>
auto weight_only_linear(E x, OperandOf<std::int8_t> auto weight, ops::ParameterFor<typename E::value_type> auto scale,
                        const QuantizationOptions& options = {}) {
  return ops::make_expr(ops::WeightOnlyLinear{options}, std::move(x), std::move(weight), std::move(scale));
}

/// The same, plus bias [out].
template <FloatOperand E>
auto weight_only_linear(E x, OperandOf<std::int8_t> auto weight, ops::ParameterFor<typename E::value_type> auto scale,
                        OperandOf<typename E::value_type> auto bias, const QuantizationOptions& options = {}) {
  return ops::make_expr(ops::WeightOnlyLinear{options}, std::move(x), std::move(weight), std::move(scale),
                        std::move(bias));
}
SMELT_USAGE(weight_only_linear, Floats, "x, weight, scale, [bias], [options]");

/// LLM.int8(): `weight_only_linear` with 8 bits and a scale [out], after each row of x is rounded to 8 bits too, but
/// for the columns that hold outliers.
template <FloatOperand E>
auto llm_int8_linear(E x, OperandOf<std::int8_t> auto weight, ops::ParameterFor<typename E::value_type> auto scale,
                     const LlmInt8Options& options = {}) {
  return ops::make_expr(ops::LlmInt8Linear{options}, std::move(x), std::move(weight), std::move(scale));
}

/// The same, plus bias [out].
template <FloatOperand E>
auto llm_int8_linear(E x, OperandOf<std::int8_t> auto weight, ops::ParameterFor<typename E::value_type> auto scale,
                     OperandOf<typename E::value_type> auto bias, const LlmInt8Options& options = {}) {
  return ops::make_expr(ops::LlmInt8Linear{options}, std::move(x), std::move(weight), std::move(scale),
                        std::move(bias));
}
SMELT_USAGE(llm_int8_linear, Floats, "x, weight, scale, [bias], [options]");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/quantization.ipp"
#endif
