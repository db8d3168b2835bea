#pragma once

#include <numeric>

#include "smelt/graph/reindex.hpp"
#include "smelt/ops/pooling.hpp"
#include "smelt/ops/windows.hpp"

namespace smelt::ops {

/// The windows of a pooling, laid over [leading..., positions..., taps...].
class Patches {
 public:
  Patches(Value x, int dimensions) : x_(x), leading_(x.rank() - dimensions), extents_(x.shape().extents()) {
    for (const graph::Variable axis : graph::axes_of(x.shape())) {
      if (axis.id < leading_) indices_.emplace_back(axis);
      if (axis.id >= leading_ && axis.extent == 0) {
        core::fail("{}: the input {} has an empty spatial axis", x.caller(), x.shape());
      }
    }
  }

  /// Adds the next spatial axis, and gives its position and tap.
  std::pair<graph::Index, graph::Index> add_axis(std::int64_t positions, std::int64_t taps) {
    const int axis = static_cast<int>(indices_.size());
    extents_[axis] = positions;
    extents_.push_back(taps);
    return {graph::Variable{axis, positions}, graph::Variable{static_cast<int>(extents_.size()) - 1, taps}};
  }

  /// Says where that axis reads, and which of its taps count.
  void read_at(const graph::Index& source, const graph::Index& room_left = 0) {
    indices_.push_back(source);
    mask_.require_nonnegative(room_left);
  }

  /// Says by how much that axis multiplies the divisor of a mean.
  void count(const graph::Index& taps) { counts_.push_back(taps); }

  Value fold(MapOp op) const {
    Value taps = graph::reindex(x_, extents_, indices_, identity_of(op, x_.dtype()), mask_);
    if (op == MapOp::add) taps = widen(taps);
    return graph::reshape(reduce(op, taps, axes_from(taps, x_.rank())),
                          std::vector(extents_.begin(), extents_.begin() + x_.rank()));
  }

  Value mean() const {
    const Value total = fold(MapOp::add);
    Value divisor = total.literal(1);
    for (const graph::Index& taps : counts_) {
      divisor = divisor * graph::cast(graph::iota(x_.graph(), total.shape(), taps), total.dtype());
    }
    return graph::cast(total / divisor, x_.dtype());
  }

 private:
  Value x_;
  int leading_;
  std::vector<std::int64_t> extents_;
  graph::Indices indices_;
  graph::Indices counts_;
  graph::Mask mask_;
};

inline std::vector<graph::Window> pooling_windows(Value x, int dimensions, WindowOptions options) {
  if (options.kernel.size() == 0) core::fail("{}: the option kernel is required", x.caller());
  if (options.stride.size() == 0) options.stride = options.kernel;
  std::vector<graph::Window> windows = windows_over(x, dimensions, options);
  for (const graph::Window& window : windows) {
    if (const std::int64_t widest = std::max(window.pad_before, window.pad_after); 2 * widest > window.span()) {
      core::fail("{}: the padding {} is more than half of the window's span, {}", x.caller(), widest, window.span());
    }
  }
  return windows;
}

SMELT_INLINE Value lower_max_pool(int dimensions, Value x, const MaxPoolOptions& options) {
  const auto windows = pooling_windows(
      x, dimensions, {options.kernel, options.stride, options.padding, options.dilation, options.ceil_mode});
  Patches patches(x, dimensions);
  for (const graph::Window& window : windows) {
    const auto [position, tap] = patches.add_axis(window.output(), window.kernel);
    patches.read_at(window.position(position, tap));
  }
  return patches.fold(MapOp::maximum);
}

SMELT_INLINE Value lower_avg_pool(int dimensions, Value x, const AvgPoolOptions& options) {
  if (options.divisor_override == 0) core::fail("{}: divisor_override is 0", x.caller());
  const auto windows =
      pooling_windows(x, dimensions, {options.kernel, options.stride, options.padding, 1, options.ceil_mode});
  Patches patches(x, dimensions);
  if (options.divisor_override) patches.count(*options.divisor_override);
  for (const graph::Window& window : windows) {
    const auto [position, tap] = patches.add_axis(window.output(), window.kernel);
    patches.read_at(window.position(position, tap));
    const graph::Index start = window.position(position, 0);
    const std::int64_t lowest = options.count_include_pad ? -window.pad_before : 0;
    const std::int64_t limit = window.input + (options.count_include_pad ? window.pad_after : 0);
    if (!options.divisor_override) patches.count(graph::min(start + window.kernel, limit) - graph::max(start, lowest));
  }
  return patches.mean();
}

SMELT_INLINE Value lower_adaptive_pool(int dimensions, Value x, const PerAxis& size, MapOp op) {
  require_spatial(x, dimensions);
  Patches patches(x, dimensions);
  for (int axis = 0; axis < dimensions; ++axis) {
    const std::int64_t input = x.shape()[axis - dimensions];
    const std::int64_t output = at_least(x, "output size", along(x, "output size", size, axis, dimensions), 1);
    // A window starts at most output - gcd parts in `output` past a whole position.
    const std::int64_t longest = core::ceil_div(output - std::gcd(input, output) + input, output);
    const auto [position, tap] = patches.add_axis(output, longest);
    const graph::Index start = position * input / output;
    const graph::Index end = (position * input + input + output - 1) / output;
    patches.read_at(start + tap, end - 1 - start - tap);
    patches.count(end - start);
  }
  return op == MapOp::add ? patches.mean() : patches.fold(op);
}

}  // namespace smelt::ops
