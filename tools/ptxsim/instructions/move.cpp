// Moves between registers, packing, and conversion of addresses.
#include "execute/memory.hpp"
#include "instructions/families.hpp"
#include "instructions/lanewise.hpp"

namespace ptxsim {
namespace {

using enum Type;

/// The type of each part when a value is moved to or from a vector such as `{%r1, %r2}`.
Type part_type(Decoder& decoder, Type whole, std::size_t parts) {
  if (!is_untyped(whole) || (parts != 2 && parts != 4) || bits_of(whole) / parts < 8) {
    decoder.refuse("the vector does not divide the type");
  }
  const std::size_t bits = bits_of(whole) / parts;
  return bits == 32 ? b32 : bits == 16 ? b16 : b8;
}

Row join(Decoder& decoder, std::span<const Decoder::Operand> parts, Type part) {
  if (parts.size() == 1) return decoder.source(parts[0], part);
  const std::size_t half = parts.size() / 2;
  const Row lower = join(decoder, parts.first(half), part);
  const Row upper = join(decoder, parts.last(half), part);
  switch (half * bits_of(part)) {
    case 8:
      return decoder.compute(lanewise([](U32 low, U32 high) { return (low & 0xff) | high << 8; }), {lower, upper});
    case 16: return join_halves(decoder, lower, upper);
    default: return decoder.compute(lanewise([](U32 low, U32 high) { return U64{high} << 32 | low; }), {lower, upper});
  }
}

Row shift_down(Decoder& decoder, Row word, U32 count) {
  if (count == 0) return word;
  return decoder.compute(lanewise([](U32 a, U32 by) { return a >> (by & 31); }), {word, decoder.constant(count)});
}

void split(Decoder& decoder, Row whole, std::span<const Decoder::Operand> parts, Type part) {
  U32 position = 0;
  for (const Decoder::Operand& destination : parts) {
    decoder.assign(destination, part, shift_down(decoder, whole + position / 32, position % 32));
    position += bits_of(part);
  }
}

void move(Decoder& decoder) {
  const Type type = decoder.type({pred, b16, b32, b64, u16, u32, u64, s16, s32, s64, f32, f64});
  const Decoder::Operand& to = decoder.operand(0);
  const Decoder::Operand& from = decoder.operand(1);
  if (to.kind == Decoder::Operand::Kind::vector) {
    split(decoder, decoder.source(from, type), to.elements, part_type(decoder, type, to.elements.size()));
  } else if (from.kind == Decoder::Operand::Kind::vector) {
    decoder.result(type, join(decoder, from.elements, part_type(decoder, type, from.elements.size())));
  } else {
    decoder.result(type, decoder.source(from, type));
  }
}

Space named_space(Decoder& decoder) {
  const Space space = decoder.space();
  if (space == Space::generic) decoder.refuse("expected a state space");
  return space;
}

void convert_address(Decoder& decoder) {
  const Type type = decoder.type({u64});
  const U64 window = window_of(named_space(decoder));
  const Row shift = decoder.constant(decoder.accept("to") ? -window : window);
  const Row address = decoder.source(1, type);
  decoder.result(type, window == 0 ? address : decoder.compute(add_handler(type), {address, shift}));
}

void test_space(Decoder& decoder) {
  const auto is_in = [](U64 address, Space space) -> U32 { return space_of(address) == space; };
  const Row space = decoder.constant(static_cast<U64>(named_space(decoder)));
  decoder.result(pred, decoder.compute(lanewise(is_in), {decoder.source(1, u64), space}));
}

}  // namespace

Handler copy_handler(Type type) {
  return lanewise(Words{}, type, []<class T>(T a) { return a; });
}

Row upper_half(Decoder& decoder, Row pair) { return shift_down(decoder, pair, 16); }

Row join_halves(Decoder& decoder, Row lower, Row upper) {
  return decoder.compute(lanewise([](U32 low, U32 high) { return (low & 0xffff) | high << 16; }), {lower, upper});
}

std::span<const Opcode> move_opcodes() {
  static constexpr auto opcodes =
      std::to_array<Opcode>({{"mov", move}, {"cvta", convert_address}, {"isspacep", test_space}});
  return opcodes;
}

}  // namespace ptxsim
