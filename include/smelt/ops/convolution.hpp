// Convolution (strictly, cross-correlation) of x [batch, in, spatial...] with weight [out, in / groups, kernel...],
// plus an optional bias [out]. The batch axis may be left out.
#pragma once

#include "smelt/ops/padding.hpp"
#include "smelt/ops/spatial.hpp"

namespace smelt {

struct ConvOptions {
  PerAxis stride = 1;
  Padding padding = 0;
  PerAxis dilation = 1;
  std::int64_t groups = 1;
  /// The constant mode pads with zeros.
  PadMode padding_mode = PadMode::constant;
};

namespace ops {

Value lower_convolution(int dimensions, Value x, Value weight, std::optional<Value> bias, const ConvOptions& options);

template <int dimensions>
struct Convolution {
  static constexpr std::string_view name = std::array{"conv1d", "conv2d", "conv3d"}[dimensions - 1];
  ConvOptions options;

  Value lower(Value x, Value weight, std::optional<Value> bias = {}) const {
    return lower_convolution(dimensions, x, weight, bias, options);
  }
};

}  // namespace ops

/// Of x [batch, in, length] with weight [out, in / groups, taps], plus any bias [out].
auto conv1d(FloatOperand auto x, FloatOperand auto weight, const ConvOptions& options = {}) {
  return ops::make_uniform_expr(ops::Convolution<1>{options}, std::move(x), std::move(weight));
}
auto conv1d(FloatOperand auto x, FloatOperand auto weight, FloatOperand auto bias, const ConvOptions& options = {}) {
  return ops::make_uniform_expr(ops::Convolution<1>{options}, std::move(x), std::move(weight), std::move(bias));
}
SMELT_USAGE(conv1d, Floats, "x, weight, [bias], [options]");

/// Of x [batch, in, height, width] with weight [out, in / groups, rows, columns], plus any bias [out].
auto conv2d(FloatOperand auto x, FloatOperand auto weight, const ConvOptions& options = {}) {
  return ops::make_uniform_expr(ops::Convolution<2>{options}, std::move(x), std::move(weight));
}
auto conv2d(FloatOperand auto x, FloatOperand auto weight, FloatOperand auto bias, const ConvOptions& options = {}) {
  return ops::make_uniform_expr(ops::Convolution<2>{options}, std::move(x), std::move(weight), std::move(bias));
}
SMELT_USAGE(conv2d, Floats, "x, weight, [bias], [options]");

/// The same for x [batch, in, depth, height, width].
auto conv3d(FloatOperand auto x, FloatOperand auto weight, const ConvOptions& options = {}) {
  return ops::make_uniform_expr(ops::Convolution<3>{options}, std::move(x), std::move(weight));
}
auto conv3d(FloatOperand auto x, FloatOperand auto weight, FloatOperand auto bias, const ConvOptions& options = {}) {
  return ops::make_uniform_expr(ops::Convolution<3>{options}, std::move(x), std::move(weight), std::move(bias));
}
SMELT_USAGE(conv3d, Floats, "x, weight, [bias], [options]");

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/convolution.ipp"
#endif
