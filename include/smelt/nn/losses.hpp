// The losses that have weights, and one that acts only on gradients.
#pragma once

#include "smelt/expr/grad.hpp"
#include "smelt/nn/collections.hpp"
#include "smelt/nn/linear.hpp"
#include "smelt/ops/checks.hpp"
#include "smelt/ops/class_losses.hpp"
#include "smelt/ops/contrast.hpp"
#include "smelt/ops/ordering.hpp"

namespace smelt::nn {

struct HSigmoidLossOptions {
  bool bias = true;
  /// Whether each call gives the paths through a tree of `num_classes` inner nodes.
  bool is_custom = false;
  /// Adds log(2) for each step by which a path is shorter than the longest possible, as Paddle does.
  bool count_padding = true;
};

struct AdaptiveLogSoftmaxOptions {
  /// Each cluster has this many times fewer hidden features than the one before.
  double div_value = 4;
  bool head_bias = false;
};

/// `hsigmoid_loss` of input [n, feature_size]. As in Paddle, the weight starts as Xavier's uniform and the bias at
/// zero.
template <FloatElement T = float>
class HSigmoidLoss : public Module {
 public:
  HSigmoidLoss(std::int64_t feature_size, std::int64_t num_classes, const HSigmoidLossOptions& options = {})
      : Module(internal::sized_module("HSigmoidLoss", {{"feature_size", feature_size}, {"num_classes", num_classes}})),
        classes_(num_classes),
        options_(options) {
    const std::int64_t nodes = options.is_custom ? num_classes : num_classes - 1;
    if (nodes < 1) core::fail("HSigmoidLoss: with num_classes={} the tree has no inner node", num_classes);
    weight = add("weight", Parameter(empty<T>({nodes, feature_size})));
    bias = add("bias", internal::full_parameter_if<T>(options.bias, {nodes, 1}, 0));
    init::xavier_uniform(weight);
  }

  Lazy<T> operator()(const Lazy<T>& input, const ops::Positions auto& target) const {
    if (options_.is_custom) core::fail("HSigmoidLoss: with is_custom it takes path_table and path_code, not a target");
    return loss(input, target, classes_);
  }

  Lazy<T> operator()(const Lazy<T>& input, const ops::Positions auto& path_table,
                     const ops::Positions auto& path_code) const {
    return loss(input, path_table, path_code);
  }

  Parameter<T> weight;  ///< [inner nodes, feature_size].
  Parameter<T> bias;    ///< [inner nodes, 1].

 private:
  Lazy<T> loss(const Lazy<T>& input, const auto&... tree) const {
    if (bias.defined()) return hsigmoid_loss(input, tree..., weight, bias, {options_.count_padding});
    return hsigmoid_loss(input, tree..., weight, {options_.count_padding});
  }

  std::int64_t classes_;
  HSigmoidLossOptions options_;
};

/// A softmax of two levels over input [..., in_features]. Each cutoff is the first class of a cluster of rarer ones.
template <FloatElement T = float>
class AdaptiveLogSoftmaxWithLoss : public Module {
 public:
  AdaptiveLogSoftmaxWithLoss(std::int64_t in_features, std::int64_t n_classes, const std::vector<std::int64_t>& cutoffs,
                             const AdaptiveLogSoftmaxOptions& options = {})
      : Module(layer_name),
        head(add("head", Linear<T>(in_features, head_size(in_features, n_classes, cutoffs), {options.head_bias}))),
        tail(add("tail", ModuleList<ModuleList<Linear<T>>>())) {
    ops::positive(layer_name, "div_value", options.div_value);
    double divisor = 1;
    for (std::size_t i = 0; i < cutoffs.size(); ++i) {
      divisor *= options.div_value;
      const std::int64_t hidden = core::Number::of(DType::i64, static_cast<double>(in_features) / divisor).integer;
      ops::checked_shape(layer_name, {hidden, in_features});
      const std::int64_t classes = (i + 1 < cutoffs.size() ? cutoffs[i + 1] : n_classes) - cutoffs[i];
      tail.push_back({Linear<T>(in_features, hidden, {.bias = false}), Linear<T>(hidden, classes, {.bias = false})});
    }
  }

  AdaptiveSoftmaxResult<T> operator()(const Lazy<T>& input, const ops::Positions auto& target) const {
    return adaptive_log_softmax_with_loss(input, target, weights());
  }

  /// Of all classes.
  Lazy<T> log_prob(const Lazy<T>& input) const { return adaptive_log_softmax(input, weights()); }
  /// The likeliest class.
  Lazy<std::int64_t> predict(const Lazy<T>& input) const { return argmax(log_prob(input), -1); }

  Linear<T> head;
  ModuleList<ModuleList<Linear<T>>> tail;

 private:
  static constexpr const char* layer_name = "AdaptiveLogSoftmaxWithLoss";

  static std::int64_t head_size(std::int64_t in_features, std::int64_t n_classes,
                                const std::vector<std::int64_t>& cutoffs) {
    internal::check_sizes(layer_name, {{"in_features", in_features}, {"n_classes", n_classes}});
    bool rises = !cutoffs.empty() && cutoffs.front() > 0 && cutoffs.back() < n_classes;
    for (std::size_t i = 1; i < cutoffs.size(); ++i) rises &= cutoffs[i - 1] < cutoffs[i];
    if (rises) return cutoffs.front() + std::ssize(cutoffs);
    core::fail("{}: the cutoffs {} must be one or more, and rise between 0 and n_classes={}", layer_name,
               Shape(cutoffs), n_classes);
  }

  AdaptiveSoftmaxWeights<T> weights() const {
    AdaptiveSoftmaxWeights<T> all{head.weight};
    for (const auto& cluster : tail) all.tail_weights.push_back({cluster[0].weight, cluster[1].weight});
    if (head.bias.defined()) all.head_bias = head.bias;
    return all;
  }
};

/// Passes x on, and adds the gradient of `total_variation` to the one that comes back.
class TotalVariation : public Module {
 public:
  explicit TotalVariation(double strength = 1)
      : Module("TotalVariation", core::format("{}", strength)), strength_(strength) {}

  template <FloatOperand E>
  Lazy<typename E::value_type> operator()(E input) const {
    const Lazy x = std::move(input);
    const auto penalty = std::get<0>(grad(total_variation(x, strength_), x));
    return custom_gradient(x, [&](const auto& dy) { return dy + penalty; }, x);
  }

 private:
  double strength_;
};

}  // namespace smelt::nn
