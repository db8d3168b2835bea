#pragma once

#include <algorithm>

#include "smelt/ops/normalization.hpp"
#include "smelt/ops/parameters.hpp"

namespace smelt::ops {

inline std::int64_t channels_of(Value x) {
  if (x.rank() < 2) core::fail("{}: the input {} must be [batch, channels, ...]", x.caller(), x.shape());
  return x.shape()[1];
}

inline Value channel_parameter(Value x, Value parameter, const char* role) {
  return widen(per_channel(parameter, role, channels_of(x), x.rank() - 2));
}

inline double checked_eps(Value x, double eps) {
  if (!(eps >= 0)) core::fail("{}: eps is {}, but must not be negative", x.caller(), eps);
  return eps;
}

/// The variance is taken about the mean, in a second pass, so that a large mean costs no precision.
inline Value standardize(Value input, int first_axis, double eps) {
  const Value x = widen(input);
  const std::vector<int> axes = axes_from(x, first_axis);
  const Value centred = x - graph::mean(x, axes);
  return centred * (1 / graph::sqrt(graph::mean(centred * centred, axes) + checked_eps(x, eps)));
}

SMELT_INLINE Value BatchNorm::lower(Value x, Value mean, Value variance, std::optional<Value> weight,
                                    std::optional<Value> bias) const {
  const Value deviation = graph::sqrt(channel_parameter(x, variance, "variance") + checked_eps(x, options.eps));
  const Value scale = weight ? channel_parameter(x, *weight, "weight") / deviation : 1 / deviation;
  const Value y = (widen(x) - channel_parameter(x, mean, "mean")) * scale;
  return graph::cast(bias ? y + channel_parameter(x, *bias, "bias") : y, x.dtype());
}

SMELT_INLINE Value LayerNorm::lower(Value x, std::optional<Value> weight, std::optional<Value> bias) const {
  const int first_axis = x.rank() - normalized_shape.rank();
  if (first_axis < 0 || normalized_shape.rank() == 0 ||
      !std::equal(normalized_shape.begin(), normalized_shape.end(), x.shape().begin() + first_axis)) {
    core::fail("layer_norm: the normalized shape {} must be one or more of the last axes of the input {}",
               normalized_shape, x.shape());
  }
  Value y = standardize(x, first_axis, options.eps);
  if (weight) y = y * widen(require_shape(*weight, "weight", normalized_shape));
  if (bias) y = y + widen(require_shape(*bias, "bias", normalized_shape));
  return graph::cast(y, x.dtype());
}

SMELT_INLINE Value GroupNorm::lower(Value x, std::optional<Value> weight, std::optional<Value> bias) const {
  if (groups < 1 || channels_of(x) % groups != 0) {
    core::fail("group_norm: groups={} must be positive and divide the {} channels of the input {}", groups,
               channels_of(x), x.shape());
  }
  std::vector<std::int64_t> grouped = x.shape().extents();
  grouped[1] /= groups;
  grouped.insert(grouped.begin() + 1, groups);
  Value y = graph::reshape(standardize(graph::reshape(x, grouped), 2, options.eps), x.shape());
  if (weight) y = y * channel_parameter(x, *weight, "weight");
  if (bias) y = y + channel_parameter(x, *bias, "bias");
  return graph::cast(y, x.dtype());
}

}  // namespace smelt::ops
