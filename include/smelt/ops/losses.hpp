// Losses that compare an input with a target of the same shape, element by element. The two broadcast.
#pragma once

#include "smelt/ops/loss_reduction.hpp"

namespace smelt {

struct LossOptions {
  Reduction reduction = Reduction::mean;
};

struct SmoothL1LossOptions {
  Reduction reduction = Reduction::mean;
  double beta = 1;
};

struct HuberLossOptions {
  Reduction reduction = Reduction::mean;
  double delta = 1;
};

struct KlDivOptions {
  Reduction reduction = Reduction::mean;
  /// Whether the target holds logarithms, as the input does.
  bool log_target = false;
};

struct PoissonNllLossOptions {
  /// Whether the input is the logarithm of the rate, or the rate.
  bool log_input = true;
  /// Adds Stirling's approximation of log(target!).
  bool full = false;
  double eps = 1e-8;
  Reduction reduction = Reduction::mean;
};

struct GaussianNllLossOptions {
  /// Adds the constant log(2 pi) / 2.
  bool full = false;
  /// The least that a variance counts for.
  double eps = 1e-6;
  Reduction reduction = Reduction::mean;
};

struct SigmoidFocalLossOptions {
  /// The weight of positive targets; negative ones have 1 - alpha.
  double alpha = 0.25;
  double gamma = 2;
  Reduction reduction = Reduction::sum;
};

struct LogLossOptions {
  double eps = 1e-4;
};

struct LabelSmoothOptions {
  /// The share of the prior.
  double eps = 0.1;
};

namespace ops {

struct L1Loss {
  static constexpr std::string_view name = "l1_loss";
  LossOptions options;

  Value lower(Value input, Value target) const;
};

struct MseLoss {
  static constexpr std::string_view name = "mse_loss";
  LossOptions options;

  Value lower(Value input, Value target) const;
};

struct SmoothL1Loss {
  static constexpr std::string_view name = "smooth_l1_loss";
  SmoothL1LossOptions options;

  Value lower(Value input, Value target) const;
};

struct HuberLoss {
  static constexpr std::string_view name = "huber_loss";
  HuberLossOptions options;

  Value lower(Value input, Value target) const;
};

struct BinaryCrossEntropy {
  static constexpr std::string_view name = "binary_cross_entropy";
  LossOptions options;

  Value lower(Value input, Value target, std::optional<Value> weight = {}) const;
};

struct BinaryCrossEntropyWithLogits {
  static constexpr std::string_view name = "binary_cross_entropy_with_logits";
  LossOptions options;

  Value lower(Value input, Value target, std::optional<Value> weight = {}, std::optional<Value> pos_weight = {}) const;
};

struct MultilabelSoftMarginLoss {
  static constexpr std::string_view name = "multilabel_soft_margin_loss";
  LossOptions options;

  Value lower(Value input, Value target, std::optional<Value> weight = {}) const;
};

struct SigmoidFocalLoss {
  static constexpr std::string_view name = "sigmoid_focal_loss";
  SigmoidFocalLossOptions options;

  Value lower(Value input, Value target, std::optional<Value> normalizer = {}) const;
};

struct LogLoss {
  static constexpr std::string_view name = "log_loss";
  LogLossOptions options;

  Value lower(Value input, Value target) const;
};

struct KlDiv {
  static constexpr std::string_view name = "kl_div";
  KlDivOptions options;

  Value lower(Value input, Value target) const;
};

struct PoissonNllLoss {
  static constexpr std::string_view name = "poisson_nll_loss";
  PoissonNllLossOptions options;

  Value lower(Value input, Value target) const;
};

struct GaussianNllLoss {
  static constexpr std::string_view name = "gaussian_nll_loss";
  GaussianNllLossOptions options;

  Value lower(Value input, Value target, Value variance) const;
};

struct LabelSmooth {
  static constexpr std::string_view name = "label_smooth";
  LabelSmoothOptions options;

  Value lower(Value target, std::optional<Value> prior = {}) const;
};

}  // namespace ops

namespace functions {

/// |input - target|.
auto l1_loss(FloatOperand auto input, FloatOperand auto target, const LossOptions& options = {}) {
  return ops::make_uniform_expr(ops::L1Loss{options}, std::move(input), std::move(target));
}
SMELT_USAGE(l1_loss, Floats, "input, target, [options]");

/// (input - target)^2.
auto mse_loss(FloatOperand auto input, FloatOperand auto target, const LossOptions& options = {}) {
  return ops::make_uniform_expr(ops::MseLoss{options}, std::move(input), std::move(target));
}
SMELT_USAGE(mse_loss, Floats, "input, target, [options]");

/// With d = |input - target|: d^2 / (2 beta) where d < beta, and d - beta / 2 elsewhere.
auto smooth_l1_loss(FloatOperand auto input, FloatOperand auto target, const SmoothL1LossOptions& options = {}) {
  return ops::make_uniform_expr(ops::SmoothL1Loss{options}, std::move(input), std::move(target));
}
SMELT_USAGE(smooth_l1_loss, Floats, "input, target, [options]");

/// With d = |input - target|: d^2 / 2 where d < delta, and delta * (d - delta / 2) elsewhere.
auto huber_loss(FloatOperand auto input, FloatOperand auto target, const HuberLossOptions& options = {}) {
  return ops::make_uniform_expr(ops::HuberLoss{options}, std::move(input), std::move(target));
}
SMELT_USAGE(huber_loss, Floats, "input, target, [options]");

/// -target * log(input) - (1 - target) * log(1 - input), where each logarithm is at least -100.
auto binary_cross_entropy(FloatOperand auto input, FloatOperand auto target, const LossOptions& options = {}) {
  return ops::make_uniform_expr(ops::BinaryCrossEntropy{options}, std::move(input), std::move(target));
}

/// The same, times weight.
auto binary_cross_entropy(FloatOperand auto input, FloatOperand auto target, FloatOperand auto weight,
                          const LossOptions& options = {}) {
  return ops::make_uniform_expr(ops::BinaryCrossEntropy{options}, std::move(input), std::move(target),
                                std::move(weight));
}
SMELT_USAGE(binary_cross_entropy, Floats, "input, target, [weight], [options]");

/// `binary_cross_entropy` of sigmoid(input), without its rounding and its limit.
auto binary_cross_entropy_with_logits(FloatOperand auto input, FloatOperand auto target,
                                      const LossOptions& options = {}) {
  return ops::make_uniform_expr(ops::BinaryCrossEntropyWithLogits{options}, std::move(input), std::move(target));
}

/// The same, times weight.
auto binary_cross_entropy_with_logits(FloatOperand auto input, FloatOperand auto target, FloatOperand auto weight,
                                      const LossOptions& options = {}) {
  return ops::make_uniform_expr(ops::BinaryCrossEntropyWithLogits{options}, std::move(input), std::move(target),
                                std::move(weight));
}

/// The same, with the term of the positive class times pos_weight. Either weight may be a number.
auto binary_cross_entropy_with_logits(FloatOperand auto input, FloatOperand auto target,
                                      expr::OperandOrNumber auto weight, expr::OperandOrNumber auto pos_weight,
                                      const LossOptions& options = {}) {
  return ops::with_numbers(ops::BinaryCrossEntropyWithLogits{options}, std::move(input), std::move(target),
                           std::move(weight), std::move(pos_weight));
}
SMELT_USAGE(binary_cross_entropy_with_logits, Floats, "input, target, [weight], [pos_weight], [options]");

/// `binary_cross_entropy_with_logits`, averaged over the classes on the last axis.
auto multilabel_soft_margin_loss(FloatOperand auto input, FloatOperand auto target, const LossOptions& options = {}) {
  return ops::make_uniform_expr(ops::MultilabelSoftMarginLoss{options}, std::move(input), std::move(target));
}

/// The same, with each term times weight.
auto multilabel_soft_margin_loss(FloatOperand auto input, FloatOperand auto target, FloatOperand auto weight,
                                 const LossOptions& options = {}) {
  return ops::make_uniform_expr(ops::MultilabelSoftMarginLoss{options}, std::move(input), std::move(target),
                                std::move(weight));
}
SMELT_USAGE(multilabel_soft_margin_loss, Floats, "input, target, [weight], [options]");

/// `binary_cross_entropy_with_logits`, times the class's weight and (the probability of a mistake)^gamma.
auto sigmoid_focal_loss(FloatOperand auto input, FloatOperand auto target,
                        const SigmoidFocalLossOptions& options = {}) {
  return ops::make_uniform_expr(ops::SigmoidFocalLoss{options}, std::move(input), std::move(target));
}

/// The same, divided by a normalizer of one element.
auto sigmoid_focal_loss(FloatOperand auto input, FloatOperand auto target, FloatOperand auto normalizer,
                        const SigmoidFocalLossOptions& options = {}) {
  return ops::make_uniform_expr(ops::SigmoidFocalLoss{options}, std::move(input), std::move(target),
                                std::move(normalizer));
}
SMELT_USAGE(sigmoid_focal_loss, Floats, "input, target, [normalizer], [options]");

/// -target * log(input + eps) - (1 - target) * log(1 - input + eps), not reduced.
auto log_loss(FloatOperand auto input, FloatOperand auto target, const LogLossOptions& options = {}) {
  return ops::make_uniform_expr(ops::LogLoss{options}, std::move(input), std::move(target));
}
SMELT_USAGE(log_loss, Floats, "input, target, [options]");

/// target * (log(target) - input), for an input of log-probabilities. `Reduction::batchmean` gives the divergence.
auto kl_div(FloatOperand auto input, FloatOperand auto target, const KlDivOptions& options = {}) {
  return ops::make_uniform_expr(ops::KlDiv{options}, std::move(input), std::move(target));
}
SMELT_USAGE(kl_div, Floats, "input, target, [options]");

/// The negative log-likelihood of the counts `target` under Poisson distributions.
auto poisson_nll_loss(FloatOperand auto input, FloatOperand auto target, const PoissonNllLossOptions& options = {}) {
  return ops::make_uniform_expr(ops::PoissonNllLoss{options}, std::move(input), std::move(target));
}
SMELT_USAGE(poisson_nll_loss, Floats, "input, target, [options]");

/// The negative log-likelihood of `target` under normal distributions about `input`. The variance broadcasts to the
/// input, or has its shape without the last axis.
auto gaussian_nll_loss(FloatOperand auto input, FloatOperand auto target, FloatOperand auto variance,
                       const GaussianNllLossOptions& options = {}) {
  return ops::make_uniform_expr(ops::GaussianNllLoss{options}, std::move(input), std::move(target),
                                std::move(variance));
}
SMELT_USAGE(gaussian_nll_loss, Floats, "input, target, variance, [options]");

/// (1 - eps) * target + eps / classes, for the classes on the last axis.
auto label_smooth(FloatOperand auto target, const LabelSmoothOptions& options = {}) {
  return ops::make_uniform_expr(ops::LabelSmooth{options}, std::move(target));
}

/// (1 - eps) * target + eps * prior.
auto label_smooth(FloatOperand auto target, FloatOperand auto prior, const LabelSmoothOptions& options = {}) {
  return ops::make_uniform_expr(ops::LabelSmooth{options}, std::move(target), std::move(prior));
}
SMELT_UNARY_USAGE(label_smooth, Floats, "target, [prior], [options]");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/losses.ipp"
#endif
