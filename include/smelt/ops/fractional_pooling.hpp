// Max pooling whose windows step by pseudo-random amounts, of x [batch, channels, spatial...] or one without a batch.
#pragma once

#include "smelt/ops/pooling.hpp"

namespace smelt {

struct FractionalMaxPoolOptions {
  /// With a number for `samples` it may be left out, and each window then ends where the next begins.
  PerAxis kernel = {};
  PerAxis output_size = {};
  /// Instead of the size: its ratio to the input's, rounded down.
  Scales output_ratio = {};
};

namespace ops {

Value lower_fractional_pool(int dimensions, Value x, Value samples, const FractionalMaxPoolOptions& options,
                            bool gives_indices);

template <int dimensions>
struct FractionalMaxPool {
  static constexpr std::string_view name = dimensions == 2 ? "fractional_max_pool2d" : "fractional_max_pool3d";
  FractionalMaxPoolOptions options;

  Value lower(Value x, Value samples) const { return lower_fractional_pool(dimensions, x, samples, options, false); }
  Value lower_indices(Value x, Value samples) const {
    return lower_fractional_pool(dimensions, x, samples, options, true);
  }
};

template <class E>
concept Samples = FloatOperand<E> || std::is_floating_point_v<E>;

}  // namespace ops

namespace functions {

/// `samples` in [0, 1) place the windows. They are [batch, channels, 2 or 3] for PyTorch's windows, or one number for
/// Paddle's, which all planes share. A sample outside that range throws, as a bad index does.
auto fractional_max_pool2d(NumericOperand auto x, ops::Samples auto samples, const FractionalMaxPoolOptions& options) {
  return ops::make_expr(ops::FractionalMaxPool<2>{options}, std::move(x), expr::as_operand<float>(std::move(samples)));
}
SMELT_USAGE(fractional_max_pool2d, Numbers, "x, samples, options");
auto fractional_max_pool3d(NumericOperand auto x, ops::Samples auto samples, const FractionalMaxPoolOptions& options) {
  return ops::make_expr(ops::FractionalMaxPool<3>{options}, std::move(x), expr::as_operand<float>(std::move(samples)));
}
SMELT_USAGE(fractional_max_pool3d, Numbers, "x, samples, options");

/// The same as a `MaxPoolResult`.
auto fractional_max_pool2d_with_indices(NumericOperand auto x, ops::Samples auto samples,
                                        const FractionalMaxPoolOptions& options) {
  return ops::pool_with_indices(ops::FractionalMaxPool<2>{options}, std::move(x),
                                expr::as_operand<float>(std::move(samples)));
}
SMELT_USAGE(fractional_max_pool2d_with_indices, Numbers, "x, samples, options");
auto fractional_max_pool3d_with_indices(NumericOperand auto x, ops::Samples auto samples,
                                        const FractionalMaxPoolOptions& options) {
  return ops::pool_with_indices(ops::FractionalMaxPool<3>{options}, std::move(x),
                                expr::as_operand<float>(std::move(samples)));
}
SMELT_USAGE(fractional_max_pool3d_with_indices, Numbers, "x, samples, options");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/fractional_pooling.ipp"
#endif
