#pragma once

#include <algorithm>
#include <numbers>

#include "smelt/ops/checks.hpp"
#include "smelt/ops/formulas.hpp"
#include "smelt/ops/losses.hpp"

namespace smelt::ops {

/// Requires that an operand adds no axis to the losses, nor lengthens any.
inline Value fitted_to(Value losses, Value operand, const char* role) {
  if (core::broadcasts_to(operand.shape(), losses.shape())) return widen(operand);
  core::fail("{}: the {} {} does not broadcast to {}", losses.caller(), role, operand.shape(), losses.shape());
}

inline Value times_weight(Value losses, std::optional<Value> weight) {
  return weight ? losses * fitted_to(losses, *weight, "weight") : losses;
}

inline Value error_of(Value input, Value target) { return widen(input) - widen(target); }

inline Value huber_of(Value error, double delta) {
  const Value size = map(MapOp::abs, error);
  return graph::where(size < delta, 0.5 * error * error, delta * (size - delta / 2));
}

/// The two classes have a term each, so that a confident and right answer keeps its small loss.
inline Value logistic_loss(Value x, Value positive, Value negative) {
  const Value size = map(MapOp::abs, x);
  return -positive * log_of_sigmoid(x, size) - negative * log_of_sigmoid(-x, size);
}

SMELT_INLINE Value L1Loss::lower(Value input, Value target) const {
  return reduce_loss(map(MapOp::abs, error_of(input, target)), options.reduction, input.dtype());
}

SMELT_INLINE Value MseLoss::lower(Value input, Value target) const {
  const Value error = error_of(input, target);
  return reduce_loss(error * error, options.reduction, input.dtype());
}

SMELT_INLINE Value SmoothL1Loss::lower(Value input, Value target) const {
  const Value error = error_of(input, target);
  const double beta = not_negative(input.caller(), "beta", options.beta);
  return reduce_loss(beta == 0 ? map(MapOp::abs, error) : huber_of(error, beta) / beta, options.reduction,
                     input.dtype());
}

SMELT_INLINE Value HuberLoss::lower(Value input, Value target) const {
  const double delta = positive(name, "delta", options.delta);
  return reduce_loss(huber_of(error_of(input, target), delta), options.reduction, input.dtype());
}

SMELT_INLINE Value BinaryCrossEntropy::lower(Value input, Value target, std::optional<Value> weight) const {
  constexpr double least_logarithm = -100;
  constexpr double least_variance = 1e-12F;
  const Value x = widen(input);
  const Value y = widen(target);
  const Value if_false = graph::maximum(map(MapOp::log1p, -x), least_logarithm);
  const Value if_true = graph::maximum(graph::log(x), least_logarithm);
  // As in PyTorch, an answer that is certain and wrong has a large gradient, although its loss is capped.
  const auto backward = [&](Value dy) {
    return graph::Values{dy * (x - y) / graph::maximum(x * (1 - x), least_variance), dy * (if_false - if_true)};
  };
  const Value losses = graph::with_gradient((y - 1) * if_false - y * if_true, {x, y}, backward);
  return reduce_loss(times_weight(losses, weight), options.reduction, input.dtype());
}

SMELT_INLINE Value BinaryCrossEntropyWithLogits::lower(Value input, Value target, std::optional<Value> weight,
                                                       std::optional<Value> pos_weight) const {
  const Value y = widen(target);
  const Value positive = pos_weight ? y * fitted_to(input * target, *pos_weight, "pos_weight") : y;
  return reduce_loss(times_weight(logistic_loss(widen(input), positive, 1 - y), weight), options.reduction,
                     input.dtype());
}

SMELT_INLINE Value MultilabelSoftMarginLoss::lower(Value input, Value target, std::optional<Value> weight) const {
  const Value losses = times_weight(logistic_loss(widen(input), widen(target), 1 - widen(target)), weight);
  const int classes = core::normalize_axis(name, -1, losses.rank());
  return reduce_loss(graph::squeeze(graph::mean(losses, {classes}), classes), options.reduction, input.dtype());
}

SMELT_INLINE Value SigmoidFocalLoss::lower(Value input, Value target, std::optional<Value> normalizer) const {
  const Value x = widen(input);
  const Value y = widen(target);
  const double gamma = not_negative(x.caller(), "gamma", options.gamma);
  // Beyond this the gates are flat even in f64, and their cotangent, which grows with x, may overflow.
  constexpr double saturation = 800;
  const Value gate = differentiated_as(x, graph::where(map(MapOp::abs, x) < saturation, x, 0));
  const Value mistake = y * logistic(-gate) + (1 - y) * logistic(gate);
  Value losses = logistic_loss(x, y, 1 - y) * (options.alpha * y + (1 - options.alpha) * (1 - y)) *
                 (gamma == 2 ? mistake * mistake : power_of(mistake, gamma));
  if (normalizer) losses = losses / one_number(widen(*normalizer), "the normalizer");
  return reduce_loss(losses, options.reduction, input.dtype());
}

SMELT_INLINE Value LogLoss::lower(Value input, Value target) const {
  const Value x = widen(input);
  const Value y = widen(target);
  const double eps = not_negative(x.caller(), "eps", options.eps);
  // Near 1, what the sum rounds away is much of its logarithm.
  const auto log_of = [&](Value chance, Value complement) {
    const Value sum = chance + eps;
    return graph::log(sum) + graph::stop_gradient(graph::where(complement < 0.25, (eps - complement) - (sum - 1), 0));
  };
  return graph::cast((y - 1) * log_of(1 - x, x) - y * log_of(x, 1 - x), input.dtype());
}

SMELT_INLINE Value KlDiv::lower(Value input, Value target) const {
  const Value x = widen(input);
  const Value y = widen(target);
  const Value losses =
      options.log_target ? graph::exp(y) * (y - x) : y * (graph::log(graph::where(map(MapOp::equal, y, 0), 1, y)) - x);
  return reduce_loss(losses, options.reduction, input.dtype());
}

SMELT_INLINE Value PoissonNllLoss::lower(Value input, Value target) const {
  const Value x = widen(input);
  const Value y = widen(target);
  Value losses =
      options.log_input ? graph::exp(x) - y * x : x - y * graph::log(x + not_negative(x.caller(), "eps", options.eps));
  if (options.full) {
    const Value count = graph::maximum(y, 1);
    const Value stirling = count * graph::log(count) - count + 0.5 * graph::log(2 * std::numbers::pi * count);
    losses = losses + graph::where(y > 1, stirling, 0);
  }
  return reduce_loss(losses, options.reduction, input.dtype());
}

SMELT_INLINE Value GaussianNllLoss::lower(Value input, Value target, Value variance) const {
  constexpr double half_log_two_pi = 0.91893853320467274178;
  const Value error = error_of(input, target);
  if (variance.rank() + 1 == input.rank() &&
      std::equal(variance.shape().begin(), variance.shape().end(), input.shape().begin())) {
    variance = graph::unsqueeze(variance, -1);
  }
  const Value given = fitted_to(error, variance, "variance");
  // As in PyTorch, a variance below eps keeps its gradient, and so can grow again.
  const Value spread =
      differentiated_as(graph::maximum(given, not_negative(input.caller(), "eps", options.eps)), given);
  const Value losses = 0.5 * (graph::log(spread) + error * (error / spread));
  return reduce_loss(options.full ? losses + half_log_two_pi : losses, options.reduction, input.dtype());
}

SMELT_INLINE Value LabelSmooth::lower(Value target, std::optional<Value> prior) const {
  from_0_to_1(name, "eps", options.eps);
  const auto classes = static_cast<double>(target.shape()[core::normalize_axis(name, -1, target.rank())]);
  const Value kept = (1 - options.eps) * widen(target);
  return graph::cast(prior ? kept + options.eps * fitted_to(kept, *prior, "prior") : kept + options.eps / classes,
                     target.dtype());
}

}  // namespace smelt::ops
