// Logic, shifts and bit fields.
#include <algorithm>
#include <bit>

#include "instructions/families.hpp"
#include "instructions/lanewise.hpp"

namespace ptxsim {
namespace {

using enum Type;

template <class T>
T low_bits(U32 count) {
  return count >= width_of<T> ? ~T{0} : (T{1} << count) - 1;
}

U64 concatenate(U32 low, U32 high) { return U64{high} << 32 | low; }

/// True for `.clamp` and false for `.wrap`, the two ways to treat a count of 32 or more.
Row clamps(Decoder& decoder) { return decoder.constant(decoder.choose({"wrap", "clamp"})); }
U32 limit_count(U32 count, U32 clamp) { return clamp != 0 ? std::min(count, 32U) : count & 31; }

Handler complement_handler(Type type) {
  return lanewise(Words{}, type, []<class T>(T a) -> T { return ~a; });
}

template <Logic Operation>
void logic(Decoder& decoder) {
  const Type type = decoder.type({pred, b16, b32, b64});
  decoder.apply(logic_handler(Operation, type), type, {type, type});
}

void logical_not(Decoder& decoder) {
  const Type type = decoder.type({pred, b16, b32, b64});
  decoder.apply(complement_handler(type), type, {type});
}

void lookup_table_logic(Decoder& decoder) {
  const auto look_up = [](U32 a, U32 b, U32 c, U32 table) {
    U32 result = 0;
    for (U32 entry = 0; entry < 8; ++entry) {
      const U32 matches = ((entry & 4) != 0 ? a : ~a) & ((entry & 2) != 0 ? b : ~b) & ((entry & 1) != 0 ? c : ~c);
      result |= matches & -(table >> entry & 1);
    }
    return result;
  };
  decoder.apply(lanewise(look_up), decoder.type({b32}), {b32, b32, b32, b32});
}

void shift_left(Decoder& decoder) {
  const Type type = decoder.type({b16, b32, b64});
  const auto shift = []<class T>(T a, U32 count) -> T { return count >= width_of<T> ? 0 : a << (count % width_of<T>); };
  decoder.apply(lanewise(Words{}, type, shift), type, {type, u32});
}

void shift_right(Decoder& decoder) {
  const Type type = decoder.type({b16, b32, b64, u16, u32, u64, s16, s32, s64});
  const auto shift = []<class T>(T a, U32 count) -> T {
    const T shifted = a >> (count < width_of<T> ? count : width_of<T> - 1);
    return std::is_unsigned_v<T> && count >= width_of<T> ? 0 : shifted;
  };
  decoder.apply(lanewise(Integers{}, type, shift), type, {type, u32});
}

void funnel_shift(Decoder& decoder) {
  const auto left = [](U32 low, U32 high, U32 count, U32 clamp) {
    return static_cast<U32>(concatenate(low, high) << limit_count(count, clamp) >> 32);
  };
  const auto right = [](U32 low, U32 high, U32 count, U32 clamp) {
    return static_cast<U32>(concatenate(low, high) >> limit_count(count, clamp));
  };
  const Type type = decoder.type({b32});
  const Handler handler = decoder.choose({"l", "r"}) == 0 ? lanewise(left) : lanewise(right);
  decoder.result(type, decoder.compute(handler, {decoder.source(1, type), decoder.source(2, type),
                                                 decoder.source(3, u32), clamps(decoder)}));
}

void extract_field(Decoder& decoder) {
  const Type type = decoder.type({u32, u64, s32, s64});
  const auto extract = []<class T>(T a, U8 position, U8 length) -> T {
    using Bits = std::make_unsigned_t<T>;
    if (length == 0) return 0;
    const U32 start = std::min<U32>(position, width_of<T>);
    const U32 end = std::min<U32>(position + length, width_of<T>);
    const Bits field = low_bits<Bits>(end - start);
    const bool is_negative = std::is_signed_v<T> && (a >> (end - 1) & 1) != 0;
    return (a >> start % width_of<T> & field) | (is_negative ? ~field : 0);
  };
  decoder.apply(lanewise(LongIntegers{}, type, extract), type, {type, u32, u32});
}

void insert_field(Decoder& decoder) {
  const Type type = decoder.type({b32, b64});
  const auto insert = []<class T>(T a, T b, U8 position, U8 length) -> T {
    if (position >= width_of<T>) return b;
    const T field = low_bits<T>(length) << position;
    return (b & ~field) | (a << position & field);
  };
  decoder.apply(lanewise(Words{}, type, insert), type, {type, type, u32, u32});
}

void extend_field(Decoder& decoder) {
  const Type type = decoder.type({u32, s32});
  const auto extend_bits = []<class T>(T a, U32 length, U32 clamp) -> T {
    const U32 spare = 32 - limit_count(length, clamp);
    return spare == 32 ? 0 : static_cast<T>(a << spare) >> spare;
  };
  decoder.result(type, decoder.compute(lanewise(Types<S32, U32>{}, type, extend_bits),
                                       {decoder.source(1, type), decoder.source(2, u32), clamps(decoder)}));
}

void make_mask(Decoder& decoder) {
  const auto mask = [](U32 position, U32 length, U32 clamp) {
    return static_cast<U32>(low_bits<U64>(limit_count(length, clamp)) << limit_count(position, clamp));
  };
  decoder.result(decoder.type({b32}),
                 decoder.compute(lanewise(mask), {decoder.source(1, u32), decoder.source(2, u32), clamps(decoder)}));
}

void permute(Decoder& decoder) {
  // Each mode is four ordinary selectors, of which the low two bits of the operand choose one.
  static constexpr std::array<U64, 6> selectors = {0x6543'5432'4321'3210, 0x0123'7012'6701'5670, 0x3333'2222'1111'0000,
                                                   0x3333'3222'3211'3210, 0x3210'2210'1110'0000, 0x3232'1010'3232'1010};
  const auto pick_selector = [](U64 four, U32 choice) { return static_cast<U32>(four >> 16 * (choice & 3)); };
  const auto pick_bytes = [](U32 low, U32 high, U32 selector) {
    U32 result = 0;
#pragma GCC unroll 4
    for (U32 index = 0; index < 4; ++index) {
      const U32 nibble = selector >> 4 * index;
      const U32 byte = ((nibble & 4) != 0 ? high : low) >> 8 * (nibble & 3) & 0xff;
      result |= ((nibble & 8) != 0 ? (byte >> 7) * 0xff : byte) << 8 * index;
    }
    return result;
  };
  const Type type = decoder.type({b32});
  Row selector = decoder.source(3, type);
  if (const auto mode = decoder.accept({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"})) {
    selector = decoder.compute(lanewise(pick_selector), {decoder.constant(selectors[*mode]), selector});
  }
  decoder.result(type,
                 decoder.compute(lanewise(pick_bytes), {decoder.source(1, type), decoder.source(2, type), selector}));
}

void count_ones(Decoder& decoder) {
  const Type type = decoder.type({b32, b64});
  decoder.apply(lanewise(Words{}, type, []<class T>(T a) { return std::popcount(a); }), u32, {type});
}

void count_leading_zeros(Decoder& decoder) {
  const Type type = decoder.type({b32, b64});
  decoder.apply(lanewise(Words{}, type, []<class T>(T a) { return std::countl_zero(a); }), u32, {type});
}

void find_highest_bit(Decoder& decoder) {
  const Type type = decoder.type({u32, u64, s32, s64});
  const auto find = []<class T>(T a, U32 as_shift) -> U32 {
    const auto bits = static_cast<std::make_unsigned_t<T>>(std::cmp_less(a, 0) ? ~a : a);
    if (bits == 0) return ~0U;
    return as_shift != 0 ? std::countl_zero(bits) : std::bit_width(bits) - 1;
  };
  decoder.result(u32, decoder.compute(lanewise(LongIntegers{}, type, find),
                                      {decoder.source(1, type), decoder.constant(decoder.accept("shiftamt"))}));
}

void reverse_bits(Decoder& decoder) {
  const Type type = decoder.type({b32, b64});
  const auto reverse = []<class T>(T a) {
    T reversed = 0;
    for (U32 bit = 0; bit < width_of<T>; ++bit) reversed = reversed << 1 | (a >> bit & 1);
    return reversed;
  };
  decoder.apply(lanewise(Words{}, type, reverse), type, {type});
}

}  // namespace

Handler logic_handler(Logic logic, Type type) {
  switch (logic) {
    case Logic::conjunction: return lanewise(Words{}, type, []<class T>(T a, T b) -> T { return a & b; });
    case Logic::disjunction: return lanewise(Words{}, type, []<class T>(T a, T b) -> T { return a | b; });
    default: return lanewise(Words{}, type, []<class T>(T a, T b) -> T { return a ^ b; });
  }
}

Row complement(Decoder& decoder, Row predicate) { return decoder.compute(complement_handler(pred), {predicate}); }

std::span<const Opcode> bitwise_opcodes() {
  static constexpr auto opcodes = std::to_array<Opcode>({
      {"and", logic<Logic::conjunction>},
      {"or", logic<Logic::disjunction>},
      {"xor", logic<Logic::exclusion>},
      {"not", logical_not},
      {"lop3", lookup_table_logic},
      {"shl", shift_left},
      {"shr", shift_right},
      {"shf", funnel_shift},
      {"bfe", extract_field},
      {"bfi", insert_field},
      {"szext", extend_field},
      {"bmsk", make_mask},
      {"prmt", permute},
      {"popc", count_ones},
      {"clz", count_leading_zeros},
      {"bfind", find_highest_bit},
      {"brev", reverse_bits},
  });
  return opcodes;
}

}  // namespace ptxsim
