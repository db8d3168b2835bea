// A pixel's position in the input is a ratio of integers, so its neighbours are index expressions: they fuse like any
// view, and the weights are as exact at the end of a long axis as at its start.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include "smelt/graph/reindex.hpp"
#include "smelt/ops/filters.hpp"
#include "smelt/ops/interpolation.hpp"
#include "smelt/ops/planes.hpp"
#include "smelt/ops/pooling.hpp"
#include "smelt/ops/windows.hpp"

namespace smelt::ops {

/// Pixel i of the result lies at (i * step + offset) / unit in the input.
struct Ruler {
  std::int64_t step = 1;
  std::int64_t unit = 1;
  std::int64_t offset = 0;

  /// The simplest ruler whose step is `ratio` to within rounding, by its continued fraction: 1 / 1.7 gives 10 / 17.
  static Ruler stepping_by(double ratio) {
    constexpr double largest_term = 1 << 30;
    Ruler before{1, 0};
    Ruler best{static_cast<std::int64_t>(ratio), 1};
    for (double rest = ratio; best.slope() != ratio;) {
      rest = 1 / (rest - std::floor(rest));
      if (best.step > 0 && !(rest * static_cast<double>(std::max(best.step, best.unit)) < largest_term)) break;
      const auto term = static_cast<std::int64_t>(rest);
      before = std::exchange(best, {term * best.step + before.step, term * best.unit + before.unit});
    }
    return best;
  }

  double slope() const { return static_cast<double>(step) / static_cast<double>(unit); }
  graph::Index at(graph::Variable pixel) const { return pixel * step + offset; }
};

class Resizer {
 public:
  Resizer(Value x, const InterpolateOptions& options)
      : x_(x), options_(options), dimensions_(x.rank() - 2), extents_(x.shape().extents()) {
    check();
    for (int axis = 0; axis < dimensions_; ++axis) {
      extents_[2 + axis] =
          resized_extent(x, axis, dimensions_, "size", options.size, "scale_factor", options.scale_factor);
    }
  }

  Value lower() const {
    if (options_.mode == Mode::area) {
      return lower_adaptive_pool(dimensions_, x_, std::vector(extents_.begin() + 2, extents_.end()), MapOp::add);
    }
    if (is_nearest()) return nearest();
    // A pixel's gradient is gathered once for each tap, and one axis at a time has far fewer of those.
    Value by_axis = x_;
    for (int axis = x_.rank() - 1; axis >= 2; --axis) by_axis = resized(by_axis, axis, axis + 1);
    return graph::cast(differentiated_as(resized(x_, 2, x_.rank()), by_axis), x_.dtype());
  }

 private:
  using Mode = InterpolateMode;

  bool is_nearest() const { return options_.mode == Mode::nearest || options_.mode == Mode::nearest_exact; }
  bool is_cubic() const { return options_.mode == Mode::bicubic; }

  void check() const {
    const Mode mode = options_.mode;
    if (dimensions_ < 1 || dimensions_ > 3) core::fail("interpolate: the input {} must have 3 to 5 axes", x_.shape());
    if (const int needed = mode == Mode::trilinear                ? 5
                           : mode == Mode::bilinear || is_cubic() ? 4
                                                                  : x_.rank();
        needed != x_.rank()) {
      core::fail("interpolate: the input {} must have {} axes in this mode", x_.shape(), needed);
    }
    require_pixels(x_, dimensions_);
    if (!is_nearest() && !core::is_float(x_.dtype())) {
      core::fail("interpolate: only the nearest modes take {}; cast the input to a float", x_.dtype());
    }
    if ((options_.align_corners || options_.asymmetric) && (is_nearest() || mode == Mode::area)) {
      core::fail("interpolate: align_corners and asymmetric are for the linear and cubic modes");
    }
    if (options_.align_corners && options_.asymmetric) {
      core::fail("interpolate: align_corners and asymmetric exclude each other");
    }
  }

  /// The factor, if it sets the step. As in PyTorch, only the cubic moves the pixels of an axis that keeps its extent.
  std::optional<double> factor_of(int axis) const {
    const bool stays = extents_[axis] == x_.shape()[axis] && !is_cubic();
    if (options_.scale_factor.size() == 0 || options_.recompute_scale_factor || stays) return std::nullopt;
    return along(x_, "scale_factor", options_.scale_factor, axis - 2, dimensions_);
  }

  Ruler ruler_of(int axis) const {
    Ruler ruler{x_.shape()[axis], extents_[axis]};
    if (options_.align_corners) {
      ruler = {ruler.step - 1, std::max<std::int64_t>(ruler.unit - 1, 1)};
    } else if (const auto factor = factor_of(axis)) {
      ruler = Ruler::stepping_by(1 / *factor);
    }
    if (!options_.align_corners && !options_.asymmetric && options_.mode != Mode::nearest) {
      ruler = {2 * ruler.step, 2 * ruler.unit, is_nearest() ? ruler.step : ruler.step - ruler.unit};
    }
    const std::int64_t common = std::gcd(std::gcd(ruler.step, ruler.unit), ruler.offset);
    return {ruler.step / common, ruler.unit / common, ruler.offset / common};
  }

  float centre() const { return options_.mode == Mode::nearest ? 0 : 0.5F; }

  /// PyTorch rounds down a product in f32, which now and then falls on the other side of a whole number than the exact
  /// ratio does. That is followed, unless the axis is too long for an f32 to tell its pixels apart.
  bool rounds_differently(int axis) const {
    constexpr std::int64_t longest_in_f32 = 1 << 23;
    if (std::max(x_.shape()[axis], extents_[axis]) > longest_in_f32) return false;
    const Ruler ruler = ruler_of(axis);
    for (std::int64_t pixel = 0; pixel < extents_[axis]; ++pixel) {
      const float rounded = (static_cast<float>(pixel) + centre()) * static_cast<float>(ruler.slope());
      if (static_cast<std::int64_t>(rounded) != (pixel * ruler.step + ruler.offset) / ruler.unit) return true;
    }
    return false;
  }

  Value nearest() const {
    const graph::Variables axes = graph::axes_of(extents_);
    graph::Indices indices(axes.begin(), axes.end());
    bool is_view = true;
    Value places = graph::iota(x_.graph(), extents_, 0);
    for (int axis = 2; axis < x_.rank(); ++axis) {
      const Ruler ruler = ruler_of(axis);
      indices[axis] = graph::min(ruler.at(axes[axis]) / ruler.unit, x_.shape()[axis] - 1);
      const auto extent = static_cast<double>(x_.shape()[axis]);
      Value source = graph::iota(x_.graph(), extents_, indices[axis]);
      if (rounds_differently(axis)) {
        is_view = false;
        const Value pixels = graph::cast(graph::iota(x_.graph(), extents_, axes[axis]), DType::f32);
        source = graph::cast(minimum((pixels + centre()) * ruler.slope(), extent - 1), DType::i64);
      }
      places = places * extent + source;
    }
    return is_view ? graph::reindex(x_, extents_, indices) : gather_in_planes(x_, dimensions_, places);
  }

  /// `x` with the axes from `first` up to `end` resized.
  Value resized(Value x, int first, int end) const {
    std::vector<std::int64_t> extents = x.shape().extents();
    for (int axis = first; axis < end; ++axis) extents[axis] = extents_[axis];
    const graph::Variables axes = graph::axes_of(extents);
    return blend({axes.begin(), axes.end()}, first, end,
                 [&](const graph::Indices& indices) { return widen(graph::reindex(x, extents, indices)); });
  }

  /// What `read` gives at `indices`, filtered along the axes from `axis` up to `end`.
  Value blend(graph::Indices indices, int axis, int end, core::FunctionRef<Value(const graph::Indices&)> read) const {
    if (axis == end) return read(indices);
    const Ruler ruler = ruler_of(axis);
    const graph::Index position = ruler.at({axis, extents_[axis]});
    const auto clamped = [&](const graph::Index& pixel) {
      return graph::min(graph::max(pixel, 0), x_.shape()[axis] - 1);
    };
    if (ruler.unit == 1) {
      indices[axis] = clamped(position);
      return blend(indices, axis + 1, end, read);
    }

    // The linear modes move a point before the first pixel on to it.
    const graph::Index first = is_cubic() ? position / ruler.unit - 1 : graph::max(position / ruler.unit, 0);
    const graph::Index parts = (is_cubic() ? position : graph::max(position, 0)) % ruler.unit;
    const Value fraction = graph::cast(graph::iota(x_.graph(), extents_, parts), core::arithmetic_type(x_.dtype())) /
                           static_cast<double>(ruler.unit);
    std::optional<Value> total;
    for (std::int64_t tap = 0; const Value weight : filter_weights(fraction, is_cubic())) {
      indices[axis] = clamped(first + tap++);
      const Value term = weight * blend(indices, axis + 1, end, read);
      total = total ? *total + term : term;
    }
    return total.value();
  }

  Value x_;
  const InterpolateOptions& options_;
  int dimensions_;
  std::vector<std::int64_t> extents_;
};

SMELT_INLINE Value Interpolate::lower(Value x) const { return Resizer(x, options).lower(); }

}  // namespace smelt::ops
