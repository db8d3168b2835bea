#pragma once

#include "smelt/autodiff/gradients.hpp"
#include "smelt/autodiff/transposition.hpp"
#include "smelt/expr/backward.hpp"

namespace smelt::expr {

/// A tensor that holds elements of a variable, as a view of it does.
struct Alias {
  int variable = 0;
  graph::Indices indices = {};  // where each of its elements is in the variable,
  graph::Mask mask = {};        // if it is there

  /// Empty if the two share no element, or the axes of `variable` do not nest, so that a place in it is not unique.
  static std::optional<Alias> between(const core::Array& tensor, const core::Array& variable) {
    if (tensor.owner != variable.owner || tensor.dtype != variable.dtype || tensor.device != variable.device ||
        tensor.data == nullptr || variable.data == nullptr) {
      return std::nullopt;
    }
    const std::int64_t distance = tensor.data - variable.data;
    const core::Footprint own = footprint(tensor);
    const core::Footprint other = footprint(variable);
    if (distance + own.end <= other.begin || distance + own.begin >= other.end) return std::nullopt;

    graph::Index offset = (distance - other.begin) / size_of(tensor.dtype);
    for (const graph::Variable axis : graph::axes_of(tensor.shape)) offset = offset + axis * tensor.strides[axis.id];
    graph::Variables axes = graph::axes_of(variable.shape);
    core::erase_if(axes, [](graph::Variable axis) { return axis.extent == 1; });
    core::sort_by(axes, [&](graph::Variable axis) { return -std::abs(variable.strides[axis.id]); });
    Alias alias{.indices = graph::Indices(variable.shape.rank())};
    std::int64_t room = INT64_MAX;
    for (const auto [id, extent] : axes) {
      const std::int64_t step = std::abs(variable.strides[id]);
      if (step == 0 || step * (extent - 1) >= room) return std::nullopt;
      alias.indices[id] = variable.strides[id] > 0 ? offset / step : extent - 1 - offset / step;
      alias.mask.require_within(alias.indices[id], extent);
      offset = offset % step;
      room = step;
    }
    if (alias.mask.require_within(offset, 1).never()) return std::nullopt;
    return alias;
  }
};

/// Its operands are the output, the variables, their aliases, and the cotangent if there is one.
struct Sweep {
  bool has_cotangent = false;
  core::Vector<Alias> aliases;

  graph::Value lower(std::span<const graph::Value> operands) const {
    const graph::Value y = operands.front();
    const graph::Value cotangent = has_cotangent ? operands.back() : seed_for(y);
    if (cotangent.shape() != y.shape()) {
      core::fail("vjp: the cotangent {} must have the shape of the result {}", cotangent.shape(), y.shape());
    }
    const graph::Values variables(operands.begin() + 1, operands.end() - (has_cotangent ? 1 : 0));
    graph::require_whole_tensor(y);
    for (const graph::Value variable : variables) graph::require_whole_tensor(variable);
    // Otherwise only shapes are wanted.
    if (!y.graph().is_differentiated()) return y;

    graph::Values gradients = autodiff::gradients({y}, {cotangent}, variables);
    const std::size_t count = variables.size() - aliases.size();
    const graph::Values direct = gradients;
    for (std::size_t i = 0; i < aliases.size(); ++i) {
      const auto& [variable, indices, mask] = aliases[i];
      graph::Value& total = gradients[variable];
      total = total + autodiff::transpose_read(direct[count + i], total.shape(), indices, mask);
    }
    graph::Node bundle{.primitive = graph::Primitive::bundle};
    for (std::size_t i = 0; i < count; ++i) bundle.operands.push_back(gradients[i].id());
    return {y.graph(), y.graph().add(std::move(bundle))};
  }

  static graph::Value seed_for(graph::Value loss) {
    if (loss.shape().numel() == 1) return broadcast_to(loss.literal(1), loss.shape());
    core::fail("grad: the loss {} must have one element; reduce it, or use vjp", loss.shape());
  }
};

inline void record_variable(Recording& recording, const Variable& variable) {
  if (variable.tensor != nullptr) return recording.tensor(variable.tensor);
  recording.watched(*variable.tree);
  recording.option(1);
}

class SweepTree final : public ErasedTree {
 public:
  SweepTree(AnyTree output, AnyTree cotangent, core::Vector<Variable> variables, core::Vector<Alias> aliases)
      : output_(std::move(output)),
        cotangent_(std::move(cotangent)),
        variables_(std::move(variables)),
        sweep_{cotangent_ != nullptr, std::move(aliases)} {}

  void record_into(Recording& recording) const override {
    static constexpr Operation operation{"grad", lower_op<Sweep, 0>};
    const int before = recording.depth();
    ++recording.gradients_taken;
    recording.erased(*output_);
    for (const Variable& variable : variables_) record_variable(recording, variable);
    if (sweep_.has_cotangent) recording.erased(*cotangent_);
    recording.apply(operation, &sweep_, recording.depth() - before);
    record_option(recording, sweep_);
  }

 private:
  AnyTree output_;
  AnyTree cotangent_;
  core::Vector<Variable> variables_;  // and then the aliases' tensors
  Sweep sweep_;
};

class GradientTree final : public ErasedTree {
 public:
  GradientTree(AnyTree sweep, Variable variable, int position)
      : sweep_(std::move(sweep)), variable_(std::move(variable)), position_(position) {}

  void record_into(Recording& recording) const override {
    recording.erased(*sweep_);
    record_variable(recording, variable_);
    recording.apply(operation_of<GradientTree, 0, 1>, this, 2);
    recording.option(position_);
  }

  graph::Value lower(graph::Value sweep, graph::Value variable) const {
    graph::Graph& graph = sweep.graph();
    return graph.is_differentiated() ? graph::Value(graph, graph[sweep.id()].operands[position_]) : variable;
  }

 private:
  AnyTree sweep_;
  Variable variable_;
  int position_;
};

/// A recording's tensors by the owner of their memory, so that a variable need not be held against them all.
class TensorsByOwner {
 public:
  explicit TensorsByOwner(const Recording& recording) {
    for (int number = 0; number < std::ssize(recording.tensors); ++number) {
      sharing_with(*recording.tensors[number]).push_back(number);
    }
  }

  core::Vector<int>& sharing_with(const core::Array& tensor) {
    const int owner = owners_.number_of(reinterpret_cast<std::uintptr_t>(tensor.owner.get()) + 1);
    return owner < std::ssize(tensors_) ? tensors_[owner] : tensors_.emplace_back();
  }

 private:
  Numbering owners_;
  core::Vector<core::Vector<int>> tensors_;
};

SMELT_INLINE core::Vector<AnyTree> gradient_trees(const AnyTree& output, const AnyTree& cotangent,
                                                  const core::Vector<Variable>& variables, bool allow_unused) {
  Recording read;
  read.erased(*output);
  read.finish();
  TensorsByOwner read_tensors(read);

  core::Vector<Variable> operands = variables;
  core::Vector<Alias> aliases;
  core::Vector<int> is_read;
  for (const auto& [tensor, tree] : variables) {
    const int position = static_cast<int>(is_read.size());
    is_read.push_back(tensor == nullptr && read.reaches(*tree) ? 1 : 0);
    for (const int number : tensor != nullptr ? read_tensors.sharing_with(*tensor) : core::Vector<int>()) {
      const core::ArrayHandle& other = *read.handles[number];
      if (other != tensor) {
        const auto alias = Alias::between(*other, *tensor);
        if (!alias) continue;
        aliases.emplace_back(*alias).variable = position;
        operands.push_back({other, nullptr});
      }
      is_read.back() = 1;
    }
    if (is_read.back() != 0 || allow_unused) continue;
    core::fail("{}: variable {} is not read by the expression; a tensor that was evaluated keeps no history",
               cotangent == nullptr ? "grad" : "vjp", position);
  }

  const AnyTree sweep = ErasedTree::share(new SweepTree(output, cotangent, std::move(operands), std::move(aliases)));
  core::Vector<AnyTree> gradients(variables.size());
  for (int position = 0; position < std::ssize(variables); ++position) {
    if (is_read[position] != 0)
      gradients[position] = ErasedTree::share(new GradientTree(sweep, variables[position], position));
  }
  return gradients;
}

}  // namespace smelt::expr
