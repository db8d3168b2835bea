// The partial inverse of max pooling, for x [batch, channels, spatial...] or one without a batch.
#pragma once

#include "smelt/ops/pointwise.hpp"
#include "smelt/ops/spatial.hpp"

namespace smelt {

struct MaxUnpoolOptions {
  PerAxis kernel = {};
  /// The kernel, if not given.
  PerAxis stride = {};
  Padding padding = 0;
  /// If not given, the least size that the pooling would have brought to the input's.
  PerAxis output_size = {};
};

namespace ops {

Value lower_max_unpool(int dimensions, Value x, Value indices, const MaxUnpoolOptions& options);

template <int dimensions>
struct MaxUnpool {
  static constexpr std::string_view name = std::array{"max_unpool1d", "max_unpool2d", "max_unpool3d"}[dimensions - 1];
  MaxUnpoolOptions options;

  Value lower(Value x, Value indices) const { return lower_max_unpool(dimensions, x, indices, options); }
};

}  // namespace ops

namespace functions {

/// Zeros, with each element of `x` at the position that `indices` gives in its plane. An index outside the plane throws
/// as any bad index does.
auto max_unpool1d(NumericOperand auto x, OperandOf<std::int64_t> auto indices, const MaxUnpoolOptions& options) {
  return ops::make_expr(ops::MaxUnpool<1>{options}, std::move(x), std::move(indices));
}
SMELT_USAGE(max_unpool1d, Numbers, "x, indices, options");
auto max_unpool2d(NumericOperand auto x, OperandOf<std::int64_t> auto indices, const MaxUnpoolOptions& options) {
  return ops::make_expr(ops::MaxUnpool<2>{options}, std::move(x), std::move(indices));
}
SMELT_USAGE(max_unpool2d, Numbers, "x, indices, options");
auto max_unpool3d(NumericOperand auto x, OperandOf<std::int64_t> auto indices, const MaxUnpoolOptions& options) {
  return ops::make_expr(ops::MaxUnpool<3>{options}, std::move(x), std::move(indices));
}
SMELT_USAGE(max_unpool3d, Numbers, "x, indices, options");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/unpooling.ipp"
#endif
