// Expressions that change state when they are evaluated, as a batch norm in training and an optimiser do.
#pragma once

#include "smelt/expr/eval.hpp"

namespace smelt {

namespace expr {

class UpdatingTree final : public ErasedTree {
 public:
  explicit UpdatingTree(AnyTree value) : value_(std::move(value)) {}

  void add(const core::ArrayHandle& destination, AnyTree source) {
    updates_.push_back({destination, std::move(source)});
  }

  template <class T, class Source>
  void add(const Assignment<T, Source>& assignment) {
    add(core::Access::array(assignment.destination()), expr::erase(assignment.source()));
  }

  template <class T, class Source>
  void add(const std::vector<Assignment<T, Source>>& assignments) {
    for (const auto& assignment : assignments) add(assignment);
  }

  void record_into(Recording& recording) const override {
    recording.erased(*value_);
    for (const auto& [destination, source] : updates_) {
      recording.erased(*source);
      recording.update(destination);
    }
  }

 private:
  struct Update {
    core::ArrayHandle destination;
    AnyTree source;
  };

  AnyTree value_;
  core::Vector<Update> updates_;
};

}  // namespace expr

namespace functions {

/// `value`. Each evaluation that includes it also makes the assignments, given singly or in std::vectors, after it has
/// read everything. Where it holds several updates of one tensor, each starts from what the one before gave.
template <Operand E, class... Assignments>
Lazy<typename E::value_type> with_update(const E& value, const Assignments&... assignments) {
  auto* const tree = new expr::UpdatingTree(expr::erase(value));
  const auto result = expr::Walker::make_lazy<Lazy<typename E::value_type>>(expr::ErasedTree::share(tree));
  (tree->add(assignments), ...);
  return result;
}

}  // namespace functions
}  // namespace smelt
