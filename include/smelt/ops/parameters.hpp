// Checks of the weights that layers take.
#pragma once

#include "smelt/graph/value.hpp"

namespace smelt::ops {

inline graph::Value require_shape(graph::Value parameter, const char* role, const Shape& expected) {
  if (parameter.shape() == expected) return parameter;
  core::fail("{}: the {} has the shape {}, but must have {}", parameter.caller(), role, parameter.shape(), expected);
}

/// A parameter with one value for each channel, shaped to broadcast over the `trailing` axes that follow them.
inline graph::Value per_channel(graph::Value parameter, const char* role, std::int64_t channels, int trailing) {
  std::vector<std::int64_t> extents(trailing + 1, 1);
  extents[0] = channels;
  return graph::reshape(require_shape(parameter, role, {channels}), extents);
}

}  // namespace smelt::ops
