// Integer arithmetic.
#include <algorithm>
#include <limits>

#include "instructions/families.hpp"
#include "instructions/lanewise.hpp"

namespace ptxsim {
namespace {

using enum Type;

__extension__ using S128 = __int128;
__extension__ using U128 = unsigned __int128;

template <class T>
using Doubled =
    std::conditional_t<std::is_signed_v<T>,
                       std::conditional_t<sizeof(T) == 8, S128, std::conditional_t<sizeof(T) == 4, S64, S32>>,
                       std::conditional_t<sizeof(T) == 8, U128, std::conditional_t<sizeof(T) == 4, U64, U32>>>;

template <class T>
T negate(T a) {
  return static_cast<T>(0U - static_cast<std::make_unsigned_t<T>>(a));
}

S32 saturate(S64 x) { return std::clamp<S64>(x, std::numeric_limits<S32>::min(), std::numeric_limits<S32>::max()); }

Type scalar_type(Decoder& decoder) { return decoder.type({u16, u32, u64, s16, s32, s64}); }
Type scalar_or_pair_type(Decoder& decoder) { return decoder.type({u16, u32, u64, s16, s32, s64, u16x2, s16x2}); }

void binary(Decoder& decoder, Type type, Handler handler) {
  const auto each = [&](std::span<const Row> sources) { return decoder.compute(handler, sources); };
  decoder.result(type, for_each_element(decoder, type, {decoder.source(1, type), decoder.source(2, type)}, each));
}

void integer_add(Decoder& decoder) {
  const Type type = scalar_or_pair_type(decoder);
  if (type == s32 && decoder.accept("sat")) {
    return binary(decoder, type, lanewise([](S32 a, S32 b) { return saturate(S64{a} + b); }));
  }
  binary(decoder, type, add_handler(type));
}

void integer_subtract(Decoder& decoder) {
  const Type type = scalar_type(decoder);
  if (type == s32 && decoder.accept("sat")) {
    return binary(decoder, type, lanewise([](S32 a, S32 b) { return saturate(S64{a} - b); }));
  }
  binary(decoder, type, lanewise(Words{}, type, []<class T>(T a, T b) -> T { return a - b; }));
}

struct Product {
  Row row;
  Type type;
};

Product product(Decoder& decoder) {
  const Type type = scalar_type(decoder);
  const auto multiply = [&](Handler handler) {
    return decoder.compute(handler, {decoder.source(1, type), decoder.source(2, type)});
  };
  if (decoder.accept("lo")) {
    return {multiply(lanewise(Words{}, type, []<class T>(T a, T b) -> T { return a * b; })), type};
  }
  if (bits_of(type) < 64 && decoder.accept("wide")) {
    const auto whole = []<class T>(T a, T b) { return Doubled<T>{a} * b; };
    return {multiply(lanewise(Types<S16, U16, S32, U32>{}, type, whole)), bits_of(type) == 16 ? b32 : b64};
  }
  if (!decoder.accept("hi")) decoder.refuse("expected .lo, .hi or, below 64 bits, .wide");
  const auto high = []<class T>(T a, T b) { return static_cast<T>(Doubled<T>{a} * b >> width_of<T>); };
  return {multiply(lanewise(Integers{}, type, high)), type};
}

void integer_multiply(Decoder& decoder) {
  const auto [row, type] = product(decoder);
  decoder.result(type, row);
}

void integer_multiply_add(Decoder& decoder) {
  const auto [row, type] = product(decoder);
  decoder.result(type, decoder.compute(add_handler(type), {row, decoder.source(3, type)}));
}

// The ISA leaves division by zero unspecified. Here it gives all ones.
void integer_divide(Decoder& decoder) {
  const Type type = scalar_type(decoder);
  binary(decoder, type, lanewise(Integers{}, type, []<class T>(T a, T b) -> T {
           if (b == 0) return static_cast<T>(-1);
           return std::cmp_equal(b, -1) ? negate(a) : a / b;
         }));
}

void remainder(Decoder& decoder) {
  const Type type = scalar_type(decoder);
  binary(decoder, type, lanewise(Integers{}, type, []<class T>(T a, T b) -> T {
           if (b == 0) return static_cast<T>(-1);
           return std::cmp_equal(b, -1) ? 0 : a % b;
         }));
}

void integer_absolute(Decoder& decoder) {
  const Type type = decoder.type({s16, s32, s64});
  const auto magnitude = []<class T>(T a) -> T { return a < 0 ? negate(a) : a; };
  decoder.apply(lanewise(Types<S16, S32, S64>{}, type, magnitude), type, {type});
}

void integer_negative(Decoder& decoder) {
  const Type type = decoder.type({s16, s32, s64});
  decoder.apply(lanewise(Words{}, type, []<class T>(T a) { return negate(a); }), type, {type});
}

template <class Function>
void extremum(Decoder& decoder, Function pick) {
  const Type type = scalar_or_pair_type(decoder);
  const bool has_relu = (type == s32 || type == s16x2) && decoder.accept("relu");
  if (has_relu) decoder.require_target(90);
  const auto rectify = []<class T>(T a) -> T { return a < 0 ? 0 : a; };
  const auto each = [&](std::span<const Row> sources) {
    const Row value = decoder.compute(lanewise(Integers{}, element_of(type), pick), sources);
    return has_relu ? decoder.compute(lanewise(Types<S16, S32>{}, element_of(type), rectify), {value}) : value;
  };
  decoder.result(type, for_each_element(decoder, type, {decoder.source(1, type), decoder.source(2, type)}, each));
}

void minimum(Decoder& decoder) {
  extremum(decoder, []<class T>(T a, T b) { return a < b ? a : b; });
}

void maximum(Decoder& decoder) {
  extremum(decoder, []<class T>(T a, T b) { return a > b ? a : b; });
}

}  // namespace

Handler add_handler(Type type) {
  return lanewise(Words{}, type, []<class T>(T a, T b) -> T { return a + b; });
}

std::span<const Opcode> integer_opcodes() {
  static constexpr auto opcodes = std::to_array<Opcode>({
      {"add", integer_add},
      {"sub", integer_subtract},
      {"mul", integer_multiply},
      {"mad", integer_multiply_add},
      {"div", integer_divide},
      {"rem", remainder},
      {"abs", integer_absolute},
      {"neg", integer_negative},
      {"min", minimum},
      {"max", maximum},
  });
  return opcodes;
}

}  // namespace ptxsim
