#pragma once

#include "smelt/nn/trainer.hpp"

namespace smelt::nn {

namespace internal {
class Optimizers;
}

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
    std::vector<Lazy<T>> all;
    for (const expr::AnyTree& tree : trainer_->gradients_in_own_type(expr::erase(loss))) {
      all.push_back(expr::Walker::make_lazy<Lazy<T>>(tree));
    }
    return all;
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

  /// Named by the parameter's number and as in PyTorch, such as "0.exp_avg". It shares the optimiser's memory.
  TensorDict state_dict() const { return trainer_->state().state_dict(); }
  /// Copies into the existing memory, so plans see the new values. A mismatch throws, and changes nothing.
  void load_state_dict(TensorDict tensors) const { trainer_->state_for(tensors, "").load_state_dict(tensors); }

 protected:
  Optimizer(const internal::Group& group, internal::UpdateRule rule)
      : trainer_(std::make_shared<internal::Trainer>(std::move(rule), dtype_of<T>, group)) {}

 private:
  friend internal::Optimizers;

  std::shared_ptr<internal::Trainer> trainer_;
};

}  // namespace smelt::nn
