#pragma once

#include "smelt/graph/reindex.hpp"
#include "smelt/ops/checks.hpp"
#include "smelt/ops/filters.hpp"
#include "smelt/ops/grid_sampling.hpp"
#include "smelt/ops/planes.hpp"
#include "smelt/ops/windows.hpp"

namespace smelt::ops {

/// Coordinates are laid over [batch, 1, points...], to broadcast over the channels.
class GridSampler {
 public:
  GridSampler(Value x, Value grid, const GridSampleOptions& options)
      : x_(x), grid_(grid), options_(options), dimensions_(x.rank() - 2) {}

  Value lower() const { return graph::cast(blend(0, std::nullopt), x_.dtype()); }

 private:
  /// A pixel's position among those of the axes so far, and whether it lies inside them.
  struct Place {
    Value position;
    Value is_inside;
  };

  double extent(int axis) const { return static_cast<double>(x_.shape()[2 + axis]); }

  /// The points along a spatial axis, in pixels.
  Value coordinates(int axis) const {
    const Value component = graph::view(grid_, core::select_view(grid_.shape(), -1, dimensions_ - 1 - axis));
    const Value unit = widen(graph::unsqueeze(component, 1)) + 1;
    return options_.align_corners ? unit * ((extent(axis) - 1) / 2) : unit * (extent(axis) / 2) - 0.5;
  }

  /// A coordinate, brought inside unless the padding is zeros.
  Value padded(Value coordinate, int axis) const {
    if (options_.padding_mode == GridPadding::zeros) return coordinate;
    const double margin = options_.align_corners ? 0 : 0.5;
    const double period = 2 * (extent(axis) - 1 + 2 * margin);
    if (options_.padding_mode == GridPadding::reflection && period > 0) {
      const Value distance = map(MapOp::abs, coordinate + margin);
      const Value within = distance - map(MapOp::floor, distance / period) * period;
      coordinate = minimum(within, period - within) - margin;
    }
    return clamp_flat_at_bounds(coordinate, 0, extent(axis) - 1);
  }

  Place step_to(const std::optional<Place>& outer, int axis, Value pixel) const {
    const Value position = graph::cast(pixel, plane_size(x_, dimensions_) <= INT32_MAX ? DType::i32 : DType::i64);
    const Value is_inside = map(MapOp::logical_and, pixel > -1, position < extent(axis));
    if (!outer) return {position, is_inside};
    return {outer->position * extent(axis) + position, map(MapOp::logical_and, outer->is_inside, is_inside)};
  }

  /// The input at `place`, filtered along the spatial axes from `axis` on.
  Value blend(int axis, const std::optional<Place>& place) const {
    if (place && axis == dimensions_) {
      return widen(gather_in_planes(x_, dimensions_, where(place->is_inside, place->position, -1)));
    }
    // The cubic pads each of its taps, and the others the point itself.
    const bool is_cubic = options_.mode == GridMode::bicubic;
    const Value point = is_cubic ? coordinates(axis) : padded(coordinates(axis), axis);
    if (options_.mode == GridMode::nearest) return blend(axis + 1, step_to(place, axis, map(MapOp::round, point)));

    const Value whole = map(MapOp::floor, point);
    const Value fraction = graph::cast(point - whole, core::arithmetic_type(x_.dtype()));
    std::optional<Value> total;
    for (int tap = is_cubic ? -1 : 0; const Value weight : filter_weights(fraction, is_cubic)) {
      const Value pixel = whole + tap++;
      const Value term = weight * blend(axis + 1, step_to(place, axis, is_cubic ? padded(pixel, axis) : pixel));
      total = total ? *total + term : term;
    }
    return total.value();
  }

  Value x_;
  Value grid_;
  GridSampleOptions options_;
  int dimensions_;
};

SMELT_INLINE Value GridSample::lower(Value x, Value grid) const {
  if (x.rank() != 4 && (x.rank() != 5 || options.mode == GridMode::bicubic)) {
    core::fail("grid_sample: the input {} must have 4 axes, or 5 unless the mode is bicubic", x.shape());
  }
  require_pixels(x, x.rank() - 2);
  if (grid.rank() != x.rank() || grid.shape()[0] != x.shape()[0] || grid.shape()[-1] != x.rank() - 2) {
    core::fail("grid_sample: the grid {} must have the rank and the batch of the input {}, and end in {}", grid.shape(),
               x.shape(), x.rank() - 2);
  }
  return GridSampler(x, grid, options).lower();
}

SMELT_INLINE Value AffineGrid::lower(Value theta) const {
  if (size.rank() != 4 && size.rank() != 5) core::fail("affine_grid: the size {} must have 4 or 5 axes", size);
  const int dimensions = size.rank() - 2;
  require_shape(theta, "theta", {size[0], dimensions, dimensions + 1});
  std::vector<std::int64_t> extents{size[0]};
  for (int axis = 0; axis < dimensions; ++axis) extents.push_back(at_least(theta, "size", size[2 + axis], 0));
  extents.push_back(dimensions);

  const graph::Variables axes = graph::axes_of(extents);
  const auto column = [&](int which) { return widen(graph::reindex(theta, extents, {axes[0], axes.back(), which})); };
  Value grid = column(dimensions);
  for (int which = 0; which < dimensions; ++which) {
    const graph::Variable axis = axes[dimensions - which];
    const Value from_centre = graph::iota(theta.graph(), extents, axis * 2 - (axis.extent - 1));
    const std::int64_t unit = options.align_corners && axis.extent > 1 ? axis.extent - 1 : axis.extent;
    grid = grid + column(which) * (graph::cast(from_centre, grid.dtype()) / static_cast<double>(unit));
  }
  return graph::cast(grid, theta.dtype());
}

}  // namespace smelt::ops
