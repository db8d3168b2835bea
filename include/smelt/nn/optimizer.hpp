#pragma once

#include "smelt/expr/grad.hpp"
#include "smelt/expr/updates.hpp"
#include "smelt/nn/update_rule.hpp"
#include "smelt/ops/creation.hpp"
#include "smelt/ops/views.hpp"

namespace smelt::nn {

struct ParamGroupOptions {
  /// The group's learning rate over the optimiser's.
  double lr_scale = 1;
  /// Without it, the optimiser's.
  std::optional<double> weight_decay = std::nullopt;
};

namespace internal {

class Optimizers;

/// A number, an operand such as a plan's argument, or nothing, for the rate in the optimiser's options.
template <FloatElement Real>
struct Rate {
  Rate() = default;
  Rate(double number) : value(expr::as_operand<Real>(ops::not_negative("step", "the rate", number))) {}
  Rate(FloatOperand auto operand) : value(cast<Real>(std::move(operand))) {}

  Lazy<Real> value;
};

}  // namespace internal

/// Any of the optimisers. It is a shared handle, so its copies are the same optimiser.
template <FloatElement T = float>
class Optimizer {
  using Real = ops::Widened<T>;

 public:
  void add_param_group(const std::vector<Parameter<T>>& group, const ParamGroupOptions& options = {}) const {
    const char* const name = shared_->rule.name;
    const double scale = ops::not_negative(name, "lr_scale", options.lr_scale);
    const double decay =
        ops::not_negative(name, "weight_decay", options.weight_decay.value_or(shared_->rule.weight_decay));
    std::vector<Member> members = shared_->members;
    for (const Parameter<T>& parameter : group) {
      const Shape shape = parameter.tensor().shape();
      for (const Member& other : members) {
        if (parameter.is(other.parameter)) core::fail("{}: a parameter {} is listed twice", name, shape);
      }
      members.push_back({parameter, scale, decay});
    }
    shared_->members = std::move(members);
    for (std::size_t position = 0; position < size(); ++position) {
      if (shared_->members[position].parameter.requires_grad()) state_of(position);
    }
  }

  /// Those of all groups, in the order in which they were given.
  std::vector<Parameter<T>> parameters() const {
    std::vector<Parameter<T>> all;
    all.reserve(size());
    for (const Member& member : shared_->members) all.push_back(member.parameter);
    return all;
  }

  /// One for each of `parameters()`. It is undefined for a parameter that is frozen, or that the loss does not read.
  template <FloatOperand Loss>
  std::vector<Lazy<T>> gradients(const Loss& loss) const {
    std::vector<Lazy<T>> all(size());
    std::vector<Tensor<T>> variables;
    std::vector<Lazy<T>*> places;
    for (std::size_t position = 0; position < size(); ++position) {
      const Parameter<T>& parameter = shared_->members[position].parameter;
      if (!parameter.requires_grad()) continue;
      variables.push_back(parameter.tensor());
      places.push_back(&all[position]);
    }
    const std::vector<Lazy<T>> found = grad(loss, variables, {.allow_unused = true});
    bool has_any = false;
    for (std::size_t i = 0; i < found.size(); ++i) has_any |= (*places[i] = found[i]).defined();
    if (!has_any) core::fail("{}: the loss reads no parameter, other than frozen ones", shared_->rule.name);
    return all;
  }

  /// The loss. Each evaluation or plan run that includes it also takes a step, after it has read everything.
  template <FloatOperand Loss>
  [[nodiscard]] Lazy<typename Loss::value_type> step(const Loss& loss, const internal::Rate<Real>& rate = {}) const {
    const Lazy<typename Loss::value_type>& value = loss;
    return step(value, gradients(value), rate);
  }

  /// The same with gradients of your own, one for each of `parameters()`. An undefined one skips its parameter.
  template <Operand Loss>
  [[nodiscard]] Lazy<typename Loss::value_type> step(const Loss& loss, const std::vector<Lazy<T>>& gradients,
                                                     const internal::Rate<Real>& rate = {}) const {
    const Writes writes = writes_for(gradients, rate.value.defined() ? rate : shared_->rule.lr);
    return with_update(loss, writes.state, writes.weights, writes.counts);
  }

  template <Operand Loss>
  [[nodiscard]] auto step(const Loss& loss, std::initializer_list<Lazy<T>> gradients,
                          const internal::Rate<Real>& rate = {}) const {
    return step(loss, std::vector(gradients), rate);
  }

  /// Named by the parameter's position and as in PyTorch, such as "0.exp_avg". It shares the optimiser's memory.
  TensorDict state_dict() const { return shared_->state.state_dict(); }
  /// Copies into the existing memory, so plans see the new values. A mismatch throws, and changes nothing.
  void load_state_dict(const TensorDict& tensors) const { state_for(tensors, "").load_state_dict(tensors); }

 protected:
  Optimizer(const std::vector<Parameter<T>>& group, internal::UpdateRule<Real> rule)
      : shared_(std::make_shared<Shared>(Shared{std::move(rule)})) {
    if (group.empty()) core::fail("{}: there are no parameters of the type {}", shared_->rule.name, dtype_of<T>);
    ops::not_negative(shared_->rule.name, "lr", shared_->rule.lr);
    if (is_narrow) shared_->rule.buffers.emplace_back("master_weight");
    add_param_group(group);
  }

 private:
  friend internal::Optimizers;

  static constexpr bool is_narrow = !std::is_same_v<T, Real>;

  struct Member {
    Parameter<T> parameter;
    double lr_scale = 1;
    double weight_decay = 0;
    std::optional<Module> state = std::nullopt;
  };

  struct Shared {
    internal::UpdateRule<Real> rule;
    std::vector<Member> members = {};
    Module state = {};
  };

  struct Writes {
    internal::Assignments<Real> state;
    internal::Assignments<T> weights;
    internal::Assignments<std::int64_t> counts;
  };

  std::size_t size() const { return shared_->members.size(); }

  /// It is made when it is first needed, so a frozen parameter has none, and it follows its parameter's moves.
  const Module& state_of(std::size_t position) const {
    Member& member = shared_->members[position];
    const TensorOptions where{member.parameter.device()};
    if (!member.state) {
      const Module state;
      for (const std::string& name : shared_->rule.buffers) {
        state.add(name, Buffer(zeros<Real>(member.parameter.shape(), where)));
      }
      if (shared_->rule.counts_steps) state.add("step", Buffer(zeros<std::int64_t>({}, where)));
      // In a profile, the update goes by the parameter's module and not by this position.
      for (const internal::Entry& entry : internal::Access::state(state)->entries) {
        entry.slot->module = internal::Access::slot(member.parameter)->module;
      }
      member.state = shared_->state.add(std::to_string(position), state);
    }
    member.state->to(where.device);
    return *member.state;
  }

  /// All the state, with that of the frozen parameters that have some under `prefix` in `saved`.
  const Module& state_for(const TensorDict& saved, const std::string& prefix) const {
    const std::vector<std::string>& buffers = shared_->rule.buffers;
    const std::string name = buffers.empty() ? "step" : buffers[0];
    for (std::size_t position = 0; position < size(); ++position) {
      if (saved.contains(core::format("{}{}.{}", prefix, position, name))) state_of(position);
    }
    return shared_->state;
  }

  Writes writes_for(const std::vector<Lazy<T>>& gradients, const internal::Rate<Real>& rate) const {
    const char* const name = shared_->rule.name;
    if (gradients.size() != size()) core::fail("{}: {} gradients for {} parameters", name, gradients.size(), size());
    if (const Shape shape = rate.value.shape(); shape.numel() != 1) {
      core::fail("{}: the rate must be one number, but has the shape {}", name, shape);
    }
    const Lazy<Real> scalar_rate = reshape(rate.value, Shape{});
    Writes writes;
    for (std::size_t position = 0; position < size(); ++position) {
      if (!gradients[position].defined() || !shared_->members[position].parameter.requires_grad()) continue;
      add_writes(writes, position, gradients[position], scalar_rate);
    }
    return writes;
  }

  void add_writes(Writes& writes, std::size_t position, const Lazy<T>& gradient, const Lazy<Real>& rate) const {
    const Member& member = shared_->members[position];
    const Tensor<T> weight = member.parameter.tensor();
    internal::Update<Real> update{cast<Real>(weight),
                                  ops::make_expr(internal::GradientOf<Real>{}, gradient, weight),
                                  member.lr_scale == 1 ? rate : rate * member.lr_scale,
                                  member.weight_decay,
                                  state_of(position),
                                  writes.state};
    if constexpr (is_narrow) {
      // Steps too small for T add up in the master copy. It gives way where something else has written the parameter.
      const Lazy<Real> master = update.read("master_weight");
      update.weight = where(cast<T>(master) == weight, master, update.weight);
    }
    const Lazy<Real> moved = shared_->rule.new_weight(update);
    writes.weights.push_back({weight, cast<T>(is_narrow ? update.write("master_weight", moved) : moved)});
    if (shared_->rule.counts_steps) {
      const Tensor<std::int64_t> count = update.state.template get_buffer<std::int64_t>("step").tensor();
      writes.counts.push_back({count, count + 1});
    }
  }

  std::shared_ptr<Shared> shared_;
};

}  // namespace smelt::nn
