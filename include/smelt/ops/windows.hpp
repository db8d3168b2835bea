// Checks the options of convolutions and poolings, and turns them into a window for each spatial axis.
#pragma once

#include "smelt/graph/window.hpp"
#include "smelt/ops/checks.hpp"
#include "smelt/ops/spatial.hpp"

namespace smelt::ops {

struct WindowOptions {
  PerAxis kernel;
  PerAxis stride;
  Padding padding;
  PerAxis dilation;
  bool ceil_mode = false;
  bool keep_last_window = false;
};

/// Throws unless `x` is [batch, channels, spatial...] or [channels, spatial...].
inline void require_spatial(graph::Value x, int dimensions) {
  if (x.rank() == dimensions + 1 || x.rank() == dimensions + 2) return;
  core::fail("{}: the input {} must have {} axes, or {} without a batch", x.caller(), x.shape(), dimensions + 2,
             dimensions + 1);
}

/// The extents of the kernel in a convolution's weight.
inline std::vector<std::int64_t> kernel_of(graph::Value weight, int dimensions) {
  if (weight.rank() == dimensions + 2) return {weight.shape().begin() + 2, weight.shape().end()};
  core::fail("{}: the weight {} must have {} axes", weight.caller(), weight.shape(), dimensions + 2);
}

inline void require_pixels(graph::Value x, int dimensions) {
  for (int back = 1; back <= dimensions; ++back) {
    if (x.shape()[-back] == 0) core::fail("{}: the input {} has an empty spatial axis", x.caller(), x.shape());
  }
}

template <class T>
T along(graph::Value x, const char* option, const SpatialValues<T>& values, int axis, int dimensions) {
  if (values.size() == 1 || values.size() == dimensions) return values.begin()[values.size() == 1 ? 0 : axis];
  core::fail("{}: the {} has {} values, but needs one, or one for each of {} spatial axes", x.caller(), option,
             values.size(), dimensions);
}

/// An option's value along one axis, which must be `least` or more.
inline std::int64_t size_along(graph::Value x, const char* option, const PerAxis& values, int axis, int dimensions,
                               std::int64_t least = 1) {
  return at_least(x, option, along(x, option, values, axis, dimensions), least);
}

/// The extent that a spatial axis is resized to: given as a size, or as a factor and rounded down.
inline std::int64_t resized_extent(graph::Value x, int axis, int dimensions, const char* size_name, const PerAxis& size,
                                   const char* factor_name, const Scales& factors) {
  if ((size.size() == 0) == (factors.size() == 0)) {
    core::fail("{}: needs exactly one of the options {} and {}", x.caller(), size_name, factor_name);
  }
  if (size.size() > 0) return size_along(x, size_name, size, axis, dimensions);
  const double factor = along(x, factor_name, factors, axis, dimensions);
  const double extent = static_cast<double>(x.shape()[axis - dimensions]) * factor;
  if (extent >= 1 && extent <= INT32_MAX) return static_cast<std::int64_t>(extent);
  core::fail("{}: the {} {} must bring spatial axis {} of {} to an extent from 1 to {}", x.caller(), factor_name,
             factor, axis, x.shape(), INT32_MAX);
}

/// The window along one spatial axis of extent `input`, whether or not it fits.
inline graph::Window window_along(graph::Value x, std::int64_t input, int axis, int dimensions,
                                  const WindowOptions& options) {
  if (options.kernel.size() == 0) core::fail("{}: the option kernel is required", x.caller());
  graph::Window window{.input = input,
                       .kernel = size_along(x, "kernel", options.kernel, axis, dimensions),
                       .stride = size_along(x, "stride", options.stride, axis, dimensions),
                       .dilation = size_along(x, "dilation", options.dilation, axis, dimensions),
                       .ceil_mode = options.ceil_mode && !options.padding.is_same(),
                       .keeps_last = options.keep_last_window};
  const std::int64_t same = window.same_padding();
  const auto [before, after] = options.padding.is_same() ? std::array{same / 2, same - same / 2}
                                                         : along(x, "padding", options.padding, axis, dimensions);
  window.pad_before = at_least(x, "padding", before, 0);
  window.pad_after = at_least(x, "padding", after, 0);
  return window;
}

inline graph::Window require_fit(graph::Value x, const graph::Window& window, int axis, const char* role,
                                 const Shape& shape) {
  if (window.output() >= 1) return window;
  core::fail("{}: the kernel spans {} along spatial axis {}, but the {} {} with its padding has only {}", x.caller(),
             window.span(), axis, role, shape, window.input + window.pad_before + window.pad_after);
}

inline core::Vector<graph::Window> windows_over(graph::Value x, int dimensions, const WindowOptions& options) {
  require_spatial(x, dimensions);
  core::Vector<graph::Window> windows(dimensions);
  for (int axis = 0; axis < dimensions; ++axis) {
    const graph::Window window = window_along(x, x.shape()[axis - dimensions], axis, dimensions, options);
    windows[axis] = require_fit(x, window, axis, "input", x.shape());
  }
  return windows;
}

}  // namespace smelt::ops
