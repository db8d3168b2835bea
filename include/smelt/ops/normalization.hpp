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

template <class E, class Input>
concept ParameterFor = OperandOf<E, Input> || (core::is_narrow_float(dtype_of<Input>) && OperandOf<E, float>);

template <class Op, class X, class... Parameters>
auto make_norm(Op op, X&& x, Parameters&&... parameters) {
  static_assert((ParameterFor<Parameters, typename X::value_type> && ...),
                "a norm's parameters must have the input's element type: convert them with smelt::cast<T>()");
  return make_expr(std::move(op), std::forward<X>(x), std::forward<Parameters>(parameters)...);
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

/// Brings each group of channels of each sample of x [batch, channels, ...] to mean 0 and variance 1.
auto group_norm(FloatOperand auto x, std::int64_t groups, const GroupNormOptions& options = {}) {
  return ops::make_norm(ops::GroupNorm{groups, options}, std::move(x));
}

/// The same, times weight [channels], plus bias [channels].
auto group_norm(FloatOperand auto x, std::int64_t groups, FloatOperand auto weight, FloatOperand auto bias,
                const GroupNormOptions& options = {}) {
  return ops::make_norm(ops::GroupNorm{groups, options}, std::move(x), std::move(weight), std::move(bias));
}

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/normalization.ipp"
#endif
