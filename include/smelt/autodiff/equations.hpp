// Solves linear equations over bounded integers. With o in [0, 5) and t in [0, 3) unknown, and p known:
//
//   3*o + t = p      =>      o = p / 3,  t = p % 3
//   2*o + t = p      =>      o = p / 2 - n,  t = p % 2 + 2*n,  for a free n in [0, 2), where o and t are in range
//
// Each solution comes from exactly one value of the free variables.
#pragma once

#include <numeric>

#include "smelt/core/sort.hpp"
#include "smelt/graph/index.hpp"

namespace smelt::autodiff {

using graph::Index;
using graph::Indices;
using graph::Variable;
using graph::Variables;

class Solution {
 public:
  /// Variables from this id on are the unknown ones.
  static constexpr int first_unknown = 1 << 20;

  /// Each of `equations` is to be zero. The free variables get the ids from `first_free` on.
  static Solution of(Indices equations, const Variables& unknowns, int first_free) {
    Solution solution(first_free);
    while (!equations.empty()) {
      // What one equation leaves free another may have fixed, so the one that leaves the least goes first.
      std::optional<Solution> best;
      std::size_t chosen = 0;
      for (std::size_t i = 0; i < equations.size() && !(best && best->free == solution.free); ++i) {
        Solution next = solution;
        next.solve(equations[i].substitute(solution.values));
        if (best && volume(best->free) <= volume(next.free)) continue;
        best = std::move(next);
        chosen = i;
      }
      solution = std::move(*best);
      equations.erase(equations.begin() + chosen);
    }
    for (const Variable unknown : unknowns) {
      if (solution.values.find(unknown) == nullptr) solution.values.bind(unknown, solution.new_free(unknown.extent));
    }
    return solution;
  }

  graph::Bindings values;
  Variables free;
  graph::Mask mask;  // where the values are a solution

 private:
  /// A positive multiple of an unknown, which is counted from its end if its factor was negative.
  struct Term {
    Variable unknown;
    std::int64_t factor = 1;
    bool is_flipped = false;
  };
  using Terms = core::Vector<Term>;

  explicit Solution(int first_free) : first_free_(first_free) {}

  Index new_free(std::int64_t extent) {
    if (extent == 1) return 0;
    free.push_back({first_free_ + static_cast<int>(free.size()), extent});
    return free.back();
  }

  void settle(Terms& terms, std::size_t which, const Index& value) {
    const auto [unknown, factor, is_flipped] = terms[which];
    mask.require_within(value, unknown.extent);
    values.bind(unknown, is_flipped ? unknown.extent - 1 - value : value);
    terms.erase(terms.begin() + which);
  }

  /// The greatest common divisor of all factors but one's.
  static std::int64_t common_factor(const Terms& terms, std::size_t except) {
    std::int64_t common = 0;
    for (std::size_t i = 0; i < terms.size(); ++i) common = i == except ? common : std::gcd(common, terms[i].factor);
    return common;
  }

  static std::int64_t inverse(std::int64_t number, std::int64_t modulus) {
    if (number % modulus <= 1) return number % modulus;
    return (modulus * (number % modulus - inverse(modulus, number % modulus)) + 1) / (number % modulus);
  }

  void solve(const Index& equation) {
    Terms terms;
    Index total = -equation.constant();  // of the terms
    for (const auto& [atom, factor] : equation.summands()) {
      if (atom->kind != graph::Atom::Kind::variable || atom->variable.id < first_unknown) {
        total = total - Index({atom, factor});
        continue;
      }
      terms.push_back({atom->variable, std::abs(factor), factor < 0});
      if (factor < 0) total = total - factor * (atom->variable.extent - 1);
    }
    core::sort_by(terms, [](const Term& term) { return -term.factor; });
    if (terms.empty()) mask.require_within(total, 1);

    while (!terms.empty()) {
      const std::int64_t common = common_factor(terms, terms.size());
      mask.require_within(total % common, 1);
      total = total / common;
      std::int64_t reach = 0;  // of the terms after the largest
      for (Term& term : terms) {
        term.factor /= common;
        if (&term != terms.begin()) reach += term.factor * (term.unknown.extent - 1);
      }
      total = terms[0].factor > reach ? take_digit(terms, total) : take_residue(terms, total);
    }
  }

  /// The largest term is the leading digit of the total. Gives what is left for the others.
  Index take_digit(Terms& terms, const Index& total) {
    const std::int64_t base = terms[0].factor;
    settle(terms, 0, total / base);
    return total % base;
  }

  /// An unknown is fixed modulo the common factor of the other terms, and free beyond that.
  Index take_residue(Terms& terms, const Index& total) {
    const auto choices = [&](std::size_t i) {
      return core::ceil_div(terms[i].unknown.extent, common_factor(terms, i));
    };
    std::size_t best = 0;
    for (std::size_t i = 1; i < terms.size(); ++i) best = choices(i) <= choices(best) ? i : best;
    const std::int64_t period = common_factor(terms, best);
    const std::int64_t factor = terms[best].factor;
    const Index residue = total % period * inverse(factor, period) % period;
    const Index lap = new_free(choices(best));
    settle(terms, best, residue + lap * period);
    for (Term& term : terms) term.factor /= period;
    return total / period - residue * factor / period - lap * factor;
  }

  int first_free_;
};

}  // namespace smelt::autodiff
