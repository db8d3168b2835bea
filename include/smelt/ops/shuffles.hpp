// Operators that move elements between the channels of an image and its other axes.
#pragma once

#include "smelt/ops/pointwise.hpp"

namespace smelt {

struct TemporalShiftOptions {
  /// The share of the channels that moves each way; at most a half.
  double shift_ratio = 0.25;
};

namespace ops {

struct PixelShuffle {
  static constexpr std::string_view name = "pixel_shuffle";
  std::int64_t factor = 1;

  Value lower(Value x) const;
};

struct PixelUnshuffle {
  static constexpr std::string_view name = "pixel_unshuffle";
  std::int64_t factor = 1;

  Value lower(Value x) const;
};

struct ChannelShuffle {
  static constexpr std::string_view name = "channel_shuffle";
  std::int64_t groups = 1;

  Value lower(Value x) const;
};

struct TemporalShift {
  static constexpr std::string_view name = "temporal_shift";
  std::int64_t segments = 1;
  TemporalShiftOptions options;

  Value lower(Value x) const;
};

}  // namespace ops

namespace functions {

/// From [..., channels * factor^2, height, width] to [..., channels, height * factor, width * factor].
auto pixel_shuffle(Operand auto x, std::int64_t factor) {
  return ops::make_expr(ops::PixelShuffle{factor}, std::move(x));
}
SMELT_USAGE(pixel_shuffle, Tensors, "x, factor");

/// The inverse of `pixel_shuffle`.
auto pixel_unshuffle(Operand auto x, std::int64_t factor) {
  return ops::make_expr(ops::PixelUnshuffle{factor}, std::move(x));
}
SMELT_USAGE(pixel_unshuffle, Tensors, "x, factor");

/// Interleaves the `groups` runs of channels of x [batch, channels, ...].
auto channel_shuffle(Operand auto x, std::int64_t groups) {
  return ops::make_expr(ops::ChannelShuffle{groups}, std::move(x));
}
SMELT_USAGE(channel_shuffle, Tensors, "x, groups");

/// For frames x [clips * segments, channels, ...]: a first share of the channels comes from the previous frame of the
/// clip and a second from the next, with zeros at its ends.
auto temporal_shift(Operand auto x, std::int64_t segments, const TemporalShiftOptions& options = {}) {
  return ops::make_expr(ops::TemporalShift{segments, options}, std::move(x));
}
SMELT_USAGE(temporal_shift, Tensors, "x, segments, [options]");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/shuffles.ipp"
#endif
