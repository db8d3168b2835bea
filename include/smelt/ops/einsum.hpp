#pragma once

#include "smelt/ops/pointwise.hpp"

namespace smelt {
namespace ops {

struct Einsum {
  static constexpr std::string_view name = "einsum";
  std::string equation;

  Value lower(std::span<const Value> operands) const;
};

}  // namespace ops

namespace functions {

/// A sum of products in Einstein's notation, such as "bij,bjk->bik". Each operand has a letter for each axis, or `...`
/// for several that broadcast. Without `->`, the result has those, and then the letters that occur once, sorted.
auto einsum(std::string equation, NumericOperand auto first, NumericOperand auto... others) {
  return ops::make_uniform_expr(ops::Einsum{std::move(equation)}, std::move(first), std::move(others)...);
}

/// The same for a number of operands that is known only at run time.
template <NumericOperand E>
auto einsum(std::string equation, const std::vector<E>& operands) {
  using T = typename E::value_type;
  return ops::make_expr(ops::Einsum{std::move(equation)},
                        expr::List<T>{std::vector<Lazy<T>>(operands.begin(), operands.end())});
}
SMELT_MISUSE(einsum, "an argument is missing, misplaced or of a wrong type. Write einsum(equation, operands...)",
             expr::AnyArgument, ...);

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/einsum.ipp"
#endif
