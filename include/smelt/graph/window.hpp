// The geometry of a sliding window along one axis. Every convolution and pooling takes its shapes and indices here.
#pragma once

#include "smelt/graph/index.hpp"

namespace smelt::graph {

struct Window {
  std::int64_t input = 0;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_before = 0;
  std::int64_t pad_after = 0;
  bool ceil_mode = false;
  bool keeps_last = false;  // in ceil mode, even a window that starts past the input

  std::int64_t span() const { return dilation * (kernel - 1) + 1; }

  /// The number of windows; below 1 if none fits. Ceil mode adds a partial one unless it starts past the input.
  std::int64_t output() const {
    const std::int64_t slack = input + pad_before + pad_after - span();
    if (!ceil_mode) return core::floor_div(slack, stride) + 1;
    const std::int64_t last = core::ceil_div(slack, stride);
    return last * stride >= input + pad_before && !keeps_last ? last : last + 1;
  }

  /// The least padding, on both sides together, that gives ceil(input / stride) windows.
  std::int64_t same_padding() const {
    const std::int64_t missing = (core::ceil_div(input, stride) - 1) * stride + span() - input;
    return missing > 0 ? missing : 0;
  }

  /// Where a tap of a window falls in the input. In the padding it is outside [0, input).
  Index position(const Index& window, const Index& tap) const { return window * stride + tap * dilation - pad_before; }
};

/// How the windows of a convolution or a pooling pass over its input. An operator may note it on its sums, for their
/// autotune keys; it never changes what they compute.
struct Sweep {
  core::Vector<Window> windows = {};
  std::int64_t batch = 1;
  std::int64_t in_channels = 1;
  std::int64_t out_channels = 1;
  std::int64_t groups = 1;
  bool has_bias = false;
  std::vector<std::int64_t> output_padding = {};  // only a transposed convolution has any values here
};

}  // namespace smelt::graph
