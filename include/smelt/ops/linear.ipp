#pragma once

#include <algorithm>

#include "smelt/graph/rounded_operands.hpp"
#include "smelt/ops/checks.hpp"
#include "smelt/ops/linear.hpp"

namespace smelt::ops {

inline Value sum_away(Value products, int axis) {
  return graph::with_rounded_cotangent(graph::squeeze(graph::sum(products, {products.rank() + axis}), axis));
}

SMELT_INLINE Value Matmul::lower(Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0) {
    core::fail("matmul: the operands {} and {} must each have an axis", a.shape(), b.shape());
  }
  const std::int64_t rows_of_b = b.shape()[b.rank() == 1 ? -1 : -2];
  if (a.shape()[-1] != rows_of_b) {
    core::fail("matmul: the left operand {} has {} columns, but the right one {} has {} rows", a.shape(), a.shape()[-1],
               b.shape(), rows_of_b);
  }
  for (int back = 3; back <= std::min(a.rank(), b.rank()); ++back) {
    if (a.shape()[-back] == b.shape()[-back] || a.shape()[-back] == 1 || b.shape()[-back] == 1) continue;
    core::fail("matmul: the batch axes of {} and {} do not broadcast", a.shape(), b.shape());
  }
  a = graph::rounded(a);
  b = graph::rounded(b);
  if (b.rank() == 1) return sum_away(a * b, -1);
  return sum_away(graph::unsqueeze(a, -1) * (a.rank() == 1 ? b : graph::unsqueeze(b, -3)), -2);
}

SMELT_INLINE Value Linear::lower(Value x, Value weight, std::optional<Value> bias) {
  if (x.rank() == 0 || weight.rank() != 2 || x.shape()[-1] != weight.shape()[1]) {
    core::fail("linear: the input {} must be [..., in] and the weight {} must be [out, in], with the same in",
               x.shape(), weight.shape());
  }
  const Value product = sum_away(graph::unsqueeze(graph::rounded(x), -2) * graph::rounded(weight), -1);
  return bias ? product + per_channel(*bias, "bias", weight.shape()[0], 0) : product;
}

SMELT_INLINE Value Bilinear::lower(Value a, Value b, Value weight, std::optional<Value> bias) {
  const bool fits = a.rank() > 0 && a.rank() == b.rank() && weight.rank() == 3 && a.shape()[-1] == weight.shape()[1] &&
                    b.shape()[-1] == weight.shape()[2] &&
                    std::equal(a.shape().begin(), a.shape().end() - 1, b.shape().begin());
  if (!fits) {
    core::fail("bilinear: the inputs {} and {} must be [..., i] and [..., j], and the weight {} must be [out, i, j]",
               a.shape(), b.shape(), weight.shape());
  }
  const Value half =
      widen(sum_away(graph::unsqueeze(graph::unsqueeze(graph::rounded(a), -1), -3) * graph::rounded(weight), -2));
  const Value whole = sum_away(half * graph::unsqueeze(widen(b), -2), -1);
  return graph::cast(bias ? whole + widen(per_channel(*bias, "bias", weight.shape()[0], 0)) : whole, a.dtype());
}

}  // namespace smelt::ops
