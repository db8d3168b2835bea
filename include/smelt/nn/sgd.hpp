#pragma once

#include "smelt/nn/optimizer.hpp"

namespace smelt::nn {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

namespace internal {

template <FloatElement Real>
Lazy<Real> sgd_direction(const SGDOptions& options, const Update<Real>& update) {
  Lazy<Real> gradient = update.penalized_gradient();
  if (options.momentum == 0) return gradient;
  Lazy<Real> push = gradient;
  // The first gradient is not damped.
  if (options.dampening != 0) push = where(update.steps() == 0, gradient, (1 - options.dampening) * gradient);
  Lazy<Real> velocity = update.write("momentum_buffer", options.momentum * update.read("momentum_buffer") + push);
  if (options.nesterov) return gradient + options.momentum * velocity;
  return velocity;
}

inline UpdateRule sgd_rule(const SGDOptions& options) {
  ops::not_negative("SGD", "momentum", options.momentum);
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
    core::fail("SGD: nesterov needs a momentum, and no dampening");
  }
  UpdateRule rule{"SGD", options.lr, options.weight_decay};
  if (options.momentum != 0) rule.buffers = {"momentum_buffer"};
  rule.counts_steps = options.momentum != 0 && options.dampening != 0;
  rule.set_formula([options]<class Real>(const Update<Real>& update) -> Lazy<Real> {
    return update.weight - update.rate * sgd_direction(options, update);
  });
  return rule;
}

}  // namespace internal

/// Stochastic gradient descent, with PyTorch's form of momentum.
template <FloatElement T = float>
class SGD : public Optimizer<T> {
 public:
  explicit SGD(const internal::Group& group, const SGDOptions& options = {})
      : Optimizer<T>(group, internal::sgd_rule(options)) {}
};

template <FloatElement T>
SGD(const std::vector<Parameter<T>>&, const SGDOptions& = {}) -> SGD<T>;

}  // namespace smelt::nn
