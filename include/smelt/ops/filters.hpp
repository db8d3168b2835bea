// The weights that resizing and grid sampling give to the pixels around a point.
#pragma once

#include "smelt/graph/value.hpp"

namespace smelt::ops {

/// For a point `fraction` of the way from pixel 0 to pixel 1: the weights of those two, or of pixels -1 to 2 under
/// Keys's cubic with a = -0.75.
inline core::Vector<graph::Value> filter_weights(graph::Value fraction, bool is_cubic) {
  constexpr double a = -0.75;
  const graph::Value rest = 1 - fraction;
  if (!is_cubic) return {rest, fraction};
  const auto inner = [](graph::Value t) { return ((a + 2) * t - (a + 3)) * t * t + 1; };
  const auto outer = [](graph::Value t, graph::Value u) { return a * t * u * u; };
  return {outer(fraction, rest), inner(fraction), inner(rest), outer(rest, fraction)};
}

}  // namespace smelt::ops
