// Losses against the numbers of classes. A label out of range throws, as a bad index does.
#pragma once

#include "smelt/ops/indexing.hpp"
#include "smelt/ops/losses.hpp"

namespace smelt {

struct NllLossOptions {
  /// A label that adds nothing to the loss, nor to the divisor of its mean.
  std::int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
  /// The axis of the classes. Without it: 1, or 0 for a vector.
  std::optional<std::int64_t> axis = std::nullopt;
};

struct CrossEntropyOptions {
  /// A label that adds nothing to the loss, nor to the divisor of its mean.
  std::int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
  /// The share of the target that is spread evenly over all classes.
  double label_smoothing = 0;
  /// The axis of the classes. Without it: 1, or 0 for a vector.
  std::optional<std::int64_t> axis = std::nullopt;
  /// For soft or smoothed targets, as in Paddle: a sample's whole loss has the weight that its target expects, and the
  /// mean divides by the sum of those. Otherwise the term of each class has its own weight.
  bool weigh_samples = false;
};

struct MultiMarginLossOptions {
  /// 1 or 2.
  std::int64_t p = 1;
  double margin = 1;
  Reduction reduction = Reduction::mean;
};

struct DiceLossOptions {
  double eps = 1e-5;
};

struct HsigmoidLossOptions {
  /// Adds log(2) for each step by which a path is shorter than the longest possible, as Paddle does.
  bool count_padding = true;
};

/// The head scores the frequent classes and then each cluster of rarer ones. The shapes say where the clusters start.
template <FloatElement T>
struct AdaptiveSoftmaxWeights {
  struct Cluster {
    Lazy<T> projection;  ///< [hidden, in].
    Lazy<T> weight;      ///< [its classes, hidden].
  };

  Lazy<T> head_weight = {};  ///< [frequent classes + clusters, in].
  std::vector<Cluster> tail_weights = {};
  Lazy<T> head_bias = {};  ///< May be left undefined.
};

template <FloatElement T>
struct AdaptiveSoftmaxResult {
  Lazy<T> output;  ///< The log-probability of each target.
  Lazy<T> loss;    ///< The mean of -output.
};

namespace ops {

template <class E, class Input>
concept TargetFor = Positions<E> || OperandOf<E, typename Input::value_type>;

struct NllLoss {
  static constexpr std::string_view name = "nll_loss";
  NllLossOptions options;

  Value lower(Value input, Value target, std::optional<Value> weight = {}) const;
};

struct CrossEntropy {
  static constexpr std::string_view name = "cross_entropy";
  CrossEntropyOptions options;

  Value lower(Value input, Value target, std::optional<Value> weight = {}) const;
};

struct MultiMarginLoss {
  static constexpr std::string_view name = "multi_margin_loss";
  MultiMarginLossOptions options;

  Value lower(Value input, Value target, std::optional<Value> weight = {}) const;
};

struct MultilabelMarginLoss {
  static constexpr std::string_view name = "multilabel_margin_loss";
  LossOptions options;

  Value lower(Value input, Value target) const;
};

struct DiceLoss {
  static constexpr std::string_view name = "dice_loss";
  DiceLossOptions options;

  Value lower(Value input, Value target) const;
};

struct HsigmoidLoss {
  static constexpr std::string_view name = "hsigmoid_loss";
  std::int64_t classes = 2;
  HsigmoidLossOptions options;

  Value lower(Value input, Value target, Value weight, std::optional<Value> bias = {}) const;
};

struct HsigmoidPathLoss {
  static constexpr std::string_view name = "hsigmoid_loss";
  HsigmoidLossOptions options;

  Value lower(Value input, Value nodes, Value bits, Value weight, std::optional<Value> bias = {}) const;
};

/// Its operands are the input, the head's weight, two for each cluster, the head's bias if any, and the target if any.
struct AdaptiveLogSoftmax {
  static constexpr std::string_view name = "adaptive_log_softmax";
  enum class Part { all_classes, targets, loss };
  Part part = Part::all_classes;
  bool has_bias = false;

  Value lower(std::span<const Value> operands) const;
};

template <FloatElement T>
expr::List<T> list_weights(Lazy<T> input, const AdaptiveSoftmaxWeights<T>& weights) {
  std::vector<Lazy<T>> operands{std::move(input), weights.head_weight};
  for (const auto& cluster : weights.tail_weights)
    operands.insert(operands.end(), {cluster.projection, cluster.weight});
  if (weights.head_bias.defined()) operands.push_back(weights.head_bias);
  return {std::move(operands)};
}

}  // namespace ops

namespace functions {

/// Minus the log-probability in `input` of each target. The target has the shape of the input without the axis of the
/// classes, or with extent 1 there.
auto nll_loss(FloatOperand auto input, ops::Positions auto target, const NllLossOptions& options = {}) {
  return ops::make_expr(ops::NllLoss{options}, std::move(input), std::move(target));
}

/// The same, times the target's weight [classes]. The mean then divides by the sum of those.
template <FloatOperand E>
auto nll_loss(E input, ops::Positions auto target, OperandOf<typename E::value_type> auto weight,
              const NllLossOptions& options = {}) {
  return ops::make_expr(ops::NllLoss{options}, std::move(input), std::move(target), std::move(weight));
}
SMELT_USAGE(nll_loss, Floats, "input, target, [weight], [options]");
SMELT_MISUSE(nll_loss, "the indices must be " SMELT_NEEDS_Integers, auto..., expr::AnyOperand, expr::WrongIndices, ...);

/// `nll_loss` of the log_softmax of `input`. A target of the input's type and shape holds each class's probability.
template <FloatOperand E>
auto cross_entropy(E input, ops::TargetFor<E> auto target, const CrossEntropyOptions& options = {}) {
  return ops::make_expr(ops::CrossEntropy{options}, std::move(input), std::move(target));
}

/// The same, with a weight [classes].
template <FloatOperand E>
auto cross_entropy(E input, ops::TargetFor<E> auto target, OperandOf<typename E::value_type> auto weight,
                   const CrossEntropyOptions& options = {}) {
  return ops::make_expr(ops::CrossEntropy{options}, std::move(input), std::move(target), std::move(weight));
}
SMELT_USAGE(cross_entropy, Floats, "input, target, [weight], [options]");

/// For input [n, classes] or [classes]: the sum over the other classes of max(margin - input[target] + input, 0)^p,
/// over the number of classes.
auto multi_margin_loss(FloatOperand auto input, ops::Positions auto target,
                       const MultiMarginLossOptions& options = {}) {
  return ops::make_expr(ops::MultiMarginLoss{options}, std::move(input), std::move(target));
}

/// The same, times the target's weight [classes].
template <FloatOperand E>
auto multi_margin_loss(E input, ops::Positions auto target, OperandOf<typename E::value_type> auto weight,
                       const MultiMarginLossOptions& options = {}) {
  return ops::make_expr(ops::MultiMarginLoss{options}, std::move(input), std::move(target), std::move(weight));
}
SMELT_USAGE(multi_margin_loss, Floats, "input, target, [weight], [options]");

/// The same with a margin of 1, summed over several targets. They have the input's shape, and end at a row's first -1.
auto multilabel_margin_loss(FloatOperand auto input, ops::Positions auto target, const LossOptions& options = {}) {
  return ops::make_expr(ops::MultilabelMarginLoss{options}, std::move(input), std::move(target));
}
SMELT_USAGE(multilabel_margin_loss, Floats, "input, target, [options]");

/// The mean over the samples of 1 - Dice's coefficient, for probabilities [n, ..., classes] and labels [n, ...].
auto dice_loss(FloatOperand auto input, ops::Positions auto target, const DiceLossOptions& options = {}) {
  return ops::make_expr(ops::DiceLoss{options}, std::move(input), std::move(target));
}
SMELT_USAGE(dice_loss, Floats, "input, target, [options]");

/// The hierarchical sigmoid loss [n, 1] of input [n, d] in a complete binary tree, with weight [num_classes - 1, d].
template <FloatOperand E>
auto hsigmoid_loss(E input, ops::Positions auto target, std::int64_t num_classes,
                   OperandOf<typename E::value_type> auto weight, const HsigmoidLossOptions& options = {}) {
  return ops::make_expr(ops::HsigmoidLoss{num_classes, options}, std::move(input), std::move(target),
                        std::move(weight));
}

/// The same, with a bias for each inner node.
template <FloatOperand E>
auto hsigmoid_loss(E input, ops::Positions auto target, std::int64_t num_classes,
                   OperandOf<typename E::value_type> auto weight, OperandOf<typename E::value_type> auto bias,
                   const HsigmoidLossOptions& options = {}) {
  return ops::make_expr(ops::HsigmoidLoss{num_classes, options}, std::move(input), std::move(target), std::move(weight),
                        std::move(bias));
}

/// The same in any tree. A sample's row of path_table [n, length] names its nodes, up to the first negative entry,
/// and its row of path_code has the branch, 0 or 1, taken at each.
template <FloatOperand E>
auto hsigmoid_loss(E input, ops::Positions auto path_table, ops::Positions auto path_code,
                   OperandOf<typename E::value_type> auto weight, const HsigmoidLossOptions& options = {}) {
  return ops::make_expr(ops::HsigmoidPathLoss{options}, std::move(input), std::move(path_table), std::move(path_code),
                        std::move(weight));
}

/// The same, with a bias for each inner node.
template <FloatOperand E>
auto hsigmoid_loss(E input, ops::Positions auto path_table, ops::Positions auto path_code,
                   OperandOf<typename E::value_type> auto weight, OperandOf<typename E::value_type> auto bias,
                   const HsigmoidLossOptions& options = {}) {
  return ops::make_expr(ops::HsigmoidPathLoss{options}, std::move(input), std::move(path_table), std::move(path_code),
                        std::move(weight), std::move(bias));
}
SMELT_USAGE(hsigmoid_loss, Floats, "input, target, num_classes, weight, [bias], [options]");

/// The log-probabilities [..., classes] of input [..., in] under a softmax of two levels.
template <FloatOperand E>
auto adaptive_log_softmax(E input, const AdaptiveSoftmaxWeights<typename E::value_type>& weights) {
  return ops::make_expr(ops::AdaptiveLogSoftmax{.has_bias = weights.head_bias.defined()},
                        ops::list_weights(Lazy(std::move(input)), weights));
}
SMELT_USAGE(adaptive_log_softmax, Floats, "input, weights");

/// Those of the targets [...] alone, and the loss.
template <FloatOperand E>
AdaptiveSoftmaxResult<typename E::value_type> adaptive_log_softmax_with_loss(
    E input, ops::Positions auto target, const AdaptiveSoftmaxWeights<typename E::value_type>& weights) {
  using Part = ops::AdaptiveLogSoftmax::Part;
  const auto part = [&, floats = ops::list_weights(Lazy(std::move(input)), weights),
                     labels = Lazy(std::move(target))](Part which) {
    return ops::make_expr(ops::AdaptiveLogSoftmax{which, weights.head_bias.defined()}, floats, labels);
  };
  return {part(Part::targets), part(Part::loss)};
}
SMELT_USAGE(adaptive_log_softmax_with_loss, Floats, "input, target, weights");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/class_losses.ipp"
#endif
