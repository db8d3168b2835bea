// Activation checkpointing: a backward pass that trades a second forward pass of a block for its activations' memory.
#pragma once

#include "smelt/expr/structure.hpp"

namespace smelt {
namespace expr {

/// Each of a block's `results`, marked as computed from `inputs`.
core::Vector<AnyTree> recomputed_trees(const core::Vector<AnyTree>& results, const core::Vector<AnyTree>& inputs);

template <class Structure>
core::Vector<AnyTree> trees_in(const Structure& structure) {
  core::Vector<AnyTree> trees;
  expr::for_each_leaf(structure, [&](const auto& leaf) { trees.push_back(Walker::tree_of(leaf)); });
  return trees;
}

}  // namespace expr

namespace functions {

/// `block(inputs...)`, with the same value and gradients. A backward pass keeps the inputs, and computes again whatever
/// else it needs of the block. The inputs and the result are each an operand, or a tuple, pair or vector of them, or a
/// struct of Lazys.
///
/// `block` is called once, so both passes see the same dropout masks, and running statistics are updated once.
template <class Block, class... Inputs>
auto recompute(Block&& block, const Inputs&... inputs) {
  const std::tuple<expr::StructureOf<Inputs>...> arguments(expr::as_structure(inputs)...);
  const auto results = expr::as_structure(std::apply(block, arguments));
  const core::Vector<expr::AnyTree> marked = expr::recomputed_trees(expr::trees_in(results), expr::trees_in(arguments));
  auto next = marked.begin();
  return expr::map_trees(results, [&](const expr::AnyTree&) { return *next++; });
}

}  // namespace functions
}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/expr/recompute.ipp"
#endif
