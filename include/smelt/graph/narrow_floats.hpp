// Makes every rounding of f16 and bf16 a node of its own, so that no result depends on what fusion stores.
//
//   f16:  exp(x * s - max(x * s))      =>      p = widen(x) * s;   round(exp(p - max(p)))
//
// Arithmetic and reductions on narrow floats become f32 nodes. Their values are rounded only for a reader that needs
// a narrow float by definition: an output, a cast, a scatter, a loop's state or a host call. Afterwards each narrow
// node holds a value that its type can represent, so storing it is exact.
#pragma once

#include "smelt/graph/value.hpp"

namespace smelt::graph {

/// Rewrites `graph`, which has no markers, and points `roots` into the new one.
void make_roundings_explicit(Graph& graph, Values& roots);

}  // namespace smelt::graph

#ifndef SMELT_COMPILED
#include "smelt/graph/narrow_floats.ipp"
#endif
