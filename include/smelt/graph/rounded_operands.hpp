// Matrix products and convolutions of narrow floats. Tensor cores need their operands narrow, so those are rounded on
// every device and at every size. Wider types pass unchanged.
#pragma once

#include "smelt/graph/custom_gradient.hpp"

namespace smelt::graph {

/// The sum of a product of `rounded` operands. Its cotangent is an operand of both gradients, so that is rounded too.
inline Value with_rounded_cotangent(Value sums) {
  if (!core::is_narrow_float(sums.dtype())) return sums;
  return with_gradient(sums, {sums}, [](Value dy) { return Values{rounded(dy)}; });
}

}  // namespace smelt::graph
