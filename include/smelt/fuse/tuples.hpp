// Finds the reductions that one pass can give, by carrying a tuple. They are recognised from their indices, whichever
// operators they came from.
//
//   the least i at which x[i] equals the maximum of x      =>      carry (maximum, position)
//   the sum of (x[i] - the mean of x)^2                    =>      carry (centre, count, deviations, squares)
//   the sum of dy[i], and the sum of dy[i] * x[i]          =>      carry both sums
#pragma once

#include "smelt/fuse/kernel.hpp"
#include "smelt/graph/graph.hpp"

namespace smelt::fuse {

/// How a reduction is computed: which node's elements are folded, and by what.
struct Folding {
  graph::NodeId terms = -1;
  MapOp op = MapOp::add;
  Combiner combiner = Combiner::plain;
  graph::NodeId deviations = -1;  // from the mean, which moments do without
};

/// As the node says.
inline Folding plain_folding(const graph::Node& reduction) { return {reduction.operands[0], reduction.op}; }

/// A combiner, if that saves the reduction from waiting for another pass over its terms. Otherwise the plain folding.
Folding one_pass_folding(const graph::Graph& graph, graph::NodeId reduction, const target::FusionCosts& costs);

/// Whether two reductions that do not depend on each other gain from one loop: they are long, run over the same axes,
/// and read some tensor in common.
bool gain_from_one_loop(const graph::Graph& graph, graph::NodeId first, graph::NodeId second,
                        const target::FusionCosts& costs);

/// Has a kernel fold `term` over `axes`, and gives the result. It joins the latest stage if that has these very axes.
TermId add_reduction(Kernel& kernel, const Variables& axes, const Folding& folding, TermId term, DType dtype);

}  // namespace smelt::fuse

#ifndef SMELT_COMPILED
#include "smelt/fuse/tuples.ipp"
#endif
