// Comparison and selection.
#include "instructions/families.hpp"
#include "instructions/lanewise.hpp"

namespace ptxsim {
namespace {

using enum Type;

/// Two values stand in exactly one of these orders, and a comparison is the set of orders that it accepts.
enum Order : U32 { less = 1, equal = 2, greater = 4, unordered = 8 };

struct Relation {
  std::string_view name;
  U32 orders;
};

constexpr auto equalities = std::to_array<Relation>({{"eq", equal}, {"ne", less | greater}});
constexpr auto inequalities =
    std::to_array<Relation>({{"lt", less}, {"le", less | equal}, {"gt", greater}, {"ge", greater | equal}});
constexpr auto unsigned_relations =
    std::to_array<Relation>({{"lo", less}, {"ls", less | equal}, {"hi", greater}, {"hs", greater | equal}});
constexpr auto float_relations = std::to_array<Relation>({
    {"equ", unordered | equal},
    {"neu", unordered | less | greater},
    {"ltu", unordered | less},
    {"leu", unordered | less | equal},
    {"gtu", unordered | greater},
    {"geu", unordered | greater | equal},
    {"num", less | equal | greater},
    {"nan", unordered},
});

U32 accepted_orders(Decoder& decoder, Type type) {
  const auto among = [&](std::span<const Relation> relations) -> U32 {
    for (const Relation& relation : relations) {
      if (decoder.accept(relation.name)) return relation.orders;
    }
    return 0;
  };
  U32 orders = among(equalities);
  if (orders == 0 && !is_untyped(type)) orders = among(inequalities);
  if (orders == 0 && is_float(type)) orders = among(float_relations);
  if (orders == 0 && (type == u16 || type == u32 || type == u64)) orders = among(unsigned_relations);
  if (orders == 0) decoder.refuse("expected a comparison that suits the type");
  return orders;
}

Row compare(Decoder& decoder, Row a, Row b, Type type, U32 orders) {
  const auto test = []<class T>(T x, T y, U32 accepted) -> U32 {
    const U32 order = (x < y ? less : 0U) | (x == y ? equal : 0U) | (x > y ? greater : 0U);
    return ((order == 0 ? unordered : order) & accepted) != 0 ? 1 : 0;
  };
  const Handler handler = is_float(type) ? lanewise(Floats{}, type, test) : lanewise(Integers{}, type, test);
  return decoder.compute(handler, {a, b, decoder.constant(orders)});
}

Handler select_handler(Type type) {
  return lanewise(Words{}, type, []<class T>(T a, T b, U32 condition) { return (condition & 1) != 0 ? a : b; });
}

/// What setp and set share: `a relation b`, then perhaps `logic c`.
class Comparison {
 public:
  explicit Comparison(Decoder& decoder)
      : decoder_(decoder),
        type_(decoder.type({b16, b32, b64, u16, u32, u64, s16, s32, s64, f16, f16x2, bf16, bf16x2, f32, f64})),
        orders_(accepted_orders(decoder, type_)),
        flushes_(is_float(type_) && type_ != f64 && decoder.accept("ftz")),
        logic_(decoder.accept({"and", "or", "xor"})) {}

  Type type() const { return type_; }
  std::vector<Row> sources() const { return {decoder_.source(1, type_), decoder_.source(2, type_)}; }

  Row relate(std::vector<Row> elements) const {
    const Type element = element_of(type_);
    const Type working = is_half(element) ? f32 : element;
    for (Row& row : elements) {
      if (flushes_) row = flush_subnormal(decoder_, row, element);
      row = convert_float(decoder_, row, element, working);
    }
    return compare(decoder_, elements[0], elements[1], working, orders_);
  }

  Row combine(Row outcome) const {
    if (!logic_) return outcome;
    return decoder_.compute(logic_handler(static_cast<Logic>(*logic_), pred), {outcome, decoder_.source(3, pred)});
  }

 private:
  Decoder& decoder_;
  Type type_;
  U32 orders_;
  bool flushes_;
  std::optional<int> logic_;
};

/// In `p|q`, q is for the opposite outcome, or for the upper halves of packed operands.
void set_predicate(Decoder& decoder) {
  const Comparison comparison(decoder);
  std::vector<Row> sources = comparison.sources();
  const Row outcome = comparison.relate(sources);
  const Row first = comparison.combine(outcome);
  const Decoder::Operand& destination = decoder.operand(0);
  if (destination.kind != Decoder::Operand::Kind::pair) return decoder.result(pred, first);

  if (is_packed(comparison.type())) {
    for (Row& source : sources) source = upper_half(decoder, source);
  }
  const Row other = is_packed(comparison.type()) ? comparison.relate(sources) : complement(decoder, outcome);
  decoder.assign(destination.elements[1], pred, comparison.combine(other));
  decoder.assign(destination.elements[0], pred, first);
}

U32 bits_for_true(Type type) {
  switch (element_of(type)) {
    case f32: return 0x3f800000;
    case f16: return 0x3c00;
    case bf16: return 0x3f80;
    default: return 0xffffffff;
  }
}

void set_value(Decoder& decoder) {
  const Type type = decoder.type({u16, s16, u32, s32, f16, f16x2, bf16, bf16x2, f32});
  const Comparison comparison(decoder);
  const auto each = [&](const std::vector<Row>& elements) {
    const Row outcome = comparison.combine(comparison.relate(elements));
    return decoder.compute(select_handler(type), {decoder.constant(bits_for_true(type)), decoder.constant(0), outcome});
  };
  decoder.result(type, for_each_element(decoder, comparison.type(), comparison.sources(), each));
}

void select(Decoder& decoder) {
  const Type type = decoder.type({b16, b32, b64, u16, u32, u64, s16, s32, s64, f32, f64});
  decoder.apply(select_handler(type), type, {type, type, pred});
}

}  // namespace

Row are_equal(Decoder& decoder, Row a, Row b) { return compare(decoder, a, b, u32, equal); }

std::span<const Opcode> compare_opcodes() {
  static constexpr auto opcodes =
      std::to_array<Opcode>({{"setp", set_predicate}, {"set", set_value}, {"selp", select}});
  return opcodes;
}

}  // namespace ptxsim
