// Arithmetic, comparisons and mathematics, element by element. Operands broadcast as in NumPy, and must have one
// element type. A number may stand for either operand; it takes the other's type.
#pragma once

#include "smelt/expr/compute.hpp"
#include "smelt/ops/slopes.hpp"

namespace smelt {
namespace ops {

using expr::make_expr;
using expr::make_uniform_expr;

/// The type in which arithmetic on a float is done.
template <FloatElement T>
using Widened = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <MapOp op>
struct Map {
  static constexpr std::string_view name = name_of(op);
  template <class T, class...>
  using Result = std::conditional_t<is_comparison(op), bool, T>;

  static Value lower(Value x) { return map(op, x); }
  static Value lower(Value a, Value b) {
    // A narrow float equals its own stored copy.
    return op == MapOp::equal || op == MapOp::not_equal ? map(op, rounded(a), rounded(b)) : map(op, a, b);
  }
};

template <bool or_equal>
struct Greater {
  static constexpr std::string_view name = or_equal ? "greater_equal" : "greater";
  template <class...>
  using Result = bool;

  static Value lower(Value a, Value b) { return map(or_equal ? MapOp::less_equal : MapOp::less, b, a); }
};

template <class A, class B>
concept Pair =
    (Operand<A> && (OperandOf<B, typename A::value_type> || expr::Number<B>)) || (expr::Number<A> && Operand<B>);

template <class A, class B>
concept BoolPair = Pair<A, B> && std::is_same_v<expr::ElementTypeOf<A, B>, bool>;

template <class A, class B>
concept NumericPair = Pair<A, B> && !BoolPair<A, B>;

template <class A, class B>
concept FloatPair = Pair<A, B> && FloatElement<expr::ElementTypeOf<A, B>>;

template <class A, class B>
concept LazyPair = Operand<A> && std::is_same_v<A, Lazy<typename A::value_type>> && NumericPair<A, B>;

/// Applies `op` to operands and numbers of one element type.
template <class Op, class... Es>
auto with_numbers(Op op, Es&&... values) {
  return make_uniform_expr(op, expr::as_operand<expr::ElementTypeOf<Es...>>(std::forward<Es>(values))...);
}

template <MapOp op, class... Es>
auto map_of(Es&&... values) {
  return with_numbers(Map<op>{}, std::forward<Es>(values)...);
}

template <Element T>
struct Cast {
  static constexpr std::string_view name = "cast";
  template <class...>
  using Result = T;

  static Value lower(Value x) { return graph::cast(x, dtype_of<T>); }
};

struct Where {
  static constexpr std::string_view name = "where";
  template <class Condition, class T, class>
  using Result = T;

  static Value lower(Value condition, Value a, Value b) { return graph::where(condition, a, b); }
};

struct Clamp {
  static constexpr std::string_view name = "clamp";
  static Value lower(Value x, Value low, Value high) {
    const Value y = graph::clamp(x, low, high);
    return differentiated_as(y, graph::where((x > high) | (low > high), high, graph::where(x < low, low, x)));
  }
};

struct Square {
  static constexpr std::string_view name = "square";
  static Value lower(Value x) { return x * x; }
};

struct Reciprocal {
  static constexpr std::string_view name = "reciprocal";
  static Value lower(Value x) { return 1 / x; }
};

struct Rsqrt {
  static constexpr std::string_view name = "rsqrt";
  static Value lower(Value x) { return 1 / graph::sqrt(x); }
};

struct Tan {
  static constexpr std::string_view name = "tan";
  static Value lower(Value x) { return graph::cast(map(MapOp::sin, widen(x)) / map(MapOp::cos, widen(x)), x.dtype()); }
};

struct Sign {
  static constexpr std::string_view name = "sign";
  static Value lower(Value x) { return graph::cast(x > 0, x.dtype()) - graph::cast(x < 0, x.dtype()); }
};

struct IsNan {
  static constexpr std::string_view name = "isnan";
  template <class...>
  using Result = bool;

  static Value lower(Value x) { return map(MapOp::not_equal, x, x); }
};

}  // namespace ops

// clang-format off

// Integers wrap. Their division rounds towards zero, as in C++, and a zero divisor gives zero.
template <class A, class B> requires ops::NumericPair<A, B>
auto operator+(A a, B b) { return ops::map_of<ops::MapOp::add>(std::move(a), std::move(b)); }
SMELT_REFUSE("operator+: the operands have different element types, or are bools: convert with smelt::cast<T>()",
             core::Refused operator+(expr::AnyOperand, expr::AnyOperand));
template <class A, class B> requires ops::NumericPair<A, B>
auto operator-(A a, B b) { return ops::map_of<ops::MapOp::subtract>(std::move(a), std::move(b)); }
SMELT_REFUSE("operator-: the operands have different element types, or are bools: convert with smelt::cast<T>()",
             core::Refused operator-(expr::AnyOperand, expr::AnyOperand));
template <class A, class B> requires ops::NumericPair<A, B>
auto operator*(A a, B b) { return ops::map_of<ops::MapOp::multiply>(std::move(a), std::move(b)); }
SMELT_REFUSE("operator*: the operands have different element types, or are bools: convert with smelt::cast<T>()",
             core::Refused operator*(expr::AnyOperand, expr::AnyOperand));
template <class A, class B> requires ops::NumericPair<A, B>
auto operator/(A a, B b) { return ops::map_of<ops::MapOp::divide>(std::move(a), std::move(b)); }
SMELT_REFUSE("operator/: the operands have different element types, or are bools: convert with smelt::cast<T>()",
             core::Refused operator/(expr::AnyOperand, expr::AnyOperand));
auto operator-(NumericOperand auto x) { return ops::map_of<ops::MapOp::negate>(std::move(x)); }

// These rebind a Lazy, and write no memory.
template <class A, class B> requires ops::LazyPair<A, B>
A& operator+=(A& a, const B& b) { return a = a + b; }
SMELT_REFUSE("+= rebinds a Lazy, and needs its element type. To change a Tensor, write x.assign(x + y)",
             core::Refused operator+=(expr::AnyOperand, expr::AnyArgument));
template <class A, class B> requires ops::LazyPair<A, B>
A& operator-=(A& a, const B& b) { return a = a - b; }
SMELT_REFUSE("-= rebinds a Lazy, and needs its element type. To change a Tensor, write x.assign(x - y)",
             core::Refused operator-=(expr::AnyOperand, expr::AnyArgument));
template <class A, class B> requires ops::LazyPair<A, B>
A& operator*=(A& a, const B& b) { return a = a * b; }
SMELT_REFUSE("*= rebinds a Lazy, and needs its element type. To change a Tensor, write x.assign(x * y)",
             core::Refused operator*=(expr::AnyOperand, expr::AnyArgument));
template <class A, class B> requires ops::LazyPair<A, B>
A& operator/=(A& a, const B& b) { return a = a / b; }
SMELT_REFUSE("/= rebinds a Lazy, and needs its element type. To change a Tensor, write x.assign(x / y)",
             core::Refused operator/=(expr::AnyOperand, expr::AnyArgument));

// Comparisons give tensors of bool.
template <class A, class B> requires ops::Pair<A, B>
auto operator==(A a, B b) { return ops::map_of<ops::MapOp::equal>(std::move(a), std::move(b)); }
SMELT_REFUSE("operator==: the operands have different element types: convert with smelt::cast<T>()",
             core::Refused operator==(expr::AnyOperand, expr::AnyOperand));
template <class A, class B> requires ops::Pair<A, B>
auto operator!=(A a, B b) { return ops::map_of<ops::MapOp::not_equal>(std::move(a), std::move(b)); }
SMELT_REFUSE("operator!=: the operands have different element types: convert with smelt::cast<T>()",
             core::Refused operator!=(expr::AnyOperand, expr::AnyOperand));
template <class A, class B> requires ops::Pair<A, B>
auto operator<(A a, B b) { return ops::map_of<ops::MapOp::less>(std::move(a), std::move(b)); }
SMELT_REFUSE("operator<: the operands have different element types: convert with smelt::cast<T>()",
             core::Refused operator<(expr::AnyOperand, expr::AnyOperand));
template <class A, class B> requires ops::Pair<A, B>
auto operator<=(A a, B b) { return ops::map_of<ops::MapOp::less_equal>(std::move(a), std::move(b)); }
SMELT_REFUSE("operator<=: the operands have different element types: convert with smelt::cast<T>()",
             core::Refused operator<=(expr::AnyOperand, expr::AnyOperand));
template <class A, class B> requires ops::Pair<A, B>
auto operator>(A a, B b) { return ops::with_numbers(ops::Greater<false>{}, std::move(a), std::move(b)); }
SMELT_REFUSE("operator>: the operands have different element types: convert with smelt::cast<T>()",
             core::Refused operator>(expr::AnyOperand, expr::AnyOperand));
template <class A, class B> requires ops::Pair<A, B>
auto operator>=(A a, B b) { return ops::with_numbers(ops::Greater<true>{}, std::move(a), std::move(b)); }
SMELT_REFUSE("operator>=: the operands have different element types: convert with smelt::cast<T>()",
             core::Refused operator>=(expr::AnyOperand, expr::AnyOperand));

template <class A, class B> requires ops::BoolPair<A, B>
auto operator&(A a, B b) { return ops::map_of<ops::MapOp::logical_and>(std::move(a), std::move(b)); }
SMELT_REFUSE("operator&: the operands have different element types, or are not bools: convert with smelt::cast<T>()",
             core::Refused operator&(expr::AnyOperand, expr::AnyOperand));
template <class A, class B> requires ops::BoolPair<A, B>
auto operator|(A a, B b) { return ops::map_of<ops::MapOp::logical_or>(std::move(a), std::move(b)); }
SMELT_REFUSE("operator|: the operands have different element types, or are not bools: convert with smelt::cast<T>()",
             core::Refused operator|(expr::AnyOperand, expr::AnyOperand));
template <class A, class B> requires ops::BoolPair<A, B>
auto operator^(A a, B b) { return ops::map_of<ops::MapOp::logical_xor>(std::move(a), std::move(b)); }
SMELT_REFUSE("operator^: the operands have different element types, or are not bools: convert with smelt::cast<T>()",
             core::Refused operator^(expr::AnyOperand, expr::AnyOperand));
auto operator!(BoolOperand auto x) { return ops::map_of<ops::MapOp::logical_not>(std::move(x)); }

/// The smaller, or NaN if either is.
template <class A, class B> requires ops::Pair<A, B>
auto minimum(A a, B b) { return ops::map_of<ops::MapOp::minimum>(std::move(a), std::move(b)); }
SMELT_MISUSE(minimum, "an argument is missing, misplaced or of a wrong type. Write minimum(a, b)",
             expr::AnyArgument, ...);
SMELT_MISUSE(minimum, "the operands have different element types: convert with smelt::cast<T>()",
             auto..., expr::AnyOperand, expr::AnyOperand);
/// The larger, or NaN if either is.
template <class A, class B> requires ops::Pair<A, B>
auto maximum(A a, B b) { return ops::map_of<ops::MapOp::maximum>(std::move(a), std::move(b)); }
SMELT_MISUSE(maximum, "an argument is missing, misplaced or of a wrong type. Write maximum(a, b)",
             expr::AnyArgument, ...);
SMELT_MISUSE(maximum, "the operands have different element types: convert with smelt::cast<T>()",
             auto..., expr::AnyOperand, expr::AnyOperand);
template <class A, class B> requires ops::FloatPair<A, B>
auto pow(A base, B exponent) { return ops::map_of<ops::MapOp::pow>(std::move(base), std::move(exponent)); }
SMELT_MISUSE(pow, "an argument is missing, misplaced or of a wrong type. Write pow(base, exponent), with floats",
             expr::AnyArgument, ...);
SMELT_MISUSE(pow, "the operands have different element types, or are not floats: convert with smelt::cast<T>()",
             auto..., expr::AnyOperand, expr::AnyOperand);

// clang-format on

auto abs(NumericOperand auto x) { return ops::map_of<ops::MapOp::abs>(std::move(x)); }
SMELT_UNARY_USAGE(abs, Numbers, "x");
auto square(NumericOperand auto x) { return ops::make_expr(ops::Square{}, std::move(x)); }
SMELT_UNARY_USAGE(square, Numbers, "x");
/// -1, 0 or 1; and 0 for NaN.
auto sign(NumericOperand auto x) { return ops::make_expr(ops::Sign{}, std::move(x)); }
SMELT_UNARY_USAGE(sign, Numbers, "x");
auto reciprocal(FloatOperand auto x) { return ops::make_expr(ops::Reciprocal{}, std::move(x)); }
SMELT_UNARY_USAGE(reciprocal, Floats, "x");
auto sqrt(FloatOperand auto x) { return ops::map_of<ops::MapOp::sqrt>(std::move(x)); }
SMELT_UNARY_USAGE(sqrt, Floats, "x");
auto rsqrt(FloatOperand auto x) { return ops::make_expr(ops::Rsqrt{}, std::move(x)); }
SMELT_UNARY_USAGE(rsqrt, Floats, "x");
auto exp(FloatOperand auto x) { return ops::map_of<ops::MapOp::exp>(std::move(x)); }
SMELT_UNARY_USAGE(exp, Floats, "x");
auto expm1(FloatOperand auto x) { return ops::map_of<ops::MapOp::expm1>(std::move(x)); }
SMELT_UNARY_USAGE(expm1, Floats, "x");
auto log(FloatOperand auto x) { return ops::map_of<ops::MapOp::log>(std::move(x)); }
SMELT_UNARY_USAGE(log, Floats, "x");
auto log1p(FloatOperand auto x) { return ops::map_of<ops::MapOp::log1p>(std::move(x)); }
SMELT_UNARY_USAGE(log1p, Floats, "x");
auto sin(FloatOperand auto x) { return ops::map_of<ops::MapOp::sin>(std::move(x)); }
SMELT_UNARY_USAGE(sin, Floats, "x");
auto cos(FloatOperand auto x) { return ops::map_of<ops::MapOp::cos>(std::move(x)); }
SMELT_UNARY_USAGE(cos, Floats, "x");
auto tanh(FloatOperand auto x) { return ops::map_of<ops::MapOp::tanh>(std::move(x)); }
SMELT_UNARY_USAGE(tanh, Floats, "x");
auto erf(FloatOperand auto x) { return ops::map_of<ops::MapOp::erf>(std::move(x)); }
SMELT_UNARY_USAGE(erf, Floats, "x");
auto floor(FloatOperand auto x) { return ops::map_of<ops::MapOp::floor>(std::move(x)); }
SMELT_UNARY_USAGE(floor, Floats, "x");
auto ceil(FloatOperand auto x) { return ops::map_of<ops::MapOp::ceil>(std::move(x)); }
SMELT_UNARY_USAGE(ceil, Floats, "x");
auto trunc(FloatOperand auto x) { return ops::map_of<ops::MapOp::trunc>(std::move(x)); }
SMELT_UNARY_USAGE(trunc, Floats, "x");
/// To the nearest integer, ties to even.
auto round(FloatOperand auto x) { return ops::map_of<ops::MapOp::round>(std::move(x)); }
SMELT_UNARY_USAGE(round, Floats, "x");
auto isnan(FloatOperand auto x) { return ops::make_expr(ops::IsNan{}, std::move(x)); }
SMELT_UNARY_USAGE(isnan, Floats, "x");

namespace functions {

auto tan(FloatOperand auto x) { return ops::make_expr(ops::Tan{}, std::move(x)); }
SMELT_UNARY_USAGE(tan, Floats, "x");

}  // namespace functions

/// minimum(maximum(x, low), high).
auto clamp(NumericOperand auto x, expr::OperandOrNumber auto low, expr::OperandOrNumber auto high) {
  return ops::with_numbers(ops::Clamp{}, std::move(x), std::move(low), std::move(high));
}
SMELT_USAGE(clamp, Numbers, "x, low, high");

/// Converts the elements. A float saturates when it becomes an integer, and NaN becomes zero.
template <Element T>
auto cast(Operand auto x) {
  return ops::make_expr(ops::Cast<T>{}, std::move(x));
}
SMELT_TYPED_USAGE(cast, Element, "x");

/// `a` where `condition` holds, and `b` elsewhere.
template <class A, class B>
  requires ops::Pair<A, B>
auto where(BoolOperand auto condition, A a, B b) {
  using T = expr::ElementTypeOf<A, B>;
  return ops::make_expr(ops::Where{}, std::move(condition), expr::as_operand<T>(std::move(a)),
                        expr::as_operand<T>(std::move(b)));
}

template <Element T>
auto where(BoolOperand auto condition, T a, T b) {
  return where(std::move(condition), expr::as_operand<T>(T{a}), b);
}
SMELT_USAGE(where, Bools, "condition, a, b");
SMELT_MISUSE(where, "the two choices have different element types: convert one with smelt::cast<T>()", auto..., auto...,
             expr::Right<expr::Accepts::Bools>, expr::AnyOperand, expr::AnyOperand);

}  // namespace smelt
