// Which values a kernel's terms can take, and so in how few bits each can be stored.
#pragma once

#include <bit>

#include "smelt/schedule/language.hpp"
#include "smelt/schedule/terms.hpp"

namespace smelt::schedule::cpu {

class ValueRanges {
 public:
  explicit ValueRanges(const fuse::Kernel& kernel) : kernel_(kernel) {
    for (const fuse::Term& term : kernel.terms) {
      const std::optional<graph::Range> found = deduce(term);
      is_exact_.push_back(found && holds(term.dtype, *found) ? 1 : 0);
      ranges_.push_back(is_exact_.back() != 0 ? found : range_of(term.dtype));
    }
  }

  /// Bounds on a term that is always a small whole number.
  const std::optional<graph::Range>& operator[](fuse::TermId id) const { return ranges_[id]; }

  /// Whether an operation on small whole numbers neither wraps nor rounds.
  bool is_exact(fuse::TermId id) const { return is_exact_[id] != 0; }

  /// Whether a term is a cast that changes no value.
  bool only_converts(fuse::TermId id) const {
    const fuse::Term& term = kernel_.terms[id];
    if (!is_map(term, MapOp::cast)) return false;
    return is_exact(id) || (term.dtype == DType::f32 && core::is_narrow_float(kernel_.terms[term.operands[0]].dtype));
  }

  /// f16 or bf16, if that type holds all of a term's values.
  std::optional<DType> narrow_float_of(fuse::TermId id) const {
    const fuse::Term& term = kernel_.terms[id];
    if (core::is_narrow_float(term.dtype)) return term.dtype;
    if (only_converts(id)) return narrow_float_of(term.operands[0]);
    if (!is_map(term, MapOp::select)) return std::nullopt;
    const std::optional<DType> first = narrow_float_of(term.operands[1]);
    return first && first == narrow_float_of(term.operands[2]) ? first : std::nullopt;
  }

  /// 2, 4 or 8 for an integer with so few values, 16 for a narrow float, and otherwise 32.
  int bits_of(fuse::TermId id) const {
    if (core::is_float(kernel_.terms[id].dtype)) return narrow_float_of(id) ? 16 : 32;
    for (const int bits : {2, 4, 8}) {
      if (ranges_[id] && ranges_[id]->size() <= 1 << bits) return bits;
    }
    return 32;
  }

 private:
  static constexpr std::int64_t largest = 1 << 16;

  static std::optional<graph::Range> range_of(DType dtype) {
    if (size_of(dtype) > 1) return std::nullopt;
    return graph::Range{core::Number::lowest(dtype).integer, core::Number::highest(dtype).integer};
  }

  static bool holds(DType dtype, graph::Range range) {
    const std::int64_t reach = core::is_narrow_float(dtype) ? 256 : largest;
    const graph::Range room = range_of(dtype).value_or(graph::Range{-reach, reach});
    return room.low <= range.low && range.high <= room.high;
  }

  static std::optional<graph::Range> range_of_literal(const fuse::Term& term) {
    if (!core::is_float(term.dtype)) return graph::Range{term.number.integer, term.number.integer};
    const std::int64_t whole = core::Number::of(DType::i32, term.number.real).integer;
    return static_cast<double>(whole) == term.number.real ? std::optional(graph::Range{whole, whole}) : std::nullopt;
  }

  /// The high bits of an i32 are few, whatever it is.
  std::optional<graph::Range> range_of_shift(const fuse::Term& term) const {
    const std::optional<graph::Range>& count = ranges_[term.operands[1]];
    const std::optional<graph::Range> value =
        term.dtype == DType::i32 ? ranges_[term.operands[0]].value_or(graph::Range{INT32_MIN, INT32_MAX})
                                 : ranges_[term.operands[0]];
    if (!value) return std::nullopt;
    const std::int64_t least = count ? std::clamp<std::int64_t>(count->low, 0, 63) : 0;
    return graph::Range{std::min<std::int64_t>(value->low, 0) >> least,
                        std::max<std::int64_t>(value->high, 0) >> least};
  }

  std::optional<graph::Range> deduce(const fuse::Term& term) const {
    if (term.kind == fuse::Term::Kind::literal) return range_of_literal(term);
    if (term.kind != fuse::Term::Kind::map) return std::nullopt;
    if (term.op == MapOp::cast) return ranges_[term.operands[0]];
    if (term.operands.size() < 2) return std::nullopt;
    if (term.op == MapOp::shift_right) return range_of_shift(term);
    const std::optional<graph::Range>& a = ranges_[term.operands.end()[-2]];
    const std::optional<graph::Range>& b = ranges_[term.operands.back()];
    if (term.op == MapOp::logical_and) {
      std::optional<graph::Range> least;
      for (const auto& mask : {a, b}) {
        if (mask && mask->low >= 0 && (!least || mask->high < least->high)) least = {0, mask->high};
      }
      return least;
    }
    if (!a || !b) return std::nullopt;
    if (term.op == MapOp::add) return graph::Range{a->low + b->low, a->high + b->high};
    if (term.op == MapOp::subtract) return graph::Range{a->low - b->high, a->high - b->low};
    const graph::Range both{std::min(a->low, b->low), std::max(a->high, b->high)};
    if (term.op == MapOp::select) return both;
    if (term.op != MapOp::logical_xor || both.low < 0) return std::nullopt;
    return graph::Range{0, core::round_up_to_power_of_two(both.high + 1) - 1};
  }

  const fuse::Kernel& kernel_;
  core::Vector<std::optional<graph::Range>> ranges_;
  core::Vector<int> is_exact_;
};

}  // namespace smelt::schedule::cpu
