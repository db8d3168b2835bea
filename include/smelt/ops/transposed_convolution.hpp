// Transposed convolution of x [batch, in, spatial...] with weight [in, out / groups, kernel...], plus an optional bias
// [out]. The batch axis may be left out.
#pragma once

#include "smelt/ops/pointwise.hpp"
#include "smelt/ops/spatial.hpp"

namespace smelt {

struct ConvTransposeOptions {
  PerAxis stride = 1;
  /// What is cropped from the result.
  Padding padding = 0;
  /// What is added at the end of the result; less than the stride or the dilation.
  PerAxis output_padding = 0;
  std::int64_t groups = 1;
  PerAxis dilation = 1;
  /// The most bytes that the operator may add to a run's workspace. It takes a slower way where it needs more.
  std::int64_t workspace_limit = std::int64_t{1} << 30;
};

namespace ops {

Value lower_transposed_convolution(int dimensions, Value x, Value weight, std::optional<Value> bias,
                                   const ConvTransposeOptions& options);

template <int dimensions>
struct TransposedConvolution {
  static constexpr std::string_view name =
      std::array{"conv_transpose1d", "conv_transpose2d", "conv_transpose3d"}[dimensions - 1];
  ConvTransposeOptions options;

  Value lower(Value x, Value weight, std::optional<Value> bias = {}) const {
    return lower_transposed_convolution(dimensions, x, weight, bias, options);
  }
};

}  // namespace ops

namespace functions {

/// Of x [batch, in, length] with weight [in, out / groups, taps], plus any bias [out].
auto conv_transpose1d(FloatOperand auto x, FloatOperand auto weight, const ConvTransposeOptions& options = {}) {
  return ops::make_uniform_expr(ops::TransposedConvolution<1>{options}, std::move(x), std::move(weight));
}
auto conv_transpose1d(FloatOperand auto x, FloatOperand auto weight, FloatOperand auto bias,
                      const ConvTransposeOptions& options = {}) {
  return ops::make_uniform_expr(ops::TransposedConvolution<1>{options}, std::move(x), std::move(weight),
                                std::move(bias));
}
SMELT_USAGE(conv_transpose1d, Floats, "x, weight, [bias], [options]");

/// Of x [batch, in, height, width] with weight [in, out / groups, rows, columns], plus any bias [out].
auto conv_transpose2d(FloatOperand auto x, FloatOperand auto weight, const ConvTransposeOptions& options = {}) {
  return ops::make_uniform_expr(ops::TransposedConvolution<2>{options}, std::move(x), std::move(weight));
}
auto conv_transpose2d(FloatOperand auto x, FloatOperand auto weight, FloatOperand auto bias,
                      const ConvTransposeOptions& options = {}) {
  return ops::make_uniform_expr(ops::TransposedConvolution<2>{options}, std::move(x), std::move(weight),
                                std::move(bias));
}
SMELT_USAGE(conv_transpose2d, Floats, "x, weight, [bias], [options]");

/// The same for x [batch, in, depth, height, width].
auto conv_transpose3d(FloatOperand auto x, FloatOperand auto weight, const ConvTransposeOptions& options = {}) {
  return ops::make_uniform_expr(ops::TransposedConvolution<3>{options}, std::move(x), std::move(weight));
}
auto conv_transpose3d(FloatOperand auto x, FloatOperand auto weight, FloatOperand auto bias,
                      const ConvTransposeOptions& options = {}) {
  return ops::make_uniform_expr(ops::TransposedConvolution<3>{options}, std::move(x), std::move(weight),
                                std::move(bias));
}
SMELT_USAGE(conv_transpose3d, Floats, "x, weight, [bias], [options]");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/transposed_convolution.ipp"
#endif
