// What tells one optimiser from another: a formula for one parameter's new value, and the state that it keeps.
#pragma once

#include <functional>

#include "smelt/nn/module.hpp"
#include "smelt/ops/checks.hpp"

namespace smelt::nn::internal {

template <Element T>
using Assignments = std::vector<Assignment<T, Lazy<T>>>;

/// A gradient as a `Real`. It must not broadcast to its parameter.
template <FloatElement Real>
struct GradientOf {
  static constexpr std::string_view name = "step";
  template <class...>
  using Result = Real;

  static graph::Value lower(graph::Value gradient, graph::Value parameter) {
    return widen(ops::require_shape(gradient, "gradient of a parameter", parameter.shape()));
  }
};

/// One parameter's part in a step. `Real` is the type of its state and its arithmetic.
template <FloatElement Real>
struct Update {
  Lazy<Real> weight;
  Lazy<Real> gradient;
  Lazy<Real> rate;
  double weight_decay = 0;
  const Module& state;
  Assignments<Real>& writes;

  Lazy<Real> read(const char* name) const { return state.get_buffer<Real>(name); }
  Lazy<Real> write(const char* name, Lazy<Real> value) const {
    writes.push_back({state.get_buffer<Real>(name).tensor(), value});
    return value;
  }

  /// How many steps the parameter has taken before this one.
  Lazy<Real> steps() const { return cast<Real>(state.get_buffer<std::int64_t>("step")); }

  /// The gradient with that of an L2 penalty.
  Lazy<Real> penalized_gradient() const {
    if (weight_decay == 0) return gradient;
    return gradient + weight_decay * weight;
  }
};

template <FloatElement Real>
struct UpdateRule {
  const char* name = "";
  double lr = 0;
  double weight_decay = 0;
  /// Its tensors of the parameter's shape, which start at zero.
  std::vector<std::string> buffers = {};
  bool counts_steps = false;
  std::function<Lazy<Real>(const Update<Real>&)> new_weight = {};
};

}  // namespace smelt::nn::internal
