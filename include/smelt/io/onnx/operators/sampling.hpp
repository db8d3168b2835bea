// Operators that read an image at coordinates that are data.
#pragma once

#include "smelt/io/onnx/operators/convolution.hpp"
#include "smelt/io/onnx/operators/creation.hpp"
#include "smelt/ops/planes.hpp"

namespace smelt::io::onnx {

inline Value grid_sample(const Call& call) {
  const std::string_view mode = call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  const ops::GridSample sample{{mode == "nearest"         ? GridMode::nearest
                                : mode.ends_with("cubic") ? GridMode::bicubic
                                                          : GridMode::bilinear,
                                padding == "zeros"    ? GridPadding::zeros
                                : padding == "border" ? GridPadding::border
                                                      : GridPadding::reflection,
                                call.flag("align_corners")}};
  const Value grid = call[1];
  if (!core::is_float(grid.dtype())) core::fail("the grid is of {}, but must be a float", grid.dtype());
  const Value x = core::is_float(call[0].dtype()) ? call[0] : cast(call[0], DType::f64);
  if (x.rank() != 3 || grid.rank() != 3) return cast(sample.lower(x, grid), call[0].dtype());
  // A line is an image of one row.
  return cast(squeeze(sample.lower(unsqueeze(x, 2), unsqueeze(pad_axis(grid, 2, 0, 1), 1)), 2), call[0].dtype());
}

inline Value affine_grid(const Call& call) {
  return ops::AffineGrid{read_shape(call, 1), {call.flag("align_corners")}}.lower(call[0]);
}

/// The weighted values of the pixels around points, which have a coordinate for each of the last axes of `x`. Pixels
/// outside are zero. The points' first axes broadcast with the other axes of `x`.
inline Values corner_terms(Value x, const Values& points) {
  const auto dimensions = static_cast<int>(points.size());
  Values terms;
  for (int corner = 0; corner < 1 << dimensions; ++corner) {
    Value weight = points[0].literal(1);
    Value place = literal(x.graph(), DType::i64, {});
    Value is_inside = literal(x.graph(), DType::boolean, {0, 1});
    for (int axis = 0; axis < dimensions; ++axis) {
      const Value pixel = map(MapOp::floor, points[axis]) + ((corner >> axis) & 1);
      const std::int64_t extent = x.shape()[axis - dimensions];
      weight = weight * (1 - magnitude(points[axis] - pixel));
      place = place * static_cast<double>(extent) + cast(pixel, DType::i64);
      is_inside = is_inside & is_within(cast(pixel, DType::i64), extent);
    }
    terms.push_back(weight * cast(ops::gather_in_planes(x, dimensions, where(is_inside, place, -1)), weight.dtype()));
  }
  return terms;
}

inline Value folded_terms(MapOp op, const Values& terms) {
  Value total = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) total = map(op, total, terms[i]);
  return total;
}

/// The samples are laid over [batch, offset groups, their channels, taps, positions...], and then meet the weight in a
/// convolution of one tap.
inline Value deform_conv(const Call& call) {
  const Value x = call.ranked(0, 3, 5);
  const Value weight = call.ranked(1, x.rank(), x.rank());
  const int dimensions = x.rank() - 2;
  const Windows windows = windows_of(call, extents_of(x, 2), extents_of(weight, 2));
  const std::int64_t batch = x.shape()[0];
  const std::int64_t groups = ops::at_least(x, "offset_group", call.integer("offset_group", 1), 1);
  const std::int64_t taps = volume_of(weight, 2);
  Integers places;
  for (int axis = 0; axis < dimensions; ++axis)
    places.push_back(ops::require_fit(x, windows[axis], axis, "input", x.shape()).output());
  const auto by_tap = [&](int input, const char* role, std::int64_t each) {
    const Value given =
        ops::require_shape(call.like_first(input), role, joined({batch, Shape{groups, taps, each}.numel()}, places));
    return widen(reshape(given, joined({batch, groups, 1, taps, each}, places)));
  };
  Values points;
  for (int axis = 0; axis < dimensions; ++axis) {
    const Value offset = select(by_tap(2, "input offset", dimensions), 4, axis);
    const graph::Variables axes = graph::axes_of(offset.shape());
    const graph::Index tap = axes[3] / volume_of(weight, 3 + axis) % windows[axis].kernel;
    points.push_back(
        offset + cast(iota(x.graph(), offset.shape(), windows[axis].position(axes[4 + axis], tap)), offset.dtype()));
  }
  Value samples =
      folded_terms(MapOp::add, corner_terms(ops::Unflatten{1, {groups, x.shape()[1] / groups}}.lower(x), points));
  if (call.has(4)) samples = samples * squeeze(by_tap(4, "input mask", 1), 4);
  return ops::lower_convolution(
      dimensions, cast(ops::Flatten{1, 3}.lower(samples), x.dtype()),
      reshape(weight, joined({weight.shape()[0], volume_of(weight, 1)}, Integers(dimensions, 1))), call.optional(3),
      {.groups = call.integer("group", 1)});
}

/// The samples are laid over [regions, channels, rows, columns, samples down, samples across]. All regions have room
/// for as many as the one that takes most.
inline Value roi_align(const Call& call) {
  const Value x = call.ranked(0, 4, 4);
  const std::int64_t count = call.ranked(2, 1, 1).shape()[0];
  const Value boxes =
      widen(ops::require_shape(call.like_first(1), "input rois", {count, 4})) * call.real("spatial_scale", 1);
  const bool is_centred =
      (call.opset >= 16 || call.has("coordinate_transformation_mode")) &&
      call.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const std::int64_t ratio = call.integer("sampling_ratio", 0);
  Values points;
  Value samples = boxes.literal(1);
  Value is_taken = literal(x.graph(), DType::boolean, {0, 1});
  Value is_near = is_taken;
  for (int axis = 0; axis < 2; ++axis) {
    const std::int64_t bins =
        ops::at_least(x, "output size", call.integer(axis == 0 ? "output_height" : "output_width", 1), 1);
    const Value start = along(select(boxes, 1, 1 - axis), 0, 6);
    const Value length = along(select(boxes, 1, 3 - axis), 0, 6) - start;
    const Value bin = (is_centred ? length : maximum(length, 1)) / static_cast<double>(bins);
    const Value each = ratio > 0 ? bin.literal(static_cast<double>(ratio)) : maximum(map(MapOp::ceil, bin), 0);
    const std::int64_t most =
        call.builder.read(cast(reduce(MapOp::maximum, each, axes_from(each, 0)), DType::i64))[0].integer;
    const auto numbers = [&](std::int64_t extent, int place) {
      return cast(along(counting(x.graph(), extent), place, 6), bin.dtype());
    };
    const Value sample = numbers(ops::at_least(x, "number of samples", std::max<std::int64_t>(most, 1), 1), 4 + axis);
    const Value point = start - (is_centred ? 0.5 : 0) + numbers(bins, 2 + axis) * bin + (sample + 0.5) * bin / each;
    const auto extent = static_cast<double>(x.shape()[2 + axis]);
    is_taken = is_taken & (sample < each);
    is_near = is_near & map(MapOp::less_equal, -1, point) & map(MapOp::less_equal, point, extent);
    points.push_back(clamp(point, 0, extent - 1));
    samples = samples * each;
  }
  // The images become one tall one, so that none is copied for its regions.
  const Value image = cast(call[2], DType::i64);
  const Value top = along(require(image, is_within(image, x.shape()[0])), 0, 6) * static_cast<double>(x.shape()[2]);
  points[0] = cast(points[0], DType::f64) + cast(top, DType::f64);
  points[1] = cast(points[1], DType::f64);
  const MapOp op = call.choice("mode", {"avg", "max"}) == "avg" ? MapOp::add : MapOp::maximum;
  const Value tall = unsqueeze(ops::Flatten{1, 2}.lower(transpose(x, 0, 1)), 0);
  const Value values = where(is_near, cast(folded_terms(op, corner_terms(tall, points)), boxes.dtype()), 0);
  const Value total = reduce(op, where(is_taken, values, op == MapOp::add ? 0 : -HUGE_VAL), {4, 5});
  const Value y = where(samples > 0, op == MapOp::add ? total / samples : total, 0);
  return cast(reshape(y, extents_of(y, 0, 4)), x.dtype());
}

/// Each bin is the largest of a masked image: first along the rows, and then down them.
inline Value max_roi_pool(const Call& call) {
  const Value x = call.ranked(0, 4, 4);
  const Value regions =
      widen(ops::require_shape(call.like_first(1), "input rois", {call.ranked(1, 2, 2).shape()[0], 5}));
  const Integers bins = counted(call.integers("pooled_shape"), "pooled_shape", 2);
  Value y = gather(x, 0, along(cast(select(regions, 1, 0), DType::i64), 0, 4));
  for (const int axis : {3, 2}) {
    const auto edge = [&](int column) {
      const Value scaled = along(select(regions, 1, column), 0, 5) * call.real("spatial_scale", 1);
      return map(MapOp::trunc, scaled + where(scaled < 0, scaled.literal(-0.5), 0.5));
    };
    const std::int64_t count = ops::at_least(x, "pooled_shape", bins[axis - 2], 1);
    const Value start = edge(4 - axis);
    const Value size = maximum(edge(6 - axis) - start + 1, 1) / static_cast<double>(count);
    const Value bin = cast(along(counting(x.graph(), count), axis, 5), size.dtype());
    y = unsqueeze(y, axis);
    const Value pixel = cast(positions(y, axis + 1), size.dtype()) - start;
    const Value is_covered =
        map(MapOp::less_equal, map(MapOp::floor, bin * size), pixel) & (pixel < map(MapOp::ceil, (bin + 1) * size));
    y = squeeze(reduce(MapOp::maximum, where(is_covered, y, -HUGE_VAL), {axis + 1}), axis + 1);
  }
  return where(equal(y, -HUGE_VAL), 0, y);
}

inline constexpr Operator sampling_operators[] = {
    {"GridSample", 2, Takes::anything, "align_corners mode padding_mode", grid_sample},
    {"AffineGrid", 2, Takes::floats, "align_corners", affine_grid},
    {"DeformConv", 5, Takes::floats, "dilations group kernel_shape offset_group pads strides", deform_conv},
    {"RoiAlign", 3, Takes::floats,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale", roi_align},
    {"MaxRoiPool", 2, Takes::floats, "pooled_shape spatial_scale", max_roi_pool},
};

}  // namespace smelt::io::onnx
