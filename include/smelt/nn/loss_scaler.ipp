#pragma once

#include <cmath>

#include "smelt/expr/application.hpp"
#include "smelt/nn/loss_scaler.hpp"
#include "smelt/ops/creation.hpp"

namespace smelt::nn::internal {

struct LossScaling {
  static constexpr std::string_view name = "loss scaling";
  static constexpr double least_scale = std::numeric_limits<float>::min();
  static constexpr double most_scale = std::numeric_limits<float>::max();

  static graph::Value is_finite(graph::Value x) { return map(graph::MapOp::abs, x) < HUGE_VAL; }
};

struct ScaleLoss : LossScaling {
  /// The scale is not rounded, so it may be beyond the range of an f16 loss.
  static graph::Value lower(std::span<const graph::Value> loss_and_scale) {
    return loss_and_scale[0] * carried_as(loss_and_scale[1], loss_and_scale[0].dtype());
  }
};

struct UnscaleGradient : LossScaling {
  /// No parameter is updated until all gradients are known. Storing each where the backward pass makes it lets the
  /// activations die as they would without scaling.
  static graph::Value lower(std::span<const graph::Value> gradient_and_scale) {
    const graph::Value gradient = widen(graph::materialize(gradient_and_scale[0]));
    return graph::where(is_finite(gradient), gradient * (1 / graph::cast(gradient_and_scale[1], gradient.dtype())),
                        NAN);
  }
};

struct AreFinite : LossScaling {
  static graph::Value lower(std::span<const graph::Value> gradients) {
    graph::Value faults = literal(gradients[0].graph(), DType::f32, {});
    for (const graph::Value gradient : gradients) {
      const graph::Value is_fault = graph::where(is_finite(gradient), faults.literal(0), 1);
      faults = faults + graph::reshape(graph::sum(is_fault, axes_from(is_fault, 0)), Shape{});
    }
    return graph::materialize(faults) < 0.5;
  }
};

struct SkipUnless : LossScaling {
  static graph::Value lower(std::span<const graph::Value> condition_new_and_old) {
    return graph::where(condition_new_and_old[0], condition_new_and_old[1], condition_new_and_old[2]);
  }
};

SMELT_INLINE LossScaler::LossScaler(const LossScalingOptions& options, Device device) : options_(options) {
  constexpr std::string_view caller = "enable_loss_scaling";
  if (!(options.init_scale >= LossScaling::least_scale && options.init_scale <= LossScaling::most_scale)) {
    core::fail("{}: init_scale is {}, but must be a positive number that f32 can hold", caller, options.init_scale);
  }
  if (!(options.growth_factor >= 1)) {
    core::fail("{}: growth_factor is {}, but must be at least 1", caller, options.growth_factor);
  }
  if (!(options.backoff_factor > 0 && options.backoff_factor <= 1)) {
    core::fail("{}: backoff_factor is {}, but must be in (0, 1]", caller, options.backoff_factor);
  }
  ops::positive(caller, "growth_interval", options.growth_interval);
  scale_ = state_.add("scale", Buffer(full<float>({}, static_cast<float>(options.init_scale), {device})));
  growth_tracker_ = state_.add("growth_tracker", Buffer(zeros<std::int64_t>({}, {device})));
}

SMELT_INLINE expr::AnyTree LossScaler::scaled(const expr::AnyTree& loss) const {
  return expr::apply_to_trees(ScaleLoss{}, {loss, expr::erase(scale_)});
}

SMELT_INLINE Gradient LossScaler::unscaled(const Gradient& gradient) const {
  if (gradient.tree == nullptr) return gradient;
  return {expr::apply_to_trees(UnscaleGradient{}, {gradient.tree, expr::erase(scale_)}),
          core::arithmetic_type(gradient.dtype)};
}

SMELT_INLINE void LossScaler::guard(std::vector<Write>& writes, const core::Vector<expr::AnyTree>& gradients) const {
  if (gradients.empty()) return;
  const expr::AnyTree condition = expr::apply_to_trees(AreFinite{}, gradients);
  for (auto& [destination, source] : writes) {
    source = expr::apply_to_trees(SkipUnless{}, {condition, source, expr::tree_of(destination)});
  }
  const auto is_taken = expr::Walker::make_lazy<Lazy<bool>>(condition);
  const Lazy<std::int64_t> taken = where(is_taken, growth_tracker_ + 1, 0);
  const Lazy<bool> is_due = taken >= options_.growth_interval;
  const Lazy<float> grown = scale_ * options_.growth_factor;
  // It stays finite and above zero, from where it could never come back.
  const Lazy<float> raised = where(is_due & (grown <= LossScaling::most_scale), grown, scale_);
  const Lazy<float> lowered = maximum(scale_ * options_.backoff_factor, LossScaling::least_scale);
  writes.push_back({memory_of(scale_), expr::erase(where(is_taken, raised, lowered))});
  writes.push_back({memory_of(growth_tracker_), expr::erase(where(is_due, 0, taken))});
}

}  // namespace smelt::nn::internal
