#pragma once

#include "smelt/expr/grad.hpp"
#include "smelt/graph/rewrite.hpp"

namespace smelt::expr {

SMELT_INLINE graph::Value CotangentOf::lower(graph::Value y) { return graph::placeholder(y); }

SMELT_INLINE graph::Value CustomGradient::lower(std::span<const graph::Value> operands) {
  const std::size_t count = operands.size() / 2 - 1;
  const graph::Values inputs(operands.begin() + 2, operands.end() - static_cast<std::ptrdiff_t>(count));
  const graph::Values gradients(operands.end() - static_cast<std::ptrdiff_t>(count), operands.end());
  for (std::size_t i = 0; i < count; ++i) {
    if (core::broadcasts_to(inputs[i].shape(), gradients[i].shape())) continue;
    core::fail("custom_gradient: the rule gives a gradient {} for input {}, which is {}", gradients[i].shape(), i,
               inputs[i].shape());
  }
  return graph::with_gradient(operands[0], inputs, operands[1], gradients);
}

}  // namespace smelt::expr
