// Reading an image or a volume at given coordinates, which run from -1 to 1 and come in the order x, y, z.
#pragma once

#include "smelt/ops/pointwise.hpp"

namespace smelt {

/// `bilinear` is trilinear in a volume, and `bicubic` is for images alone.
enum class GridMode { bilinear, nearest, bicubic };

enum class GridPadding { zeros, border, reflection };

struct GridSampleOptions {
  GridMode mode = GridMode::bilinear;
  GridPadding padding_mode = GridPadding::zeros;
  /// -1 and 1 are the centres of the corner pixels, and not their outer edges.
  bool align_corners = false;
};

struct AffineGridOptions {
  /// -1 and 1 are the centres of the corner pixels, and not their outer edges.
  bool align_corners = false;
};

namespace ops {

struct GridSample {
  static constexpr std::string_view name = "grid_sample";
  GridSampleOptions options;

  Value lower(Value x, Value grid) const;
};

struct AffineGrid {
  static constexpr std::string_view name = "affine_grid";
  Shape size;
  AffineGridOptions options;

  Value lower(Value theta) const;
};

}  // namespace ops

namespace functions {

/// Reads x [batch, channels, height, width] at grid [batch, rows, columns, 2], or a volume at a grid of triples.
/// The grid may be of another float type, as f32 is needed to tell apart the pixels of a large f16 image.
auto grid_sample(FloatOperand auto x, FloatOperand auto grid, const GridSampleOptions& options = {}) {
  return ops::make_expr(ops::GridSample{options}, std::move(x), std::move(grid));
}
SMELT_USAGE(grid_sample, Floats, "x, grid, [options]");

/// The grid for a result of `size` [batch, channels, spatial...] under the maps theta [batch, 2, 3] or [batch, 3, 4].
auto affine_grid(FloatOperand auto theta, Shape size, const AffineGridOptions& options = {}) {
  return ops::make_expr(ops::AffineGrid{std::move(size), options}, std::move(theta));
}
SMELT_USAGE(affine_grid, Floats, "theta, size, [options]");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/grid_sampling.ipp"
#endif
