// The norms that keep no statistics. Weights start at one, and biases at zero.
#pragma once

#include "smelt/nn/init.hpp"
#include "smelt/nn/sizes.hpp"
#include "smelt/ops/normalization.hpp"

namespace smelt::nn {

struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;
  bool bias = true;
};

struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;
};

struct RMSNormOptions {
  /// Without it, the machine epsilon of f64 for an f64 input, and that of f32 for any other.
  std::optional<double> eps = std::nullopt;
  bool elementwise_affine = true;
};

/// `layer_norm` over the last axes, which have `normalized_shape`.
template <FloatElement T = float>
class LayerNorm : public Module {
 public:
  explicit LayerNorm(const Shape& normalized_shape, const LayerNormOptions& options = {})
      : Module("LayerNorm", core::format("{}, eps={}", ops::checked_shape("LayerNorm", normalized_shape), options.eps)),
        weight(add("weight", internal::full_parameter_if<T>(options.elementwise_affine, normalized_shape, 1))),
        bias(add("bias", internal::full_parameter_if<T>(weight.defined() && options.bias, normalized_shape, 0))),
        shape_(normalized_shape),
        eps_(options.eps) {}
  explicit LayerNorm(std::initializer_list<std::int64_t> extents, const LayerNormOptions& options = {})
      : LayerNorm(Shape(extents), options) {}
  explicit LayerNorm(std::integral auto features, const LayerNormOptions& options = {})
      : LayerNorm({static_cast<std::int64_t>(features)}, options) {}

  Lazy<T> operator()(const Lazy<T>& x) const {
    if (bias.defined()) return layer_norm(x, shape_, weight, bias, {eps_});
    if (weight.defined()) return layer_norm(x, shape_, weight, {eps_});
    return layer_norm(x, shape_, {eps_});
  }

  Parameter<T> weight;
  Parameter<T> bias;

 private:
  Shape shape_;
  double eps_;
};

/// `rms_norm` over the last axes, which have `normalized_shape`.
template <FloatElement T = float>
class RMSNorm : public Module {
 public:
  explicit RMSNorm(const Shape& normalized_shape, const RMSNormOptions& options = {})
      : Module("RMSNorm", to_string(ops::checked_shape("RMSNorm", normalized_shape))),
        weight(add("weight", internal::full_parameter_if<T>(options.elementwise_affine, normalized_shape, 1))),
        shape_(normalized_shape),
        options_{options.eps} {}
  explicit RMSNorm(std::initializer_list<std::int64_t> extents, const RMSNormOptions& options = {})
      : RMSNorm(Shape(extents), options) {}
  explicit RMSNorm(std::integral auto features, const RMSNormOptions& options = {})
      : RMSNorm({static_cast<std::int64_t>(features)}, options) {}

  Lazy<T> operator()(const Lazy<T>& x) const {
    if (weight.defined()) return rms_norm(x, shape_, weight, options_);
    return rms_norm(x, shape_, options_);
  }

  Parameter<T> weight;

 private:
  Shape shape_;
  RmsNormOptions options_;
};

/// `group_norm` of x [batch, num_channels, ...].
template <FloatElement T = float>
class GroupNorm : public Module {
 public:
  GroupNorm(std::int64_t num_groups, std::int64_t num_channels, const GroupNormOptions& options = {})
      : Module(internal::sized_module("GroupNorm", {{"num_groups", num_groups, 1}, {"num_channels", num_channels}},
                                      core::format(", eps={}", options.eps))),
        weight(add("weight", internal::full_parameter_if<T>(options.affine, {num_channels}, 1))),
        bias(add("bias", internal::full_parameter_if<T>(options.affine, {num_channels}, 0))),
        groups_(num_groups),
        eps_(options.eps) {
    if (num_channels % num_groups != 0) {
      core::fail("GroupNorm: num_groups={} must be positive and divide num_channels={}", num_groups, num_channels);
    }
  }

  Lazy<T> operator()(const Lazy<T>& x) const {
    if (weight.defined()) return group_norm(x, groups_, weight, bias, {eps_});
    return group_norm(x, groups_, {eps_});
  }

  Parameter<T> weight;
  Parameter<T> bias;

 private:
  std::int64_t groups_;
  double eps_;
};

}  // namespace smelt::nn
