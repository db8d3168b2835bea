// Reverse-mode differentiation, from graph to graph. A gradient is ordinary nodes, so it fuses and has gradients too.
#pragma once

#include "smelt/graph/value.hpp"

namespace smelt::autodiff {

using graph::Value;
using graph::Values;

/// For each of `variables`, the sum over `outputs` of the output's cotangent times its Jacobian.
Values gradients(const Values& outputs, const Values& cotangents, const Values& variables);

}  // namespace smelt::autodiff

#ifndef SMELT_COMPILED
#include "smelt/autodiff/gradients.ipp"
#endif
