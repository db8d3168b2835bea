// Formulas that several families of operators share. They take and give widened values.
#pragma once

#include "smelt/ops/pointwise.hpp"

namespace smelt::ops {

/// log(1 / (1 + exp(-x))), which neither overflows nor loses a small result. `size` is |x|, which -x can share.
inline Value log_of_sigmoid(Value x, Value size) {
  return with_slope(graph::minimum(x, 0) - map(MapOp::log1p, graph::exp(-size)), x, logistic(-x));
}

inline Value log_of_sigmoid(Value x) { return log_of_sigmoid(x, map(MapOp::abs, x)); }

/// log(softmax(x)) along `axis`, at `chosen`: x itself, or some of its elements.
inline Value log_of_softmax(Value x, int axis, Value chosen) {
  const Value top = graph::stop_gradient(reduce(MapOp::maximum, x, {axis}));
  return chosen - top - graph::log(graph::sum(graph::exp(x - top), {axis}));
}

/// The sum of |x|^p, or for an infinite p the extreme of |x|, or for p = 0 the count of nonzeros. The axes are kept.
inline Value sum_of_powers(Value x, double p, const core::Vector<int>& axes) {
  if (p != p) core::fail("{}: the order of the norm is NaN, but must be a number", x.caller());
  if (p == 2) return graph::sum(x * x, axes);
  if (p == 0) return graph::sum(graph::cast(map(MapOp::not_equal, x, 0), x.dtype()), axes);
  const Value size = map(MapOp::abs, x);
  if (p == __builtin_inf()) return graph::maximum(reduce(MapOp::maximum, size, axes), 0);
  if (p == -__builtin_inf()) return reduce(MapOp::minimum, size, axes);
  return graph::sum(p == 1 ? size : power_of(size, p), axes);
}

/// Makes a norm of `sum_of_powers`.
inline Value root_of_powers(Value total, double p) {
  return p == 0 || p == 1 || 1 / p == 0 ? total : power_of(total, 1 / p);
}

inline Value p_norm(Value x, double p, const core::Vector<int>& axes) {
  return root_of_powers(sum_of_powers(x, p, axes), p);
}

/// Drops `axes`, which a reduction has left with extent 1.
inline Value without_axes(Value x, const core::Vector<int>& axes) {
  std::vector<std::int64_t> extents = x.shape().extents();
  for (const int axis : axes) extents[axis] = -1;
  core::erase(extents, -1);
  return graph::reshape(x, extents);
}

}  // namespace smelt::ops
