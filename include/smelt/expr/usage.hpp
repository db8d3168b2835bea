// What the compiler says when no overload of an operator fits a call. A line under the operator's declaration,
//
//   SMELT_USAGE(softmax, Floats, "x, axis");
//
// adds deleted overloads that name the mistake. Any other function that fits the call beats them, Smelt's or the
// user's: they take every argument by a conversion or by ellipsis, and lose a tie with a function or with a template.
//
// These are macros because a message joins the operator's name to a cause. Clang prints a deletion's message only from
// a string literal, and a string that a template has computed as a list of numbers.
#pragma once

#include "smelt/expr/expr.hpp"

namespace smelt::expr {

/// The operands that a parameter accepts.
enum class Accepts { Tensors, Floats, Numbers, Integers, Bools };

template <class E, Accepts accepts>
concept Accepted = Operand<E> && (accepts == Accepts::Tensors || (accepts == Accepts::Floats && FloatOperand<E>) ||
                                  (accepts == Accepts::Numbers && NumericOperand<E>) ||
                                  (accepts == Accepts::Integers && NumericOperand<E> && !FloatOperand<E>) ||
                                  (accepts == Accepts::Bools && BoolOperand<E>));

/// An operand that the parameter accepts.
template <Accepts accepts>
struct Right {
  Right(const Accepted<accepts> auto&);
};

/// Anything else, or a list in braces.
template <Accepts accepts>
struct Wrong {
  template <class E>
    requires(!Accepted<E, accepts>)
  Wrong(const E&);
  Wrong(const auto&, const auto&, ...);
};

struct AnyArgument {
  AnyArgument(...);
};

using AnyOperand = Right<Accepts::Tensors>;
using WrongIndices = Wrong<Accepts::Integers>;

}  // namespace smelt::expr

// NOLINTBEGIN(bugprone-macro-parentheses)

#ifdef __NVCC__
// It would spell a message one character at a time, and it orders templates without their empty packs. Its own error
// lists the operator's overloads and the constraints that failed.
#define SMELT_MISUSE(name, why, ...) static_assert(true)
#define SMELT_TYPED_USAGE(name, Types, parameters) static_assert(true)
#else

/// Refuses the calls of `name` that fit the given parameters. There must be one besides an ellipsis, or it would tie
/// with a user's template that takes no argument.
///
/// The pack is always empty, since one that is not last is not deduced. But where a user's template converts each
/// argument too, it makes this the less specialised of the two. Clang needs a pack for each converted argument, so
/// start the parameters with `auto...` once more for each after the first.
#define SMELT_MISUSE(name, why, ...)      \
  template <SMELT_REASON(#name ": " why)> \
  core::Refused name(auto..., __VA_ARGS__) = SMELT_DELETE(#name ": " why)

/// Explains the wrong calls of a function that is told an element type, which must satisfy the concept `Types`.
#define SMELT_TYPED_USAGE(name, Types, parameters)                                          \
  template <class T, SMELT_REASON(#name ": the element type must be " SMELT_NEEDS_##Types)> \
    requires(!Types<T>)                                                                     \
  core::Refused name(auto..., expr::AnyArgument, ...) =                                     \
      SMELT_DELETE(#name ": the element type must be " SMELT_NEEDS_##Types);                \
  SMELT_MISUSE(name, "the element type is missing. Write " #name "<float>(" parameters ")", expr::AnyArgument, ...)

#endif

/// Explains the wrong calls of an operator that needs only one argument, an operand that `accepts` describes. It must
/// stand in the operator's own namespace.
#define SMELT_UNARY_USAGE(name, accepts, parameters)                                                                 \
  SMELT_MISUSE(name, "the first argument must be " SMELT_NEEDS_##accepts, expr::Wrong<expr::Accepts::accepts>, ...); \
  SMELT_MISUSE(name,                                                                                                 \
               "an argument or an option is missing, misplaced or of a wrong type. Write " #name "(" parameters ")", \
               const expr::Right<expr::Accepts::accepts>&, ...)

/// The same for an operator that needs more. A lone argument prefers the rvalue reference.
#define SMELT_USAGE(name, accepts, parameters)  \
  SMELT_UNARY_USAGE(name, accepts, parameters); \
  SMELT_MISUSE(name, "an argument is missing. Write " #name "(" parameters ")", expr::Right<expr::Accepts::accepts>&&)

// NOLINTEND(bugprone-macro-parentheses)

#define SMELT_NEEDS_Tensors "a tensor or an expression: make one with smelt::tensor<T>(shape, values)"
#define SMELT_NEEDS_Floats                                                                                        \
  "a tensor of floats: convert integers with smelt::cast<float>(), or make one with smelt::tensor<float>(shape, " \
  "values)"
#define SMELT_NEEDS_Numbers \
  "a tensor of numbers: convert bools with smelt::cast<T>(), or make one with smelt::tensor<T>(shape, values)"
#define SMELT_NEEDS_Integers "a tensor of integers: convert others with smelt::cast<std::int64_t>()"
#define SMELT_NEEDS_Bools "a tensor of bools, such as x != 0"
#define SMELT_NEEDS_Element "float, double, Float16, BFloat16, int8_t, uint8_t, int32_t, int64_t or bool"
#define SMELT_NEEDS_FloatElement "float, double, Float16 or BFloat16"
