// Markers that tell differentiation what to do at a value. In a graph that takes no gradient they add nothing.
#pragma once

#include "smelt/core/function_ref.hpp"
#include "smelt/graph/value.hpp"

namespace smelt::graph {

struct Node;

/// `y`, whose cotangent reaches only `inputs`. `gradients` has their shares, in terms of `cotangent`, a placeholder.
/// A share may have the shape to which its input broadcasts.
Value with_gradient(Value y, const Values& inputs, Value cotangent, const Values& gradients);

/// The same with a rule that makes the shares of the cotangent. What it builds is differentiated for higher orders.
Value with_gradient(Value y, const Values& inputs, core::FunctionRef<Values(Value)> rule);

Value stop_gradient(Value x);

/// `x` as a node that equals no other and is not seen through, so that a gradient can be taken by it.
Value watch(Value x, int identity);
bool is_watched(const Node& node);

}  // namespace smelt::graph

#ifndef SMELT_COMPILED
#include "smelt/graph/custom_gradient.ipp"
#endif
