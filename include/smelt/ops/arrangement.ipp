#pragma once

#include <algorithm>

#include "smelt/graph/reindex.hpp"
#include "smelt/ops/arrangement.hpp"
#include "smelt/ops/checks.hpp"
#include "smelt/ops/padding.hpp"

namespace smelt::ops {

SMELT_INLINE std::int64_t few_parts(std::string_view caller, std::int64_t count) {
  constexpr std::int64_t most = 1 << 24;
  if (count <= most) return count;
  core::fail("{}: there would be {} parts, but there can be at most {}", caller, count, most);
}

/// The last one takes what is left of `extent`, which is not 0.
inline std::vector<std::int64_t> even_parts(std::string_view caller, std::int64_t extent, std::int64_t size) {
  std::vector<std::int64_t> sizes(few_parts(caller, (extent - 1) / size + 1), size);
  sizes.back() = (extent - 1) % size + 1;
  return sizes;
}

SMELT_INLINE std::vector<std::int64_t> parts_of_size(const Shape& shape, std::int64_t axis, std::int64_t size) {
  const std::int64_t extent = shape[core::normalize_axis("split", axis, shape.rank())];
  if (extent == 0 && size >= 0) return {0};
  return even_parts("split", extent, positive("split", "the size", size));
}

SMELT_INLINE std::vector<std::int64_t> parts_of_sizes(const Shape& shape, std::int64_t axis,
                                                      std::vector<std::int64_t> sizes) {
  std::int64_t rest = shape[core::normalize_axis("split", axis, shape.rank())];
  const auto open = std::find(sizes.begin(), sizes.end(), -1);
  for (auto size = sizes.begin(); size != sizes.end() && rest >= 0; ++size) {
    if (size != open) rest = *size < 0 ? -1 : rest - *size;
  }
  if (rest < 0 || (rest > 0 && open == sizes.end())) {
    core::fail("split: the sizes {} do not add up to axis {} of {}", Shape(sizes), axis, shape);
  }
  if (open != sizes.end()) *open = rest;
  return sizes;
}

SMELT_INLINE std::vector<std::int64_t> parts_of_count(const Shape& shape, std::int64_t axis, std::int64_t count) {
  const std::int64_t extent = shape[core::normalize_axis("chunk", axis, shape.rank())];
  positive("chunk", "the count", count);
  if (extent == 0) return std::vector<std::int64_t>(few_parts("chunk", count), 0);
  return even_parts("chunk", extent, (extent - 1) / count + 1);
}

SMELT_INLINE Value Stack::lower(std::span<const Value> parts) const {
  if (parts.empty()) core::fail("stack: there is nothing to join");
  const int along = core::normalize_axis(name, axis, parts[0].rank() + 1);
  core::Vector<Value> slices;
  slices.reserve(parts.size());
  for (const Value part : parts) {
    if (part.shape() != parts[0].shape())
      core::fail("stack: the shapes {} and {} differ", parts[0].shape(), part.shape());
    slices.push_back(graph::unsqueeze(part, along));
  }
  return Concat{along}.lower(slices);
}

/// `x` with `extent` positions along one axis, each of which reads where `source` says.
inline Value remap_axis(Value x, int axis, std::int64_t extent,
                        core::FunctionRef<graph::Index(const graph::Index&)> source) {
  std::vector<std::int64_t> extents = x.shape().extents();
  extents[axis] = extent;
  const graph::Variables axes = graph::axes_of(extents);
  graph::Indices indices(axes.begin(), axes.end());
  if (extent > 0) indices[axis] = source(indices[axis]);
  return graph::reindex(x, extents, indices);
}

SMELT_INLINE Value Flip::lower(Value x) const {
  for (const int axis : core::normalize_axes(name, axes, x.rank()))
    x = view(x, core::slice_view(x.shape(), axis, {.step = -1}));
  return x;
}

SMELT_INLINE Value Roll::lower(Value x) const {
  if (!axes) return graph::reshape(Roll{shifts, Axes(0)}.lower(graph::reshape(x, {x.shape().numel()})), x.shape());
  if (const auto named = axes->end() - axes->begin(); named != std::ssize(shifts)) {
    core::fail("roll: there are {} shifts for {} axes", shifts.size(), named);
  }
  auto shift = shifts.begin();
  for (const std::int64_t named : *axes) {
    const int axis = core::normalize_axis(name, named, x.rank());
    const std::int64_t extent = x.shape()[axis];
    x = remap_axis(x, axis, extent,
                   [&](const graph::Index& position) { return (position - *shift % extent) % extent; });
    ++shift;
  }
  return x;
}

SMELT_INLINE Value Tile::lower(Value x) const {
  while (x.rank() < std::ssize(repeats)) x = graph::unsqueeze(x, 0);
  int axis = x.rank() - static_cast<int>(repeats.size());
  for (const std::int64_t count : repeats) {
    if (count < 0) core::fail("tile: the repeats {} must not be negative", Shape(repeats));
    const std::int64_t extent = x.shape()[axis];
    x = remap_axis(x, axis++, core::checked_multiply_add(extent, count, 0),
                   [&](const graph::Index& position) { return position % extent; });
  }
  return x;
}

SMELT_INLINE Value RepeatInterleave::lower(Value x) const {
  not_negative(name, "repeats", repeats);
  if (!axis) x = graph::reshape(x, {x.shape().numel()});
  const int along = core::normalize_axis(name, axis.value_or(0), x.rank());
  return remap_axis(x, along, core::checked_multiply_add(x.shape()[along], repeats, 0),
                    [&](const graph::Index& position) { return position / repeats; });
}

SMELT_INLINE Value Unflatten::lower(Value x) const {
  const int along = core::normalize_axis(name, axis, x.rank());
  if (extents.rank() == 0) core::fail("unflatten: axis {} of {} must become at least one axis", axis, x.shape());
  const Shape parts = core::infer_reshape(name, {x.shape()[along]}, extents);
  std::vector<std::int64_t> all = x.shape().extents();
  all.insert(all.erase(all.begin() + along), parts.begin(), parts.end());
  return graph::reshape(x, all);
}

SMELT_INLINE Value keep_triangle(Value x, std::int64_t diagonal, bool upper) {
  require_axes(x, 2);
  const graph::Variables axes = graph::axes_of(x.shape());
  const graph::Indices indices(axes.begin(), axes.end());
  const graph::Index above =
      indices.back() - indices[x.rank() - 2] - std::clamp(diagonal, -x.shape()[-2], x.shape()[-1]);
  return graph::reindex(x, x.shape(), indices, {}, graph::Mask().require_nonnegative(upper ? above : 0 - above));
}

}  // namespace smelt::ops
