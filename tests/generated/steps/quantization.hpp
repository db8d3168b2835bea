// Steps that multiply bytes: quantised layers as a user spells them, and plain integer products.
#pragma once

#include "generated/steps/blocks.hpp"

namespace generated {

inline sm::DType byte_type(Program& program) { return program.coin() ? sm::DType::i8 : sm::DType::u8; }

/// Scales or zero points. They are finite whatever the program's other tensors hold.
inline Term quantization_parameter(Program& program, sm::DType type, const Extents& extents) {
  const Content usual = std::exchange(program.content, Content::spread);
  Term parameter = program.leaf(type, extents);
  program.content = usual;
  return parameter;
}

/// Sums are exact under a power of two.
inline double some_scale(Program& program) { return program.pick<double>({1, 0.015625, 0.25, 0.0173, 37}); }

template <class Q>
std::int64_t some_zero_point(Program& program) {
  return std::numeric_limits<Q>::min() + program.pick({0, 128, 121, 255, 3});
}

/// As an imported model has them.
template <class Q>
std::pair<Term, sm::Lazy<Q>> literal_parameters(Program& program) {
  const Term scale = program.literal(sm::DType::f32, some_scale(program));
  return {scale, as<Q>(program.literal(sm::dtype_of<Q>, static_cast<double>(some_zero_point<Q>(program))))};
}

template <class Q>
Term quantized_as(Program& program, const Term& x) {
  constexpr bool is_signed = std::is_signed_v<Q>;
  if (program.one_in(3)) {
    const auto [scale, zero_point] = literal_parameters<Q>(program);
    return CALL((x, scale, zero_point), sm::quantize(x, scale, zero_point));
  }
  const double scale = some_scale(program);
  if (program.one_in(3)) {
    const auto zero_point = as<Q>(quantization_parameter(program, sm::dtype_of<Q>, {}));
    return CALL((x, scale, zero_point), sm::quantize(x, scale, zero_point));
  }
  const std::int64_t zero_point = some_zero_point<Q>(program);
  if constexpr (is_signed) return CALL((x, scale, zero_point), sm::quantize<std::int8_t>(x, scale, zero_point));
  return CALL((x, scale, zero_point), sm::quantize<std::uint8_t>(x, scale, zero_point));
}

inline Term as_bytes(Program& program, const Term& x) {
  if (sm::core::is_byte(program.dtype(x))) return x;
  const Term floats = program.cast(x, sm::DType::f32);
  return program.coin() ? quantized_as<std::int8_t>(program, floats) : quantized_as<std::uint8_t>(program, floats);
}

/// Its parameters are literals, numbers, or tensors of one element or of one for each position along `axis`.
template <class Q>
Term dequantized_from(Program& program, const sm::Lazy<Q>& q, std::int64_t axis, bool is_weight) {
  const std::size_t kind = program.weighted({is_weight ? 2 : 4, 3, is_weight ? 6 : 1, is_weight ? 2 : 6});
  if (kind == 3) {
    const auto [scale, zero_point] = literal_parameters<Q>(program);
    return CALL((q, scale, zero_point), sm::dequantize(q, scale, zero_point));
  }
  if (kind == 0) {
    const double scale = some_scale(program);
    const std::int64_t zero_point = some_zero_point<Q>(program);
    return CALL((q, scale, zero_point), sm::dequantize(q, scale, zero_point));
  }
  const Extents extents = kind == 1 ? Extents{} : Extents{q.shape()[axis]};
  const Term scale = quantization_parameter(program, sm::DType::f32, extents);
  if (program.coin()) return CALL((q, scale, axis), sm::dequantize(q, scale, {.axis = axis}));
  const auto zero_point = as<Q>(quantization_parameter(program, sm::dtype_of<Q>, extents));
  return CALL((q, scale, zero_point, axis), sm::dequantize(q, scale, zero_point, {.axis = axis}));
}

inline Term dequantized(Program& program, const Term& q, std::int64_t axis, bool is_weight) {
  return program.dtype(q) == sm::DType::i8 ? dequantized_from(program, as<std::int8_t>(q), axis, is_weight)
                                           : dequantized_from(program, as<std::uint8_t>(q), axis, is_weight);
}

inline Term quantized_weight(Program& program, sm::DType, const Extents& extents) {
  return dequantized(program, program.leaf(byte_type(program), extents), 0, true);
}

/// Floats that stand for bytes, whose parameters are given or are found from the range of `x`.
inline Term quantized_activation(Program& program, const Term& x) {
  if (program.dtype(x) == sm::DType::f32 && program.content != Content::special && program.one_in(4)) {
    return CALL((x), sm::fake_quantize(x, sm::quantization_parameters(x)));
  }
  return dequantized(program, as_bytes(program, x), program.pick({0, 1}), false);
}

inline Term quantized_layer(Program& program, const Term& operand) {
  const Term x = quantized_activation(program, operand);
  const std::int64_t outputs = program.pick({3, 8, 16, 17, 24, 32, 65});
  const std::size_t kind = x.shape().rank() == 2 ? 0 : program.weighted({1, 6, 1, 1});
  Term y;
  if (kind == 0) {
    const Term w = quantized_weight(program, {}, {outputs, x.shape()[-1]});
    y = CALL((x, w), sm::linear(x, w));
  } else {
    const std::int64_t groups = kind == 1 ? 1 : kind == 2 ? 2 : x.shape()[1];
    y = convolve(program, x, groups, kind == 3 ? 1 : outputs, quantized_weight);
  }
  if (program.coin()) {
    const Term bias = program.leaf(sm::DType::f32, kind == 0 ? Extents{outputs} : Extents{y.shape()[1], 1, 1});
    y = CALL((y, bias), y + bias);
  }
  y = perhaps_activated(program, with_residual(program, x, y));
  return program.coin() ? as_bytes(program, y) : y;
}

/// A pooling whose result is quantised as its input is.
template <class Q>
Term quantized_pooling(Program& program, const sm::Lazy<Q>& q) {
  const auto [scale, zero_point] = literal_parameters<Q>(program);
  const Term pooled =
      program.as_floats(pooling(program, CALL((q, scale, zero_point), sm::dequantize(q, scale, zero_point))));
  return CALL((pooled, scale, zero_point), sm::quantize(pooled, scale, zero_point));
}

/// Its sums wrap, and must be exact.
inline Term integer_product(Program& program, const Term& operand) {
  const auto centred = [&](const Term& bytes, const Extents& zero_points) {
    Term wide = program.cast(bytes, sm::DType::i32);
    if (program.coin()) return wide;
    const Term zero_point = program.cast(program.leaf(program.dtype(bytes), zero_points), sm::DType::i32);
    return CALL((wide, zero_point), wide - zero_point);
  };
  const sm::Shape shape = operand.shape();
  const Term a = centred(as_bytes(program, operand), program.coin() ? Extents{} : Extents{shape[-2], 1});
  const std::int64_t columns = program.extent(129);
  const Term levels = program.leaf(byte_type(program), {shape[-1], columns});
  const Term b = centred(levels, program.coin() ? Extents{} : Extents{columns});
  return CALL((a, b), sm::matmul(a, b));
}

inline Term quantized_block(Program& program, const Term& x) {
  if (x.shape().rank() != 2 && x.shape().rank() != 4) reject();
  if (program.one_in(x.shape().rank() == 2 ? 2 : 10)) return integer_product(program, x);
  Term y = quantized_layer(program, x);
  if (y.shape().rank() == 4 && program.one_in(3)) {
    const sm::DType type = program.dtype(y);
    y = type == sm::DType::i8   ? quantized_pooling(program, as<std::int8_t>(y))
        : type == sm::DType::u8 ? quantized_pooling(program, as<std::uint8_t>(y))
                                : pooling(program, y);
  }
  return program.one_in(3) ? quantized_layer(program, y) : y;
}

}  // namespace generated
