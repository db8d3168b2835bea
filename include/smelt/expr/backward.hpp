// Gradients without their static types. All those of one call share one tree, which sweeps backwards once.
#pragma once

#include "smelt/expr/expr.hpp"

namespace smelt::expr {

/// What a gradient is taken by: a tensor, or else a tree.
struct Variable {
  core::ArrayHandle tensor;
  AnyTree tree;
};

/// A tree for the gradient of each variable, or null for one that `output` does not read, if that is allowed.
/// Without a `cotangent`, `output` is a loss.
core::Vector<AnyTree> gradient_trees(const AnyTree& output, const AnyTree& cotangent,
                                     const core::Vector<Variable>& variables, bool allow_unused);

}  // namespace smelt::expr

#ifndef SMELT_COMPILED
#include "smelt/expr/backward.ipp"
#endif
