// Floating-point arithmetic. Each operation is written for f32 and f64. Halves are computed in f64 and rounded once,
// and `.ftz`, `.sat` and directed rounding are steps around the operation.
#include <cmath>
#include <limits>

#include "instructions/families.hpp"
#include "instructions/float_formats.hpp"
#include "instructions/lanewise.hpp"

namespace ptxsim {
namespace {

using enum Type;

struct Form {
  Type type;
  Rounding rounding = Rounding::nearest;
  bool saturates = false;
  bool rectifies = false;

  Type working_type() const { return type == f32 ? f32 : f64; }
};

Type any_float(Decoder& decoder) { return decoder.type({f16, f16x2, bf16, bf16x2, f32, f64}); }

/// The modifiers of add, sub, mul and fma.
Form arithmetic_form(Decoder& decoder, bool needs_rounding) {
  const Type type = any_float(decoder);
  const auto rounding = accept_rounding(decoder);
  if (needs_rounding && !rounding) decoder.refuse("expected a rounding mode");
  const Form form{type, rounding.value_or(Rounding::nearest), type != f64 && decoder.accept("sat")};
  if (is_half(type) && form.rounding != Rounding::nearest) decoder.refuse("halves round only to nearest");
  return form;
}

/// The modifiers of div, rcp and sqrt. Approximations are rounded correctly, which is within every stated bound.
Form rounded_or_approximate_form(Decoder& decoder, Decoder::Words approximations) {
  const Type type = decoder.type({f32, f64});
  if (decoder.accept(approximations)) return {type};
  const auto rounding = accept_rounding(decoder);
  if (!rounding) decoder.refuse("expected a rounding mode or .approx");
  return {type, *rounding};
}

void emit_operation(Decoder& decoder, const Form& form, std::size_t arity, Handler handler) {
  const Type element = element_of(form.type);
  const Type working = form.working_type();
  const bool flushes = decoder.accept("ftz");
  std::vector<Row> operands(arity);
  for (std::size_t index = 0; index < arity; ++index) operands[index] = decoder.source(index + 1, form.type);

  const auto each = [&](std::vector<Row> sources) {
    for (Row& source : sources) {
      source = convert_float(decoder, flushes ? flush_subnormal(decoder, source, element) : source, element, working);
    }
    Row value = compute_rounded(decoder, form.rounding, handler, sources);
    if (form.saturates) value = saturate_to_unit(decoder, value, working);
    if (form.rectifies) value = clamp_float(decoder, value, working, 0, std::numeric_limits<double>::infinity());
    value = convert_float(decoder, value, working, element);
    return flushes ? flush_subnormal(decoder, value, element) : value;
  };
  decoder.result(form.type, for_each_element(decoder, form.type, operands, each));
}

template <class Function>
void unary(Decoder& decoder, const Form& form, Function function) {
  emit_operation(decoder, form, 1, lanewise(Floats{}, form.working_type(), function));
}

template <class Function>
void binary(Decoder& decoder, const Form& form, Function function) {
  emit_operation(decoder, form, 2, lanewise(Floats{}, form.working_type(), function));
}

void add(Decoder& decoder) {
  binary(decoder, arithmetic_form(decoder, false), []<class T>(T a, T b) { return canonical(a + b); });
}

void subtract(Decoder& decoder) {
  binary(decoder, arithmetic_form(decoder, false), []<class T>(T a, T b) { return canonical(a - b); });
}

void multiply(Decoder& decoder) {
  binary(decoder, arithmetic_form(decoder, false), []<class T>(T a, T b) { return canonical(a * b); });
}

void multiply_add(Decoder& decoder) {
  const auto fused = []<class T>(T a, T b, T c) { return canonical(std::fma(a, b, c)); };
  const auto of_halves = [](double a, double b, double c) { return sum_rounded_to_odd(a * b, c); };
  Form form = arithmetic_form(decoder, true);
  form.rectifies = is_half(form.type) && decoder.accept("relu");
  emit_operation(decoder, form, 3, is_half(form.type) ? lanewise(of_halves) : lanewise(Floats{}, form.type, fused));
}

void divide(Decoder& decoder) {
  binary(decoder, rounded_or_approximate_form(decoder, {"approx", "full"}),
         []<class T>(T a, T b) { return canonical(a / b); });
}

void reciprocal(Decoder& decoder) {
  unary(decoder, rounded_or_approximate_form(decoder, {"approx"}), []<class T>(T a) { return canonical(1 / a); });
}

void square_root(Decoder& decoder) {
  unary(decoder, rounded_or_approximate_form(decoder, {"approx"}),
        []<class T>(T a) { return canonical(std::sqrt(a)); });
}

/// An instruction that exists only as `.approx`, for the given types.
template <class Function>
void approximation(Decoder& decoder, std::initializer_list<Type> types, Function /*function*/) {
  decoder.expect("approx");
  unary(decoder, {decoder.type(types)}, []<class T>(T a) { return canonical(static_cast<T>(Function{}(a))); });
}

void reciprocal_square_root(Decoder& decoder) {
  approximation(decoder, {f32, f64}, [](double a) { return 1 / std::sqrt(a); });
}

void power_of_two(Decoder& decoder) {
  approximation(decoder, {f16, f16x2, bf16, bf16x2, f32}, [](double a) { return std::exp2(a); });
}

void binary_logarithm(Decoder& decoder) {
  approximation(decoder, {f32}, [](double a) { return std::log2(a); });
}

void sine(Decoder& decoder) {
  approximation(decoder, {f32}, [](double a) { return std::sin(a); });
}

void cosine(Decoder& decoder) {
  approximation(decoder, {f32}, [](double a) { return std::cos(a); });
}

void hyperbolic_tangent(Decoder& decoder) {
  approximation(decoder, {f16, f16x2, bf16, bf16x2, f32}, [](double a) { return std::tanh(a); });
}

void absolute(Decoder& decoder) {
  unary(decoder, {any_float(decoder)}, []<class T>(T a) { return std::abs(a); });
}

void negative(Decoder& decoder) {
  unary(decoder, {any_float(decoder)}, []<class T>(T a) { return -a; });
}

void copy_sign(Decoder& decoder) {
  binary(decoder, {decoder.type({f32, f64})}, []<class T>(T sign, T size) { return std::copysign(size, sign); });
}

/// +0 is greater than -0, and a NaN loses to a number.
template <bool IsMaximum, class T>
T extremum_of(T a, T b) {
  using Bits = std::conditional_t<sizeof(T) == 4, U32, U64>;
  const auto a_bits = std::bit_cast<Bits>(a);
  const auto b_bits = std::bit_cast<Bits>(b);
  const T if_equal = std::bit_cast<T>(IsMaximum ? a_bits & b_bits : a_bits | b_bits);
  const T if_ordered = (IsMaximum ? a > b : a < b) ? a : b;
  return canonical(std::isnan(b) ? a : a == b ? if_equal : if_ordered);
}

template <bool IsMaximum>
void extremum(Decoder& decoder) {
  const Form form{any_float(decoder)};
  if (form.type == f64 || !decoder.accept("NaN")) {
    return binary(decoder, form, []<class T>(T a, T b) { return extremum_of<IsMaximum>(a, b); });
  }
  decoder.require_target(80);
  binary(decoder, form, []<class T>(T a, T b) {
    const T of_numbers = extremum_of<IsMaximum>(a, b);
    return std::isunordered(a, b) ? canonical(std::numeric_limits<T>::quiet_NaN()) : of_numbers;
  });
}

void test_class(Decoder& decoder) {
  enum Class : U32 { normal = 1, subnormal = 2, infinite = 4, nan = 8 };
  static constexpr std::array<U32, 6> accepted_classes = {
      normal | subnormal, infinite, normal | subnormal | infinite, nan, normal, subnormal};
  const auto test = []<class T>(T a, U32 accepted) -> U32 {
    switch (std::fpclassify(a)) {
      case FP_NAN: return (accepted & nan) != 0;
      case FP_INFINITE: return (accepted & infinite) != 0;
      case FP_SUBNORMAL: return (accepted & subnormal) != 0;
      default: return (accepted & normal) != 0;  // The ISA counts zero as normal.
    }
  };
  const Type type = decoder.type({f32, f64});
  const int question = decoder.choose({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  decoder.result(pred, decoder.compute(lanewise(Floats{}, type, test),
                                       {decoder.source(1, type), decoder.constant(accepted_classes[question])}));
}

}  // namespace

std::span<const Opcode> floating_opcodes() {
  static constexpr auto opcodes = std::to_array<Opcode>({
      {"add", add},
      {"sub", subtract},
      {"mul", multiply},
      {"fma", multiply_add},
      {"mad", multiply_add},
      {"div", divide},
      {"rcp", reciprocal},
      {"sqrt", square_root},
      {"rsqrt", reciprocal_square_root},
      {"ex2", power_of_two},
      {"lg2", binary_logarithm},
      {"sin", sine},
      {"cos", cosine},
      {"tanh", hyperbolic_tangent},
      {"abs", absolute},
      {"neg", negative},
      {"copysign", copy_sign},
      {"min", extremum<false>},
      {"max", extremum<true>},
      {"testp", test_class},
  });
  return opcodes;
}

}  // namespace ptxsim
