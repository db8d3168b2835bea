#pragma once

#include "smelt/expr/expr.hpp"
#include "smelt/expr/usage.hpp"

namespace smelt {
namespace expr {

struct Materialize {
  static constexpr std::string_view name = "materialize";

  static graph::Value lower(graph::Value x) { return graph::materialize(x); }
};

}  // namespace expr

namespace functions {

/// `x`, stored in the workspace and loaded by its readers, where fusion might have computed it in their kernels. Its
/// gradient is stored too. Like `eval`, it rounds f16 and bf16.
auto materialize(Operand auto x) { return expr::make_expr(expr::Materialize{}, std::move(x)); }
SMELT_UNARY_USAGE(materialize, Tensors, "x");

}  // namespace functions
}  // namespace smelt
