#pragma once

#include "smelt/expr/application.hpp"
#include "smelt/expr/recompute.hpp"
#include "smelt/graph/reindex.hpp"
#include "smelt/graph/rewrite.hpp"

namespace smelt::expr {

/// Its operands are a block's results, and then its inputs.
struct Recompute {
  static constexpr std::string_view name = "recompute";
  int results = 0;
  int result = 0;

  graph::Value lower(std::span<const graph::Value> operands) const {
    for (const graph::Value operand : operands) graph::require_whole_tensor(operand);
    const graph::Value y = operands[result];
    if (!y.graph().is_differentiated()) return y;
    graph::Node marker{.primitive = graph::Primitive::recomputed,
                       .dtype = y.dtype(),
                       .shape = y.shape(),
                       .operands = {y.id()},
                       .identity = operands[0].id() + 1};
    for (const graph::Value input : operands.subspan(results)) marker.operands.push_back(input.id());
    return {y.graph(), y.graph().add(std::move(marker))};
  }
};

SMELT_INLINE core::Vector<AnyTree> recomputed_trees(const core::Vector<AnyTree>& results,
                                                    const core::Vector<AnyTree>& inputs) {
  if (inputs.empty()) {
    core::fail("recompute: the block has no input, so nothing would be recomputed; pass its tensors as arguments");
  }
  core::Vector<AnyTree> operands = results;
  operands.insert(operands.end(), inputs.begin(), inputs.end());
  const auto count = static_cast<int>(results.size());
  core::Vector<AnyTree> marked;
  for (int result = 0; result < count; ++result) marked.push_back(apply_to_trees(Recompute{count, result}, operands));
  return marked;
}

}  // namespace smelt::expr
