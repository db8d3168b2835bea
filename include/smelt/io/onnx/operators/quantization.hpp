// Linear quantisation to integers of 8 bits or fewer, and the products of what is quantised.
#pragma once

#include "smelt/io/onnx/operators/convolution.hpp"
#include "smelt/ops/linear_quantization.hpp"

namespace smelt::io::onnx {

/// A scale or a zero point for the whole of input 0, for each position along an axis, or for each block along it.
inline Value spread_over(const Call& call, int input) {
  return ops::spread_over(call[0], call[input], {call.integer("axis", 1), call.integer("block_size", 0)});
}

/// The zero point in an input, as `laid_out` gives it, unless it is absent or a constant of zeros. The compiler does
/// not see the values of constants, and would pay for those zeros with a sum over the other operand of a product.
inline std::optional<Value> zero_point_in(const Call& call, int input, core::FunctionRef<Value()> laid_out) {
  if (!call.has(input)) return std::nullopt;
  const Value zero_point = laid_out();
  const bool is_zero = call.builder.is_zero(call.datum(input).packed.value_or(call[input]));
  return is_zero ? std::nullopt : std::optional(zero_point);
}

inline Value rounded_to(DType dtype, Value steps, std::optional<Value> zero_point) {
  if (dtype != DType::i8 && dtype != DType::u8) core::fail("quantising to {} is not supported", dtype);
  return ops::quantize_steps(dtype, steps, zero_point);
}

inline PackedType quantized_type(const Call& call) {
  const std::int64_t code = call.integer("output_dtype", 0);
  if (const std::optional<PackedType> packed = find_packed_type(code)) return *packed;
  if (code == 0 && call.has(2)) return {call[2].dtype(), call.datum(2).bits};
  return {call.type("output_dtype", DType::u8), 0};
}

inline Data quantize_linear(const Call& call) {
  const Value scale = spread_over(call, 1);
  const auto zero_point = zero_point_in(call, 2, [&] { return spread_over(call, 2); });
  const DType stated = call.type("precision", scale.dtype());
  const DType precision = core::is_float(stated) ? stated : DType::f64;
  const Value steps = cast(widen(cast(call[0], precision)) / widen(cast(scale, precision)), precision);
  const auto [dtype, bits] = quantized_type(call);
  const Value levels = rounded_to(dtype, widen(steps), zero_point);
  if (bits == 0) return {levels};
  const int lowest = dtype == DType::i8 ? -(1 << (bits - 1)) : 0;
  return {with_bits(clamp(levels, lowest, lowest + (1 << bits) - 1), bits)};
}

inline Value float_scale(Value scale) {
  if (core::is_float(scale.dtype())) return scale;
  core::fail("the scale is of {}, but must be a float", scale.dtype());
}

inline Value dequantize_linear(const Call& call) {
  const Value scale = float_scale(spread_over(call, 1));
  const auto zero_point = zero_point_in(call, 2, [&] { return spread_over(call, 2); });
  return cast(ops::dequantize_levels(call[0], scale, zero_point), call.type("output_dtype", scale.dtype()));
}

inline Data dynamic_quantize_linear(const Call& call) {
  const Value x = cast(call[0], DType::f32);
  const auto [scale, zero_point] = ops::calibrate(DType::u8, ops::extreme_for(MapOp::minimum, x, std::nullopt),
                                                  ops::extreme_for(MapOp::maximum, x, std::nullopt), false);
  return {rounded_to(DType::u8, x / scale, zero_point), scale, zero_point.value()};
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
  const auto centre = zero_point_in(call, zero_point, [&] { return aligned_with(x, call[zero_point], axis); });
  return centre ? x - cast(*centre, DType::i32) : x;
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
  const auto zero_point = zero_point_in(call, 7, [&] { return aligned_with(sums, call[7], first_axis); });
  return rounded_to(call[7].dtype(), cast(sums, DType::f32) * factor, zero_point);
}

inline Value qlinear_matmul(const Call& call) {
  return requantized(call, ops::Matmul::lower(centred(call, 0, 2, -2), centred(call, 3, 5, -1)), -2, -1);
}

inline Value qlinear_conv(const Call& call) {
  call.scalar(1);
  return requantized(call, convolve(call, centred(call, 0, 2, 1), centred(call, 3, 5, 0), call.optional(8)), 1, 1);
}

/// Codes are the digits of groups, whose bits follow each other through bytes. All of it runs along the last axis.
class Packing {
 public:
  explicit Packing(const Call& call) : builder_(call.builder), axis_(call.axis(call[0], -1)) {
    if (call[0].dtype() != DType::u8) core::fail("it takes u8, not {}", call[0].dtype());
    const std::int64_t bits = call.integer("bits", 1);
    radix_ = call.has("bits") && bits >= 1 && bits <= 8 ? 1 << bits : call.integer("radix", 0);
    digits_ = call.has("bits") ? 1 : call.integer("group_size", 0);
    if (call.has("bits") == call.has("radix") || radix_ < 2 || radix_ > 256 || digits_ < 1) {
      core::fail("it needs bits from 1 to 8, or else a radix from 2 to 256 and a group_size");
    }
    std::int64_t groups = 1;
    for (std::int64_t digit = 0; digit < digits_; ++digit) groups = core::checked_multiply_add(groups, radix_, 0);
    width_ = std::bit_width(static_cast<std::uint64_t>(groups - 1));
  }

  Value pack(Value codes) const {
    return outward(numbers_from(digits_of(numbers_from(inward(codes), radix_, digits_), 2, width_), 2, 8));
  }

  Value unpack(Value bytes, std::int64_t count) const {
    const std::int64_t bits = core::ceil_div(ops::at_least(bytes, "count", count, 0), digits_) * width_;
    ops::require_shape(bytes, "input", graph::with_extent(bytes.shape(), axis_, core::ceil_div(bits, 8)));
    const Value groups = numbers_from(slice(digits_of(inward(bytes), 2, 8), -1, 0, bits), 2, width_);
    return outward(slice(digits_of(groups, radix_, digits_), -1, 0, count));
  }

 private:
  Value inward(Value x) const { return move_axis(cast(x, DType::i64), axis_, x.rank() - 1); }
  Value outward(Value x) const { return move_axis(cast(x, DType::u8), x.rank() - 1, axis_); }

  Value powers(std::int64_t base, std::int64_t count) const {
    Integers all{1};
    while (std::ssize(all) < count) all.push_back(all.back() * base);
    return builder_.integers(all);
  }

  Value digits_of(Value numbers, std::int64_t base, std::int64_t count) const {
    return ops::Flatten{-2}.lower(unsqueeze(numbers, -1) / powers(base, count) % builder_.integer(base));
  }

  Value numbers_from(Value digits, std::int64_t base, std::int64_t count) const {
    const std::int64_t numbers = core::ceil_div(digits.shape()[-1], count);
    const Value whole = pad_axis(digits, digits.rank() - 1, 0, numbers * count - digits.shape()[-1]);
    return squeeze(sum(ops::Unflatten{-1, {numbers, count}}.lower(whole) * powers(base, count), {digits.rank()}), -1);
  }

  Builder& builder_;
  int axis_;
  std::int64_t radix_ = 2;
  std::int64_t digits_ = 1;  // of a group
  std::int64_t width_ = 1;   // of a group, in bits
};

inline constexpr Operator quantization_operators[] = {
    {"QuantizeLinear", 3, Takes::numbers, "axis block_size output_dtype precision saturate", quantize_linear},
    {"DequantizeLinear", 3, Takes::integers, "axis block_size output_dtype", dequantize_linear},
    {"DynamicQuantizeLinear", 1, Takes::floats, "", dynamic_quantize_linear},
    {"Pack", 1, Takes::integers, "axis bits group_size output_type radix",
     [](const Call& call) { return Packing(call).pack(call[0]); }},
    {"Unpack", 2, Takes::integers, "axis bits group_size radix",
     [](const Call& call) { return Packing(call).unpack(call[0], call.read_integer(1)); }},
    {"MatMulInteger", 4, Takes::integers, "", matmul_integer},
    {"ConvInteger", 4, Takes::integers, convolution_attributes, conv_integer},
    {"QLinearMatMul", 8, Takes::integers, "", qlinear_matmul},
    {"QLinearConv", 9, Takes::integers, convolution_attributes, qlinear_conv},
};

}  // namespace smelt::io::onnx
