#pragma once

#include <cmath>
#include <numeric>

#include "smelt/graph/custom_gradient.hpp"
#include "smelt/graph/reindex.hpp"
#include "smelt/ops/pooling.hpp"
#include "smelt/ops/windows.hpp"

namespace smelt::ops {

/// The first of `places` where `taps` has its largest element, or the last where it has a NaN, or -1 if there is none.
inline Value best_place(Value taps, Value places, const core::Vector<int>& axes) {
  const Value nowhere = graph::literal(taps.graph(), places.dtype(), core::Number::highest(places.dtype()));
  Value ranks = where(map(MapOp::equal, taps, reduce(MapOp::maximum, taps, axes)), places, nowhere);
  // NaNs rank below zero and in reverse, so that the least rank is the last NaN's.
  if (core::is_float(taps.dtype())) ranks = where(map(MapOp::not_equal, taps, taps), -1 - places, ranks);
  const Value best = reduce(MapOp::minimum, ranks, axes);
  return where(best < nowhere, maximum(best, -1 - best), -1);
}

SMELT_INLINE Value place_of_largest(Value taps, Value places, int first_tap_axis) {
  return graph::cast(best_place(taps, places, axes_from(taps, first_tap_axis)), DType::i64);
}

/// The windows of a pooling, laid over [leading..., positions..., taps...].
class Patches {
 public:
  Patches(Value x, int dimensions) : x_(x), leading_(x.rank() - dimensions), extents_(x.shape().extents()) {
    require_pixels(x, dimensions);
    for (int axis = 0; axis < leading_; ++axis) indices_.emplace_back(graph::Variable{axis, extents_[axis]});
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
    const Value taps = taps_of(x_, identity_of(op, x_.dtype()));
    const Value folded = reduce(op, op == MapOp::add ? widen(taps) : taps, axes_from(taps, x_.rank()));
    if (op != MapOp::maximum) return without_taps(folded);
    return without_taps(with_gradient(folded, {taps}, [&](Value dy) { return graph::Values{to_winner(taps, dy)}; }));
  }

  Value indices() const {
    graph::Variables plane = graph::axes_of(x_.shape());
    plane.erase(plane.begin(), plane.begin() + leading_);
    const DType type = volume(plane) < INT32_MAX ? DType::i32 : DType::i64;
    const Value places =
        broadcast_to(graph::cast(graph::iota(x_.graph(), x_.shape(), flatten(plane)), type), x_.shape());
    return without_taps(place_of_largest(taps_of(x_, core::Number::lowest(x_.dtype())),
                                         taps_of(places, core::Number::highest(type)), x_.rank()));
  }

  Value mean() const {
    const Value total = fold(MapOp::add);
    Value divisor = total.literal(1);
    for (const graph::Index& taps : counts_) {
      divisor = divisor * graph::cast(graph::iota(x_.graph(), total.shape(), taps), total.dtype());
    }
    if (!core::is_narrow_float(x_.dtype())) return graph::cast(total / divisor, x_.dtype());
    // Each tap repeats this, so it is a product. Rounding to a narrow float hides the difference.
    const auto share = [&](Value dy) { return graph::Values{dy * (1 / divisor)}; };
    // The taps of a widened input have cotangents in f32, which are summed without being rounded one by one.
    const Value taps = taps_of(widen(x_), {});
    const Value wide_total = without_taps(reduce(MapOp::add, taps, axes_from(taps, x_.rank())));
    return graph::cast(with_gradient(total / divisor, {wide_total}, share), x_.dtype());
  }

 private:
  Value taps_of(Value source, core::Number fill) const {
    return graph::reindex(source, extents_, indices_, fill, mask_);
  }

  /// The whole of a window's cotangent goes to the tap that `indices` names, so only that tap's number is kept.
  Value to_winner(Value taps, Value dy) const {
    graph::Variables within = graph::axes_of(extents_);
    within.erase(within.begin(), within.begin() + x_.rank());
    const Value numbers = graph::cast(graph::iota(x_.graph(), extents_, flatten(within)), DType::i32);
    const Value exists = taps_of(broadcast_to(graph::literal(x_.graph(), DType::boolean, {0, 1}), x_.shape()), {});
    const Value winner = best_place(taps, where(exists, numbers, INT32_MAX), axes_from(taps, x_.rank()));
    return where(map(MapOp::equal, numbers, winner), dy, 0);
  }

  Value without_taps(Value folded) const {
    return graph::reshape(folded, std::vector(extents_.begin(), extents_.begin() + x_.rank()));
  }

  Value x_;
  int leading_;
  std::vector<std::int64_t> extents_;
  graph::Indices indices_;
  graph::Indices counts_;
  graph::Mask mask_;
};

inline core::Vector<graph::Window> pooling_windows(Value x, int dimensions, WindowOptions options) {
  if (options.stride.size() == 0) options.stride = options.kernel;
  core::Vector<graph::Window> windows = windows_over(x, dimensions, options);
  for (const graph::Window& window : windows) {
    if (const std::int64_t widest = std::max(window.pad_before, window.pad_after); 2 * widest > window.span()) {
      core::fail("{}: the padding {} is more than half of the window's span, {}", x.caller(), widest, window.span());
    }
  }
  return windows;
}

inline Patches patches_of(Value x, int dimensions, const MaxPoolOptions& options) {
  const auto windows = pooling_windows(
      x, dimensions,
      {options.kernel, options.stride, options.padding, options.dilation, options.ceil_mode, options.keep_last_window});
  Patches patches(x, dimensions);
  for (const graph::Window& window : windows) {
    const auto [position, tap] = patches.add_axis(window.output(), window.kernel);
    patches.read_at(window.position(position, tap));
  }
  return patches;
}

SMELT_INLINE Value lower_max_pool(int dimensions, Value x, const MaxPoolOptions& options) {
  return patches_of(x, dimensions, options).fold(MapOp::maximum);
}

SMELT_INLINE Value lower_max_pool_indices(int dimensions, Value x, const MaxPoolOptions& options) {
  return patches_of(x, dimensions, options).indices();
}

SMELT_INLINE Value lower_avg_pool(int dimensions, Value x, const AvgPoolOptions& options) {
  not_zero(x.caller(), "divisor_override", static_cast<double>(options.divisor_override.value_or(1)));
  const auto windows = pooling_windows(
      x, dimensions, {options.kernel, options.stride, options.padding, 1, options.ceil_mode, options.keep_last_window});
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

SMELT_INLINE Value lower_lp_pool(int dimensions, Value x, double power, const LpPoolOptions& options) {
  not_zero(x.caller(), "the power", power);
  const MaxPoolOptions windows{options.kernel,    options.stride,          options.padding, 1,
                               options.ceil_mode, options.keep_last_window};
  if (std::isinf(power)) {
    const auto oriented = [&](Value size) { return power > 0 ? size : -size; };
    return oriented(patches_of(oriented(map(MapOp::abs, x)), dimensions, windows).fold(MapOp::maximum));
  }
  // High powers of an f32 soon overflow or vanish.
  const Value wide = std::abs(power) > 2 ? graph::cast(x, DType::f64) : widen(x);
  const Value powers = power == 1 ? wide : power == 2 ? wide * wide : power_of(wide, power);
  Value total = patches_of(powers, dimensions, windows).fold(MapOp::add);
  if (options.ceil_mode && options.scale_partial_windows) {
    total = lower_avg_pool(dimensions, powers,
                           {options.kernel, options.stride, options.padding, true, true, {}, options.keep_last_window});
    for (int axis = 0; axis < dimensions; ++axis) {
      total = total * static_cast<double>(along(x, "kernel", options.kernel, axis, dimensions));
    }
  }
  return graph::cast(power == 1 ? total : power_of(total, 1 / power), x.dtype());
}

inline Patches adaptive_patches(Value x, int dimensions, const PerAxis& size) {
  require_spatial(x, dimensions);
  Patches patches(x, dimensions);
  for (int axis = 0; axis < dimensions; ++axis) {
    const std::int64_t input = x.shape()[axis - dimensions];
    const std::int64_t output = size_along(x, "output size", size, axis, dimensions);
    // A window starts at most output - gcd parts in `output` past a whole position.
    const std::int64_t longest = core::ceil_div(output - std::gcd(input, output) + input, output);
    const auto [position, tap] = patches.add_axis(output, longest);
    const graph::Index start = position * input / output;
    const graph::Index end = (position * input + input + output - 1) / output;
    patches.read_at(start + tap, end - 1 - start - tap);
    patches.count(end - start);
  }
  return patches;
}

SMELT_INLINE Value lower_adaptive_pool(int dimensions, Value x, const PerAxis& size, MapOp op) {
  const Patches patches = adaptive_patches(x, dimensions, size);
  if (op != MapOp::add) return patches.fold(op);
  // Which of several uneven windows cover a pixel is much cheaper to find for one axis at a time.
  const Value y = patches.mean();
  Value by_axis = widen(x);
  std::vector<std::int64_t> sizes(x.shape().end() - dimensions, x.shape().end());
  for (int axis = 0; axis < dimensions; ++axis) {
    const std::int64_t output = y.shape()[axis - dimensions];
    const bool is_even = std::exchange(sizes[axis], output) % output == 0;
    if (!is_even || axis + 1 == dimensions) by_axis = adaptive_patches(by_axis, dimensions, sizes).mean();
  }
  return differentiated_as(y, graph::cast(by_axis, x.dtype()));
}

SMELT_INLINE Value lower_adaptive_pool_indices(int dimensions, Value x, const PerAxis& size) {
  return adaptive_patches(x, dimensions, size).indices();
}

}  // namespace smelt::ops
