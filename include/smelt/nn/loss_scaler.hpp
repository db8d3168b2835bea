// Dynamic loss scaling, by the rules of PyTorch's GradScaler. All of it is part of the step's expression, so the host
// never waits to learn whether a step was skipped.
#pragma once

#include "smelt/nn/update_rule.hpp"

namespace smelt::nn {

struct LossScalingOptions {
  double init_scale = 65536;
  /// The scale is multiplied by this after `growth_interval` steps in a row that were taken,
  double growth_factor = 2;
  /// and by this after each one that was skipped.
  double backoff_factor = 0.5;
  std::int64_t growth_interval = 2000;
};

namespace internal {

class LossScaler {
 public:
  LossScaler(const LossScalingOptions& options, Device device);

  const Module& state() const { return state_; }
  /// The state dict that it started with.
  TensorDict initial_state() const { return LossScaler(options_, Device::cpu()).state().state_dict(); }
  const Buffer<float>& scale() const { return scale_; }

  expr::AnyTree scaled(const expr::AnyTree& loss) const;
  /// A gradient of the scaled loss as one of the loss, in at least f32. What has overflowed is NaN, which survives
  /// clipping.
  Gradient unscaled(const Gradient& gradient) const;
  /// Makes a step's writes change nothing unless all of `gradients` are finite, and adds those that adapt the scale.
  void guard(std::vector<Write>& writes, const core::Vector<expr::AnyTree>& gradients) const;

 private:
  LossScalingOptions options_;
  Module state_;
  Buffer<float> scale_;
  Buffer<std::int64_t> growth_tracker_;  // the steps taken since the scale last changed
};

}  // namespace internal
}  // namespace smelt::nn

#ifndef SMELT_COMPILED
#include "smelt/nn/loss_scaler.ipp"
#endif
