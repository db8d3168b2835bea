// A plane is the spatial axes of one channel of one sample. A place is a row-major position in it.
#pragma once

#include "smelt/graph/indexing.hpp"

namespace smelt::ops {

inline std::int64_t plane_size(graph::Value x, int dimensions) {
  return Shape(std::vector(x.shape().end() - dimensions, x.shape().end())).numel();
}

/// The elements at `places`, whose first axes broadcast with those that `x` has before its planes. A place outside the
/// plane gives zero.
inline graph::Value gather_in_planes(graph::Value x, int dimensions, graph::Value places) {
  std::vector<std::int64_t> lines(x.shape().begin(), x.shape().end() - dimensions);
  lines.resize(places.rank(), 1);
  lines.back() = plane_size(x, dimensions);
  return graph::gather(graph::reshape(x, lines), places.rank() - 1, places, graph::OutOfRange::zero);
}

}  // namespace smelt::ops
