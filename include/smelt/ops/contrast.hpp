// Operators that compare each element of an image with its neighbours.
#pragma once

#include "smelt/ops/pointwise.hpp"

namespace smelt {

struct LocalResponseNormOptions {
  double alpha = 1e-4;
  double beta = 0.75;
  double k = 1;
};

namespace ops {

struct LocalResponseNorm {
  static constexpr std::string_view name = "local_response_norm";
  std::int64_t size = 1;
  LocalResponseNormOptions options;

  Value lower(Value x) const;
};

struct SubtractiveNorm {
  static constexpr std::string_view name = "subtractive_norm";

  static Value lower(Value x, std::optional<Value> kernel = {});
};

struct TotalVariation {
  static constexpr std::string_view name = "total_variation";

  static Value lower(Value x, Value strength);
};

}  // namespace ops

namespace functions {

/// x / (k + alpha / size * the sum of x^2 over `size` neighbouring channels)^beta, for x [batch, channels, ...].
auto local_response_norm(FloatOperand auto x, std::int64_t size, const LocalResponseNormOptions& options = {}) {
  return ops::make_expr(ops::LocalResponseNorm{size, options}, std::move(x));
}
SMELT_USAGE(local_response_norm, Floats, "x, size, [options]");

/// x [batch, channels, height, width], or one without a batch, minus its mean over all channels and the 9x9 pixels
/// around, of those that lie in the image.
auto subtractive_norm(FloatOperand auto x) { return ops::make_expr(ops::SubtractiveNorm{}, std::move(x)); }

/// The same, weighted by `kernel`, whose extents are odd. One of a single axis stands for its outer product with
/// itself.
auto subtractive_norm(FloatOperand auto x, FloatOperand auto kernel) {
  return ops::make_uniform_expr(ops::SubtractiveNorm{}, std::move(x), std::move(kernel));
}
SMELT_UNARY_USAGE(subtractive_norm, Floats, "x, [kernel]");

/// The scalar strength / 2 * the sum of the squared differences from each pixel of x [..., height, width] to those on
/// its right and below it, over the pixels that have both.
auto total_variation(FloatOperand auto x, double strength = 1) {
  using Wide = ops::Widened<expr::ElementOf<decltype(x)>>;
  return ops::make_expr(ops::TotalVariation{}, std::move(x), expr::as_operand<Wide>(double{strength}));
}
SMELT_UNARY_USAGE(total_variation, Floats, "x, [strength]");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/contrast.ipp"
#endif
