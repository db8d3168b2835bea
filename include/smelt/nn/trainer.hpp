// An optimiser without its static type: parameters of any float types, their state, and the step that writes them.
#pragma once

#include "smelt/nn/accumulator.hpp"
#include "smelt/nn/loss_scaler.hpp"

namespace smelt::nn {

struct ParamGroupOptions {
  /// The group's learning rate over the optimiser's.
  double lr_scale = 1;
  /// Without it, the optimiser's.
  std::optional<double> weight_decay = std::nullopt;
};

namespace internal {

/// Parameters of any types, in braces or in a vector.
struct Group {
  struct Item {
    template <FloatElement T>
    Item(const Parameter<T>& parameter) : slot(Access::slot(parameter)), read_as(dtype_of<T>) {}

    std::shared_ptr<Slot> slot;
    DType read_as;
  };

  Group(std::initializer_list<Item> list) : items(list) {}
  template <FloatElement T>
  Group(const std::vector<Parameter<T>>& list) : items(list.begin(), list.end()) {}

  std::vector<Item> items;
};

/// A number, an operand such as a plan's argument, or nothing, for the rate in the optimiser's options.
struct Rate {
  Rate() = default;
  Rate(double given) : number(ops::not_negative("step", "the rate", given)) {}
  template <FloatOperand E>
  Rate(const E& given) : operand(expr::erase(given)), dtype(dtype_of<typename E::value_type>) {}

  std::optional<double> number;
  expr::AnyTree operand;
  DType dtype = DType::f32;
};

class Trainer {
 public:
  /// The state of the parameters of the type `own` is numbered first.
  Trainer(UpdateRule rule, DType own, const Group& group);

  void add(const Group& group, const ParamGroupOptions& options);
  std::vector<std::shared_ptr<Slot>> parameters() const;

  /// Each has its parameter's type, or under loss scaling at least f32.
  std::vector<Gradient> gradients(const expr::AnyTree& loss) const;
  /// Throws if `own` would lose much of one.
  std::vector<expr::AnyTree> in_own_type(const std::vector<Gradient>& gradients) const;
  expr::AnyTree step(const expr::AnyTree& loss, const std::vector<Gradient>& gradients, const Rate& rate);

  void enable_loss_scaling(const LossScalingOptions& options);
  double loss_scale() const { return scaler_ ? scaler_->scale().tensor().item() : 1; }

  expr::AnyTree accumulate(const expr::AnyTree& loss, const Lazy<double>& weight);
  Accumulator::Means take_accumulated();

  /// A module whose state dict is the optimiser's.
  Module state();
  /// The same, to load what is under `prefix` in `saved`, to which it adds the state that is to start anew.
  Module state_for(TensorDict& saved, const std::string& prefix);

 private:
  struct Member {
    const core::ArrayHandle& array() const { return array_in(resolve(slot)); }
    bool is_frozen() const { return !resolve(slot).requires_grad; }

    std::shared_ptr<Slot> slot;
    double lr_scale = 1;
    double weight_decay = 0;
    std::shared_ptr<const void> claim = nullptr;  // on the slot, if the parameter was given in its own type
    std::optional<Module> state = std::nullopt;
    std::shared_ptr<Slot> gradient_sum = nullptr;  // in the state, once a gradient has been accumulated
  };

  struct Writes;

  /// Whether it came in another type, as from `Module::parameters()`, while another optimiser has it in its own.
  bool is_left_to_another(const Member& member) const;
  /// The positions of the other members.
  core::Vector<std::size_t> trained() const;
  /// The same in the order in which their state is numbered.
  core::Vector<std::size_t> numbered() const;
  /// Whether a step changes it. Throws if it should, but cannot.
  bool is_stepped(const Member& member, const Gradient& gradient) const;
  Device device() const { return form_of(resolve(members_[0].slot)).device; }
  const Module& state_of(Member& member) const;
  /// These follow the parameters' moves too.
  const LossScaler& scaler() const;
  const Accumulator& accumulator();
  const core::ArrayHandle& gradient_sum_of(Member& member);
  template <FloatElement Real>
  void add_writes(Writes& writes, Member& member, const Gradient& gradient, const Lazy<Real>& rate) const;

  UpdateRule rule_;
  DType own_;
  std::vector<Member> members_;
  bool has_claims_ = false;
  std::optional<LossScaler> scaler_;
  std::shared_ptr<bool> steps_lack_scaling_ = std::make_shared<bool>(false);  // shared with the steps made so far
  std::optional<Accumulator> accumulator_;
};

}  // namespace internal
}  // namespace smelt::nn

#ifndef SMELT_COMPILED
#include "smelt/nn/trainer.ipp"
#endif
