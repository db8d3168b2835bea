#pragma once

#include "smelt/graph/concatenate.hpp"
#include "smelt/graph/reindex.hpp"
#include "smelt/ops/padding.hpp"

namespace smelt::ops {

inline void require_room(Value x, std::int64_t extent, std::int64_t widest, std::int64_t width) {
  if (width <= widest) return;
  core::fail("{}: an axis of extent {} can be padded by at most {} in this mode, not by {}", x.caller(), extent,
             std::max<std::int64_t>(widest, 0), width);
}

/// Where each position of a padded axis takes its element from.
inline graph::Index source_of_padding(Value x, PadMode mode, graph::Variable padded, std::int64_t before,
                                      std::int64_t after) {
  const std::int64_t extent = x.shape()[padded.id];
  graph::Index position = padded - graph::Index(before);
  const std::int64_t width = std::max(before, after);
  if (mode == PadMode::constant || width <= 0) return position;
  if (mode == PadMode::replicate) {
    require_room(x, extent, extent == 0 ? 0 : width, width);
    return graph::min(graph::max(position, 0), extent - 1);
  }
  if (mode == PadMode::reflect) {
    require_room(x, extent, extent - 1, width);
    const graph::Index distance = graph::max(position, 0 - position);
    return graph::min(distance, 2 * (extent - 1) - distance);
  }
  // As in PyTorch, this mode alone repeats only what a negative width leaves.
  const std::int64_t first = std::max<std::int64_t>(-before, 0);
  const std::int64_t period = extent - first + std::min<std::int64_t>(after, 0);
  require_room(x, extent, period, width);
  return (position - first) % period + first;
}

inline core::Number fill_of_padding(DType dtype, double value) {
  const core::Number fill = core::Number::of(dtype, value);
  if (core::is_float(dtype) || static_cast<double>(fill.integer) == value) return fill;
  core::fail("pad: the value {} does not fit in {}", value, dtype);
}

SMELT_INLINE Value Pad::lower(Value x) const {
  if (widths.size() % 2 != 0 || std::ssize(widths) > 2 * x.rank()) {
    core::fail("pad: the widths {} must be pairs, at most one for each axis of {}", Shape(widths), x.shape());
  }
  std::vector<std::int64_t> extents = x.shape().extents();
  graph::Indices indices;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const std::size_t pair = 2 * static_cast<std::size_t>(x.rank() - 1 - axis);
    const std::int64_t before = pair < widths.size() ? widths[pair] : 0;
    const std::int64_t after = pair < widths.size() ? widths[pair + 1] : 0;
    extents[axis] = core::checked_multiply_add(1, core::checked_multiply_add(1, before, after), extents[axis]);
    if (extents[axis] < 0) {
      core::fail("pad: the widths {} crop more than axis {} of {} has", Shape(widths), axis, x.shape());
    }
    indices.push_back(source_of_padding(x, options.mode, {axis, extents[axis]}, before, after));
  }
  return graph::reindex(x, extents, indices, fill_of_padding(x.dtype(), options.value));
}

SMELT_INLINE Value Concat::lower(std::span<const Value> parts) const {
  if (parts.empty()) core::fail("concat: there is nothing to join");
  const Shape& first = parts[0].shape();
  const int along = core::normalize_axis(name, axis, first.rank());
  for (const Value part : parts) {
    std::vector<std::int64_t> others = part.shape().extents();
    if (part.rank() == first.rank()) others[along] = first[along];
    if (others != first.extents()) {
      core::fail("concat: the shapes {} and {} differ in more than axis {}", first, part.shape(), axis);
    }
  }
  return graph::concatenate(parts, along);
}

}  // namespace smelt::ops
