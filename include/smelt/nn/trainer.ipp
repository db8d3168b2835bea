#pragma once

#include <unordered_set>

#include "smelt/expr/backward.hpp"
#include "smelt/nn/trainer.hpp"
#include "smelt/ops/creation.hpp"
#include "smelt/ops/views.hpp"

namespace smelt::nn::internal {

struct Trainer::Writes {
  std::vector<Write> state;
  std::vector<Write> weights;
  std::vector<Write> counts;
};

/// Keeps a step from passing over parameters in silence.
class GuardedStep final : public expr::ErasedTree, public expr::Guard {
 public:
  /// Each parameter with the memory that the step writes.
  using Written = std::vector<std::pair<std::shared_ptr<Slot>, core::ArrayHandle>>;

  /// The parameters that are `left` are for another optimiser's step in the same evaluation.
  GuardedStep(expr::AnyTree step, Written written, core::Vector<core::ArrayHandle> left,
              std::shared_ptr<const bool> lacks_scaling)
      : step_(std::move(step)),
        written_(std::move(written)),
        left_(std::move(left)),
        lacks_scaling_(std::move(lacks_scaling)) {}

  void record_into(expr::Recording& recording) const override {
    recording.erased(*step_);
    recording.guards.push_back(this);
    for (const core::ArrayHandle& parameter : left_) {
      recording.expect_update(
          *parameter,
          "step: some parameters would not be trained, since another optimiser was given those of their type. "
          "Destroy that one, make it from parameters() too, or take both steps at once, as "
          "first.step(second.step(loss))");
    }
  }

  void check() const override {
    if (*lacks_scaling_) {
      core::fail(
          "step: it was made before enable_loss_scaling, so it would not scale its loss. Call step again, and compile "
          "again if this is a plan");
    }
    for (const auto& [slot, memory] : written_) {
      if (resolve(slot).array == memory && !slot->is_retired) continue;
      core::fail(
          "step: a parameter {} has been moved, tied or replaced since the step was made, so it would not be trained. "
          "Call step again, and compile again if this is a plan",
          memory->shape);
    }
  }

 private:
  expr::AnyTree step_;
  Written written_;
  core::Vector<core::ArrayHandle> left_;
  std::shared_ptr<const bool> lacks_scaling_;
};

template <FloatElement Real>
Lazy<Real> scalar_rate(const UpdateRule& rule, const Rate& rate) {
  const Lazy<Real> value = rate.operand != nullptr ? expr::converted<Real>(rate.operand, rate.dtype)
                                                   : expr::as_operand<Real>(rate.number.value_or(rule.lr));
  if (const Shape shape = value.shape(); shape.numel() != 1) {
    core::fail("{}: the rate must be one number, but has the shape {}", rule.name, shape);
  }
  return reshape(value, Shape{});
}

/// Adds a buffer for a parameter, in the type of its arithmetic.
inline std::shared_ptr<Slot> add_zeros_like(const Module& state, const std::string& name,
                                            const core::Array& parameter) {
  if (parameter.dtype == DType::f64) {
    state.add(name, Buffer(zeros<double>(parameter.shape, {parameter.device})));
  } else {
    state.add(name, Buffer(zeros<float>(parameter.shape, {parameter.device})));
  }
  return Access::state(state)->entries.back().slot;
}

inline bool has_entries_under(const TensorDict& saved, const std::string& prefix) {
  const auto& arrays = core::DictAccess::arrays(saved);
  const auto first = arrays.lower_bound(prefix);
  return first != arrays.end() && first->first.starts_with(prefix);
}

/// Puts the entries of `start` under `prefix` in `saved`, unless that has any there.
inline void start_anew(TensorDict& saved, const std::string& prefix, const TensorDict& start) {
  if (has_entries_under(saved, prefix)) return;
  for (const auto& [name, array] : core::DictAccess::arrays(start)) {
    core::DictAccess::arrays(saved).emplace(prefix + name, array);
  }
}

SMELT_INLINE Trainer::Trainer(UpdateRule rule, DType own, const Group& group) : rule_(std::move(rule)), own_(own) {
  if (group.items.empty()) core::fail("{}: there are no parameters of the type {}", rule_.name, own);
  ops::not_negative(rule_.name, "lr", rule_.lr);
  add(group, {});
}

SMELT_INLINE void Trainer::add(const Group& group, const ParamGroupOptions& options) {
  const double scale = ops::not_negative(rule_.name, "lr_scale", options.lr_scale);
  const double decay = ops::not_negative(rule_.name, "weight_decay", options.weight_decay.value_or(rule_.weight_decay));
  std::vector<Member> members = members_;
  for (const auto& [handle, read_as] : group.items) {
    Slot& slot = resolve(handle);
    const core::Array& array = *array_in(slot);
    for (const Member& other : members) {
      if (&slot == &resolve(other.slot)) core::fail("{}: a parameter {} is listed twice", rule_.name, array.shape);
    }
    Member& member = members.emplace_back(Member{handle, scale, decay});
    if (read_as != array.dtype) continue;
    member.claim = slot.claim.lock();
    if (member.claim == nullptr) slot.claim = member.claim = std::make_shared<const bool>();
    if (!member.is_frozen()) state_of(member);
  }
  members_ = std::move(members);
  for (const Member& member : members_) has_claims_ |= member.claim != nullptr;
}

SMELT_INLINE bool Trainer::is_left_to_another(const Member& member) const {
  return has_claims_ && member.claim == nullptr && !resolve(member.slot).claim.expired();
}

SMELT_INLINE core::Vector<std::size_t> Trainer::trained() const {
  core::Vector<std::size_t> positions;
  for (std::size_t position = 0; position < members_.size(); ++position) {
    if (!is_left_to_another(members_[position])) positions.push_back(position);
  }
  return positions;
}

SMELT_INLINE core::Vector<std::size_t> Trainer::numbered() const {
  const core::Vector<std::size_t> all = trained();
  core::Vector<std::size_t> positions;
  for (const bool is_own : {true, false}) {
    for (const std::size_t position : all) {
      if ((form_of(resolve(members_[position].slot)).dtype == own_) == is_own) positions.push_back(position);
    }
  }
  return positions;
}

SMELT_INLINE std::vector<std::shared_ptr<Slot>> Trainer::parameters() const {
  std::vector<std::shared_ptr<Slot>> slots;
  for (const std::size_t position : trained()) slots.push_back(members_[position].slot);
  return slots;
}

SMELT_INLINE std::vector<Gradient> Trainer::gradients(const expr::AnyTree& loss) const {
  const core::Vector<std::size_t> positions = trained();
  std::vector<Gradient> all(positions.size());
  core::Vector<expr::Variable> variables;
  core::Vector<Gradient*> places;
  for (std::size_t i = 0; i < positions.size(); ++i) {
    const Member& member = members_[positions[i]];
    if (member.is_frozen()) continue;
    variables.push_back({member.array(), nullptr});
    places.push_back(&all[i]);
  }
  const core::Vector<expr::AnyTree> found =
      expr::gradient_trees(scaler_ ? scaler().scaled(loss) : loss, nullptr, variables, true);
  bool has_any = false;
  for (std::size_t i = 0; i < found.size(); ++i) {
    *places[i] = {found[i], variables[i].tensor->dtype};
    if (scaler_) *places[i] = scaler_->unscaled(*places[i]);
    has_any |= found[i] != nullptr;
  }
  if (!has_any) core::fail("{}: the loss reads no parameter, other than frozen ones", rule_.name);
  return all;
}

SMELT_INLINE std::vector<expr::AnyTree> Trainer::in_own_type(const std::vector<Gradient>& gradients) const {
  std::vector<expr::AnyTree> trees;
  for (const auto& [tree, dtype] : gradients) {
    if (tree != nullptr && dtype != own_ && core::is_narrow_float(own_)) {
      core::fail("{0}: a gradient in {1} does not fit {2}, the optimiser's type: make it a {0}<float>", rule_.name,
                 dtype, own_);
    }
    trees.push_back(expr::converted(tree, dtype, own_));
  }
  return trees;
}

/// It is made when it is first needed, so a frozen parameter has none, and it follows its parameter's moves.
SMELT_INLINE const Module& Trainer::state_of(Member& member) const {
  const core::Array& parameter = *member.array();
  const TensorOptions where{parameter.device};
  if (!member.state) {
    const Module state;
    for (const std::string& name : rule_.buffers) add_zeros_like(state, name, parameter);
    if (core::is_narrow_float(parameter.dtype)) add_zeros_like(state, "master_weight", parameter);
    if (rule_.counts_steps) state.add("step", Buffer(zeros<std::int64_t>({}, where)));
    // In a profile, the update goes by the parameter's module and not by its position here.
    for (const Entry& entry : Access::state(state)->entries) entry.slot->module = member.slot->module;
    member.state = state;
  }
  member.state->to(where.device);
  return *member.state;
}

SMELT_INLINE const LossScaler& Trainer::scaler() const {
  scaler_->state().to(device());
  return *scaler_;
}

SMELT_INLINE const Accumulator& Trainer::accumulator() {
  if (!accumulator_) accumulator_.emplace(device());
  accumulator_->state().to(device());
  return *accumulator_;
}

SMELT_INLINE const core::ArrayHandle& Trainer::gradient_sum_of(Member& member) {
  const Module& kept = state_of(member);
  if (member.gradient_sum == nullptr) {
    member.gradient_sum = add_zeros_like(kept, "gradient_sum", *member.array());
    member.gradient_sum->module = member.slot->module;
    accumulator().note_new_sum();
  }
  return member.gradient_sum->array;
}

SMELT_INLINE Module Trainer::state() {
  const Module all;
  const core::Vector<std::size_t> positions = numbered();
  for (std::size_t number = 0; number < positions.size(); ++number) {
    Member& member = members_[positions[number]];
    if (!member.state && member.claim == nullptr && !member.is_frozen()) state_of(member);
    if (member.state) all.add(std::to_string(number), *member.state);
  }
  if (scaler_) all.add("loss_scaler", scaler_->state());
  if (accumulator_) all.add("accumulator", accumulator_->state());
  return all;
}

SMELT_INLINE Module Trainer::state_for(TensorDict& saved, const std::string& prefix) {
  const core::Vector<std::size_t> positions = numbered();
  const auto start_of = [&](std::size_t number) { return core::format("{}{}.", prefix, number); };
  bool has_other_types = false;
  for (std::size_t number = 0; number < positions.size(); ++number) {
    if (!has_entries_under(saved, start_of(number))) continue;
    has_other_types |= members_[positions[number]].array()->dtype != own_;
    state_of(members_[positions[number]]);
  }
  // Where an optimiser of `own_` alone saved it, the parameters of other types have taken no step.
  for (std::size_t number = 0; number < positions.size() && has_claims_ && !has_other_types; ++number) {
    const Member& member = members_[positions[number]];
    if (member.claim != nullptr || (member.is_frozen() && !member.state)) continue;
    Member untrained{member.slot};
    start_anew(saved, start_of(number), state_of(untrained).state_dict());
  }
  // Gradient sums are made when they are first needed, on either side.
  for (std::size_t number = 0; number < positions.size(); ++number) {
    Member& member = members_[positions[number]];
    if (has_entries_under(saved, start_of(number) + "gradient_sum")) {
      gradient_sum_of(member);
    } else if (member.gradient_sum != nullptr) {
      saved.set(start_of(number) + "gradient_sum", zeros<float>(member.array()->shape, {Device::cpu()}));
    }
  }
  if (accumulator_) start_anew(saved, prefix + "accumulator.", Accumulator(Device::cpu()).state().state_dict());
  if (scaler_) start_anew(saved, prefix + "loss_scaler.", scaler_->initial_state());
  return state();
}

template <FloatElement Real>
void Trainer::add_writes(Writes& writes, Member& member, const Gradient& gradient, const Lazy<Real>& rate) const {
  const core::ArrayHandle& array = member.array();
  const Lazy<Real> weight = expr::converted<Real>(expr::tree_of(array), array->dtype);
  const auto stored = [&](const Lazy<Real>& value) {
    return expr::converted(expr::erase(value), dtype_of<Real>, array->dtype);
  };
  Update<Real> update{weight,
                      ops::make_expr(GradientOf{}, expr::converted<Real>(gradient.tree, gradient.dtype), weight),
                      member.lr_scale == 1 ? rate : rate * member.lr_scale,
                      member.weight_decay,
                      state_of(member),
                      writes.state};
  const bool is_narrow = core::is_narrow_float(array->dtype);
  if (is_narrow) {
    // Steps too small for the type add up in the master copy. It gives way where something else has written the
    // parameter.
    const Lazy<Real> master = update.read("master_weight");
    update.weight = where(expr::converted<Real>(stored(master), array->dtype) == weight, master, weight);
  }
  const Lazy<Real> moved = rule_.new_weight(update);
  writes.weights.push_back({array, stored(is_narrow ? update.write("master_weight", moved) : moved)});
  if (rule_.counts_steps) {
    const Tensor<std::int64_t> count = update.state.template get_buffer<std::int64_t>("step").tensor();
    writes.counts.push_back({core::Access::array(count), expr::erase(count + 1)});
  }
}

SMELT_INLINE bool Trainer::is_stepped(const Member& member, const Gradient& gradient) const {
  if (member.slot->is_retired && !member.is_frozen()) {
    core::fail("{}: a weight's norm has been removed, so the weight would not be trained: make the optimiser again",
               rule_.name);
  }
  return gradient.tree != nullptr && !member.is_frozen();
}

SMELT_INLINE expr::AnyTree Trainer::step(const expr::AnyTree& loss, const std::vector<Gradient>& gradients,
                                         const Rate& rate) {
  const core::Vector<std::size_t> positions = trained();
  if (gradients.size() != positions.size()) {
    core::fail("{}: {} gradients for {} parameters", rule_.name, gradients.size(), positions.size());
  }
  const Lazy<float> single_rate = scalar_rate<float>(rule_, rate);
  const Lazy<double> double_rate = scalar_rate<double>(rule_, rate);
  Writes writes;
  GuardedStep::Written written;
  core::Vector<expr::AnyTree> used;
  std::unordered_set<std::uint64_t> stepped;
  for (std::size_t i = 0; i < positions.size(); ++i) {
    Member& member = members_[positions[i]];
    if (!is_stepped(member, gradients[i])) continue;
    // Two may have been tied since they were added.
    if (!stepped.insert(reinterpret_cast<std::uintptr_t>(&resolve(member.slot))).second) continue;
    written.emplace_back(member.slot, member.array());
    used.push_back(gradients[i].tree);
    if (member.array()->dtype == DType::f64) {
      add_writes(writes, member, gradients[i], double_rate);
    } else {
      add_writes(writes, member, gradients[i], single_rate);
    }
  }
  std::vector<Write> all = std::move(writes.state);
  for (const std::vector<Write>* list : {&writes.weights, &writes.counts})
    all.insert(all.end(), list->begin(), list->end());
  if (scaler_) scaler().guard(all, used);
  core::Vector<core::ArrayHandle> left;
  for (const Member& member : members_) {
    if (is_left_to_another(member) && !member.is_frozen()) left.push_back(member.array());
  }
  return expr::ErasedTree::share(
      new GuardedStep(with_writes(loss, all), std::move(written), std::move(left), steps_lack_scaling_));
}

SMELT_INLINE void Trainer::enable_loss_scaling(const LossScalingOptions& options) {
  if (scaler_) core::fail("{}: loss scaling is already enabled", rule_.name);
  scaler_.emplace(options, device());
  *std::exchange(steps_lack_scaling_, std::make_shared<bool>(false)) = true;
}

SMELT_INLINE expr::AnyTree Trainer::accumulate(const expr::AnyTree& loss, const Lazy<double>& weight) {
  const core::Vector<std::size_t> positions = trained();
  const std::vector<Gradient> all = gradients(loss);
  std::vector<Accumulator::Share> shares;
  GuardedStep::Written written;
  for (std::size_t i = 0; i < positions.size(); ++i) {
    Member& member = members_[positions[i]];
    if (!is_stepped(member, all[i])) continue;
    written.emplace_back(member.slot, member.array());
    shares.push_back({gradient_sum_of(member), all[i]});
  }
  return expr::ErasedTree::share(
      new GuardedStep(accumulator().add(loss, weight, shares), std::move(written), {}, steps_lack_scaling_));
}

SMELT_INLINE Accumulator::Means Trainer::take_accumulated() {
  if (!accumulator_)
    core::fail("{}: no gradient has been accumulated: call accumulate before take_accumulated", rule_.name);
  std::vector<core::ArrayHandle> sums;
  for (const std::size_t position : trained()) {
    Member& member = members_[position];
    sums.push_back(member.gradient_sum != nullptr ? gradient_sum_of(member) : nullptr);
  }
  return accumulator().take(sums);
}

}  // namespace smelt::nn::internal
