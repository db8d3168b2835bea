// Index notation: `compute`, `sum_over` and their kin define an operator by a formula for one element.
//
// An element is an ordinary graph value with an axis for each index in scope, the newest leftmost. Broadcasting then
// lines the indices up, so every pointwise operator works on elements as it stands.
#pragma once

#include "smelt/expr/eval.hpp"
#include "smelt/graph/index.hpp"

namespace smelt {

namespace expr {

/// Brings indices into scope while a formula is written. Each is a variable numbered by its depth.
class IndexScope {
 public:
  explicit IndexScope(const Shape& extents);
  IndexScope(const IndexScope&) = delete;
  IndexScope& operator=(const IndexScope&) = delete;
  ~IndexScope();

  /// The indices that were in scope already.
  int outer_depth() const { return outer_depth_; }
  graph::Index index(int axis) const;
  /// Whether some index in scope has no values, so that nothing is read.
  static bool is_empty();

 private:
  const Shape& extents_;
  const IndexScope* outer_;
  int outer_depth_;
  bool is_empty_;
};

struct IndexValue {
  static constexpr std::string_view name = "index";
  template <class...>
  using Result = std::int64_t;
  graph::Index index;

  graph::Value lower(graph::Graph& graph) const;
};

struct ElementAt {
  static constexpr std::string_view name = "compute";
  graph::Indices indices;
  bool is_unread = false;

  graph::Value lower(graph::Value x) const;
};

struct Compute {
  static constexpr std::string_view name = "compute";
  Shape shape;
  int outer_depth = 0;

  graph::Value lower(graph::Value formula) const;
};

struct FoldOver {
  static constexpr std::string_view name = "compute";
  graph::MapOp op = graph::MapOp::add;
  Shape shape;
  int outer_depth = 0;

  graph::Value lower(graph::Value formula) const;
};

}  // namespace expr

/// A position in index notation. It may be added to others, and multiplied, divided (rounding down) or taken modulo by
/// integers. Anything else, such as `cast<float>(i)` or `i < j`, uses it as an i64 element.
class Index {
 public:
  using value_type = std::int64_t;

  Index(std::integral auto position) : value_{static_cast<std::int64_t>(position)} {}
  explicit Index(graph::Index index) : value_{std::move(index)} {}

  friend Index operator+(const Index& a, const Index& b) { return Index(a.value_.index + b.value_.index); }
  friend Index operator-(const Index& a, const Index& b) { return Index(a.value_.index - b.value_.index); }
  friend Index operator-(const Index& a) { return a * -1; }
  friend Index operator+(const Index& a, std::integral auto b) { return a + Index(b); }
  friend Index operator+(std::integral auto a, const Index& b) { return Index(a) + b; }
  friend Index operator-(const Index& a, std::integral auto b) { return a - Index(b); }
  friend Index operator-(std::integral auto a, const Index& b) { return Index(a) - b; }
  friend Index operator*(const Index& a, std::integral auto b) {
    return Index(a.value_.index * static_cast<std::int64_t>(b));
  }
  friend Index operator*(std::integral auto a, const Index& b) { return b * a; }
  friend Index operator/(const Index& a, std::integral auto b) { return Index(a.value_.index / positive(b)); }
  friend Index operator%(const Index& a, std::integral auto b) { return Index(a.value_.index % positive(b)); }

  /// The nearest position in [low, high].
  Index clamp(const Index& low, const Index& high) const {
    return Index(graph::min(graph::max(value_.index, low.value_.index), high.value_.index));
  }

 private:
  template <class T>
  friend struct core::TensorHooks;
  friend expr::Walker;

  void record_into(expr::Recording& recording) const {
    recording.apply(expr::operation_of<expr::IndexValue>, &value_, 0);
    expr::record_option(recording, value_.index);
  }

  static std::int64_t positive(std::int64_t divisor) {
    if (divisor <= 0) core::fail("compute: an index is divided by {}, which is not positive", divisor);
    return divisor;
  }

  expr::IndexValue value_;
};

template <class T>
struct core::TensorHooks {
  template <class Source>
  static void assign(const Tensor<T>& destination, const Source& source) {
    eval(smelt::assign(destination, source));
  }

  template <class E, class... Indices>
  static auto element(const E& operand, const Indices&... indices) {
    constexpr bool are_indices = (std::is_convertible_v<Indices, Index> && ...);
    static_assert(are_indices,
                  "an operand is indexed with smelt::Index or integers: for indices from data, use gather");
    expr::ElementAt at{{}, expr::IndexScope::is_empty()};
    if constexpr (are_indices) at.indices = {Index(indices).value_.index...};
    return expr::make_expr(std::move(at), operand);
  }
};

namespace expr {

template <class F, class... Indices>
consteval bool is_formula() {
  constexpr int most_indices = 12;
  if constexpr (std::is_invocable_v<const F&, const Indices&...>) {
    return Operand<std::invoke_result_t<const F&, const Indices&...>>;
  } else if constexpr (sizeof...(Indices) < most_indices) {
    return is_formula<F, Indices..., Index>();
  } else {
    return false;
  }
}

/// A function from some number of indices to an element.
template <class F>
concept Formula = is_formula<F>();

template <Formula F, class... Indices>
auto call_with_indices(const F& formula, const IndexScope& scope, const Shape& shape, const Indices&... indices) {
  constexpr int count = sizeof...(Indices);
  if constexpr (std::is_invocable_v<const F&, const Indices&...>) {
    if (count != shape.rank()) core::fail("compute: the formula takes {} indices, but the shape is {}", count, shape);
    return formula(indices...);
  } else {
    return call_with_indices(formula, scope, shape, indices..., Index(scope.index(count)));
  }
}

template <Formula F>
auto fold_over(graph::MapOp op, const Shape& shape, const F& formula) {
  const IndexScope scope(shape);
  auto body = call_with_indices(formula, scope, shape);
  static_assert(NumericOperand<decltype(body)>, "a bool cannot be folded: convert it with smelt::cast<T>()");
  return make_expr(FoldOver{op, shape, scope.outer_depth()}, std::move(body));
}

/// One extent, or a shape.
struct Extents {
  Extents(std::integral auto extent) : shape{static_cast<std::int64_t>(extent)} {}
  Extents(std::initializer_list<std::int64_t> extents) : shape(extents) {}
  Extents(Shape extents) : shape(std::move(extents)) {}

  Shape shape;
};

}  // namespace expr

/// The tensor of `shape` whose element at (i, j, ...) is `formula(i, j, ...)`. The formula is called once, here.
/// Every position that it reads must be in range: `pad` the operand or `clamp` the index where it might not be.
template <expr::Formula Formula>
auto compute(const Shape& shape, const Formula& formula) {
  const expr::IndexScope scope(shape);
  return expr::make_expr(expr::Compute{shape, scope.outer_depth()}, expr::call_with_indices(formula, scope, shape));
}
SMELT_MISUSE(compute,
             "the formula must take a smelt::Index for each axis, and return an expression such as x(i, j) * 2",
             expr::AnyArgument, ...);

/// The sum of `formula(k)` for k in [0, extent), or of `formula(k, l, ...)` over a shape.
template <expr::Formula Formula>
auto sum_over(const expr::Extents& extents, const Formula& formula) {
  return expr::fold_over(graph::MapOp::add, extents.shape, formula);
}
SMELT_MISUSE(sum_over,
             "the formula must take a smelt::Index for each axis, and return an expression such as x(i, j) * 2",
             expr::AnyArgument, ...);

/// The same for the largest value.
template <expr::Formula Formula>
auto max_over(const expr::Extents& extents, const Formula& formula) {
  return expr::fold_over(graph::MapOp::maximum, extents.shape, formula);
}
SMELT_MISUSE(max_over,
             "the formula must take a smelt::Index for each axis, and return an expression such as x(i, j) * 2",
             expr::AnyArgument, ...);

/// The same for the smallest value.
template <expr::Formula Formula>
auto min_over(const expr::Extents& extents, const Formula& formula) {
  return expr::fold_over(graph::MapOp::minimum, extents.shape, formula);
}
SMELT_MISUSE(min_over,
             "the formula must take a smelt::Index for each axis, and return an expression such as x(i, j) * 2",
             expr::AnyArgument, ...);

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/expr/compute.ipp"
#endif
