// Checks the options of convolutions and poolings, and turns them into a window for each spatial axis.
#pragma once

#include "smelt/graph/value.hpp"
#include "smelt/graph/window.hpp"
#include "smelt/ops/spatial.hpp"

namespace smelt::ops {

struct WindowOptions {
  PerAxis kernel;
  PerAxis stride;
  Padding padding;
  PerAxis dilation;
  bool ceil_mode = false;
};

/// Throws unless `x` is [batch, channels, spatial...] or [channels, spatial...].
inline void require_spatial(graph::Value x, int dimensions) {
  if (x.rank() == dimensions + 1 || x.rank() == dimensions + 2) return;
  core::fail("{}: the input {} must have {} axes, or {} without a batch", x.caller(), x.shape(), dimensions + 2,
             dimensions + 1);
}

template <class T>
T along(graph::Value x, const char* option, const SpatialValues<T>& values, int axis, int dimensions) {
  if (values.size() == 1 || values.size() == dimensions) return values.begin()[values.size() == 1 ? 0 : axis];
  core::fail("{}: the {} has {} values, but needs one, or one for each of {} spatial axes", x.caller(), option,
             values.size(), dimensions);
}

inline std::int64_t at_least(graph::Value x, const char* option, std::int64_t value, std::int64_t least) {
  if (value >= least && value <= INT32_MAX) return value;
  core::fail("{}: the {} is {}, but must be from {} to {}", x.caller(), option, value, least, INT32_MAX);
}

inline std::vector<graph::Window> windows_over(graph::Value x, int dimensions, const WindowOptions& options) {
  require_spatial(x, dimensions);
  std::vector<graph::Window> windows;
  for (int axis = 0; axis < dimensions; ++axis) {
    const auto positive = [&](const char* option, const PerAxis& values) {
      return at_least(x, option, along(x, option, values, axis, dimensions), 1);
    };
    const auto [before, after] = along(x, "padding", options.padding, axis, dimensions);
    const graph::Window window{x.shape()[axis - dimensions],
                               positive("kernel", options.kernel),
                               positive("stride", options.stride),
                               positive("dilation", options.dilation),
                               at_least(x, "padding", before, 0),
                               at_least(x, "padding", after, 0),
                               options.ceil_mode};
    if (window.output() < 1) {
      core::fail("{}: the kernel spans {} along spatial axis {}, but the input {} with its padding has only {}",
                 x.caller(), window.span(), axis, x.shape(), window.input + before + after);
    }
    windows.push_back(window);
  }
  return windows;
}

}  // namespace smelt::ops
