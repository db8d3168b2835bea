#pragma once

#include "smelt/expr/expr.hpp"

namespace smelt {
namespace expr {

struct Label {
  static constexpr std::string_view name = "label";
  std::string text;

  graph::Value lower(graph::Value x) const;
};

}  // namespace expr

namespace functions {

/// `x`, unchanged. `explain` and `profile` show `text` beside the kernels of all the work behind it that has no label
/// yet, and beside those of its gradient.
auto label(std::string text, Operand auto x) { return expr::make_expr(expr::Label{std::move(text)}, std::move(x)); }

}  // namespace functions
}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/expr/label.ipp"
#endif
