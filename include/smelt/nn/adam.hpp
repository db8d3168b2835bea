#pragma once

#include "smelt/nn/optimizer.hpp"

namespace smelt::nn {

struct AdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool amsgrad = false;
};

struct AdamWOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool amsgrad = false;
};

namespace internal {

/// 1 - beta^count, which the plain formula would take from two numbers that are nearly equal.
template <FloatElement Real>
Lazy<Real> bias_correction(double beta, const Lazy<Real>& count) {
  return -expm1(count * __builtin_log(beta));
}

/// What a step takes from the weight.
template <FloatElement Real>
Lazy<Real> adam_change(const AdamOptions& options, const Update<Real>& update, const Lazy<Real>& gradient) {
  const auto average = [&](const char* name, double beta, const Lazy<Real>& sample) {
    return update.write(name, beta * update.read(name) + (1 - beta) * sample);
  };
  const auto [beta1, beta2] = options.betas;
  const Lazy<Real> mean = average("exp_avg", beta1, gradient);
  Lazy<Real> power = average("exp_avg_sq", beta2, square(gradient));
  if (options.amsgrad) power = update.write("max_exp_avg_sq", maximum(update.read("max_exp_avg_sq"), power));
  const Lazy<Real> count = update.steps() + 1;
  const Lazy<Real> deviation = sqrt(power) * rsqrt(bias_correction(beta2, count)) + options.eps;
  return update.rate / bias_correction(beta1, count) * (mean / deviation);
}

inline UpdateRule adam_rule(const AdamOptions& options, bool decouples_decay) {
  UpdateRule rule{decouples_decay ? "AdamW" : "Adam", options.lr, options.weight_decay, {"exp_avg", "exp_avg_sq"}};
  ops::not_negative(rule.name, "eps", options.eps);
  for (const double beta : options.betas) {
    if (!(beta >= 0 && beta < 1)) core::fail("{}: a beta is {}, but must be in [0, 1)", rule.name, beta);
  }
  if (options.amsgrad) rule.buffers.emplace_back("max_exp_avg_sq");
  rule.counts_steps = true;
  rule.set_formula([=]<class Real>(const Update<Real>& update) -> Lazy<Real> {
    if (!decouples_decay) return update.weight - adam_change(options, update, update.penalized_gradient());
    return update.weight * (1 - update.rate * update.weight_decay) - adam_change(options, update, update.gradient);
  });
  return rule;
}

}  // namespace internal

/// Adam (Kingma and Ba, 2015). Its weight decay is added to the gradient.
template <FloatElement T = float>
class Adam : public Optimizer<T> {
 public:
  explicit Adam(const internal::Group& group, const AdamOptions& options = {})
      : Optimizer<T>(group, internal::adam_rule(options, false)) {}
};

/// Adam with a weight decay that bypasses the averages (Loshchilov and Hutter, 2019).
template <FloatElement T = float>
class AdamW : public Optimizer<T> {
 public:
  explicit AdamW(const internal::Group& group, const AdamWOptions& options = {})
      : Optimizer<T>(
            group, internal::adam_rule({options.lr, options.betas, options.eps, options.weight_decay, options.amsgrad},
                                       true)) {}
};

template <FloatElement T>
Adam(const std::vector<Parameter<T>>&, const AdamOptions& = {}) -> Adam<T>;
template <FloatElement T>
AdamW(const std::vector<Parameter<T>>&, const AdamWOptions& = {}) -> AdamW<T>;

}  // namespace smelt::nn
