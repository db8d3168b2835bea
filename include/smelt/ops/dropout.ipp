#pragma once

#include "smelt/ops/activation.hpp"
#include "smelt/ops/distributions.hpp"
#include "smelt/ops/dropout.hpp"
#include "smelt/ops/positions.hpp"
#include "smelt/ops/windows.hpp"

namespace smelt::ops {

struct CheckedProbability {
  static constexpr std::string_view name = "dropout";
  static Value lower(Value p) { return require_that(p, is_probability(p), "dropout: p is not from 0 to 1"); }
};

struct CheckedTemperature {
  static constexpr std::string_view name = "gumbel_softmax";
  static Value lower(Value tau) { return require_that(tau, tau > 0, "gumbel_softmax: tau is not positive"); }
};

SMELT_INLINE Lazy<double> Setting::as_probability(std::string_view caller) const {
  if (!number_) return make_expr(CheckedProbability{}, value_);
  from_0_to_1(caller, "p", *number_);
  return value_;
}

SMELT_INLINE Lazy<double> Setting::as_temperature(std::string_view caller) const {
  if (!number_) return make_expr(CheckedTemperature{}, value_);
  positive(caller, "tau", *number_);
  return value_;
}

/// A setting in the type in which `x` is computed.
inline Value setting_for(Value x, Value setting, const char* role) {
  return graph::cast(one_number(setting, role), core::arithmetic_type(x.dtype()));
}

/// Draws, with probability 1 - p, whether to keep each position of `axes`.
inline Value is_kept(Value x, const core::Vector<int>& axes, Value p, Value seed) {
  std::vector<std::int64_t> extents(x.rank(), 1);
  for (const int axis : axes) extents[axis] = x.shape()[axis];
  return map(MapOp::less_equal, graph::cast(p, DType::f32), graph::random_uniform(seed, extents, dropout_stream));
}

/// It multiplies, as PyTorch does, so a NaN that is dropped stays one.
inline Value drop(Value x, const core::Vector<int>& axes, Value probability, Value seed, bool training,
                  DropoutMode mode) {
  const Value p = setting_for(x, probability, "p");
  const bool upscales = mode == DropoutMode::upscale_in_train;
  if (!training) return upscales ? x : graph::cast(widen(x) * (1 - p), x.dtype());
  const Value scale = upscales ? 1 / (1 - p) : p.literal(1);
  return graph::cast(widen(x) * graph::where(is_kept(x, axes, p, seed), scale, 0), x.dtype());
}

SMELT_INLINE Value Dropout::lower(Value x, Value p, Value seed) const {
  const core::Vector<int> given = core::normalize_axes(name, axes, x.rank());
  return drop(x, given.empty() ? axes_from(x, 0) : given, p, seed, training, mode);
}

SMELT_INLINE Value lower_channel_dropout(Value x, Value p, Value seed, int spatial_rank, bool training,
                                         DropoutMode mode) {
  require_spatial(x, spatial_rank);
  core::Vector<int> axes = axes_from(x, 0);
  axes.resize(x.rank() - spatial_rank);
  return drop(x, axes, p, seed, training, mode);
}

SMELT_INLINE Value lower_alpha_dropout(Value x, Value probability, Value seed, bool by_channel, bool training) {
  constexpr double saturation = -1.7580993408473766;
  if (by_channel) require_channels(x);
  const Value p = setting_for(x, probability, "p");
  if (!training) return x;
  const Value keeps = is_kept(x, by_channel ? core::Vector<int>{0, 1} : axes_from(x, 0), p, seed);
  const Value scale = graph::where(p < 1, 1 / graph::sqrt((1 - p) * (1 + p * (saturation * saturation))), 0);
  const Value shift = scale * saturation * graph::where(keeps, -p, 1 - p);
  return graph::cast(widen(x) * graph::where(keeps, scale, 0) + shift, x.dtype());
}

SMELT_INLINE Value Rrelu::lower(Value input, Value seed) const {
  if (!(least <= most)) core::fail("rrelu: lower={} must not be greater than upper={}", least, most);
  const Value x = widen(input);
  const Value slope =
      training ? least + graph::cast(graph::random_uniform(seed, x.shape(), rrelu_stream), x.dtype()) * (most - least)
               : x.literal((least + most) / 2);
  return graph::cast(graph::where(x > 0, x, x * slope), input.dtype());
}

SMELT_INLINE Value GumbelSoftmax::lower(Value logits, Value tau, Value seed) const {
  const int along = core::normalize_axis(name, axis, logits.rank());
  if (logits.shape().numel() == 0) return logits;
  const Value x = widen(logits);
  const Value noise = gumbel_noise(graph::random_uniform(seed, x.shape(), gumbel_stream), x.dtype());
  const Value scores = (x + noise) / setting_for(x, tau, "tau");
  const Value soft = Softmax<false>{along}.lower(scores);
  if (!hard) return graph::cast(soft, logits.dtype());
  const Value classes = positions_along(x, along);
  const Value chosen =
      graph::cast(map(MapOp::equal, classes, graph::arg_reduce(MapOp::maximum, scores, along)), x.dtype());
  // The difference passes the gradient straight through. It is zero, or the NaN that PyTorch gives too.
  return graph::cast(chosen + (soft - graph::stop_gradient(soft)), logits.dtype());
}

}  // namespace smelt::ops
