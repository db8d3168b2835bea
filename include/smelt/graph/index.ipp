// Questions about indices, and the containers of them. The arithmetic is in simplify.ipp.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "smelt/graph/index.hpp"

namespace smelt::graph {

SMELT_INLINE Index::Index(std::int64_t constant) : constant_(constant) {}
SMELT_INLINE Index::Index(Summand summand) { summands_.push_back(std::move(summand)); }
SMELT_INLINE Index::Index(Variable variable) {
  if (variable.extent <= 1) return;
  summands_.push_back({std::make_shared<const Atom>(Atom{.variable = variable, .range = {0, variable.extent - 1}})});
}

SMELT_INLINE Index::Index(const Index& other) : summands_(other.summands_), constant_(other.constant_) {}
SMELT_INLINE Index::Index(Index&& other) noexcept : summands_(std::move(other.summands_)), constant_(other.constant_) {}
SMELT_INLINE Index::~Index() {}

SMELT_INLINE Index& Index::operator=(Index other) noexcept {
  summands_.swap(other.summands_);
  constant_ = other.constant_;
  return *this;
}

SMELT_INLINE Range Index::range() const {
  Range total{constant_, constant_};
  for (const auto& [atom, factor] : summands_) {
    total.low = core::checked_multiply_add(factor, factor > 0 ? atom->range.low : atom->range.high, total.low);
    total.high = core::checked_multiply_add(factor, factor > 0 ? atom->range.high : atom->range.low, total.high);
  }
  return total;
}

SMELT_INLINE std::int64_t Index::magnitude() const {
  std::int64_t sum = std::abs(constant_);
  std::int64_t inner = 0;
  for (const auto& [atom, factor] : summands_) {
    sum += std::abs(factor) * std::max(std::abs(atom->range.low), std::abs(atom->range.high));
    inner = std::max({inner, atom->left.magnitude(), atom->right.magnitude()});
  }
  return std::max(sum, inner);
}

SMELT_INLINE bool Index::is_multiple_of(std::int64_t divisor) const {
  return constant_ % divisor == 0 &&
         std::ranges::all_of(summands_, [&](const Summand& summand) { return summand.factor % divisor == 0; });
}

SMELT_INLINE void Index::for_each_atom(core::FunctionRef<void(const Atom&)> visit) const {
  for (const Summand& summand : summands_) {
    visit(*summand.atom);
    summand.atom->left.for_each_atom(visit);
    summand.atom->right.for_each_atom(visit);
  }
}

SMELT_INLINE std::int64_t Index::complexity() const {
  std::int64_t count = 0;
  for_each_atom([&](const Atom&) { ++count; });
  return count;
}

SMELT_INLINE bool Index::depends_on(Variable variable) const { return stride(variable) != 0; }

SMELT_INLINE std::optional<std::int64_t> Index::stride(Variable variable) const {
  std::int64_t step = 0;
  for (const auto& [atom, factor] : summands_) {
    if (atom->left.depends_on(variable) || atom->right.depends_on(variable)) return std::nullopt;
    if (atom->kind == Atom::Kind::variable && atom->variable.id == variable.id) step = factor;
  }
  return step;
}

SMELT_INLINE std::int64_t Index::evaluate(const std::vector<std::int64_t>& values) const {
  std::int64_t sum = constant_;
  for (const auto& [atom, factor] : summands_) {
    const std::int64_t left = atom->left.evaluate(values);
    const std::int64_t right = atom->right.evaluate(values);
    switch (atom->kind) {
      case Atom::Kind::variable: sum += factor * values[atom->variable.id]; break;
      case Atom::Kind::quotient: sum += factor * (left / right); break;
      case Atom::Kind::remainder: sum += factor * (left % right); break;
      case Atom::Kind::minimum: sum += factor * std::min(left, right); break;
    }
  }
  return sum;
}

SMELT_INLINE void Index::encode(core::Words& words) const {
  words.push_back(std::ssize(summands_));
  words.push_back(constant_);
  for (const auto& [atom, factor] : summands_) {
    words.push_back(factor);
    words.push_back(static_cast<std::int64_t>(atom->kind));
    if (atom->kind == Atom::Kind::variable) {
      words.push_back(atom->variable.id);
      words.push_back(atom->variable.extent);
    } else {
      atom->left.encode(words);
      atom->right.encode(words);
    }
  }
}

SMELT_INLINE std::string to_string(const Index& index) {
  std::string text;
  for (const auto& [atom, factor] : index.summands()) {
    const std::string left = to_string(atom->left);
    const std::string right = to_string(atom->right);
    text += text.empty() ? (factor < 0 ? "-" : "") : (factor < 0 ? " - " : " + ");
    if (std::abs(factor) != 1) text += core::format("{}*", std::abs(factor));
    switch (atom->kind) {
      case Atom::Kind::variable: text += core::format("i{}", atom->variable.id); break;
      case Atom::Kind::quotient: text += core::format("(({}) / {})", left, right); break;
      case Atom::Kind::remainder: text += core::format("(({}) % {})", left, right); break;
      case Atom::Kind::minimum: text += core::format("min({}, {})", left, right); break;
    }
  }
  if (text.empty()) return std::to_string(index.constant());
  return index.constant() == 0
             ? text
             : core::format("{} {} {}", text, index.constant() < 0 ? '-' : '+', std::abs(index.constant()));
}

SMELT_INLINE std::int64_t volume(const Variables& variables) {
  std::int64_t product = 1;
  for (const Variable variable : variables) product *= variable.extent;
  return product;
}

SMELT_INLINE bool contains(const Variables& variables, Variable variable) {
  return std::find(variables.begin(), variables.end(), variable) != variables.end();
}

SMELT_INLINE Index flatten(const Variables& variables) {
  Index position;
  for (const Variable variable : variables) position = position * variable.extent + variable;
  return position;
}

SMELT_INLINE Indices substituted(Indices indices, const Bindings& bindings) {
  for (Index& index : indices) index = index.substitute(bindings);
  return indices;
}

SMELT_INLINE bool depends_on(const Indices& indices, Variable variable) {
  return std::ranges::any_of(indices, [&](const Index& index) { return index.depends_on(variable); });
}

SMELT_INLINE std::int64_t complexity_of(const Indices& indices) {
  std::int64_t atoms = 0;
  for (const Index& index : indices) atoms += index.complexity();
  return atoms;
}

SMELT_INLINE Bindings::Bindings(const Indices& values) : values_(values) {
  for (int id = 0; id < std::ssize(values); ++id) ids_.push_back(id);
}

SMELT_INLINE Bindings& Bindings::bind(Variable variable, const Index& value) {
  const auto found = std::find(ids_.begin(), ids_.end(), variable.id) - ids_.begin();
  if (found < std::ssize(ids_)) {
    values_[found] = value;
  } else {
    ids_.push_back(variable.id);
    values_.push_back(value);
  }
  return *this;
}

SMELT_INLINE Bindings& Bindings::bind_digits(const Variables& variables, const Index& position) {
  Index rest = position;
  for (std::size_t digit = variables.size(); digit-- > 0;) {
    bind(variables[digit], digit == 0 ? rest : rest % variables[digit].extent);
    rest = rest / variables[digit].extent;
  }
  return *this;
}

SMELT_INLINE const Index* Bindings::find(Variable variable) const {
  const auto found = std::find(ids_.begin(), ids_.end(), variable.id) - ids_.begin();
  return found < std::ssize(ids_) ? &values_[found] : nullptr;
}

SMELT_INLINE Mask& Mask::require_nonnegative(const Index& index) {
  const Range range = index.range();
  if (range.low >= 0 || never()) return *this;
  if (range.high < 0) {
    conditions_.assign(1, Index(-1));
  } else if (std::find(conditions_.begin(), conditions_.end(), index) == conditions_.end()) {
    conditions_.push_back(index);
  }
  return *this;
}

SMELT_INLINE Mask& Mask::require_within(const Index& index, std::int64_t extent) {
  return require_nonnegative(index).require_nonnegative(extent - 1 - index);
}

SMELT_INLINE Mask& Mask::require(const Mask& other) {
  for (const Index& condition : other.conditions_) require_nonnegative(condition);
  return *this;
}

SMELT_INLINE bool Mask::depends_on(Variable variable) const { return graph::depends_on(conditions_, variable); }

SMELT_INLINE Mask Mask::substitute(const Bindings& bindings) const {
  Mask result;
  for (const Index& condition : conditions_) result.require_nonnegative(condition.substitute(bindings));
  return result;
}

SMELT_INLINE Mask Mask::two_sided() const {
  Mask result;
  for (const Index& condition : conditions_) {
    result.conditions_.push_back(condition);
    const auto closes = [&](const Index& other) { return (condition + other).is_constant(); };
    const bool is_open =
        !condition.is_constant() && condition.summands()[0].factor > 0 && std::ranges::none_of(conditions_, closes);
    if (is_open) result.conditions_.push_back(condition.range().high - condition);
  }
  return result;
}

SMELT_INLINE void Mask::encode(core::Words& words) const {
  words.push_back(std::ssize(conditions_));
  for (const Index& condition : conditions_) condition.encode(words);
}

}  // namespace smelt::graph
