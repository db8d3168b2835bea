// Each phase of the result is an ordinary convolution with its own taps. Neighbouring phases with as many taps and
// positions share one contraction. If there are several contractions, their results are stored and then interleaved.
#pragma once

#include "smelt/core/buffer.hpp"
#include "smelt/graph/reindex.hpp"
#include "smelt/graph/rounded_operands.hpp"
#include "smelt/ops/checks.hpp"
#include "smelt/ops/phases.hpp"
#include "smelt/ops/transposed_convolution.hpp"
#include "smelt/ops/windows.hpp"

namespace smelt::ops {

/// Along one axis of the result, the positions `cycle * stride + first + phase`.
struct PhaseRun {
  std::int64_t first = 0;
  std::int64_t phases = 1;
  std::int64_t cycles = 1;
  std::int64_t taps = 0;
  bool has_spare_taps = false;
};

/// One run for each spatial axis.
using PhaseBlock = std::array<PhaseRun, 3>;

class TransposedConvolver {
 public:
  /// `windows` slide over the result, and have a position for each of the input's.
  TransposedConvolver(Value x, Value weight, std::optional<Value> bias, std::int64_t groups,
                      core::Vector<graph::Window> windows)
      : x_(x), weight_(weight), bias_(bias), groups_(groups), windows_(std::move(windows)) {
    result_ = {x.shape()[0], weight.shape()[1] * groups};
    for (const graph::Window& window : windows_) result_.push_back(window.input);
  }

  Value lower(std::int64_t workspace_limit) const {
    const core::Vector<PhaseBlock> blocks = exact_blocks();
    const std::int64_t count = std::ssize(blocks);
    const std::int64_t stored =
        core::checked_multiply_add(Shape(result_).numel(), size_of(x_.dtype()), count * core::buffer_alignment);
    if (count <= 1 || stored > workspace_limit) return graph::reshape(contract(whole(), workspace_limit), result_);

    const std::int64_t share = (workspace_limit - stored) / count;
    Value y = spread(blocks[0], share);
    for (std::int64_t block = 1; block < count; ++block) y = y + spread(blocks[block], share);
    return y;
  }

 private:
  /// Blocks that tile the result and have no tap to spare; or none, if they would be too many kernels, or take
  /// too long to find.
  core::Vector<PhaseBlock> exact_blocks() const {
    constexpr std::size_t most_blocks = 32;
    constexpr std::int64_t most_phases = 1 << 12;
    core::Vector<PhaseBlock> blocks(1);
    for (std::size_t axis = 0; axis < windows_.size(); ++axis) {
      const graph::Window& window = windows_[axis];
      const std::int64_t end = std::min(window.stride, window.input);
      if (end > most_phases) return {};
      const Phases phases(window);
      const auto run_of = [&](std::int64_t phase) {
        return PhaseRun{phase, 1, core::ceil_div(window.input - phase, window.stride), phases.taps_of(phase)};
      };
      core::Vector<PhaseBlock> finer;
      for (std::int64_t phase = 0; phase < end;) {
        PhaseRun run = run_of(phase);
        for (++phase; phase < end && run_of(phase).cycles == run.cycles && run_of(phase).taps == run.taps; ++phase) {
          ++run.phases;
        }
        for (PhaseBlock block : blocks) {
          block[axis] = run;
          finer.push_back(block);
        }
        if (finer.size() > most_blocks) return {};
      }
      blocks = std::move(finer);
    }
    return blocks;
  }

  /// The whole result as one block, in which the phases that have fewer taps mask the rest.
  PhaseBlock whole() const {
    PhaseBlock block;
    for (std::size_t axis = 0; axis < windows_.size(); ++axis) {
      const graph::Window& window = windows_[axis];
      const std::int64_t phases = window.input % window.stride == 0 ? window.stride : window.input;
      block[axis] = {0, phases, window.input / phases, Phases(window).most_taps(), true};
    }
    return block;
  }

  /// A block of the result, as [batch, channels, cycles, phases, cycles, phases...]. Both operands are laid over
  /// [batch, group, output channel, cycles, phases..., input channel, taps...].
  Value contract(const PhaseBlock& block, std::int64_t workspace_limit) const {
    const int dimensions = static_cast<int>(windows_.size());
    const int channel = 3 + 2 * dimensions;
    const std::int64_t inputs = weight_.shape()[0] / groups_;
    std::vector<std::int64_t> extents{result_[0], groups_, weight_.shape()[1]};
    std::vector<std::int64_t> result{result_[0], result_[1]};
    for (int axis = 0; axis < dimensions; ++axis) {
      for (auto* shape : {&extents, &result}) shape->insert(shape->end(), {block[axis].cycles, block[axis].phases});
    }
    extents.push_back(inputs);
    for (int axis = 0; axis < dimensions; ++axis) extents.push_back(block[axis].taps);

    const graph::Variables axes = graph::axes_of(extents);
    graph::Indices of_x{axes[0], axes[1] * inputs + axes[channel]};
    graph::Indices of_weight{of_x[1], axes[2]};
    graph::Mask mask;
    for (int axis = 0; axis < dimensions; ++axis) {
      const graph::Index phase = axes[4 + 2 * axis] + graph::Index(block[axis].first);
      const Phases::Cover cover = Phases(windows_[axis]).cover(axes[3 + 2 * axis], phase, axes[channel + 1 + axis]);
      of_x.push_back(cover.window);
      of_weight.push_back(cover.tap);
      if (block[axis].has_spare_taps) mask.require(cover.mask);
    }
    // A spare tap is zero in both operands, so that it spreads no NaN.
    const auto factor = [&](Value source, const graph::Indices& indices) {
      graph::Indices used = indices;
      used.insert(used.end(), mask.conditions().begin(), mask.conditions().end());
      return graph::reindex(source, graph::used_extents(extents, used), indices, {}, mask);
    };
    const Value products = broadcast_to(factor(x_, of_x) * factor(weight_, of_weight), extents);
    const Value y = graph::reshape(graph::sum_within(products, axes_from(products, channel), workspace_limit), result);
    return bias_ ? y + per_channel(*bias_, "bias", result_[1], 2 * dimensions) : y;
  }

  /// A block at its positions in the result, with zeros between.
  Value spread(const PhaseBlock& block, std::int64_t workspace_limit) const {
    const graph::Variables axes = graph::axes_of(result_);
    graph::Indices indices{axes[0], axes[1]};
    for (std::size_t axis = 0; axis < windows_.size(); ++axis) {
      indices.push_back(axes[2 + axis] / windows_[axis].stride);
      indices.push_back(axes[2 + axis] % windows_[axis].stride - block[axis].first);
    }
    return graph::reindex(contract(block, workspace_limit), result_, indices);
  }

  Value x_;
  Value weight_;
  std::optional<Value> bias_;
  std::int64_t groups_;
  core::Vector<graph::Window> windows_;
  std::vector<std::int64_t> result_;
};

inline void check_transposed_channels(int dimensions, Value x, Value weight, std::int64_t groups) {
  const std::int64_t channels = x.shape()[-dimensions - 1];
  if (channels != weight.shape()[0]) {
    core::fail("{}: the input {} has {} channels, but the weight {} expects {}", x.caller(), x.shape(), channels,
               weight.shape(), weight.shape()[0]);
  }
  if (channels % at_least(x, "number of groups", groups, 1) != 0) {
    core::fail("{}: groups={} does not divide the {} input channels of the weight {}", x.caller(), groups, channels,
               weight.shape());
  }
}

SMELT_INLINE Value lower_transposed_convolution(int dimensions, Value x, Value weight, std::optional<Value> bias,
                                                const ConvTransposeOptions& options) {
  require_spatial(x, dimensions);
  require_pixels(x, dimensions);
  const std::vector<std::int64_t> kernel = kernel_of(weight, dimensions);
  check_transposed_channels(dimensions, x, weight, options.groups);
  not_negative(x.caller(), "the workspace_limit", options.workspace_limit);
  const bool is_batched = x.rank() == dimensions + 2;
  core::Vector<graph::Window> windows(dimensions);
  graph::Sweep sweep{{},
                     is_batched ? x.shape()[0] : 1,
                     weight.shape()[0],
                     core::checked_multiply_add(weight.shape()[1], options.groups, 0),
                     options.groups,
                     bias.has_value()};
  for (int axis = 0; axis < dimensions; ++axis) {
    const std::int64_t input = x.shape()[axis - dimensions];
    graph::Window& window = windows[axis];
    window = window_along(x, input, axis, dimensions, {kernel, options.stride, options.padding, options.dilation});
    const std::int64_t extra = size_along(x, "output_padding", options.output_padding, axis, dimensions, 0);
    if (extra >= std::max(window.stride, window.dilation)) {
      core::fail("{}: the output_padding {} must be less than the stride {} or the dilation {}", x.caller(), extra,
                 window.stride, window.dilation);
    }
    sweep.windows.push_back(window);
    sweep.output_padding.push_back(extra);
    const std::int64_t full = core::checked_multiply_add(input - 1, window.stride, window.span() + extra);
    window.input = full - window.pad_before - window.pad_after;
    if (window.input < 1) {
      core::fail("{}: the padding {} + {} leaves nothing of the {} positions along spatial axis {}", x.caller(),
                 window.pad_before, window.pad_after, full, axis);
    }
  }
  const graph::NodeId first = x.graph().size();
  x = graph::rounded(x);
  const TransposedConvolver convolver(is_batched ? x : graph::unsqueeze(x, 0), graph::rounded(weight), bias,
                                      options.groups, windows);
  const Value y = graph::with_rounded_cotangent(convolver.lower(options.workspace_limit));
  y.graph().note_sweep(first, std::move(sweep));
  return is_batched ? y : graph::squeeze(y, 0);
}

}  // namespace smelt::ops
