#pragma once

#include "smelt/nn/trainer.hpp"

namespace smelt::nn {

namespace internal {
class Optimizers;
}

/// The weighted means over the micro-batches that an optimiser has accumulated.
template <FloatElement T>
struct Accumulated {
  Lazy<T> loss;
  /// One for each of `parameters()`. It is undefined for a parameter that no micro-batch's loss has ever read.
  std::vector<Lazy<T>> gradients;
};

/// Any of the optimisers. It is a shared handle, so its copies are the same optimiser.
///
/// It trains parameters of any float types, each in its own. `T` is the type in which it lists them and their
/// gradients.
template <FloatElement T = float>
class Optimizer {
 public:
  void add_param_group(const internal::Group& group, const ParamGroupOptions& options = {}) const {
    trainer_->add(group, options);
  }

  /// Those of all groups, in the order in which they were given.
  std::vector<Parameter<T>> parameters() const {
    std::vector<Parameter<T>> all;
    for (const auto& slot : trainer_->parameters()) internal::Access::slot(all.emplace_back()) = slot;
    return all;
  }

  /// One for each of `parameters()`. It is undefined for a parameter that is frozen, or that the loss does not read.
  template <FloatOperand Loss>
  std::vector<Lazy<T>> gradients(const Loss& loss) const {
    return in_own_type(trainer_->gradients(expr::erase(loss)));
  }

  /// The loss. Each evaluation or plan run that includes it also takes a step, after it has read everything.
  template <FloatOperand Loss>
  [[nodiscard]] Lazy<typename Loss::value_type> step(const Loss& loss, const internal::Rate& rate = {}) const {
    const expr::AnyTree value = expr::erase(loss);
    return expr::Walker::make_lazy<Lazy<typename Loss::value_type>>(
        trainer_->step(value, trainer_->gradients(value), rate));
  }

  /// The same with gradients of your own, one for each of `parameters()`. An undefined one skips its parameter.
  template <Operand Loss>
  [[nodiscard]] Lazy<typename Loss::value_type> step(const Loss& loss, const std::vector<Lazy<T>>& gradients,
                                                     const internal::Rate& rate = {}) const {
    std::vector<internal::Gradient> erased;
    erased.reserve(gradients.size());
    for (const Lazy<T>& gradient : gradients) {
      erased.push_back({gradient.defined() ? expr::erase(gradient) : expr::AnyTree(), dtype_of<T>});
    }
    return expr::Walker::make_lazy<Lazy<typename Loss::value_type>>(trainer_->step(expr::erase(loss), erased, rate));
  }

  template <Operand Loss>
  [[nodiscard]] auto step(const Loss& loss, std::initializer_list<Lazy<T>> gradients,
                          const internal::Rate& rate = {}) const {
    return step(loss, std::vector(gradients), rate);
  }

  /// For the gradients and steps that are made from now on, multiplies the loss by a scale that adapts, so that small
  /// gradients survive f16. Gradients are divided by it again, and a step with any that is not finite is skipped.
  void enable_loss_scaling(const LossScalingOptions& options = {}) const { trainer_->enable_loss_scaling(options); }
  /// The present scale, or 1. It waits for the device.
  double loss_scale() const { return trainer_->loss_scale(); }

  /// The loss. Each evaluation or plan run that includes it also adds its gradients, times `weight`, to sums that are
  /// kept in at least f32. The weight is a number, or an operand of one element such as a count of tokens.
  template <FloatOperand Loss, expr::OperandOrNumber Weight = double>
  [[nodiscard]] Lazy<typename Loss::value_type> accumulate(const Loss& loss, Weight weight = 1) const {
    if constexpr (!Operand<Weight>) ops::not_negative("accumulate", "the weight", static_cast<double>(weight));
    return expr::Walker::make_lazy<Lazy<typename Loss::value_type>>(
        trainer_->accumulate(expr::erase(loss), cast<double>(expr::as_operand<double>(std::move(weight)))));
  }

  /// What to give to `step`. Each evaluation or plan run that includes any of it empties the sums.
  [[nodiscard]] Accumulated<T> take_accumulated() const {
    const internal::Accumulator::Means means = trainer_->take_accumulated();
    return {expr::converted<T>(means.loss, DType::f64), in_own_type(means.gradients)};
  }

  /// Named by the parameter's number and as in PyTorch, such as "0.exp_avg". It shares the optimiser's memory.
  TensorDict state_dict() const { return trainer_->state().state_dict(); }
  /// Copies into the existing memory, so plans see the new values. A mismatch throws, and changes nothing.
  void load_state_dict(TensorDict tensors) const { trainer_->state_for(tensors, "").load_state_dict(tensors); }

 protected:
  Optimizer(const internal::Group& group, internal::UpdateRule rule)
      : trainer_(std::make_shared<internal::Trainer>(std::move(rule), dtype_of<T>, group)) {}

 private:
  friend internal::Optimizers;

  std::vector<Lazy<T>> in_own_type(const std::vector<internal::Gradient>& erased) const {
    std::vector<Lazy<T>> all;
    for (const expr::AnyTree& tree : trainer_->in_own_type(erased))
      all.push_back(expr::Walker::make_lazy<Lazy<T>>(tree));
    return all;
  }

  std::shared_ptr<internal::Trainer> trainer_;
};

}  // namespace smelt::nn
