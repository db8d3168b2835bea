// Weighted sums of micro-batches' losses and gradients, which a step takes as means.
#pragma once

#include "smelt/nn/update_rule.hpp"

namespace smelt::nn::internal {

class Accumulator {
 public:
  /// One parameter's share: its sum in f32 or f64, and a micro-batch's gradient.
  struct Share {
    core::ArrayHandle sum;
    Gradient gradient;
  };

  struct Means {
    expr::AnyTree loss;  // in f64
    std::vector<Gradient> gradients = {};
  };

  explicit Accumulator(Device device);

  /// The total weight, and the weighted sum of the losses.
  const Module& state() const { return state_; }
  /// Notes that another parameter has a sum, which the means that were made so far lack.
  void note_new_sum() const { ++use_->sums; }

  /// The loss, whose evaluation adds to the sums.
  expr::AnyTree add(const expr::AnyTree& loss, const Lazy<double>& weight, const std::vector<Share>& shares) const;
  /// Each evaluation that includes any of them empties the sums. A sum that is null gets no gradient.
  Means take(const std::vector<core::ArrayHandle>& sums) const;

 private:
  /// What the trees that add and those that take know of each other.
  struct Use {
    expr::AnyTree adding;
    expr::AnyTree taking;
    int sums = 0;
  };

  class Total;

  Module state_;
  Buffer<double> weight_;
  Buffer<double> loss_;
  std::shared_ptr<Use> use_;
};

}  // namespace smelt::nn::internal

#ifndef SMELT_COMPILED
#include "smelt/nn/accumulator.ipp"
#endif
