// Operators that rearrange, cut, join and pad. They move nothing: their readers use other indices.
#pragma once

#include "smelt/io/onnx/operators/creation.hpp"

namespace smelt::io::onnx {

inline Value reshaped(const Call& call) {
  Integers extents = call.read_integers(1);
  if (std::ssize(extents) > max_rank) core::fail("the shape has more than {} axes", max_rank);
  for (int axis = 0; axis < std::ssize(extents) && !call.flag("allowzero"); ++axis) {
    if (extents[axis] == 0) extents[axis] = call[0].shape()[axis];
  }
  return reshape(call[0], extents);
}

inline Value flattened(const Call& call) {
  const Value x = call[0];
  const int axis = call.integer("axis", 1) == x.rank() ? x.rank() : call.axis(x, 1);
  return reshape(x, {volume_of(x, 0, axis), volume_of(x, axis)});
}

inline Value squeezed(const Call& call) {
  const Value x = call[0];
  core::Vector<int> axes = chosen_axes(call, 1);
  if (!call.has(1) && !call.has("axes")) core::erase_if(axes, [&](int axis) { return x.shape()[axis] != 1; });
  for (const int axis : axes) {
    if (x.shape()[axis] != 1) core::fail("axis {} of {} must have the extent 1", axis, x.shape());
  }
  return ops::without_axes(x, axes);
}

inline Value unsqueezed(const Call& call) {
  const Integers added = call.list("axes", 1);
  if (call[0].rank() + added.size() > max_rank) core::fail("its result has more than {} axes", max_rank);
  Integers extents = call[0].shape().extents();
  core::Vector<int> axes = core::normalize_axes("Unsqueeze", added, static_cast<int>(extents.size() + added.size()));
  std::sort(axes.begin(), axes.end());
  for (const int axis : axes) extents.insert(extents.begin() + axis, 1);
  return reshape(call[0], extents);
}

inline Value transposed(const Call& call) {
  Integers reversed;
  for (int axis = call[0].rank() - 1; axis >= 0; --axis) reversed.push_back(axis);
  return permute(call[0], call.has("perm") ? call.integers("perm") : reversed);
}

inline Value expanded(const Call& call) {
  return broadcast_to(call[0], core::broadcast_shapes("Expand", call[0].shape(), read_shape(call, 1)));
}

inline Value tiled(const Call& call) {
  return ops::Tile{counted(call.read_integers(1), "repeats", call[0].rank())}.lower(call[0]);
}

inline Value sliced(const Call& call) {
  Value x = call[0];
  const Integers starts = call.list("starts", 1);
  const std::int64_t count = std::ssize(starts);
  const Integers ends = counted(call.list("ends", 2), "ends", count);
  const Integers steps = call.has(4) ? counted(call.read_integers(4), "steps", count) : Integers(count, 1);
  const core::Vector<int> axes = chosen_axes(call, 3);
  if (call.has(3) || call.has("axes") ? std::ssize(axes) != count : x.rank() < count) {
    core::fail("it has {} starts for {} axes", count, axes.size());
  }
  for (int i = 0; i < count; ++i) {
    // Unlike Python's, a start before the first element is moved on to it, whichever way the slice runs.
    const std::int64_t beyond = x.shape()[axes[i]] + 1;
    const auto near = [&](std::int64_t number) { return std::clamp(number, -beyond, beyond); };
    x = ops::Slice{axes[i], {std::max(near(starts[i]), 1 - beyond), near(ends[i]), near(steps[i])}}.lower(x);
  }
  return x;
}

inline Values cut(Value x, int axis, const Integers& sizes) {
  Values parts;
  std::int64_t start = 0;
  for (const std::int64_t size : ops::parts_of_sizes(x.shape(), axis, sizes)) {
    parts.push_back(slice(x, axis, start, start + size));
    start += size;
  }
  return parts;
}

inline Data split(const Call& call) {
  const int axis = call.axis(call[0], 0);
  const std::int64_t count = call.integer("num_outputs", call.outputs());
  if (count != call.outputs() || count == 0) core::fail("it has {} outputs for {} parts", call.outputs(), count);
  Integers sizes = call.list("split", 1);
  if (sizes.empty()) {
    sizes = ops::parts_of_count(call[0].shape(), axis, count);
    sizes.resize(count, 0);
  }
  const Values parts = cut(call[0], axis, counted(sizes, "split", count));
  return {parts.begin(), parts.end()};
}

/// Any width is allowed, so the input may be mirrored or repeated many times.
inline Value pad_periodically(Value x, int axis, std::int64_t before, std::int64_t after, PadMode mode) {
  const std::int64_t extent = x.shape()[axis];
  if (std::max(before, after) < std::max<std::int64_t>(extent, 1) || extent == 0 || mode == PadMode::replicate) {
    return pad_axis(x, axis, before, after, {mode});
  }
  const Shape shape = pad_axis(x, axis, before, after).shape();
  const graph::Variables axes = graph::axes_of(shape);
  graph::Indices indices(axes.begin(), axes.end());
  const std::int64_t period = mode == PadMode::circular ? extent : std::max<std::int64_t>(2 * extent - 2, 1);
  const graph::Index phase = (indices[axis] - before) % period;
  indices[axis] = mode == PadMode::circular ? phase : graph::min(phase, period - phase);
  return reindex(x, shape, indices);
}

inline Value padded(const Call& call) {
  const core::Vector<int> axes = chosen_axes(call, 3);
  const Integers widths = counted(call.list("pads", 1), "pads", 2 * std::ssize(axes));
  const std::string_view mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const auto pad_all = [&](Value x, double fill) {
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const std::int64_t before = widths[i];
      const std::int64_t after = widths[axes.size() + i];
      if (mode == "constant") {
        x = pad_axis(x, axes[i], before, after, {.value = fill});
        continue;
      }
      x = pad_axis(x, axes[i], std::min<std::int64_t>(before, 0), std::min<std::int64_t>(after, 0));
      x = pad_periodically(x, axes[i], std::max<std::int64_t>(before, 0), std::max<std::int64_t>(after, 0),
                           mode == "reflect" ? PadMode::reflect
                           : mode == "edge"  ? PadMode::replicate
                                             : PadMode::circular);
    }
    return x;
  };
  const Value x = call[0];
  if (!call.has(2) || mode != "constant") return pad_all(x, call.real("value", 0));
  const Value fill = reshape(call.like_first(2), {});
  const std::optional<core::Number> known = call.builder.known_number(cast(fill, DType::f64));
  if (known && (x.dtype() != DType::i64 || std::abs(known->real) < 0x1p53)) return pad_all(x, known->real);
  const Value is_inside = pad_all(broadcast_to(cast(x.literal(1), DType::boolean), x.shape()), 0);
  return where(is_inside, pad_all(x, 0), fill);
}

inline Value center_crop_pad(const Call& call) {
  Value x = call[0];
  const core::Vector<int> axes = chosen_axes(call);
  const Integers sizes = counted(read_shape(call, 1).extents(), "shape", std::ssize(axes));
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t change = sizes[i] - x.shape()[axes[i]];
    x = pad_axis(x, axes[i], change / 2, change - change / 2);
  }
  return x;
}

/// Takes channels that are [groups, members] to [members, groups].
inline Value regrouped(Value x, std::int64_t groups) { return ops::ChannelShuffle{groups}.lower(x); }

inline Value depth_to_space(const Call& call) {
  const Value x = call.ranked(0, 4, 4);
  const std::int64_t block = ops::at_least(x, "blocksize", call.integer("blocksize"), 1);
  return ops::PixelShuffle{block}.lower(call.choice("mode", {"DCR", "CRD"}) == "DCR" ? regrouped(x, block * block) : x);
}

inline Value space_to_depth(const Call& call) {
  const Value x = call.ranked(0, 4, 4);
  const Value y = ops::PixelUnshuffle{call.integer("blocksize")}.lower(x);
  return call.choice("mode", {"DCR", "CRD"}) == "DCR" ? regrouped(y, std::max<std::int64_t>(x.shape()[1], 1)) : y;
}

inline Value triangle(const Call& call) {
  const Value x = call.ranked(0, 2);
  const bool is_upper = call.flag("upper", true);
  const Value diagonal = call.has(1) ? cast(call.scalar(1), DType::i64) : call.builder.integer(0);
  if (const auto known = call.builder.known_number(diagonal)) return ops::keep_triangle(x, known->integer, is_upper);
  const Value above = positions(x, x.rank() - 1) - positions(x, x.rank() - 2);
  return where(is_upper ? above < diagonal : above > diagonal, 0, x);
}

inline constexpr Operator shape_operators[] = {
    {"Reshape", 2, Takes::anything, "allowzero", reshaped},
    {"Flatten", 1, Takes::anything, "axis", flattened},
    {"Squeeze", 2, Takes::anything, "axes", squeezed},
    {"Unsqueeze", 2, Takes::anything, "axes", unsqueezed},
    {"Transpose", 1, Takes::anything, "perm", transposed},
    {"Expand", 2, Takes::anything, "", expanded},
    {"Tile", 2, Takes::anything, "", tiled},
    {"Slice", 5, Takes::anything, "starts ends axes", sliced},
    {"Split", 2, Takes::anything, "axis split num_outputs", split},
    {"Concat", Operator::many, Takes::anything, "axis",
     [](const Call& call) { return concat(call.tensors(), call.integer("axis")); }},
    {"Pad", 4, Takes::anything, "mode pads value", padded},
    {"CenterCropPad", 2, Takes::anything, "axes", center_crop_pad},
    {"DepthToSpace", 1, Takes::anything, "blocksize mode", depth_to_space},
    {"SpaceToDepth", 1, Takes::anything, "blocksize mode", space_to_depth},
    {"Trilu", 2, Takes::anything, "upper", triangle},
};

}  // namespace smelt::io::onnx
