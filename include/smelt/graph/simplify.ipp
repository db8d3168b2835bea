// Arithmetic on indices, which keeps them in normal form.
#pragma once

#include <algorithm>
#include <numeric>

#include "smelt/graph/index.hpp"

namespace smelt::graph {

inline std::strong_ordering compare(const Index& a, const Index& b);

/// Atoms are ordered by the newest variable in them. Variables are numbered from the outermost loop inwards, so a sum
/// computed from left to right has as long a loop-invariant prefix as it can.
inline std::strong_ordering compare(const Atom& a, const Atom& b) {
  if (&a == &b) return std::strong_ordering::equal;
  if (const auto order = a.variable.id <=> b.variable.id; order != 0) return order;
  if (const auto order = a.kind <=> b.kind; order != 0) return order;
  if (const auto order = compare(a.left, b.left); order != 0) return order;
  return compare(a.right, b.right);
}

inline std::strong_ordering compare(const Index& a, const Index& b) {
  if (const auto order = a.summands().size() <=> b.summands().size(); order != 0) return order;
  for (std::size_t i = 0; i < a.summands().size(); ++i) {
    if (const auto order = compare(*a.summands()[i].atom, *b.summands()[i].atom); order != 0) return order;
    if (const auto order = a.summands()[i].factor <=> b.summands()[i].factor; order != 0) return order;
  }
  return a.constant() <=> b.constant();
}

inline Index make_atom(Atom::Kind kind, const Index& left, const Index& right, Range range) {
  Variable newest;
  for (const Index* side : {&left, &right}) {
    if (!side->is_constant()) newest.id = std::max(newest.id, side->summands().back().atom->variable.id);
  }
  return Index(Index::Summand{std::make_shared<const Atom>(Atom{kind, newest, left, right, range})});
}

/// The atom, if the index is just that atom of that kind.
inline const Atom* as_atom(const Index& index, Atom::Kind kind) {
  if (index.summands().size() != 1 || index.constant() != 0) return nullptr;
  const auto& [atom, factor] = index.summands().front();
  return factor == 1 && atom->kind == kind ? atom.get() : nullptr;
}

/// An index as `whole * divisor + rest`, where the least value of `rest` is in [0, divisor).
struct Division {
  Index whole;
  Index rest;

  Division(const Index& index, std::int64_t divisor) : rest(index.constant()) {
    for (const auto& [atom, factor] : index.summands()) {
      if (factor % divisor == 0) {
        whole = whole + Index({atom, factor / divisor});
      } else {
        rest = rest + Index({atom, factor});
      }
    }
    const std::int64_t carry = core::floor_div(rest.range().low, divisor);
    whole = whole + carry;
    rest = rest - carry * divisor;
  }

  bool is_exact(std::int64_t divisor) const { return rest.range().high < divisor; }
};

/// A proper factor of `divisor` that divides `index` into a high and a low digit, or 1.
inline std::int64_t common_digit(const Index& index, std::int64_t divisor) {
  std::int64_t best = 1;
  for (const Index::Summand& summand : index.summands()) {
    const std::int64_t factor = std::gcd(summand.factor, divisor);
    if (factor > best && factor < divisor && Division(index, factor).is_exact(factor)) best = factor;
  }
  return best;
}

SMELT_INLINE Index operator+(const Index& a, const Index& b) {
  Index sum(core::checked_multiply_add(1, a.constant_, b.constant_));
  auto left = a.summands_.begin();
  for (const Index::Summand& right : b.summands_) {
    while (left != a.summands_.end() && compare(*left->atom, *right.atom) < 0) sum.summands_.push_back(*left++);
    std::int64_t factor = right.factor;
    if (left != a.summands_.end() && compare(*left->atom, *right.atom) == 0) {
      factor = core::checked_multiply_add(1, left++->factor, factor);
    }
    if (factor != 0) sum.summands_.push_back({right.atom, factor});
  }
  for (; left != a.summands_.end(); ++left) sum.summands_.push_back(*left);

  // Join the digits of one number again: x % k + k * (x / k) is x, and x % k + k * (x / k % m) is x % (k * m).
  for (const Index::Summand& low : sum.summands_) {
    if (low.atom->kind != Atom::Kind::remainder) continue;
    const Index& number = low.atom->left;
    const std::int64_t base = low.atom->right.constant();
    for (const Index::Summand& high : sum.summands_) {
      if (high.factor != low.factor * base || high.atom->kind == Atom::Kind::variable) continue;
      const bool wraps = high.atom->kind == Atom::Kind::remainder;
      const std::int64_t high_base = high.atom->right.constant();
      if (!((wraps ? number / base % high_base : number / base) == Index({high.atom, 1}))) continue;
      Index others(sum.constant_);
      for (const Index::Summand& other : sum.summands_) {
        if (&other != &low && &other != &high) others.summands_.push_back(other);
      }
      return others + (wraps ? number % (base * high_base) : number) * low.factor;
    }
  }
  return sum;
}

SMELT_INLINE Index operator*(const Index& a, std::int64_t factor) {
  if (factor == 0) return 0;
  Index product = a;
  product.constant_ = core::checked_multiply_add(a.constant_, factor, 0);
  for (Index::Summand& summand : product.summands_) {
    summand.factor = core::checked_multiply_add(summand.factor, factor, 0);
  }
  return product;
}

SMELT_INLINE Index operator-(const Index& a, const Index& b) { return a + b * -1; }

SMELT_INLINE Index operator/(const Index& a, std::int64_t divisor) {
  core::ensure(divisor > 0, "an index is divided by a positive number");
  if (divisor == 1) return a;
  const Division division(a, divisor);
  const auto& [whole, rest] = division;
  if (division.is_exact(divisor)) return whole;
  if (const std::int64_t digit = common_digit(rest, divisor); digit > 1) {
    return whole + Division(rest, digit).whole / (divisor / digit);
  }
  if (const Atom* inner = as_atom(rest, Atom::Kind::quotient)) {
    return whole + inner->left / (inner->right.constant() * divisor);
  }
  if (const Atom* inner = as_atom(rest, Atom::Kind::remainder); inner && inner->right.constant() % divisor == 0) {
    return whole + inner->left / divisor % (inner->right.constant() / divisor);
  }
  return whole + make_atom(Atom::Kind::quotient, rest, divisor, {0, rest.range().high / divisor});
}

SMELT_INLINE Index operator%(const Index& a, std::int64_t divisor) {
  core::ensure(divisor > 0, "an index is divided by a positive number");
  const Division division(a, divisor);
  const Index& rest = division.rest;
  if (division.is_exact(divisor)) return rest;
  if (const std::int64_t digit = common_digit(rest, divisor); digit > 1) {
    const Division digits(rest, digit);
    return digits.whole % (divisor / digit) * digit + digits.rest;
  }
  if (const Atom* inner = as_atom(rest, Atom::Kind::remainder); inner && inner->right.constant() % divisor == 0) {
    return inner->left % divisor;
  }
  return make_atom(Atom::Kind::remainder, rest, divisor, {0, divisor - 1});
}

SMELT_INLINE Index min(const Index& a, const Index& b) {
  const Range difference = (a - b).range();
  if (difference.high <= 0) return a;
  if (difference.low >= 0) return b;
  Range range{std::min(a.range().low, b.range().low), std::min(a.range().high, b.range().high)};
  // The two sides of a mirror meet halfway.
  if (const Index sum = a + b; sum.is_constant()) range.high = std::min(range.high, core::floor_div(sum.constant(), 2));
  const bool ordered = compare(a, b) < 0;
  return make_atom(Atom::Kind::minimum, ordered ? a : b, ordered ? b : a, range);
}

SMELT_INLINE Index max(const Index& a, const Index& b) { return min(a * -1, b * -1) * -1; }

SMELT_INLINE bool operator==(const Index& a, const Index& b) { return compare(a, b) == 0; }

SMELT_INLINE Index Index::substitute(const Bindings& bindings) const {
  Index sum(constant_);
  for (const auto& [atom, factor] : summands_) {
    Index value = atom->left.substitute(bindings);
    switch (atom->kind) {
      case Atom::Kind::variable: {
        const Index* bound = bindings.find(atom->variable);
        value = bound != nullptr ? *bound : Index({atom, 1});
        break;
      }
      case Atom::Kind::quotient: value = value / atom->right.constant(); break;
      case Atom::Kind::remainder: value = value % atom->right.constant(); break;
      case Atom::Kind::minimum: value = min(value, atom->right.substitute(bindings)); break;
    }
    sum = sum + value * factor;
  }
  return sum;
}

}  // namespace smelt::graph
