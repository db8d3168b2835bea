// The norms that may keep running statistics. In training, each evaluation of the result also updates those.
#pragma once

#include "smelt/expr/updates.hpp"
#include "smelt/nn/init.hpp"
#include "smelt/nn/sizes.hpp"
#include "smelt/ops/normalization.hpp"
#include "smelt/ops/views.hpp"

namespace smelt::nn {

struct BatchNormOptions {
  double eps = 1e-5;
  /// The weight of each batch in the running statistics. Without it they are the average of all batches.
  std::optional<double> momentum = 0.1;
  bool affine = true;
  bool track_running_stats = true;
  /// Whether the variance that goes into the running one is divided by count - 1 or by count.
  bool unbiased = true;
  /// Normalise by the running statistics in training too, and leave them as they are.
  bool use_global_stats = false;
};

struct InstanceNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = false;
  bool track_running_stats = false;
};

namespace internal {

template <FloatElement T>
class RunningNorm : public Module {
 public:
  Parameter<T> weight;
  Parameter<T> bias;
  Buffer<T> running_mean;
  Buffer<T> running_var;
  Buffer<std::int64_t> num_batches_tracked;

 protected:
  using Wide = ops::Widened<T>;

  RunningNorm(const std::string& name, std::int64_t num_features, const BatchNormOptions& options)
      : Module(sized_module(name, {{"num_features", num_features}}, core::format(", eps={}", options.eps))),
        weight(add("weight", full_parameter_if<T>(options.affine, {num_features}, 1))),
        bias(add("bias", full_parameter_if<T>(options.affine, {num_features}, 0))),
        options_(options) {
    if (!options.track_running_stats) return;
    running_mean = add("running_mean", Buffer(zeros<T>({num_features})));
    running_var = add("running_var", Buffer(ones<T>({num_features})));
    num_batches_tracked = add("num_batches_tracked", Buffer(zeros<std::int64_t>({})));
    // Many published weights are older than the counter, and PyTorch loads them.
    Access::state(*this)->entries.back().may_be_missing = true;
  }

  const BatchNormOptions& options() const { return options_; }
  bool uses_batch_statistics() const {
    return !options_.track_running_stats || (is_training() && !options_.use_global_stats);
  }

  Lazy<T> normalize_by_running(const Lazy<T>& x) const {
    return with_affine(ops::BatchNorm{{options_.eps}}, x, running_mean, running_var);
  }

  /// `y`, whose evaluation moves the running statistics, if there are any, towards these, and counts the batch.
  Lazy<T> tracked(const Lazy<T>& y, const Lazy<Wide>& mean, const Lazy<Wide>& variance, int batches = 1) const {
    if (!options_.track_running_stats) return y;
    const Lazy<std::int64_t> count = num_batches_tracked + batches;
    const Lazy<Wide> share =
        options_.momentum ? Lazy<Wide>(expr::as_operand<Wide>(double{*options_.momentum})) : 1 / cast<Wide>(count);
    const auto moved = [&](const Buffer<T>& running, const Lazy<Wide>& statistic) {
      return smelt::assign(running, Lazy<T>(cast<T>((1 - share) * cast<Wide>(running) + share * statistic)));
    };
    return with_update(y, moved(running_mean, mean), moved(running_var, variance),
                       smelt::assign(num_batches_tracked, count));
  }

  template <bool by_sample>
  Lazy<T> normalize(const Lazy<T>& x) const {
    if (!uses_batch_statistics()) return normalize_by_running(x);
    Lazy<T> y = with_affine(std::conditional_t<by_sample, ops::InstanceNorm, ops::BatchNormTraining>{options_.eps}, x);
    if (!options_.track_running_stats) return y;
    // With a momentum of one these are the batch's own, or the old ones if it is empty.
    const auto batch = ops::train_norm<by_sample>({1, options_.eps, options_.unbiased}, x,
                                                  Lazy(cast<Wide>(running_mean)), Lazy(cast<Wide>(running_var)));
    // PyTorch's instance norms have the counter, but do not count.
    return tracked(y, batch.running_mean, batch.running_var, by_sample ? 0 : 1);
  }

  /// The rank of `x`, which must be one of these.
  int checked_rank(const Lazy<T>& x, int least, int most) const {
    const Shape shape = x.shape();
    if (shape.rank() >= least && shape.rank() <= most) return shape.rank();
    core::fail("{}: the input {} must have {} axes", Access::state(*this)->name, shape,
               least == most ? std::to_string(most) : core::format("{} or {}", least, most));
  }

  template <class Op, class... Operands>
  Lazy<T> with_affine(Op op, const Operands&... operands) const {
    if (weight.defined()) return ops::make_expr(op, operands..., weight, bias);
    return ops::make_expr(op, operands...);
  }

 private:
  BatchNormOptions options_;
};

template <FloatElement T, int dimensions>
class BatchNorm : public RunningNorm<T> {
 public:
  explicit BatchNorm(std::int64_t num_features, const BatchNormOptions& options = {})
      : RunningNorm<T>(core::format("BatchNorm{}d", dimensions), num_features, options) {}

  Lazy<T> operator()(const Lazy<T>& x) const {
    this->checked_rank(x, dimensions == 1 ? 2 : dimensions + 2, dimensions + 2);
    return this->template normalize<false>(x);
  }
};

template <FloatElement T, int dimensions>
class InstanceNorm : public RunningNorm<T> {
 public:
  explicit InstanceNorm(std::int64_t num_features, const InstanceNormOptions& options = {})
      : RunningNorm<T>(core::format("InstanceNorm{}d", dimensions), num_features,
                       {options.eps, options.momentum, options.affine, options.track_running_stats}) {}

  Lazy<T> operator()(const Lazy<T>& x) const {
    const bool has_batch = this->checked_rank(x, dimensions + 1, dimensions + 2) == dimensions + 2;
    if (has_batch) return this->template normalize<true>(x);
    return squeeze(this->template normalize<true>(unsqueeze(x, 0)), 0);
  }
};

}  // namespace internal

// Each takes (num_features, options), and x [batch, num_features, spatial...]. BatchNorm1d also takes x without its
// spatial axis, and the instance norms without the batch.
template <FloatElement T = float>
struct BatchNorm1d : internal::BatchNorm<T, 1> {
  using BatchNorm1d::BatchNorm::BatchNorm;
};
template <FloatElement T = float>
struct BatchNorm2d : internal::BatchNorm<T, 2> {
  using BatchNorm2d::BatchNorm::BatchNorm;
};
template <FloatElement T = float>
struct BatchNorm3d : internal::BatchNorm<T, 3> {
  using BatchNorm3d::BatchNorm::BatchNorm;
};
template <FloatElement T = float>
struct InstanceNorm1d : internal::InstanceNorm<T, 1> {
  using InstanceNorm1d::InstanceNorm::InstanceNorm;
};
template <FloatElement T = float>
struct InstanceNorm2d : internal::InstanceNorm<T, 2> {
  using InstanceNorm2d::InstanceNorm::InstanceNorm;
};
template <FloatElement T = float>
struct InstanceNorm3d : internal::InstanceNorm<T, 3> {
  using InstanceNorm3d::InstanceNorm::InstanceNorm;
};

BatchNorm1d(std::int64_t, BatchNormOptions = {}) -> BatchNorm1d<>;
BatchNorm2d(std::int64_t, BatchNormOptions = {}) -> BatchNorm2d<>;
BatchNorm3d(std::int64_t, BatchNormOptions = {}) -> BatchNorm3d<>;
InstanceNorm1d(std::int64_t, InstanceNormOptions = {}) -> InstanceNorm1d<>;
InstanceNorm2d(std::int64_t, InstanceNormOptions = {}) -> InstanceNorm2d<>;
InstanceNorm3d(std::int64_t, InstanceNormOptions = {}) -> InstanceNorm3d<>;

}  // namespace smelt::nn
