// Formulas that several families of operators share. They take and give widened values.
#pragma once

#include <cmath>

#include "smelt/ops/pointwise.hpp"
#include "smelt/ops/positions.hpp"

namespace smelt::ops {

/// log(1 / (1 + exp(-x))), which neither overflows nor loses a small result. `size` is |x|, which -x can share.
inline Value log_of_sigmoid(Value x, Value size) {
  return with_slope(graph::minimum(x, 0) - map(MapOp::log1p, graph::exp(-size)), x, logistic(-x));
}

inline Value log_of_sigmoid(Value x) { return log_of_sigmoid(x, map(MapOp::abs, x)); }

/// The sum of exp(shifted), less 1. The terms that are 1 are counted apart, so that the others do not vanish beside
/// them.
inline Value excess_of_exponentials(Value shifted, const core::Vector<int>& axes) {
  const Value is_top = map(MapOp::equal, shifted, 0);
  const Value ties = graph::sum(graph::cast(is_top, shifted.dtype()), axes);
  const Value excess = graph::sum(graph::where(is_top, 0, graph::exp(shifted)), axes) + (ties - 1);
  return differentiated_as(excess, graph::sum(graph::exp(shifted), axes));
}

inline Value top_of(Value x, int axis) { return graph::stop_gradient(reduce(MapOp::maximum, x, {axis})); }

/// Whether an element is the largest of its row, and `has_majority`, which is the same along the row, holds.
inline Value is_dominant(Value x, int axis, Value has_majority) {
  return map(MapOp::equal, x, graph::where(has_majority, top_of(x, axis), __builtin_nan("")));
}

/// log(softmax(x)) along `axis`.
inline Value log_of_softmax(Value x, int axis) {
  const Value shifted = x - top_of(x, axis);
  const Value excess = excess_of_exponentials(shifted, {axis});
  return graph::with_gradient(shifted - map(MapOp::log1p, excess), {x}, [&](Value dy) {
    // For a class that has nearly all the probability, the usual difference would cancel.
    const Value dominates = is_dominant(x, axis, excess < 1);
    const Value others = graph::sum(graph::where(dominates, 0, dy), {axis});
    const Value share = 1 / (1 + excess);
    const Value usual = dy - graph::exp(shifted) * (graph::sum(dy, {axis}) * share);
    return graph::Values{differentiated_as(graph::where(dominates, (dy * excess - others) * share, usual), usual)};
  });
}

/// -log(softmax(x)) along `axis` at `labels`, where x is `own`. The other classes are summed apart, so that a confident
/// and right answer keeps its small loss and gradient.
inline Value surprise_at(Value x, int axis, Value labels, Value own) {
  const DType position = x.shape()[axis] <= INT32_MAX ? DType::i32 : DType::i64;
  const Value is_own =
      map(MapOp::equal, graph::cast(positions_along(x, axis), position), graph::cast(labels, position));
  const Value top = top_of(x, axis);
  const Value powers = graph::exp(x - top);
  const Value others = graph::sum(graph::where(is_own, 0, powers), {axis});
  const Value excess = others + map(MapOp::expm1, own - top);
  return graph::with_gradient(top - own + map(MapOp::log1p, excess), {x}, [&](Value dy) {
    return graph::Values{dy / (1 + excess) * graph::where(is_own, -others, powers)};
  });
}

/// The sum of |x|^p, or for an infinite p the extreme of |x|, or for p = 0 the count of nonzeros. The axes are kept.
inline Value sum_of_powers(Value x, double p, const core::Vector<int>& axes) {
  if (p != p) core::fail("{}: the order of the norm is NaN, but must be a number", x.caller());
  if (p == 2) return graph::sum(x * x, axes);
  if (p == 0) return graph::sum(graph::cast(map(MapOp::not_equal, x, 0), x.dtype()), axes);
  const Value size = map(MapOp::abs, x);
  if (p == __builtin_inf()) return graph::maximum(reduce(MapOp::maximum, size, axes), 0);
  if (p == -__builtin_inf()) return reduce(MapOp::minimum, size, axes);
  return graph::sum(p == 1 ? size : power_of(size, p), axes);
}

/// Makes a norm of `sum_of_powers`.
inline Value root_of_powers(Value total, double p) {
  return p == 0 || p == 1 || 1 / p == 0 ? total : power_of(total, 1 / p);
}

/// (the sum of |x|^p, plus `added`)^(1 / p) for a finite |p| > 1, where the powers could overflow or vanish.
inline Value norm_within_range(Value x, double p, const core::Vector<int>& axes, double added) {
  const bool is_single = x.dtype() == DType::f32;
  const auto plus = [&](Value total, Value term) { return added == 0 ? total : total + term; };
  if (p == 2 && is_single) {
    const Value total = sum_of_powers(graph::cast(x, DType::f64), 2, axes);
    return graph::cast(graph::sqrt(plus(total, total.literal(added))), x.dtype());
  }
  // The element with the largest power is the unit, but only at the ends of the range, so that the rest stays exact.
  const double reach = std::exp2((is_single ? 64 : 512) / std::abs(p));
  const Value least = x.literal(std::pow(added, 1 / p));
  const MapOp by_power = p > 0 ? MapOp::maximum : MapOp::minimum;
  const Value peak = map(by_power, reduce(by_power, map(MapOp::abs, x), axes), least);
  const Value is_extreme = ((peak > 0) & (peak < 1 / reach)) | ((peak > reach) & (peak < __builtin_inf()));
  const Value unit = graph::stop_gradient(graph::where(is_extreme, peak, 1));
  return root_of_powers(plus(sum_of_powers(x / unit, p, axes), map(MapOp::pow, least / unit, p)), p) * unit;
}

/// `norm`, the p-norm of `x` for a finite |p| > 1, with a gradient that stays within range, and is zero at zero.
inline Value with_slope_of_norm(Value norm, Value x, double p) {
  const auto slope = [&](Value length) {
    const Value is_zero = map(MapOp::equal, length, 0);
    const Value ratio = x / graph::where(is_zero, __builtin_inf(), length);
    if (p == 2) return ratio;
    const Value power = Sign::lower(x) * map(MapOp::pow, map(MapOp::abs, ratio), p - 1);
    return graph::where(is_zero | map(MapOp::equal, x, 0), 0, power);
  };
  // It is given twice, so that the second derivative also stays within range.
  const Value once = with_slope(norm, x, slope(norm));
  return with_slope(once, x, slope(once));
}

/// The p-norm, with `added` beside its powers. The axes are kept.
inline Value p_norm(Value x, double p, const core::Vector<int>& axes, double added = 0) {
  if (std::abs(p) > 1 && std::isfinite(p)) return with_slope_of_norm(norm_within_range(x, p, axes, added), x, p);
  const Value total = sum_of_powers(x, p, axes);
  return root_of_powers(added == 0 ? total : total + added, p);
}

/// The cosine of vectors along `axis`, given their lengths. One is scaled first, so that no product overflows.
inline Value cosine_of(Value a, Value length_a, Value b, Value length_b, int axis) {
  const Value scale = graph::stop_gradient(1 / length_a);
  return graph::sum(a * scale * b, {axis}) / length_b / (length_a * scale);
}

/// Drops `axes`, which a reduction has left with extent 1.
inline Value without_axes(Value x, const core::Vector<int>& axes) {
  std::vector<std::int64_t> extents = x.shape().extents();
  for (const int axis : axes) extents[axis] = -1;
  core::erase(extents, -1);
  return graph::reshape(x, extents);
}

}  // namespace smelt::ops
