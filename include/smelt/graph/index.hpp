// Integer expressions over bounded variables: positions, offsets and masks, from the graph down to the loop IR.
//
// An index is always in normal form: a constant plus a sorted sum of multiples of atoms. Every operation simplifies
// with the variables' ranges, so with i in [0, 4) and j in [0, 8):
//
//   (8*i + j) / 8  ->  i        (8*i + j) % 8  ->  j        4*(j / 4) + j % 4  ->  j        min(i, 3)  ->  i
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "smelt/core/function_ref.hpp"
#include "smelt/core/hash.hpp"
#include "smelt/core/shape.hpp"
#include "smelt/core/vector.hpp"

namespace smelt::graph {

/// An integer in [0, extent).
struct Variable {
  int id = 0;
  std::int64_t extent = 1;

  friend bool operator==(Variable, Variable) = default;
};
using Variables = core::Vector<Variable>;

/// Stands for the position that a gather or a scatter takes from data. No loop runs over it.
constexpr Variable picked(std::int64_t extent) { return {INT32_MAX - 1, extent}; }

/// Inclusive bounds.
struct Range {
  std::int64_t low = 0;
  std::int64_t high = 0;

  std::int64_t size() const { return high - low + 1; }
};

struct Atom;
class Bindings;

class Index {
 public:
  struct Summand {
    std::shared_ptr<const Atom> atom;
    std::int64_t factor = 1;
  };

  Index(std::int64_t constant = 0);
  Index(Variable variable);
  explicit Index(Summand summand);
  // Out of line, since indices are copied and dropped all over the compiler.
  Index(const Index& other);
  Index(Index&& other) noexcept;
  Index& operator=(Index other) noexcept;
  ~Index();

  const core::Vector<Summand>& summands() const { return summands_; }
  std::int64_t constant() const { return constant_; }
  bool is_constant() const { return summands_.empty(); }

  /// Bounds on the value; they need not be tight.
  Range range() const;
  /// A bound on the absolute value of this and of every partial result.
  std::int64_t magnitude() const;
  /// Whether the value is provably a multiple of `divisor`.
  bool is_multiple_of(std::int64_t divisor) const;
  /// The number of atoms, counted as a tree.
  std::int64_t complexity() const;

  bool depends_on(Variable variable) const;
  /// The change for one step of `variable`, unless that varies.
  std::optional<std::int64_t> stride(Variable variable) const;
  /// Visits every atom, inner ones too.
  void for_each_atom(core::FunctionRef<void(const Atom&)> visit) const;

  Index substitute(const Bindings& bindings) const;
  /// The value where each variable has `values[id]`.
  std::int64_t evaluate(const std::vector<std::int64_t>& values) const;
  void encode(core::Words& words) const;

  friend Index operator+(const Index& a, const Index& b);
  friend Index operator*(const Index& a, std::int64_t factor);

 private:
  core::Vector<Summand> summands_;
  std::int64_t constant_ = 0;
};
using Indices = core::Vector<Index>;

/// What a sum cannot express.
struct Atom {
  enum class Kind { variable, quotient, remainder, minimum };

  Kind kind = Kind::variable;
  Variable variable = {};
  Index left = {};   // a dividend is never negative
  Index right = {};  // a divisor is a positive constant
  Range range = {};
};

/// Replacements for variables, all made at once.
class Bindings {
 public:
  Bindings() = default;
  Bindings(Variable variable, const Index& value) { bind(variable, value); }
  /// Binds the variables 0, 1, ... to `values`.
  explicit Bindings(const Indices& values);

  Bindings& bind(Variable variable, const Index& value);
  /// Binds `variables`, outermost first, to the digits of a row-major position. The first digit is not wrapped.
  Bindings& bind_digits(const Variables& variables, const Index& position);
  const Index* find(Variable variable) const;

 private:
  core::Vector<int> ids_;
  Indices values_;
};

Index operator+(const Index& a, const Index& b);
Index operator-(const Index& a, const Index& b);
Index operator*(const Index& a, std::int64_t factor);
/// Rounds down. The divisor must be positive.
Index operator/(const Index& a, std::int64_t divisor);
/// In [0, divisor). The divisor must be positive.
Index operator%(const Index& a, std::int64_t divisor);
Index min(const Index& a, const Index& b);
Index max(const Index& a, const Index& b);
/// Whether the two have the same normal form.
bool operator==(const Index& a, const Index& b);

/// The number of points that the variables span.
std::int64_t volume(const Variables& variables);
bool contains(const Variables& variables, Variable variable);
/// The row-major position of a point.
Index flatten(const Variables& variables);

Indices substituted(Indices indices, const Bindings& bindings);
bool depends_on(const Indices& indices, Variable variable);

/// The sum of their complexities. Composing views can double it each time, so that stops at `most_index_atoms`.
std::int64_t complexity_of(const Indices& indices);
inline constexpr std::int64_t most_index_atoms = 200;

std::string to_string(const Index& index);

/// A conjunction of conditions `index >= 0`. Those that always hold are left out.
class Mask {
 public:
  Mask& require_nonnegative(const Index& index);
  /// Requires 0 <= index < extent.
  Mask& require_within(const Index& index, std::int64_t extent);
  Mask& require(const Mask& other);

  bool always() const { return conditions_.empty(); }
  bool never() const { return !always() && conditions_.front().is_constant(); }
  const Indices& conditions() const { return conditions_; }

  bool depends_on(Variable variable) const;
  Mask substitute(const Bindings& bindings) const;
  /// With an upper bound after each lower one, even where that always holds.
  Mask two_sided() const;
  void encode(core::Words& words) const;

  friend bool operator==(const Mask&, const Mask&) = default;

 private:
  Indices conditions_;
};

}  // namespace smelt::graph

#ifndef SMELT_COMPILED
#include "smelt/graph/index.ipp"
#include "smelt/graph/simplify.ipp"
#endif
