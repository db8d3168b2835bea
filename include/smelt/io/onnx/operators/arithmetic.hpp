// Arithmetic, comparisons and casts, element by element.
#pragma once

#include <cmath>

#include "smelt/io/onnx/operators/common.hpp"

namespace smelt::io::onnx {

/// Before opset 7 it could be aligned with any axis of the first.
inline Value second_operand(const Call& call, Value b) {
  if (!call.flag("broadcast") || !call.has("axis")) return b;
  for (const int axis = call.axis(call[0], 0); axis + b.rank() < call[0].rank();) b = unsqueeze(b, -1);
  return b;
}

template <MapOp op, bool is_swapped = false>
Value binary(const Call& call) {
  const Value b = second_operand(call, call[1]);
  return is_swapped ? ops::Map<op>::lower(b, call[0]) : ops::Map<op>::lower(call[0], b);
}

template <MapOp op>
Value variadic(const Call& call) {
  Value total = call[0];
  for (int input = 1; input < call.inputs(); ++input) total = map(op, total, call[input]);
  return total;
}

inline Value mean_of_inputs(const Call& call) {
  Value total = widen(call[0]);
  for (int input = 1; input < call.inputs(); ++input) total = total + widen(call.like_first(input));
  return cast(total / call.inputs(), call[0].dtype());
}

/// By repeated squaring. From 64 on, only an exponent's parity matters to a power that does not overflow.
inline Value integer_power(Value base, Value exponent) {
  const Value size = magnitude(exponent);
  const Value bits = where(size > 63, 64 + (size & 1), size);
  Value power = base.literal(1);
  for (int bit = 1; bit <= 64; bit *= 2, base = base * base) power = where((bits & bit) > 0, power * base, power);
  return where(exponent < 0, 1 / power, power);
}

inline Value power(const Call& call) {
  const DType dtype = call[0].dtype();
  const Value exponent = second_operand(call, call[1]);
  if (!core::is_float(dtype)) {
    const Value whole = integer_power(call[0], cast(exponent, DType::i64));
    if (!core::is_float(exponent.dtype())) return whole;
    const Value real = map(MapOp::pow, cast(call[0], DType::f64), cast(exponent, DType::f64));
    return where(equal(exponent, map(MapOp::floor, exponent)), whole, cast(real, dtype));
  }
  const Value x = broadcast_to(widen(call[0]), core::broadcast_shapes("Pow", call[0].shape(), exponent.shape()));
  // Exporters write a variance and GELU's cube this way.
  const double known = call.builder.known_number(cast(exponent, DType::f64)).value_or(core::Number{}).real;
  if (known == 1 || known == 2 || known == 3) return cast(known == 1 ? x : known == 2 ? x * x : x * x * x, dtype);
  return cast(map(MapOp::pow, x, cast(exponent, x.dtype())), dtype);
}

/// C's fmod, by long division in f64. Each digit has 26 bits, so its products with the divisor's halves are exact.
inline Value float_remainder(Value a, Value b) {
  constexpr int digits = 11;  // as many as a quotient of two f32 can have
  Value rest = magnitude(cast(a, DType::f64));
  const Value size = magnitude(cast(b, DType::f64));
  const Value spread = size * (0x1p27 + 1);
  const Value high = a.dtype() == DType::f64 ? where(size < 0x1p990, spread - (spread - size), size) : size;
  for (int digit = digits - 1; digit >= 0; --digit) {
    const double unit = std::ldexp(1, 26 * digit);
    const Value quotient = map(MapOp::trunc, rest / (size * unit)) * unit;
    const Value next = rest - quotient * high - quotient * (size - high);
    rest = where(rest < size * unit, rest, where(next < 0, next + size * unit, next));
  }
  rest = where(bits_of(a) < 0, -rest, rest);
  const Value times = map(MapOp::round, (cast(a, DType::f64) - rest) / cast(b, DType::f64));
  return cast(ops::differentiated_as(rest, cast(a, DType::f64) - times * cast(b, DType::f64)), a.dtype());
}

inline Value modulo(const Call& call) {
  const Value b = call.like_first(1);
  const Value rest = core::is_float(b.dtype()) ? float_remainder(call[0], b) : call[0] % b;
  if (call.flag("fmod")) return rest;
  return where(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), rest + b, rest);
}

inline Value shift(const Call& call) {
  call.attribute("direction");
  return call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? call[0] << call[1] : call[0] >> call[1];
}

inline Value bitwise_not(const Call& call) {
  return call[0] ^ literal(call.builder.graph(), call[0].dtype(), core::Number::of(call[0].dtype(), std::int64_t{-1}));
}

inline Value clip(const Call& call) {
  Value x = call[0];
  if (call.has(1) || call.has("min"))
    x = ops::not_below(x, call.has(1) ? call.scalar(1) : x.literal(call.real("min", 0)));
  if (call.has(2) || call.has("max"))
    x = ops::not_above(x, call.has(2) ? call.scalar(2) : x.literal(call.real("max", 0)));
  return x;
}

inline Value sign(const Call& call) {
  const Value signs = ops::Sign::lower(call[0]);
  return core::is_float(signs.dtype()) ? where(ops::IsNan::lower(call[0]), call[0], signs) : signs;
}

inline Value is_infinite(const Call& call) {
  const auto is = [&](const char* option, double infinity) {
    return equal(call[0], call.flag(option, true) ? infinity : std::nan(""));
  };
  return is("detect_positive", HUGE_VAL) | is("detect_negative", -HUGE_VAL);
}

/// Exporters write GELU with erf(x / sqrt(2)). A product is much cheaper, and erf does not enlarge its rounding.
inline Value error_function(const Call& call) {
  graph::Graph& graph = call.builder.graph();
  Value x = call[0];
  if (!core::is_float(x.dtype())) return cast(erf(cast(x, DType::f64)), x.dtype());
  if (const graph::Node& node = graph[x.id()]; node.primitive == graph::Primitive::map && node.op == MapOp::divide) {
    const double divisor = call.builder.known_number({graph, node.operands[1]}).value_or(core::Number{}).real;
    if (divisor > 1 && divisor < 2) x = broadcast_to(Value(graph, node.operands[0]) * (1 / divisor), node.shape);
  }
  return erf(x);
}

inline Value choose(const Call& call) { return where(call[0], call[1], call[2]); }

inline DType target_type(const Call& call) {
  if (call.integer("to") == 0) core::fail("the type undefined is not supported");
  return call.type("to", DType::f32);
}

/// To integers of fewer bits than a byte, it keeps the low bits.
inline Data converted(Value x, DType dtype, int bits) {
  if (bits == 0) return {cast(x, dtype)};
  const Value byte = cast(core::is_float(x.dtype()) ? cast(x, DType::i32) : x, dtype);
  return {with_bits(bits_at(byte, byte.literal(0), bits), bits)};
}

inline Data cast_to(const Call& call) {
  const std::optional<PackedType> packed = find_packed_type(call.integer("to"));
  return packed ? converted(call[0], packed->dtype, packed->bits) : converted(call[0], target_type(call), 0);
}

inline Value bit_cast(const Call& call) {
  if (call.datum(0).bits != 0) core::fail("from integers of {} bits is not supported", call.datum(0).bits);
  const DType from = call[0].dtype();
  const DType to = target_type(call);
  if (from == to) return call[0];
  if (size_of(from) != size_of(to) || core::is_float(to)) core::fail("from {} to {} is not supported", from, to);
  return core::is_float(from) ? bits_of(call[0]) : cast(call[0], to);
}

inline constexpr Operator arithmetic_operators[] = {
    {"Add", 2, Takes::numbers, "axis broadcast", binary<MapOp::add>},
    {"Sub", 2, Takes::numbers, "axis broadcast", binary<MapOp::subtract>},
    {"Mul", 2, Takes::numbers, "axis broadcast", binary<MapOp::multiply>},
    {"Div", 2, Takes::numbers, "axis broadcast", binary<MapOp::divide>},
    {"Pow", 2, Takes::numbers, "axis broadcast", power},
    {"Mod", 2, Takes::numbers, "fmod", modulo},
    {"Sum", Operator::many, Takes::numbers, "", variadic<MapOp::add>},
    {"Max", Operator::many, Takes::numbers, "", variadic<MapOp::maximum>},
    {"Min", Operator::many, Takes::numbers, "", variadic<MapOp::minimum>},
    {"Mean", Operator::many, Takes::floats, "", mean_of_inputs},
    {"Clip", 3, Takes::numbers, "min max", clip},
    {"Abs", 1, Takes::numbers, "", unary<MapOp::abs>},
    {"Neg", 1, Takes::numbers, "", unary<MapOp::negate>},
    {"Sign", 1, Takes::numbers, "", sign},
    {"Ceil", 1, Takes::floats, "", unary<MapOp::ceil>},
    {"Floor", 1, Takes::floats, "", unary<MapOp::floor>},
    {"Round", 1, Takes::floats, "", unary<MapOp::round>},
    {"Reciprocal", 1, Takes::floats, "", lowered<ops::Reciprocal>},
    {"Sqrt", 1, Takes::floats, "", unary<MapOp::sqrt>},
    {"Exp", 1, Takes::floats, "", unary<MapOp::exp>},
    {"Log", 1, Takes::floats, "", unary<MapOp::log>},
    {"Expm1", 1, Takes::floats, "", unary<MapOp::expm1>},
    {"Log1p", 1, Takes::floats, "", unary<MapOp::log1p>},
    {"Erf", 1, Takes::numbers, "", error_function},
    {"IsNaN", 1, Takes::floats, "", lowered<ops::IsNan>},
    {"IsInf", 1, Takes::floats, "detect_negative detect_positive", is_infinite},
    {"Equal", 2, Takes::anything, "axis broadcast", binary<MapOp::equal>},
    {"Less", 2, Takes::numbers, "axis broadcast", binary<MapOp::less>},
    {"Greater", 2, Takes::numbers, "axis broadcast", binary<MapOp::less, true>},
    {"LessOrEqual", 2, Takes::numbers, "", binary<MapOp::less_equal>},
    {"GreaterOrEqual", 2, Takes::numbers, "", binary<MapOp::less_equal, true>},
    {"And", 2, Takes::booleans, "axis broadcast", binary<MapOp::logical_and>},
    {"Or", 2, Takes::booleans, "axis broadcast", binary<MapOp::logical_or>},
    {"Xor", 2, Takes::booleans, "axis broadcast", binary<MapOp::logical_xor>},
    {"Not", 1, Takes::booleans, "", unary<MapOp::logical_not>},
    {"Where", 3, Takes::booleans, "", choose},
    {"BitwiseAnd", 2, Takes::integers, "", binary<MapOp::logical_and>},
    {"BitwiseOr", 2, Takes::integers, "", binary<MapOp::logical_or>},
    {"BitwiseXor", 2, Takes::integers, "", binary<MapOp::logical_xor>},
    {"BitwiseNot", 1, Takes::integers, "", bitwise_not},
    {"BitShift", 2, Takes::integers, "direction", shift},
    {"BitCast", 1, Takes::anything, "to", bit_cast},
    // Only 8-bit floats heed saturate and round_mode.
    {"Cast", 1, Takes::anything, "to saturate round_mode", cast_to},
    {"CastLike", 2, Takes::anything, "saturate round_mode",
     [](const Call& call) { return converted(call[0], call[1].dtype(), call.datum(1).bits); }},
};

}  // namespace smelt::io::onnx
