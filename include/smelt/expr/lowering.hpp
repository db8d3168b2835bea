// The two halves of what the runtime takes, made from a finished recording.
#pragma once

#include "smelt/core/small_array.hpp"
#include "smelt/expr/recording.hpp"
#include "smelt/graph/graph.hpp"
#include "smelt/runtime/runtime.hpp"

namespace smelt::expr {

/// The tensors and numbers of one run. They start as the recording's own. Its updates follow the results.
class Call {
 public:
  Call(const Recording& recording, std::span<const core::ArrayHandle> results)
      : inputs(recording.tensors.size()),
        outputs(results.size() + recording.updated.size()),
        scalars(recording.scalars.size()) {
    for (std::size_t i = 0; i < recording.tensors.size(); ++i) inputs[i] = recording.tensors[i];
    for (std::size_t i = 0; i < recording.scalars.size(); ++i) scalars[i] = recording.scalars[i]->number;
    for (std::size_t i = 0; i < results.size(); ++i) outputs[i] = results[i].get();
    for (std::size_t i = 0; i < recording.updated.size(); ++i)
      outputs[results.size() + i] = inputs[recording.updated[i]];
  }

  runtime::Arguments arguments() { return {inputs.span(), outputs.span(), scalars.span()}; }

  core::SmallArray<const core::Array*> inputs;
  core::SmallArray<const core::Array*> outputs;
  core::SmallArray<core::Number> scalars;
};

/// The graph of a recording, with each root broadcast to its destination.
class Lowering {
 public:
  Lowering(const Recording& recording, std::span<const core::Array* const> destinations) : allows_(recording.allows) {
    const core::Vector<graph::Value> roots = recording.lower(graph_);
    graph_.set_current_operator("assign");
    for (std::size_t i = 0; i < roots.size(); ++i) {
      outputs_.push_back((destinations[i] != nullptr ? broadcast_to(roots[i], destinations[i]->shape) : roots[i]).id());
    }
  }

  runtime::Computation computation() const { return {graph_, outputs_, allows_}; }

  /// The type and shape of each output.
  core::Vector<core::Array> forms() const {
    core::Vector<core::Array> all(outputs_.size());
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      all[i].dtype = graph_[outputs_[i]].dtype;
      all[i].shape = graph_[outputs_[i]].shape;
    }
    return all;
  }

  /// The positions of the i64 numbers on which a result depends. Outside training a dropout has a seed, but does not
  /// read it.
  core::Vector<int> possible_seeds() const {
    core::Vector<int> positions;
    graph::walk_back(graph_, outputs_, [&](graph::NodeId id) {
      const graph::Node& node = graph_[id];
      if (node.primitive == graph::Primitive::scalar && node.dtype == DType::i64) positions.push_back(node.argument);
      return true;
    });
    return positions;
  }

 private:
  graph::Graph graph_;
  core::Vector<int> outputs_;
  core::Shortcuts allows_;
};

/// Whether any of the numbers at those positions is a default seed.
inline bool draws(const Recording& recording, std::span<const int> possible_seeds) {
  for (const int position : possible_seeds) {
    if (recording.scalars[position]->is_drawn) return true;
  }
  return false;
}

[[noreturn]] inline void reject_placeholder() {
  core::fail(
      "an argument of a function given to compile has no value until the plan runs, so it cannot be evaluated, "
      "nor used by another plan");
}

inline void require_values(std::span<const core::Array* const> tensors) {
  for (const core::Array* tensor : tensors) {
    if (tensor->data == nullptr && tensor->shape.numel() > 0) reject_placeholder();
  }
}

}  // namespace smelt::expr
