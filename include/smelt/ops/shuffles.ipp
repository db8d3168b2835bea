#pragma once

#include "smelt/graph/reindex.hpp"
#include "smelt/ops/checks.hpp"
#include "smelt/ops/shuffles.hpp"

namespace smelt::ops {

/// The extent of an axis over a divisor that must go into it.
inline std::int64_t whole_quotient(Value x, int axis, const char* extent_name, const char* divisor_name,
                                   std::int64_t divisor) {
  if (x.shape()[axis] % divisor == 0) return x.shape()[axis] / divisor;
  core::fail("{}: the {}, {}, does not divide the {} {} of the input {}", x.caller(), divisor_name, divisor,
             x.shape()[axis], extent_name, x.shape());
}

SMELT_INLINE Value PixelShuffle::lower(Value x) const {
  require_axes(x, 3);
  const int channel = x.rank() - 3;
  std::vector<std::int64_t> extents = x.shape().extents();
  extents[channel] =
      whole_quotient(x, channel, "channels", "factor squared", at_least(x, "factor", factor, 1) * factor);
  for (const int axis : {channel + 1, channel + 2})
    extents[axis] = core::checked_multiply_add(extents[axis], factor, 0);
  const graph::Variables axes = graph::axes_of(extents);
  graph::Indices indices(axes.begin(), axes.end());
  for (const int axis : {channel + 1, channel + 2}) {
    indices[channel] = indices[channel] * factor + axes[axis] % factor;
    indices[axis] = axes[axis] / factor;
  }
  return graph::reindex(x, extents, indices);
}

SMELT_INLINE Value PixelUnshuffle::lower(Value x) const {
  require_axes(x, 3);
  const int channel = x.rank() - 3;
  std::vector<std::int64_t> extents = x.shape().extents();
  extents[channel] = core::checked_multiply_add(extents[channel], at_least(x, "factor", factor, 1) * factor, 0);
  extents[channel + 1] = whole_quotient(x, channel + 1, "rows", "factor", factor);
  extents[channel + 2] = whole_quotient(x, channel + 2, "columns", "factor", factor);
  const graph::Variables axes = graph::axes_of(extents);
  graph::Indices indices(axes.begin(), axes.end());
  for (const int axis : {channel + 2, channel + 1}) {
    indices[axis] = axes[axis] * factor + indices[channel] % factor;
    indices[channel] = indices[channel] / factor;
  }
  return graph::reindex(x, extents, indices);
}

SMELT_INLINE Value ChannelShuffle::lower(Value x) const {
  require_axes(x, 2);
  const std::int64_t run =
      whole_quotient(x, 1, "channels", "number of groups", at_least(x, "number of groups", groups, 1));
  const graph::Variables axes = graph::axes_of(x.shape());
  graph::Indices indices(axes.begin(), axes.end());
  indices[1] = axes[1] % groups * run + axes[1] / groups;
  return graph::reindex(x, x.shape(), indices);
}

SMELT_INLINE Value TemporalShift::lower(Value x) const {
  require_axes(x, 2);
  whole_quotient(x, 0, "frames", "number of segments", at_least(x, "number of segments", segments, 1));
  if (!(options.shift_ratio >= 0 && options.shift_ratio <= 0.5)) {
    core::fail("temporal_shift: the shift_ratio is {}, but must be from 0 to 0.5", options.shift_ratio);
  }
  const graph::Variables axes = graph::axes_of(x.shape());
  // 1 for the channels after so many shares, and 0 for the others. Paddle rounds their count from a product in f32.
  const auto is_past = [&](std::int64_t shares) {
    const float count = static_cast<float>(x.shape()[1] * shares) * static_cast<float>(options.shift_ratio);
    return graph::min(graph::max(axes[1] - graph::Index(static_cast<std::int64_t>(count) - 1), 0), 1);
  };
  const graph::Index shift = is_past(1) * 2 - is_past(2) - 1;
  graph::Indices indices(axes.begin(), axes.end());
  indices[0] = indices[0] + shift;
  return graph::reindex(x, x.shape(), indices, {}, graph::Mask().require_within(axes[0] % segments + shift, segments));
}

}  // namespace smelt::ops
