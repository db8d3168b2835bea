// Recognises a contraction from the axes on which each operand of a sum of products depends.
//
//   y[i, j] = sum over k of a[i, k] * b[j, k]      =>      i is an axis of M, and j one of N
//
// Grouping must know of one from the graph's shapes, before there are indices. A kernel's is found from its indices
// whenever its axes are rearranged, and is kept in `Kernel::contraction`, which all later layers read.
#pragma once

#include "smelt/fuse/kernel.hpp"
#include "smelt/graph/graph.hpp"

namespace smelt::fuse {

/// A result's axes, by the operands that depend on them.
struct AxisRoles {
  Variables batch;  // both, or neither
  Variables m;      // only A
  Variables n;      // only B
};

AxisRoles roles_of(const Variables& results, core::FunctionRef<bool(Operand, Variable)> depends_on);

/// The same for a sum of products in a graph, by its operands' shapes.
AxisRoles roles_of(const graph::Graph& graph, graph::NodeId sum);

/// Whether a reduction sums products in which each operand serves several results.
bool is_contraction(const graph::Graph& graph, graph::NodeId reduction);

/// The bytes or narrow floats that an operand widens, if it is nothing but those and padding with zeros.
std::optional<TermId> narrow_operand(const Kernel& kernel, TermId operand);

/// Empty if the kernel is no contraction, or has too little reuse for tiles to pay.
std::optional<Contraction> find_contraction(const Kernel& kernel);

}  // namespace smelt::fuse

#ifndef SMELT_COMPILED
#include "smelt/fuse/contraction.ipp"
#endif
