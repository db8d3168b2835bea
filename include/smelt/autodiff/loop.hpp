// The gradient of a loop is a loop that takes its steps the other way. Each starts from what the forward step had
// carried in, computes the body again and differentiates it. So only the carried values are kept for each step.
#pragma once

#include "smelt/autodiff/gradients.hpp"
#include "smelt/autodiff/transposition.hpp"
#include "smelt/graph/custom_gradient.hpp"
#include "smelt/graph/loop.hpp"
#include "smelt/graph/rewrite.hpp"

namespace smelt::autodiff {

class LoopRule {
 public:
  /// `results` has the cotangents of the loop's results, in order.
  LoopRule(Cotangents& cotangents, NodeId id, const core::Vector<std::optional<Value>>& results)
      : cotangents_(cotangents),
        id_(id),
        node_(cotangents.graph()[id]),
        loop_(*node_.loop),
        results_(results),
        backward_(cotangents.graph(), loop_.steps, !loop_.is_reversed),
        body_(backward_.step().graph()) {}

  void propagate() {
    copy_body();
    Values outputs;
    Values seeds;
    Values variables;
    core::Vector<int> wanted;
    for (int index = 0; index < operand_count(); ++index) {
      const auto& [role, input, next, axis, start] = loop_.operands[index];
      const Value outside = cotangents_.operand(node_, index);
      if (role == Role::carried ? !core::is_float(outside.dtype()) : !cotangents_.wants(outside)) continue;
      wanted.push_back(index);
      variables.push_back(copy_of(input));
      if (role != Role::carried) continue;
      outputs.push_back(copy_of(next));
      seeds.push_back(backward_.carry(results_[index].value_or(zeros_like(outside))));
    }
    for (int stack = 0; stack < std::ssize(loop_.stacked); ++stack) {
      const std::optional<Value>& cotangent = results_[operand_count() + stack];
      if (!cotangent) continue;
      outputs.push_back(copy_of(loop_.stacked[stack]));
      seeds.push_back(backward_.element(*cotangent));
    }
    hand_out(wanted, gradients(outputs, seeds, variables));
  }

 private:
  using Role = graph::Loop::Role;

  int operand_count() const { return static_cast<int>(node_.operands.size()); }
  Value copy_of(NodeId id) const { return {body_, copies_[id]}; }

  /// What was carried into each step. A loop stacks these last.
  Value history_of(int index) const {
    int stack = static_cast<int>(loop_.stacked.size()) - 1;
    while (loop_.stacked[stack] != loop_.operands[index].input) --stack;
    const Value initial = cotangents_.operand(node_, index);
    std::vector<std::int64_t> extents = initial.shape().extents();
    extents.insert(extents.begin(), loop_.steps);
    return {initial.graph(), initial.graph().add({.primitive = Primitive::loop_result,
                                                  .dtype = initial.dtype(),
                                                  .shape = extents,
                                                  .operands = {id_},
                                                  .result = operand_count() + stack})};
  }

  /// Where the slices of an operand lie in it, for variable `axis` to run over them all.
  Indices slices_of(int index, std::int64_t length) const {
    const graph::Loop::Operand& operand = loop_.operands[index];
    Indices indices = own_axes(cotangents_.operand(node_, index).shape());
    indices[operand.axis] = Variable{operand.axis, length} + Index(operand.start);
    return indices;
  }

  Value bring_in(int index) {
    const auto& [role, input, next, axis, start] = loop_.operands[index];
    const Value outside = cotangents_.operand(node_, index);
    if (role == Role::carried) return backward_.element(history_of(index));
    if (role == Role::captured) return backward_.capture(outside);
    const std::int64_t size = loop_.body[input].shape[axis];
    const std::int64_t length = loop_.steps * size;
    return backward_.slice(
        reindex(outside, graph::with_extent(outside.shape(), axis, length), slices_of(index, length)), axis, size);
  }

  void copy_body() {
    const auto copied = [&](NodeId id) { return copies_[id]; };
    for (NodeId id = 0; id < loop_.body.size(); ++id) {
      const Node& node = loop_.body[id];
      copies_.push_back(node.primitive == Primitive::input ? watch(bring_in(node.argument), body_.size()).id()
                                                           : add_copy(body_, node, copied));
    }
  }

  /// The gradient of a carried value is carried back, that of a captured one summed, and that of a slice stacked.
  void hand_out(const core::Vector<int>& wanted, const Values& shares) {
    Values next;
    Values stacked;
    core::Vector<int> order;
    for (const Role role : {Role::carried, Role::captured, Role::sliced}) {
      for (std::size_t i = 0; i < wanted.size(); ++i) {
        if (loop_.operands[wanted[i]].role != role) continue;
        order.push_back(wanted[i]);
        if (role == Role::carried) next.push_back(shares[i]);
        if (role == Role::sliced) stacked.push_back(shares[i]);
        if (role != Role::captured) continue;
        // The steps' shares are added in one chain.
        const DType dtype =
            loop_.steps > graph::longest_f32_chain ? DType::f64 : core::arithmetic_type(shares[i].dtype());
        next.push_back(backward_.carry(zeros_like(cast(cotangents_.operand(node_, wanted[i]), dtype))) +
                       cast(shares[i], dtype));
      }
    }
    const auto totals = backward_.finish(next, stacked);
    for (std::size_t i = 0; i < order.size(); ++i) {
      cotangents_.add(cotangents_.operand(node_, order[i]), [&] {
        return i < next.size() ? totals.carried[i] : unstack(order[i], totals.stacked[i - next.size()]);
      });
    }
  }

  Value unstack(int index, Value stack) const {
    const auto& [role, input, next, axis, start] = loop_.operands[index];
    const Indices axes = own_axes(stack.shape());
    Indices indices(axes.begin() + 1, axes.end());
    indices[axis] = axes[0] * loop_.body[input].shape[axis] + indices[axis] + start;
    return transpose_read(stack, cotangents_.operand(node_, index).shape(), indices, {});
  }

  Cotangents& cotangents_;
  NodeId id_;
  const Node& node_;
  const graph::Loop& loop_;
  const core::Vector<std::optional<Value>>& results_;
  graph::LoopBuilder backward_;
  graph::Graph& body_;
  core::Vector<NodeId> copies_;
};

}  // namespace smelt::autodiff
