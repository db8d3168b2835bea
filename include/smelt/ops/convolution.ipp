#pragma once

#include "smelt/graph/reindex.hpp"
#include "smelt/graph/rounded_operands.hpp"
#include "smelt/ops/checks.hpp"
#include "smelt/ops/convolution.hpp"
#include "smelt/ops/windows.hpp"

namespace smelt::ops {

inline void check_channels(int dimensions, Value x, Value weight, std::int64_t groups) {
  if (weight.shape()[0] % at_least(x, "number of groups", groups, 1) != 0) {
    core::fail("{}: groups={} does not divide the {} output channels of the weight {}", x.caller(), groups,
               weight.shape()[0], weight.shape());
  }
  const std::int64_t expected = core::checked_multiply_add(weight.shape()[1], groups, 0);
  if (const std::int64_t channels = x.shape()[-dimensions - 1]; channels != expected) {
    core::fail("{}: the input {} has {} channels, but the weight {} with groups={} expects {}", x.caller(), x.shape(),
               channels, weight.shape(), groups, expected);
  }
}

/// `x` with the windows' padding written out in `mode`, which leaves them none of their own.
inline Value pad_for(core::Vector<graph::Window>& windows, Value x, PadMode mode) {
  Pad padding{{}, {.mode = mode}};
  for (graph::Window& window : windows) {
    window.input += window.pad_before + window.pad_after;
    padding.widths.insert(padding.widths.begin(),
                          {std::exchange(window.pad_before, 0), std::exchange(window.pad_after, 0)});
  }
  return padding.lower(x);
}

/// Both operands are laid over [batch, group, output channel, positions..., input channel, taps...].
SMELT_INLINE Value lower_convolution(int dimensions, Value x, Value weight, std::optional<Value> bias,
                                     const ConvOptions& options) {
  require_spatial(x, dimensions);
  const std::vector<std::int64_t> kernel = kernel_of(weight, dimensions);
  check_channels(dimensions, x, weight, options.groups);
  const bool is_batched = x.rank() == dimensions + 2;
  core::Vector<graph::Window> windows =
      windows_over(x, dimensions, {kernel, options.stride, options.padding, options.dilation});
  graph::Sweep sweep{
      windows,         is_batched ? x.shape()[0] : 1, x.shape()[-dimensions - 1], weight.shape()[0], options.groups,
      bias.has_value()};
  const graph::NodeId first = x.graph().size();
  x = graph::rounded(x);
  if (options.padding_mode != PadMode::constant) x = pad_for(windows, x, options.padding_mode);
  if (!is_batched) x = graph::unsqueeze(x, 0);
  const std::int64_t outputs = weight.shape()[0];
  const std::int64_t inputs = weight.shape()[1];

  std::vector<std::int64_t> patches{x.shape()[0], options.groups, 1};
  std::vector<std::int64_t> filters{options.groups, outputs / options.groups};
  std::vector<std::int64_t> result{x.shape()[0], outputs};
  for (const graph::Window& window : windows) {
    patches.push_back(window.output());
    filters.push_back(1);
    result.push_back(window.output());
  }
  patches.insert(patches.end(), weight.shape().begin() + 1, weight.shape().end());
  filters.insert(filters.end(), weight.shape().begin() + 1, weight.shape().end());

  const graph::Variables axes = graph::axes_of(patches);
  const int channel = 3 + dimensions;
  graph::Indices indices{axes[0], axes[1] * inputs + axes[channel]};
  for (int axis = 0; axis < dimensions; ++axis) {
    indices.push_back(windows[axis].position(axes[3 + axis], axes[channel + 1 + axis]));
  }

  const Value products = graph::reindex(x, patches, indices) * graph::reshape(graph::rounded(weight), filters);
  Value y = graph::reshape(graph::sum(products, axes_from(products, channel)), result);
  y.graph().note_sweep(first, std::move(sweep));
  y = graph::with_rounded_cotangent(y);
  if (bias) y = y + per_channel(*bias, "bias", outputs, dimensions);
  return is_batched ? y : graph::squeeze(y, 0);
}

}  // namespace smelt::ops
