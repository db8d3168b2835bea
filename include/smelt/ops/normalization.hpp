// Normalisation layers. Their parameters have the input's type, or are f32 beside an f16 or bf16 input.
#pragma once

#include "smelt/ops/pointwise.hpp"

namespace smelt {

struct BatchNormOptions {
  double eps = 1e-5;
};

struct LayerNormOptions {
  double eps = 1e-5;
};

struct GroupNormOptions {
  double eps = 1e-5;
};

struct InstanceNormOptions {
  double eps = 1e-5;
};

struct RmsNormOptions {
  /// Without it, the machine epsilon of f64 for an f64 input, and that of f32 for any other.
  std::optional<double> eps = std::nullopt;
};

struct TrainingNormOptions {
  /// The weight of this batch in the new statistics. Changing it compiles nothing.
  double momentum = 0.1;
  double eps = 1e-5;
  /// Whether the variance that goes into the running one is divided by count - 1 or by count.
  bool unbiased = true;
};

/// A normalised input, and what the running statistics become. Evaluate them together, so that they share their sums.
template <FloatElement T, FloatElement Statistic>
struct TrainingNormResult {
  Lazy<T> output;
  Lazy<Statistic> running_mean;
  Lazy<Statistic> running_var;
};

namespace ops {

struct BatchNorm {
  static constexpr std::string_view name = "batch_norm";
  BatchNormOptions options;

  Value lower(Value x, Value mean, Value variance, std::optional<Value> weight = {},
              std::optional<Value> bias = {}) const;
};

struct LayerNorm {
  static constexpr std::string_view name = "layer_norm";
  Shape normalized_shape;
  LayerNormOptions options;

  Value lower(Value x, std::optional<Value> weight = {}, std::optional<Value> bias = {}) const;
};

struct GroupNorm {
  static constexpr std::string_view name = "group_norm";
  std::int64_t groups = 1;
  GroupNormOptions options;

  Value lower(Value x, std::optional<Value> weight = {}, std::optional<Value> bias = {}) const;
};

struct InstanceNorm {
  static constexpr std::string_view name = "instance_norm";
  InstanceNormOptions options;

  Value lower(Value x, std::optional<Value> weight = {}, std::optional<Value> bias = {}) const;
};

struct RmsNorm {
  static constexpr std::string_view name = "rms_norm";
  Shape normalized_shape;
  RmsNormOptions options;

  Value lower(Value x, std::optional<Value> weight = {}) const;
};

struct BatchNormTraining {
  static constexpr std::string_view name = "batch_norm_training";
  double eps = 0;

  Value lower(Value x, std::optional<Value> weight = {}, std::optional<Value> bias = {}) const;
};

/// Moves a running statistic towards that of `x`, which is taken over the whole batch or averaged over its samples.
Value update_statistic(Value running, Value x, Value momentum, bool by_sample, bool is_variance, bool unbiased);

template <bool by_sample>
struct RunningStatistic {
  static constexpr std::string_view name = by_sample ? "instance_norm_training" : "batch_norm_training";
  bool is_variance = false;
  bool unbiased = false;

  Value lower(Value running, Value x, Value momentum) const {
    return update_statistic(running, x, momentum, by_sample, is_variance, unbiased);
  }
};

template <class E, class Input>
concept ParameterFor = OperandOf<E, Input> || (core::is_narrow_float(dtype_of<Input>) && OperandOf<E, float>);

template <class Op, class X, class... Parameters>
auto make_norm(Op op, X&& x, Parameters&&... parameters) {
  static_assert((ParameterFor<Parameters, typename X::value_type> && ...),
                "a norm's parameters must have the input's element type: convert them with smelt::cast<T>()");
  return make_expr(std::move(op), std::forward<X>(x), std::forward<Parameters>(parameters)...);
}

template <bool by_sample, class T, class Statistic, class... Parameters>
TrainingNormResult<T, Statistic> train_norm(const TrainingNormOptions& options, const Lazy<T>& x,
                                            const Lazy<Statistic>& mean, const Lazy<Statistic>& variance,
                                            Parameters&&... parameters) {
  static_assert(ParameterFor<Lazy<Statistic>, T>,
                "a norm's statistics must have the input's element type: convert them with smelt::cast<T>()");
  using Norm = std::conditional_t<by_sample, InstanceNorm, BatchNormTraining>;
  const auto momentum = expr::as_operand<Widened<T>>(double{options.momentum});
  return {make_norm(Norm{options.eps}, Lazy(x), std::forward<Parameters>(parameters)...),
          make_expr(RunningStatistic<by_sample>{}, mean, x, momentum),
          make_expr(RunningStatistic<by_sample>{true, options.unbiased}, variance, x, momentum)};
}

}  // namespace ops

/// (x - mean) / sqrt(variance + eps) for x [batch, channels, ...], with given statistics [channels], as in inference.
auto batch_norm(FloatOperand auto x, FloatOperand auto mean, FloatOperand auto variance,
                const BatchNormOptions& options = {}) {
  return ops::make_norm(ops::BatchNorm{options}, std::move(x), std::move(mean), std::move(variance));
}

/// The same, times weight [channels], plus bias [channels].
auto batch_norm(FloatOperand auto x, FloatOperand auto mean, FloatOperand auto variance, FloatOperand auto weight,
                FloatOperand auto bias, const BatchNormOptions& options = {}) {
  return ops::make_norm(ops::BatchNorm{options}, std::move(x), std::move(mean), std::move(variance), std::move(weight),
                        std::move(bias));
}
SMELT_USAGE(batch_norm, Floats, "x, mean, variance, [weight, bias], [options]");

namespace functions {

/// Normalises each channel of x [batch, channels, ...] by its own statistics, and gives the new running ones too.
auto batch_norm_training(FloatOperand auto x, FloatOperand auto running_mean, FloatOperand auto running_var,
                         const TrainingNormOptions& options = {}) {
  return ops::train_norm<false>(options, Lazy(std::move(x)), Lazy(std::move(running_mean)),
                                Lazy(std::move(running_var)));
}

/// The same, times weight [channels], plus bias [channels].
auto batch_norm_training(FloatOperand auto x, FloatOperand auto running_mean, FloatOperand auto running_var,
                         FloatOperand auto weight, FloatOperand auto bias, const TrainingNormOptions& options = {}) {
  return ops::train_norm<false>(options, Lazy(std::move(x)), Lazy(std::move(running_mean)),
                                Lazy(std::move(running_var)), std::move(weight), std::move(bias));
}
SMELT_USAGE(batch_norm_training, Floats, "x, running_mean, running_var, [weight, bias], [options]");

}  // namespace functions

/// Brings each block of the last axes, which have `normalized_shape`, to mean 0 and variance 1.
auto layer_norm(FloatOperand auto x, Shape normalized_shape, const LayerNormOptions& options = {}) {
  return ops::make_norm(ops::LayerNorm{std::move(normalized_shape), options}, std::move(x));
}

/// The same, times weight.
auto layer_norm(FloatOperand auto x, Shape normalized_shape, FloatOperand auto weight,
                const LayerNormOptions& options = {}) {
  return ops::make_norm(ops::LayerNorm{std::move(normalized_shape), options}, std::move(x), std::move(weight));
}

/// The same, times weight, plus bias; both have `normalized_shape`.
auto layer_norm(FloatOperand auto x, Shape normalized_shape, FloatOperand auto weight, FloatOperand auto bias,
                const LayerNormOptions& options = {}) {
  return ops::make_norm(ops::LayerNorm{std::move(normalized_shape), options}, std::move(x), std::move(weight),
                        std::move(bias));
}
SMELT_USAGE(layer_norm, Floats, "x, normalized_shape, [weight], [bias], [options]");

/// Brings each group of channels of each sample of x [batch, channels, ...] to mean 0 and variance 1.
auto group_norm(FloatOperand auto x, std::int64_t groups, const GroupNormOptions& options = {}) {
  return ops::make_norm(ops::GroupNorm{groups, options}, std::move(x));
}

/// The same, times weight [channels], plus bias [channels].
auto group_norm(FloatOperand auto x, std::int64_t groups, FloatOperand auto weight, FloatOperand auto bias,
                const GroupNormOptions& options = {}) {
  return ops::make_norm(ops::GroupNorm{groups, options}, std::move(x), std::move(weight), std::move(bias));
}
SMELT_USAGE(group_norm, Floats, "x, groups, [weight, bias], [options]");

namespace functions {

/// Brings each channel of each sample of x [batch, channels, spatial...] to mean 0 and variance 1.
auto instance_norm(FloatOperand auto x, const InstanceNormOptions& options = {}) {
  return ops::make_norm(ops::InstanceNorm{options}, std::move(x));
}

/// The same, times weight [channels], plus bias [channels].
auto instance_norm(FloatOperand auto x, FloatOperand auto weight, FloatOperand auto bias,
                   const InstanceNormOptions& options = {}) {
  return ops::make_norm(ops::InstanceNorm{options}, std::move(x), std::move(weight), std::move(bias));
}
SMELT_UNARY_USAGE(instance_norm, Floats, "x, [weight, bias], [options]");

/// `instance_norm`, and the running statistics moved towards the average of the samples' own.
auto instance_norm_training(FloatOperand auto x, FloatOperand auto running_mean, FloatOperand auto running_var,
                            const TrainingNormOptions& options = {}) {
  return ops::train_norm<true>(options, Lazy(std::move(x)), Lazy(std::move(running_mean)),
                               Lazy(std::move(running_var)));
}

/// The same, times weight [channels], plus bias [channels].
auto instance_norm_training(FloatOperand auto x, FloatOperand auto running_mean, FloatOperand auto running_var,
                            FloatOperand auto weight, FloatOperand auto bias, const TrainingNormOptions& options = {}) {
  return ops::train_norm<true>(options, Lazy(std::move(x)), Lazy(std::move(running_mean)), Lazy(std::move(running_var)),
                               std::move(weight), std::move(bias));
}
SMELT_USAGE(instance_norm_training, Floats, "x, running_mean, running_var, [weight, bias], [options]");

/// Divides each block of the last axes, which have `normalized_shape`, by sqrt(the mean of its squares + eps).
auto rms_norm(FloatOperand auto x, Shape normalized_shape, const RmsNormOptions& options = {}) {
  return ops::make_norm(ops::RmsNorm{std::move(normalized_shape), options}, std::move(x));
}

/// The same, times weight, which has `normalized_shape`.
auto rms_norm(FloatOperand auto x, Shape normalized_shape, FloatOperand auto weight,
              const RmsNormOptions& options = {}) {
  return ops::make_norm(ops::RmsNorm{std::move(normalized_shape), options}, std::move(x), std::move(weight));
}
SMELT_USAGE(rms_norm, Floats, "x, normalized_shape, [weight], [options]");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/normalization.ipp"
#endif
