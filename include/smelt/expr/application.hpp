// Operators on trees whose element types are known only at run time.
#pragma once

#include "smelt/expr/expr.hpp"

namespace smelt::expr {

template <class Op>
class Application final : public ErasedTree {
 public:
  Application(Op op, core::Vector<AnyTree> operands) : op_(op), operands_(std::move(operands)) {}

  void record_into(Recording& recording) const override {
    for (const AnyTree& operand : operands_) recording.erased(*operand);
    recording.apply(operation_of<Op, 0>, &op_, static_cast<int>(operands_.size()));
    record_option(recording, op_);
  }

 private:
  Op op_;
  core::Vector<AnyTree> operands_;
};

/// The operator's `lower` takes a span, or its one operand.
template <class Op>
AnyTree apply_to_trees(Op op, core::Vector<AnyTree> operands) {
  return ErasedTree::share(new Application<Op>(op, std::move(operands)));
}

}  // namespace smelt::expr
