// Operators that draw random numbers as they run. A draw is a pure function of the seed and the element's position,
// so it is the same under any fusion, on any device, and each time that the expression is evaluated.
#pragma once

#include "smelt/ops/seed.hpp"
namespace smelt {

enum class DropoutMode {
  upscale_in_train,    ///< What is kept in training is divided by 1 - p.
  downscale_in_infer,  ///< Outside training, everything is multiplied by 1 - p.
};

struct DropoutOptions {
  bool training = true;
  DropoutMode mode = DropoutMode::upscale_in_train;
  /// The axes along which the mask varies; all if there are none.
  Axes axis = std::vector<std::int64_t>();
  Seed seed = {};
};

struct ChannelDropoutOptions {
  bool training = true;
  DropoutMode mode = DropoutMode::upscale_in_train;
  Seed seed = {};
};

struct AlphaDropoutOptions {
  bool training = false;
  Seed seed = {};
};

struct RreluOptions {
  double lower = 1.0 / 8;
  double upper = 1.0 / 3;
  bool training = false;
  Seed seed = {};
};

struct GumbelSoftmaxOptions {
  /// Give 1 at the largest element and 0 at the others.
  bool hard = false;
  std::int64_t axis = -1;
  Seed seed = {};
};

namespace ops {

/// A number that changes without compiling anything, or a float operand of one element, such as a plan's argument.
class Setting {
 public:
  Setting(double number) : number_(number), value_(expr::as_operand<double>(+number)) {}
  Setting(FloatOperand auto operand) : value_(cast<double>(std::move(operand))) {}

  /// These check a number at once, and an operand when it is evaluated.
  Lazy<double> as_probability(std::string_view caller) const;
  Lazy<double> as_temperature(std::string_view caller) const;
  bool is_zero() const { return number_ == 0; }

 private:
  std::optional<double> number_;
  Lazy<double> value_;
};

struct Dropout {
  static constexpr std::string_view name = "dropout";
  bool training = true;
  DropoutMode mode = DropoutMode::upscale_in_train;
  Axes axes;

  Value lower(Value x, Value p, Value seed) const;
};

Value lower_channel_dropout(Value x, Value p, Value seed, int spatial_rank, bool training, DropoutMode mode);

template <int spatial_rank>
struct ChannelDropout {
  static constexpr std::string_view name = std::array{"dropout1d", "dropout2d", "dropout3d"}[spatial_rank - 1];
  bool training = true;
  DropoutMode mode = DropoutMode::upscale_in_train;

  Value lower(Value x, Value p, Value seed) const {
    return lower_channel_dropout(x, p, seed, spatial_rank, training, mode);
  }
};

Value lower_alpha_dropout(Value x, Value p, Value seed, bool by_channel, bool training);

template <bool by_channel>
struct AlphaDropout {
  static constexpr std::string_view name = by_channel ? "feature_alpha_dropout" : "alpha_dropout";
  bool training = false;

  Value lower(Value x, Value p, Value seed) const { return lower_alpha_dropout(x, p, seed, by_channel, training); }
};

template <class Op, class X>
auto make_dropout(Op op, X&& x, const Setting& p, const Seed& seed) {
  return make_expr(std::move(op), std::forward<X>(x), p.as_probability(Op::name),
                   (p.is_zero() ? Seed(0) : seed).draw());
}

struct Rrelu {
  static constexpr std::string_view name = "rrelu";
  double least = 0;
  double most = 0;
  bool training = false;

  Value lower(Value x, Value seed) const;
};

struct GumbelSoftmax {
  static constexpr std::string_view name = "gumbel_softmax";
  bool hard = false;
  std::int64_t axis = -1;

  Value lower(Value logits, Value tau, Value seed) const;
};

}  // namespace ops

namespace functions {

/// Multiplies each element by zero with probability `p`.
auto dropout(FloatOperand auto x, const ops::Setting& p = 0.5, const DropoutOptions& options = {}) {
  return ops::make_dropout(ops::Dropout{options.training, options.mode, options.axis}, std::move(x), p, options.seed);
}
SMELT_UNARY_USAGE(dropout, Floats, "x, [p], [options]");

/// The same for whole channels of [batch, channels, spatial...], or of that without the batch.
auto dropout1d(FloatOperand auto x, const ops::Setting& p = 0.5, const ChannelDropoutOptions& options = {}) {
  return ops::make_dropout(ops::ChannelDropout<1>{options.training, options.mode}, std::move(x), p, options.seed);
}
SMELT_UNARY_USAGE(dropout1d, Floats, "x, [p], [options]");
auto dropout2d(FloatOperand auto x, const ops::Setting& p = 0.5, const ChannelDropoutOptions& options = {}) {
  return ops::make_dropout(ops::ChannelDropout<2>{options.training, options.mode}, std::move(x), p, options.seed);
}
SMELT_UNARY_USAGE(dropout2d, Floats, "x, [p], [options]");
auto dropout3d(FloatOperand auto x, const ops::Setting& p = 0.5, const ChannelDropoutOptions& options = {}) {
  return ops::make_dropout(ops::ChannelDropout<3>{options.training, options.mode}, std::move(x), p, options.seed);
}
SMELT_UNARY_USAGE(dropout3d, Floats, "x, [p], [options]");

/// Drops elements to the value at which SELU saturates, and rescales so that a mean of 0 and a variance of 1 stay.
auto alpha_dropout(FloatOperand auto x, const ops::Setting& p = 0.5, const AlphaDropoutOptions& options = {}) {
  return ops::make_dropout(ops::AlphaDropout<false>{options.training}, std::move(x), p, options.seed);
}
SMELT_UNARY_USAGE(alpha_dropout, Floats, "x, [p], [options]");

/// The same for whole channels of [batch, channels, ...].
auto feature_alpha_dropout(FloatOperand auto x, const ops::Setting& p = 0.5, const AlphaDropoutOptions& options = {}) {
  return ops::make_dropout(ops::AlphaDropout<true>{options.training}, std::move(x), p, options.seed);
}
SMELT_UNARY_USAGE(feature_alpha_dropout, Floats, "x, [p], [options]");

/// A leaky ReLU whose slope is drawn from [lower, upper) for each element in training, and is their mean otherwise.
auto rrelu(FloatOperand auto x, const RreluOptions& options = {}) {
  return ops::make_expr(ops::Rrelu{options.lower, options.upper, options.training}, std::move(x), options.seed.draw());
}
SMELT_UNARY_USAGE(rrelu, Floats, "x, [options]");

/// softmax((logits + Gumbel noise) / tau), whose largest element falls on each class as often as softmax(logits) says.
auto gumbel_softmax(FloatOperand auto logits, const ops::Setting& tau = 1.0, const GumbelSoftmaxOptions& options = {}) {
  return ops::make_expr(ops::GumbelSoftmax{options.hard, options.axis}, std::move(logits),
                        tau.as_temperature("gumbel_softmax"), options.seed.draw());
}
SMELT_UNARY_USAGE(gumbel_softmax, Floats, "logits, [tau], [options]");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/dropout.ipp"
#endif
