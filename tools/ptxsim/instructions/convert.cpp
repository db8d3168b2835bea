// cvt, as a chain of steps: widen the source, round or clamp it, and narrow it.
#include <algorithm>
#include <cfenv>
#include <limits>

#include "instructions/families.hpp"
#include "instructions/float_formats.hpp"
#include "instructions/lanewise.hpp"

namespace ptxsim {
namespace {

using enum Type;

Row constant_of(Decoder& decoder, Rounding rounding) { return decoder.constant(static_cast<U32>(rounding)); }

std::optional<Rounding> accept_integer_rounding(Decoder& decoder) {
  const auto position = decoder.accept({"rni", "rzi", "rmi", "rpi"});
  return position ? std::optional(static_cast<Rounding>(*position)) : std::nullopt;
}

void set_host_rounding(Warp& /*warp*/, const Step& step, Mask /*active*/) {
  static constexpr std::array modes = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(modes[step.immediate]);
}

Row round_to_integral(Decoder& decoder, Row value, Type type, Rounding rounding) {
  const auto round = []<class T>(T a, Rounding mode) { return canonical(round_to_integer(a, mode)); };
  return decoder.compute(lanewise(Floats{}, type, round), {value, constant_of(decoder, rounding)});
}

Row integer_to_integer(Decoder& decoder, Row value, Type from, Type to) {
  const bool saturates = decoder.accept("sat");
  if (saturates || bits_of(to) > bits_of(from)) value = extend(decoder, value, from);
  if (saturates) {
    const auto clamp = []<class T>(T a, S64 lowest, U64 highest) -> U64 {
      if (std::cmp_less(a, lowest)) return lowest;
      return std::cmp_greater(a, highest) ? highest : a;
    };
    const U64 highest = ~U64{0} >> (64 - bits_of(to) + (is_signed(to) ? 1 : 0));
    value = decoder.compute(lanewise(Types<S64, U64>{}, from, clamp),
                            {value, decoder.constant(is_signed(to) ? ~highest : 0), decoder.constant(highest)});
  }
  if (bits_of(to) == 64) return value;
  return decoder.compute(lanewise(Types<S8, U8, S16, U16, U32>{}, to, []<class T>(T a) { return a; }), {value});
}

Row integer_to_float(Decoder& decoder, Row value, Type from, Type to) {
  const auto rounding = accept_rounding(decoder);
  if (!rounding) decoder.refuse("expected a rounding mode");
  if (bits_of(from) < 32) value = extend(decoder, value, from);
  const auto to_float = []<class T>(T a) { return static_cast<float>(a); };
  const auto to_double = []<class T>(T a) { return a == 0 ? 0.0 : static_cast<double>(a); };
  const auto to_odd = []<class T>(T a) {
    const T low = a & 0x7ff;
    return sum_rounded_to_odd(static_cast<double>(a - low), static_cast<double>(low));
  };
  const Type working = to == f32 ? f32 : f64;
  if (is_half(to)) {
    value = decoder.compute(lanewise(LongIntegers{}, from, to_odd), {value});
  } else {
    const Handler handler =
        to == f32 ? lanewise(LongIntegers{}, from, to_float) : lanewise(LongIntegers{}, from, to_double);
    value = compute_rounded(decoder, *rounding, handler, {&value, 1});
  }
  if (decoder.accept("sat")) value = saturate_to_unit(decoder, value, working);
  return convert_float(decoder, value, working, to, *rounding);
}

/// Always saturates. A NaN gives 0, or the top bit alone if either type has 64 bits.
Row float_to_integer(Decoder& decoder, Row value, Type from, Type to) {
  const auto rounding = accept_integer_rounding(decoder);
  if (!rounding) decoder.refuse("expected .rni, .rzi, .rmi or .rpi");
  decoder.accept("sat");
  const auto saturate = []<class T>(double a, T if_nan) -> T {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(a)) return if_nan;
    if (a <= static_cast<double>(Limits::min())) return Limits::min();
    return a >= static_cast<double>(Limits::max()) ? Limits::max() : static_cast<T>(a);
  };
  const U64 if_nan = from == f64 || bits_of(to) == 64 ? U64{1} << (bits_of(to) - 1) : 0;
  value = round_to_integral(decoder, convert_float(decoder, value, from, f64), f64, *rounding);
  return decoder.compute(lanewise(AllIntegers{}, to, saturate), {value, decoder.constant(if_nan)});
}

struct FloatConversion {
  Type from;
  Type to;
  std::optional<Rounding> to_integral;
  std::optional<Rounding> rounding;
  bool saturates;
  bool rectifies;
  bool stays_finite;
};

FloatConversion float_conversion(Decoder& decoder, Type from, Type to) {
  const bool is_to_half = from == f32 && is_half(to);
  const FloatConversion conversion{.from = from,
                                   .to = to,
                                   .to_integral = from == to ? accept_integer_rounding(decoder) : std::nullopt,
                                   .rounding = bits_of(to) <= bits_of(from) ? accept_rounding(decoder) : std::nullopt,
                                   .saturates = decoder.accept("sat"),
                                   .rectifies = is_to_half && decoder.accept("relu"),
                                   .stays_finite = is_to_half && decoder.accept("satfinite")};
  if (bits_of(to) < bits_of(from) && !conversion.rounding) decoder.refuse("expected a rounding mode");
  return conversion;
}

Row float_to_float(Decoder& decoder, Row value, const FloatConversion& conversion) {
  const Type working = conversion.from == f64 ? f64 : f32;
  value = convert_float(decoder, value, conversion.from, working);
  if (conversion.to_integral) value = round_to_integral(decoder, value, working, *conversion.to_integral);
  if (conversion.saturates) value = saturate_to_unit(decoder, value, working);
  if (conversion.rectifies || conversion.stays_finite) {
    const double largest = conversion.to == f16 ? Float16::largest() : BFloat16::largest();
    const double highest = conversion.stays_finite ? largest : std::numeric_limits<double>::infinity();
    value = clamp_float(decoder, value, working, conversion.rectifies ? 0 : -highest, highest);
  }
  return convert_float(decoder, value, working, conversion.to, conversion.rounding.value_or(Rounding::nearest));
}

/// `cvt.rn.f16x2.f32 d, a, b` puts `a` in the upper half.
void convert_to_pair(Decoder& decoder, Type to) {
  decoder.require_target(80);
  const FloatConversion conversion = float_conversion(decoder, decoder.type({f32}), element_of(to));
  const Row upper = float_to_float(decoder, decoder.source(1, f32), conversion);
  const Row lower = float_to_float(decoder, decoder.source(2, f32), conversion);
  decoder.result(to, join_halves(decoder, lower, upper));
}

/// A tf32 is an f32 with 10 bits of fraction, and `.rna` rounds a tie away from zero.
void convert_to_tf32(Decoder& decoder) {
  const auto round = [](U32 a) -> U32 { return ((a & 0x7f800000) == 0x7f800000 ? a : a + 0x1000) & 0xffffe000; };
  decoder.require_target(80);
  decoder.expect("rna");
  decoder.apply(lanewise(round), b32, {decoder.type({f32})});
}

void convert(Decoder& decoder) {
  if (decoder.accept("tf32")) return convert_to_tf32(decoder);
  const Type to = decoder.type({u8, u16, u32, u64, s8, s16, s32, s64, f16, bf16, f32, f64, f16x2, bf16x2});
  if (is_packed(to)) return convert_to_pair(decoder, to);
  const Type from = decoder.type({u8, u16, u32, u64, s8, s16, s32, s64, f16, bf16, f32, f64});
  const bool flushes = (from == f32 || to == f32) && decoder.accept("ftz");
  Row value = decoder.source(1, from, Fit::or_wider);
  if (flushes && from == f32) value = flush_subnormal(decoder, value, f32);
  if (!is_float(from)) {
    value = is_float(to) ? integer_to_float(decoder, value, from, to) : integer_to_integer(decoder, value, from, to);
  } else if (is_float(to)) {
    value = float_to_float(decoder, value, float_conversion(decoder, from, to));
  } else {
    value = float_to_integer(decoder, value, from, to);
  }
  if (flushes && to == f32) value = flush_subnormal(decoder, value, f32);
  decoder.result(to, value, Fit::or_wider);
}

}  // namespace

std::optional<Rounding> accept_rounding(Decoder& decoder) {
  const auto position = decoder.accept({"rn", "rz", "rm", "rp"});
  return position ? std::optional(static_cast<Rounding>(*position)) : std::nullopt;
}

Row compute_rounded(Decoder& decoder, Rounding rounding, Handler handler, std::span<const Row> sources) {
  if (rounding == Rounding::nearest) return decoder.compute(handler, sources);
  decoder.emit(set_host_rounding, {}).immediate = static_cast<S64>(rounding);
  const Row value = decoder.compute(handler, sources);
  decoder.emit(set_host_rounding, {}).immediate = static_cast<S64>(Rounding::nearest);
  return value;
}

Row extend(Decoder& decoder, Row value, Type type) {
  if (bits_of(type) == 64) return value;
  const auto widen = []<class T>(T a) { return S64{+a}; };
  return decoder.compute(lanewise(Types<S8, U8, S16, U16, S32, U32>{}, type, widen), {value});
}

Row convert_float(Decoder& decoder, Row value, Type from, Type to, Rounding rounding) {
  if (from == to) return value;
  if (from == f16) value = decoder.compute(lanewise([](U32 a) { return Float16::decode(a); }), {value});
  if (from == bf16) value = decoder.compute(lanewise([](U32 a) { return a << 16; }), {value});
  if (to == f32) {
    if (from != f64) return value;
    const Handler narrow = lanewise([](double a) { return canonical(static_cast<float>(a)); });
    return compute_rounded(decoder, rounding, narrow, {&value, 1});
  }
  if (from != f64) value = decoder.compute(lanewise([](float a) { return double{a}; }), {value});
  if (to == f64) return value;
  const Handler narrow = to == f16 ? lanewise([](double a, Rounding mode) { return Float16::encode(a, mode); })
                                   : lanewise([](double a, Rounding mode) { return BFloat16::encode(a, mode); });
  return decoder.compute(narrow, {value, constant_of(decoder, rounding)});
}

Row flush_subnormal(Decoder& decoder, Row value, Type type) {
  const auto flush = []<class T>(T bits, T exponent, T sign) { return (bits & exponent) == 0 ? bits & sign : bits; };
  const int fraction_bits = type == f64 ? 52 : type == f32 ? 23 : type == f16 ? 10 : 7;
  const U64 sign = U64{1} << (bits_of(type) - 1);
  const U64 exponent = sign - (U64{1} << fraction_bits);
  return decoder.compute(lanewise(Words{}, type, flush), {value, decoder.constant(exponent), decoder.constant(sign)});
}

Row saturate_to_unit(Decoder& decoder, Row value, Type type) {
  const auto saturate = []<class T>(T a) -> T { return a > 0 ? std::min(a, T{1}) : 0; };
  return decoder.compute(lanewise(Floats{}, type, saturate), {value});
}

Row clamp_float(Decoder& decoder, Row value, Type type, double lowest, double highest) {
  const auto clamp = []<class T>(T a, double low, double high) {
    return static_cast<T>(a <= low ? low : a > high ? high : a);
  };
  return decoder.compute(lanewise(Floats{}, type, clamp), {value, decoder.constant(std::bit_cast<U64>(lowest)),
                                                           decoder.constant(std::bit_cast<U64>(highest))});
}

std::span<const Opcode> convert_opcodes() {
  static constexpr auto opcodes = std::to_array<Opcode>({{"cvt", convert}});
  return opcodes;
}

}  // namespace ptxsim
