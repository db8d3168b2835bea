// Resizing of x [batch, channels, spatial...], with one to three spatial axes.
#pragma once

#include "smelt/ops/pointwise.hpp"
#include "smelt/ops/spatial.hpp"

namespace smelt {

/// `linear` takes any number of spatial axes; `bilinear` and `bicubic` take two, and `trilinear` three.
enum class InterpolateMode { nearest, nearest_exact, linear, bilinear, trilinear, bicubic, area };

struct InterpolateOptions {
  PerAxis size = {};
  /// Instead of the size: its ratio to the input's, rounded down.
  Scales scale_factor = {};
  InterpolateMode mode = InterpolateMode::nearest;
  /// Align the centres of the corner pixels, and not their outer edges. For the linear and cubic modes.
  bool align_corners = false;
  /// Step by the ratio of the sizes, and not by the factor that gave them.
  bool recompute_scale_factor = false;
  /// Align the centres of the first pixels alone, as Paddle's align_mode=1 does. For the linear and cubic modes.
  bool asymmetric = false;
};

namespace ops {

struct Interpolate {
  static constexpr std::string_view name = "interpolate";
  InterpolateOptions options;

  Value lower(Value x) const;
};

}  // namespace ops

namespace functions {

/// The nearest modes take any element type, and the others floats: `cast` a u8 image first.
auto interpolate(Operand auto x, const InterpolateOptions& options) {
  return ops::make_expr(ops::Interpolate{options}, std::move(x));
}
SMELT_USAGE(interpolate, Tensors, "x, options");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/interpolation.ipp"
#endif
