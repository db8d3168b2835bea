#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

#include "smelt/nn/lr_scheduler.hpp"
#include "smelt/ops/checks.hpp"
#include "smelt/ops/creation.hpp"

namespace smelt::nn {
namespace internal {

using Schedule = LRScheduler::Schedule;

inline double ratio(std::int64_t part, std::int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

/// `from` at a progress of 0, and `to` at 1.
inline double annealed(double from, double to, double progress, AnnealStrategy strategy) {
  const double left = strategy == AnnealStrategy::cos ? (1 + std::cos(std::numbers::pi * progress)) / 2 : 1 - progress;
  return from * left + to * (1 - left);
}

inline Schedule lambda_schedule(std::string_view caller, double lr, Schedule factor_at) {
  ops::not_negative(caller, "lr", lr);
  if (factor_at == nullptr) core::fail("{}: the function is empty", caller);
  return [lr, factor_at = std::move(factor_at)](std::int64_t step) { return lr * factor_at(step); };
}

/// `lr` times `gamma` for each of the decays so far.
inline Schedule decay_schedule(std::string_view caller, double lr, double gamma,
                               std::function<std::int64_t(std::int64_t)> decays_at) {
  ops::not_negative(caller, "gamma", gamma);
  return lambda_schedule(caller, lr, [gamma, decays_at = std::move(decays_at)](std::int64_t step) {
    return std::pow(gamma, static_cast<double>(decays_at(step)));
  });
}

inline Schedule step_schedule(std::string_view caller, double lr, std::int64_t step_size, double gamma) {
  ops::positive(caller, "step_size", step_size);
  return decay_schedule(caller, lr, gamma, [=](std::int64_t step) { return step / step_size; });
}

inline Schedule multi_step_schedule(double lr, std::vector<std::int64_t> milestones, double gamma) {
  for (const std::int64_t milestone : milestones) ops::not_negative("MultiStepLR", "a milestone", milestone);
  return decay_schedule("MultiStepLR", lr, gamma, [all = std::move(milestones)](std::int64_t step) {
    return std::ranges::count_if(all, [&](std::int64_t milestone) { return milestone <= step; });
  });
}

inline Schedule linear_schedule(std::string_view caller, double lr, const LinearLROptions& options) {
  ops::not_negative(caller, "start_factor", options.start_factor);
  ops::not_negative(caller, "end_factor", options.end_factor);
  const std::int64_t steps = ops::positive(caller, "total_iters", options.total_iters);
  return lambda_schedule(caller, lr, [=](std::int64_t step) {
    return annealed(options.start_factor, options.end_factor, ratio(std::min(step, steps), steps),
                    AnnealStrategy::linear);
  });
}

inline Schedule polynomial_schedule(double lr, const PolynomialLROptions& options) {
  const std::int64_t steps = ops::positive("PolynomialLR", "total_iters", options.total_iters);
  const double power = ops::not_negative("PolynomialLR", "power", options.power);
  return lambda_schedule("PolynomialLR", lr,
                         [=](std::int64_t step) { return std::pow(1 - ratio(std::min(step, steps), steps), power); });
}

inline Schedule cosine_schedule(std::string_view caller, double lr, double eta_min, Schedule progress_at) {
  ops::not_negative(caller, "lr", lr);
  ops::not_negative(caller, "eta_min", eta_min);
  return [lr, eta_min, progress_at = std::move(progress_at)](std::int64_t step) {
    return annealed(lr, eta_min, progress_at(step), AnnealStrategy::cos);
  };
}

inline Schedule annealing_schedule(double lr, std::int64_t t_max, double eta_min) {
  ops::positive("CosineAnnealingLR", "t_max", t_max);
  return cosine_schedule("CosineAnnealingLR", lr, eta_min, [=](std::int64_t step) { return ratio(step, t_max); });
}

inline Schedule restarting_schedule(double lr, std::int64_t t_0, const WarmRestartsOptions& options) {
  constexpr std::string_view caller = "CosineAnnealingWarmRestarts";
  ops::positive(caller, "t_0", t_0);
  const auto growth = static_cast<double>(ops::positive(caller, "t_mult", options.t_mult));
  return cosine_schedule(caller, lr, options.eta_min, [=](std::int64_t step) {
    auto within = static_cast<double>(growth == 1 ? step % t_0 : step);
    auto period = static_cast<double>(t_0);
    while (within >= period) within -= std::exchange(period, period * growth);
    return within / period;
  });
}

inline Schedule one_cycle_schedule(double max_lr, std::int64_t total_steps, const OneCycleOptions& options) {
  constexpr std::string_view caller = "OneCycleLR";
  const double first =
      ops::not_negative(caller, "max_lr", max_lr) / ops::positive(caller, "div_factor", options.div_factor);
  const double last = first / ops::positive(caller, "final_div_factor", options.final_div_factor);
  const auto steps = static_cast<double>(ops::positive(caller, "total_steps", total_steps));
  if (const double most = options.three_phase ? 0.5 : 1; !(options.pct_start >= 0 && options.pct_start <= most)) {
    core::fail("{}: pct_start is {}, but must be from 0 to {}", caller, options.pct_start, most);
  }
  struct Corner {
    double step = 0;
    double rate = 0;
  };
  const double peak = options.pct_start * steps - 1;
  std::vector<Corner> corners{{0, first}, {peak, max_lr}};
  if (options.three_phase) corners.push_back({2 * peak, first});
  corners.push_back({steps - 1, last});
  return [=](std::int64_t step) {
    const auto now = static_cast<double>(step);
    for (std::size_t phase = 1; phase < corners.size(); ++phase) {
      const Corner& from = corners[phase - 1];
      const Corner& to = corners[phase];
      if (now == to.step) return to.rate;
      if (now > to.step) continue;
      return annealed(from.rate, to.rate, (now - from.step) / (to.step - from.step), options.anneal_strategy);
    }
    return last;
  };
}

inline Schedule sequential_schedule(std::vector<LRScheduler> schedulers, std::vector<std::int64_t> milestones) {
  if (schedulers.size() != milestones.size() + 1) {
    core::fail("SequentialLR: there are {} milestones for {} schedulers, but there must be one between each two",
               milestones.size(), schedulers.size());
  }
  milestones.insert(milestones.begin(), 0);
  if (!std::ranges::is_sorted(milestones)) core::fail("SequentialLR: the milestones must rise from 0");
  return [parts = std::move(schedulers), starts = std::move(milestones)](std::int64_t step) {
    const auto part = std::ranges::upper_bound(starts, step) - starts.begin() - 1;
    return parts[part].rate_at(step - starts[part]);
  };
}

inline Schedule warmup_schedule(const LRScheduler& scheduler, std::int64_t steps, double start_factor) {
  ops::not_negative("LinearWarmup", "warmup_steps", steps);
  const LinearLROptions line{start_factor, 1, std::max<std::int64_t>(steps, 1)};
  return sequential_schedule({LRScheduler(linear_schedule("LinearWarmup", scheduler.rate_at(0), line)), scheduler},
                             {steps});
}

}  // namespace internal

SMELT_INLINE LRScheduler::LRScheduler(Schedule rate_at)
    : rate_at_(std::move(rate_at)), steps_(zeros<std::int64_t>({}, {Device::cpu()})) {
  if (rate_at_ == nullptr) core::fail("LRScheduler: the function is empty");
  state_.add("step", Buffer(steps_));
}

SMELT_INLINE double LRScheduler::rate_at(std::int64_t step) const {
  const double value = rate_at_(ops::not_negative("LRScheduler", "the step", step));
  if (value >= 0 && std::isfinite(value)) return value;
  core::fail("LRScheduler: the rate at step {} is {}, but must be finite and not negative", step, value);
}

SMELT_INLINE std::int64_t LRScheduler::steps() const { return steps_.item(); }

SMELT_INLINE void LRScheduler::set_steps(std::int64_t count) const {
  *steps_.data() = ops::not_negative("set_steps", "the count", count);
}

SMELT_INLINE LambdaLR::LambdaLR(double lr, Schedule factor_at)
    : LRScheduler(internal::lambda_schedule("LambdaLR", lr, std::move(factor_at))) {}

SMELT_INLINE StepLR::StepLR(double lr, std::int64_t step_size, const StepLROptions& options)
    : LRScheduler(internal::step_schedule("StepLR", lr, step_size, options.gamma)) {}

SMELT_INLINE MultiStepLR::MultiStepLR(double lr, std::vector<std::int64_t> milestones, const StepLROptions& options)
    : LRScheduler(internal::multi_step_schedule(lr, std::move(milestones), options.gamma)) {}

SMELT_INLINE ExponentialLR::ExponentialLR(double lr, double gamma)
    : LRScheduler(internal::step_schedule("ExponentialLR", lr, 1, gamma)) {}

SMELT_INLINE LinearLR::LinearLR(double lr, const LinearLROptions& options)
    : LRScheduler(internal::linear_schedule("LinearLR", lr, options)) {}

SMELT_INLINE PolynomialLR::PolynomialLR(double lr, const PolynomialLROptions& options)
    : LRScheduler(internal::polynomial_schedule(lr, options)) {}

SMELT_INLINE CosineAnnealingLR::CosineAnnealingLR(double lr, std::int64_t t_max, const CosineAnnealingOptions& options)
    : LRScheduler(internal::annealing_schedule(lr, t_max, options.eta_min)) {}

SMELT_INLINE CosineAnnealingWarmRestarts::CosineAnnealingWarmRestarts(double lr, std::int64_t t_0,
                                                                      const WarmRestartsOptions& options)
    : LRScheduler(internal::restarting_schedule(lr, t_0, options)) {}

SMELT_INLINE OneCycleLR::OneCycleLR(double max_lr, std::int64_t total_steps, const OneCycleOptions& options)
    : LRScheduler(internal::one_cycle_schedule(max_lr, total_steps, options)) {}

SMELT_INLINE SequentialLR::SequentialLR(std::vector<LRScheduler> schedulers, std::vector<std::int64_t> milestones)
    : LRScheduler(internal::sequential_schedule(std::move(schedulers), std::move(milestones))) {}

SMELT_INLINE LinearWarmup::LinearWarmup(const LRScheduler& scheduler, std::int64_t warmup_steps,
                                        const LinearWarmupOptions& options)
    : LRScheduler(internal::warmup_schedule(scheduler, warmup_steps, options.start_factor)) {}

}  // namespace smelt::nn
