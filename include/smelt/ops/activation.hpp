#pragma once

#include "smelt/ops/pointwise.hpp"

namespace smelt {

enum class GeluApproximation { none, tanh };

struct GeluOptions {
  GeluApproximation approximate = GeluApproximation::none;
};

struct EluOptions {
  double alpha = 1;
};

struct SeluOptions {
  double scale = 1.0507009873554804934193349852946;
  double alpha = 1.6732632423543772848170429916717;
};

struct ShrinkOptions {
  double lambd = 0.5;
};

struct HardsigmoidOptions {
  double slope = 1.0 / 6;
  double offset = 0.5;
};

struct HardtanhOptions {
  double min_val = -1;
  double max_val = 1;
};

struct LeakyReluOptions {
  double negative_slope = 0.01;
};

struct LogitOptions {
  /// If given, x is first clamped to [eps, 1 - eps].
  std::optional<double> eps = std::nullopt;
};

struct PreluOptions {
  /// The axis of the channels.
  std::int64_t axis = 1;
};

struct SoftplusOptions {
  double beta = 1;
  /// Where beta * x is above it, the result is x.
  double threshold = 20;
};

namespace ops {

struct Relu {
  static constexpr std::string_view name = "relu";
  static Value lower(Value input);
};

struct Sigmoid {
  static constexpr std::string_view name = "sigmoid";
  static Value lower(Value x) { return graph::cast(logistic(widen(x)), x.dtype()); }
};

struct Silu {
  static constexpr std::string_view name = "silu";
  static Value lower(Value input) {
    const Value x = widen(input);
    return graph::cast(differentiated_as(x / (1 + graph::exp(-x)), x * logistic(x)), input.dtype());
  }
};

struct Gelu {
  static constexpr std::string_view name = "gelu";
  GeluOptions options;

  Value lower(Value input) const;
};

Value lower_softmax(Value input, std::int64_t axis, bool logarithmic);

template <bool logarithmic>
struct Softmax {
  static constexpr std::string_view name = logarithmic ? "log_softmax" : "softmax";
  std::int64_t axis = -1;

  Value lower(Value x) const { return lower_softmax(x, axis, logarithmic); }
};

struct Softmin {
  static constexpr std::string_view name = "softmin";
  std::int64_t axis = -1;

  Value lower(Value x) const { return lower_softmax(-x, axis, false); }
};

struct Elu {
  static constexpr std::string_view name = "elu";
  EluOptions options;

  Value lower(Value input) const;
};

struct Celu {
  static constexpr std::string_view name = "celu";
  EluOptions options;

  Value lower(Value input) const;
};

struct Selu {
  static constexpr std::string_view name = "selu";
  SeluOptions options;

  Value lower(Value input) const;
};

struct Glu {
  static constexpr std::string_view name = "glu";
  std::int64_t axis = -1;

  Value lower(Value input) const;
};

struct Hardshrink {
  static constexpr std::string_view name = "hardshrink";
  ShrinkOptions options;

  Value lower(Value input) const;
};

struct Softshrink {
  static constexpr std::string_view name = "softshrink";
  ShrinkOptions options;

  Value lower(Value input) const;
};

struct Tanhshrink {
  static constexpr std::string_view name = "tanhshrink";
  static Value lower(Value input);
};

struct Hardsigmoid {
  static constexpr std::string_view name = "hardsigmoid";
  HardsigmoidOptions options;

  Value lower(Value input) const;
};

struct Hardswish {
  static constexpr std::string_view name = "hardswish";
  static Value lower(Value input);
};

struct Hardtanh {
  static constexpr std::string_view name = "hardtanh";
  HardtanhOptions options;

  Value lower(Value input) const;
};

struct Relu6 {
  static constexpr std::string_view name = "relu6";
  static Value lower(Value input);
};

struct LeakyRelu {
  static constexpr std::string_view name = "leaky_relu";
  LeakyReluOptions options;

  Value lower(Value input) const;
};

struct Prelu {
  static constexpr std::string_view name = "prelu";
  PreluOptions options;

  Value lower(Value input, Value weight) const;
};

struct Threshold {
  static constexpr std::string_view name = "threshold";
  double limit = 0;
  double value = 0;

  Value lower(Value input) const;
};

struct Logsigmoid {
  static constexpr std::string_view name = "logsigmoid";
  static Value lower(Value input);
};

struct Softplus {
  static constexpr std::string_view name = "softplus";
  SoftplusOptions options;

  Value lower(Value input) const;
};

struct Mish {
  static constexpr std::string_view name = "mish";
  static Value lower(Value input);
};

struct Softsign {
  static constexpr std::string_view name = "softsign";
  static Value lower(Value input);
};

struct Logit {
  static constexpr std::string_view name = "logit";
  LogitOptions options;

  Value lower(Value input) const;
};

struct Maxout {
  static constexpr std::string_view name = "maxout";
  std::int64_t groups = 1;
  std::int64_t axis = 1;

  Value lower(Value input) const;
};

}  // namespace ops

/// maximum(x, 0), element by element.
auto relu(NumericOperand auto x) { return ops::make_expr(ops::Relu{}, std::move(x)); }
SMELT_UNARY_USAGE(relu, Numbers, "x");

/// 1 / (1 + exp(-x)), element by element.
auto sigmoid(FloatOperand auto x) { return ops::make_expr(ops::Sigmoid{}, std::move(x)); }
SMELT_UNARY_USAGE(sigmoid, Floats, "x");

/// x * sigmoid(x), element by element.
auto silu(FloatOperand auto x) { return ops::make_expr(ops::Silu{}, std::move(x)); }
SMELT_UNARY_USAGE(silu, Floats, "x");

/// x times the normal distribution function of x, element by element.
auto gelu(FloatOperand auto x, const GeluOptions& options = {}) {
  return ops::make_expr(ops::Gelu{options}, std::move(x));
}
SMELT_UNARY_USAGE(gelu, Floats, "x, [options]");

/// exp(x) divided by its sum along `axis`.
auto softmax(FloatOperand auto x, std::int64_t axis) { return ops::make_expr(ops::Softmax<false>{axis}, std::move(x)); }
SMELT_USAGE(softmax, Floats, "x, axis");

/// log(softmax(x, axis)), without its underflow.
auto log_softmax(FloatOperand auto x, std::int64_t axis) {
  return ops::make_expr(ops::Softmax<true>{axis}, std::move(x));
}
SMELT_USAGE(log_softmax, Floats, "x, axis");

namespace functions {

/// softmax(-x, axis).
auto softmin(FloatOperand auto x, std::int64_t axis) { return ops::make_expr(ops::Softmin{axis}, std::move(x)); }
SMELT_USAGE(softmin, Floats, "x, axis");

/// x where it is positive, and alpha * (exp(x) - 1) elsewhere.
auto elu(FloatOperand auto x, const EluOptions& options = {}) {
  return ops::make_expr(ops::Elu{options}, std::move(x));
}
SMELT_UNARY_USAGE(elu, Floats, "x, [options]");

/// x where it is positive, and alpha * (exp(x / alpha) - 1) elsewhere.
auto celu(FloatOperand auto x, const EluOptions& options = {}) {
  return ops::make_expr(ops::Celu{options}, std::move(x));
}
SMELT_UNARY_USAGE(celu, Floats, "x, [options]");

/// scale * elu(x, {alpha}).
auto selu(FloatOperand auto x, const SeluOptions& options = {}) {
  return ops::make_expr(ops::Selu{options}, std::move(x));
}
SMELT_UNARY_USAGE(selu, Floats, "x, [options]");

/// The first half of `axis` times the sigmoid of the second half.
auto glu(FloatOperand auto x, std::int64_t axis = -1) { return ops::make_expr(ops::Glu{axis}, std::move(x)); }
SMELT_UNARY_USAGE(glu, Floats, "x, [axis]");

/// 0 where |x| <= lambd, and x elsewhere.
auto hardshrink(FloatOperand auto x, const ShrinkOptions& options = {}) {
  return ops::make_expr(ops::Hardshrink{options}, std::move(x));
}
SMELT_UNARY_USAGE(hardshrink, Floats, "x, [options]");

/// x moved towards 0 by at most lambd.
auto softshrink(FloatOperand auto x, const ShrinkOptions& options = {}) {
  return ops::make_expr(ops::Softshrink{options}, std::move(x));
}
SMELT_UNARY_USAGE(softshrink, Floats, "x, [options]");

/// x - tanh(x).
auto tanhshrink(FloatOperand auto x) { return ops::make_expr(ops::Tanhshrink{}, std::move(x)); }
SMELT_UNARY_USAGE(tanhshrink, Floats, "x");

/// clamp(slope * x + offset, 0, 1).
auto hardsigmoid(FloatOperand auto x, const HardsigmoidOptions& options = {}) {
  return ops::make_expr(ops::Hardsigmoid{options}, std::move(x));
}
SMELT_UNARY_USAGE(hardsigmoid, Floats, "x, [options]");

/// x * relu6(x + 3) / 6.
auto hardswish(FloatOperand auto x) { return ops::make_expr(ops::Hardswish{}, std::move(x)); }
SMELT_UNARY_USAGE(hardswish, Floats, "x");

/// clamp(x, min_val, max_val).
auto hardtanh(FloatOperand auto x, const HardtanhOptions& options = {}) {
  return ops::make_expr(ops::Hardtanh{options}, std::move(x));
}
SMELT_UNARY_USAGE(hardtanh, Floats, "x, [options]");

/// clamp(x, 0, 6).
auto relu6(NumericOperand auto x) { return ops::make_expr(ops::Relu6{}, std::move(x)); }
SMELT_UNARY_USAGE(relu6, Numbers, "x");

/// x where it is positive, and negative_slope * x elsewhere.
auto leaky_relu(FloatOperand auto x, const LeakyReluOptions& options = {}) {
  return ops::make_expr(ops::LeakyRelu{options}, std::move(x));
}
SMELT_UNARY_USAGE(leaky_relu, Floats, "x, [options]");

/// x where it is positive, and weight * x elsewhere. The weight has one element, or one for each channel.
auto prelu(FloatOperand auto x, FloatOperand auto weight, const PreluOptions& options = {}) {
  return ops::make_uniform_expr(ops::Prelu{options}, std::move(x), std::move(weight));
}
SMELT_USAGE(prelu, Floats, "x, weight, [options]");

/// `value` where x <= limit, and x elsewhere.
auto threshold(FloatOperand auto x, double limit, double value) {
  return ops::make_expr(ops::Threshold{limit, value}, std::move(x));
}
SMELT_USAGE(threshold, Floats, "x, limit, value");

/// log(sigmoid(x)), without its underflow.
auto logsigmoid(FloatOperand auto x) { return ops::make_expr(ops::Logsigmoid{}, std::move(x)); }
SMELT_UNARY_USAGE(logsigmoid, Floats, "x");

/// log(1 + exp(beta * x)) / beta.
auto softplus(FloatOperand auto x, const SoftplusOptions& options = {}) {
  return ops::make_expr(ops::Softplus{options}, std::move(x));
}
SMELT_UNARY_USAGE(softplus, Floats, "x, [options]");

/// x * tanh(softplus(x)).
auto mish(FloatOperand auto x) { return ops::make_expr(ops::Mish{}, std::move(x)); }
SMELT_UNARY_USAGE(mish, Floats, "x");

/// x / (1 + |x|).
auto softsign(FloatOperand auto x) { return ops::make_expr(ops::Softsign{}, std::move(x)); }
SMELT_UNARY_USAGE(softsign, Floats, "x");

/// log(x / (1 - x)), the inverse of `sigmoid`.
auto logit(FloatOperand auto x, const LogitOptions& options = {}) {
  return ops::make_expr(ops::Logit{options}, std::move(x));
}
SMELT_UNARY_USAGE(logit, Floats, "x, [options]");

/// The largest of each run of `groups` neighbours along `axis`.
auto maxout(NumericOperand auto x, std::int64_t groups, std::int64_t axis = 1) {
  return ops::make_expr(ops::Maxout{groups, axis}, std::move(x));
}
SMELT_USAGE(maxout, Numbers, "x, groups, [axis]");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/activation.ipp"
#endif
