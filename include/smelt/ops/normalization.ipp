#pragma once

#include <algorithm>

#include "smelt/graph/custom_gradient.hpp"
#include "smelt/ops/centre.hpp"
#include "smelt/ops/checks.hpp"
#include "smelt/ops/normalization.hpp"

namespace smelt::ops {

inline std::int64_t channels_of(Value x) { return require_channels(x).shape()[1]; }

inline Value channel_parameter(Value x, Value parameter, const char* role) {
  return widen(per_channel(parameter, role, channels_of(x), x.rank() - 2));
}

/// Scales and shifts each channel of `y`, and rounds it to the type of the input `x`.
inline Value channel_affine(Value x, Value y, std::optional<Value> weight, std::optional<Value> bias) {
  if (weight) y = y * channel_parameter(x, *weight, "weight");
  if (bias) y = y + channel_parameter(x, *bias, "bias");
  return graph::cast(y, x.dtype());
}

/// The variance is taken about the mean, in a second pass, so that a large mean costs no precision.
///
/// A `weight` and a `bias` are the same along `axes`, so their gradients are the two sums that the input's needs.
inline Value standardize(Value input, const core::Vector<int>& axes, double eps, std::optional<Value> weight = {},
                         std::optional<Value> bias = {}) {
  const Value x = widen(input);
  const Value centred = x - centre_of(x, axes);
  const Value inverse = 1 / graph::sqrt(graph::mean(centred * centred, axes) + not_negative(x.caller(), "eps", eps));
  const Value scale = weight ? inverse * *weight : inverse;
  graph::Values inputs{x};
  if (weight) inputs.push_back(*weight);
  if (bias) inputs.push_back(*bias);
  return with_gradient(bias ? centred * scale + *bias : centred * scale, inputs, [&](Value dy) {
    const Value total = graph::sum(dy, axes);
    const Value moment = graph::sum(dy * centred, axes) * inverse;
    const double share = static_cast<double>(total.shape().numel()) / static_cast<double>(x.shape().numel());
    graph::Values gradients{(dy - total * share - centred * (moment * inverse * share)) * scale};
    if (weight) gradients.push_back(moment);
    if (bias) gradients.push_back(total);
    return gradients;
  });
}

inline Value standardize_channels(Value x, const core::Vector<int>& axes, double eps, std::optional<Value> weight,
                                  std::optional<Value> bias) {
  if (weight) weight = channel_parameter(x, *weight, "weight");
  if (bias) bias = channel_parameter(x, *bias, "bias");
  return graph::cast(standardize(x, axes, eps, weight, bias), x.dtype());
}

/// The axes over which a channel's statistics are taken.
inline core::Vector<int> axes_of_channel(Value x, bool by_sample) {
  if (x.rank() < (by_sample ? 3 : 2)) {
    core::fail("{}: the input {} must be [batch, channels, {}...]", x.caller(), x.shape(), by_sample ? "spatial" : "");
  }
  core::Vector<int> axes = axes_from(x, 2);
  if (!by_sample) axes.insert(axes.begin(), 0);
  return axes;
}

inline core::Vector<int> normalized_axes(Value x, const Shape& normalized_shape) {
  const int first_axis = x.rank() - normalized_shape.rank();
  if (first_axis < 0 || normalized_shape.rank() == 0 ||
      !std::equal(normalized_shape.begin(), normalized_shape.end(), x.shape().begin() + first_axis)) {
    core::fail("{}: the normalized shape {} must be one or more of the last axes of the input {}", x.caller(),
               normalized_shape, x.shape());
  }
  return axes_from(x, first_axis);
}

SMELT_INLINE Value BatchNorm::lower(Value x, Value mean, Value variance, std::optional<Value> weight,
                                    std::optional<Value> bias) const {
  const Value deviation =
      graph::sqrt(channel_parameter(x, variance, "variance") + not_negative(x.caller(), "eps", options.eps));
  const Value scale = weight ? channel_parameter(x, *weight, "weight") / deviation : 1 / deviation;
  const Value y = (widen(x) - channel_parameter(x, mean, "mean")) * scale;
  return graph::cast(bias ? y + channel_parameter(x, *bias, "bias") : y, x.dtype());
}

SMELT_INLINE Value LayerNorm::lower(Value x, std::optional<Value> weight, std::optional<Value> bias) const {
  Value y = standardize(x, normalized_axes(x, normalized_shape), options.eps);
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
  const Value in_groups = graph::reshape(x, grouped);
  const Value y = standardize(in_groups, axes_from(in_groups, 2), options.eps);
  return channel_affine(x, graph::reshape(y, x.shape()), weight, bias);
}

SMELT_INLINE Value InstanceNorm::lower(Value x, std::optional<Value> weight, std::optional<Value> bias) const {
  return standardize_channels(x, axes_of_channel(x, true), options.eps, weight, bias);
}

SMELT_INLINE Value BatchNormTraining::lower(Value x, std::optional<Value> weight, std::optional<Value> bias) const {
  return standardize_channels(x, axes_of_channel(x, false), eps, weight, bias);
}

SMELT_INLINE Value update_statistic(Value running, Value x, Value momentum, bool by_sample, bool is_variance,
                                    bool unbiased) {
  const core::Vector<int> axes = axes_of_channel(x, by_sample);
  const Value old = channel_parameter(x, running, is_variance ? "running variance" : "running mean");
  if (x.shape().numel() == 0) return running;
  Value statistic = centre_of(widen(x), axes);
  if (is_variance) {
    const std::int64_t count = x.shape().numel() / statistic.shape().numel();
    if (unbiased && count == 1) {
      core::fail("{}: the input {} has one value a channel, which has no unbiased variance", x.caller(), x.shape());
    }
    const Value centred = widen(x) - statistic;
    statistic = graph::mean(centred * centred, axes);
    if (unbiased) statistic = statistic * (static_cast<double>(count) / static_cast<double>(count - 1));
  }
  if (by_sample) statistic = graph::mean(statistic, {0});
  return graph::reshape(graph::cast((1 - momentum) * old + momentum * statistic, running.dtype()), running.shape());
}

SMELT_INLINE Value RmsNorm::lower(Value x, std::optional<Value> weight) const {
  const double eps = not_negative(x.caller(), "eps", options.eps.value_or(x.dtype() == DType::f64 ? 0x1p-52 : 0x1p-23));
  Value y = widen(x);
  y = y * (1 / graph::sqrt(graph::mean(y * y, normalized_axes(x, normalized_shape)) + eps));
  if (weight) y = y * widen(require_shape(*weight, "weight", normalized_shape));
  return graph::cast(y, x.dtype());
}

}  // namespace smelt::ops
