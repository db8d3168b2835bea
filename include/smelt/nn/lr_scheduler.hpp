// Learning-rate schedules, with PyTorch's formulas. They run on the host, and a step takes their rate as a number, so
// they compile nothing.
#pragma once

#include <functional>

#include "smelt/nn/module.hpp"

namespace smelt::nn {

namespace internal {
class Optimizers;
}

/// A learning rate for each step from 0, and a count of the steps taken. It is a shared handle, so its copies are the
/// same scheduler.
class LRScheduler {
 public:
  using Schedule = std::function<double(std::int64_t step)>;

  /// A schedule of your own.
  explicit LRScheduler(Schedule rate_at);

  /// Throws if the schedule gives a rate that is negative or not finite.
  double rate_at(std::int64_t step) const;
  /// The rate of the step that comes next.
  double rate() const { return rate_at(steps()); }
  /// Moves on by one step, which may stand for a batch or for an epoch.
  void step() const { set_steps(steps() + 1); }

  std::int64_t steps() const;
  void set_steps(std::int64_t count) const;

  /// It has the count, as "step", and none of the options.
  TensorDict state_dict() const { return state_.state_dict(); }
  void load_state_dict(const TensorDict& tensors) const { state_.load_state_dict(tensors); }

 private:
  friend internal::Optimizers;

  Schedule rate_at_;
  Module state_;
  Tensor<std::int64_t> steps_;
};

/// `lr` times a function of the step.
struct LambdaLR : LRScheduler {
  LambdaLR(double lr, Schedule factor_at);
};

struct StepLROptions {
  double gamma = 0.1;
};

/// Multiplies the rate by `gamma` every `step_size` steps.
struct StepLR : LRScheduler {
  StepLR(double lr, std::int64_t step_size, const StepLROptions& options = {});
};

/// Multiplies the rate by `gamma` at each milestone.
struct MultiStepLR : LRScheduler {
  MultiStepLR(double lr, std::vector<std::int64_t> milestones, const StepLROptions& options = {});
};

/// Multiplies the rate by `gamma` at each step.
struct ExponentialLR : LRScheduler {
  ExponentialLR(double lr, double gamma);
};

struct LinearLROptions {
  double start_factor = 1.0 / 3;
  double end_factor = 1;
  std::int64_t total_iters = 5;
};

/// `lr` times a factor that moves along a line, and then stays.
struct LinearLR : LRScheduler {
  explicit LinearLR(double lr, const LinearLROptions& options = {});
};

struct PolynomialLROptions {
  std::int64_t total_iters = 5;
  double power = 1;
};

/// lr * (1 - step / total_iters)^power, which then stays.
struct PolynomialLR : LRScheduler {
  explicit PolynomialLR(double lr, const PolynomialLROptions& options = {});
};

struct CosineAnnealingOptions {
  double eta_min = 0;
};

/// Falls to `eta_min` along half a cosine in `t_max` steps. As in PyTorch, it then rises again.
struct CosineAnnealingLR : LRScheduler {
  CosineAnnealingLR(double lr, std::int64_t t_max, const CosineAnnealingOptions& options = {});
};

struct WarmRestartsOptions {
  /// Each period is so many times as long as the one before.
  std::int64_t t_mult = 1;
  double eta_min = 0;
};

/// Falls along half a cosine in each period, the first of which has `t_0` steps (Loshchilov and Hutter, 2017).
struct CosineAnnealingWarmRestarts : LRScheduler {
  CosineAnnealingWarmRestarts(double lr, std::int64_t t_0, const WarmRestartsOptions& options = {});
};

enum class AnnealStrategy : std::uint8_t { cos, linear };

struct OneCycleOptions {
  /// The share of the steps in which the rate rises.
  double pct_start = 0.3;
  AnnealStrategy anneal_strategy = AnnealStrategy::cos;
  /// It starts at max_lr / div_factor,
  double div_factor = 25;
  /// and ends at that over this.
  double final_div_factor = 1e4;
  /// Whether it first falls to where it started, as fast as it rose.
  bool three_phase = false;
};

/// Rises to `max_lr`, falls far below its start, and stays there (Smith and Topin, 2018). Momentum is not cycled.
struct OneCycleLR : LRScheduler {
  OneCycleLR(double max_lr, std::int64_t total_steps, const OneCycleOptions& options = {});
};

/// Follows each schedule in turn, from its own step 0. A milestone is the step at which the next one starts.
struct SequentialLR : LRScheduler {
  SequentialLR(std::vector<LRScheduler> schedulers, std::vector<std::int64_t> milestones);
};

struct LinearWarmupOptions {
  double start_factor = 0;
};

/// Rises along a line to the first rate of `scheduler` in `warmup_steps` steps, and then follows that from its step 0.
struct LinearWarmup : LRScheduler {
  LinearWarmup(const LRScheduler& scheduler, std::int64_t warmup_steps, const LinearWarmupOptions& options = {});
};

}  // namespace smelt::nn

#ifndef SMELT_COMPILED
#include "smelt/nn/lr_scheduler.ipp"
#endif
