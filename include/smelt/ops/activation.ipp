#pragma once

#include <cmath>
#include <numbers>
#include <utility>

#include "smelt/graph/indexing.hpp"
#include "smelt/ops/activation.hpp"
#include "smelt/ops/checks.hpp"
#include "smelt/ops/formulas.hpp"

namespace smelt::ops {

inline Value exponential_unit(Value input, double scale, double alpha, double rate) {
  const Value x = widen(input);
  const Value tail = map(MapOp::expm1, x * rate) * (alpha * scale);
  return graph::cast(graph::where(x > 0, x * scale, tail), input.dtype());
}

SMELT_INLINE Value Relu::lower(Value input) {
  const Value x = widen(input);
  const Value y = graph::maximum(x, 0);
  // The backward pass reads the rounded result, which is the one that is stored.
  const auto slope = [&](Value dy) {
    return graph::Values{where(map(MapOp::less_equal, graph::cast(y, input.dtype()), 0), 0, dy)};
  };
  return graph::cast(with_gradient(y, {x}, slope), input.dtype());
}

SMELT_INLINE Value Gelu::lower(Value input) const {
  const Value x = widen(input);
  if (options.approximate == GeluApproximation::none) return graph::cast(x * map(MapOp::normal_cdf, x), input.dtype());
  // (1 + tanh(u)) / 2 would cancel. It is the logistic function of 2u, which beyond 30 is 0 or 1 even in f64.
  constexpr double rate = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const auto argument = [](Value at) { return at * (rate + rate * 0.044715 * (at * at)); };
  const Value gate = logistic(argument(clamp_flat_at_bounds(x, -30, 30)));
  return graph::cast(differentiated_as(x / (1 + graph::exp(-argument(x))), x * gate), input.dtype());
}

SMELT_INLINE Value lower_softmax(Value input, std::int64_t axis, bool logarithmic) {
  const int along = core::normalize_axis(input.caller(), axis, input.rank());
  const Value x = widen(input);
  if (logarithmic) return graph::cast(log_of_softmax(x, along), input.dtype());
  const Value powers = graph::exp(x - top_of(x, along));
  const Value total = graph::sum(powers, {along});
  const Value y = powers * (1 / total);
  const auto backward = [&](Value dy) {
    // Any shift of a row of dy gives the same. This one keeps a class with nearly all the probability from cancelling.
    const Value dominates = is_dominant(x, along, total < 2);
    const Value relative = dy - graph::stop_gradient(graph::sum(graph::where(dominates, dy, 0), {along}));
    return graph::Values{y * (relative - graph::sum(relative * y, {along}))};
  };
  return graph::cast(graph::with_gradient(y, {x}, backward), input.dtype());
}

SMELT_INLINE Value Elu::lower(Value input) const { return exponential_unit(input, 1, options.alpha, 1); }

SMELT_INLINE Value Celu::lower(Value input) const {
  return exponential_unit(input, 1, options.alpha, 1 / not_zero(name, "alpha", options.alpha));
}

SMELT_INLINE Value Selu::lower(Value input) const { return exponential_unit(input, options.scale, options.alpha, 1); }

SMELT_INLINE Value Glu::lower(Value input) const {
  const std::int64_t extent = input.shape()[core::normalize_axis(name, axis, input.rank())];
  if (extent % 2 != 0) core::fail("glu: axis {} of {} must have an even extent", axis, input.shape());
  const Value first = view(input, core::slice_view(input.shape(), axis, {.stop = extent / 2}));
  const Value second = view(input, core::slice_view(input.shape(), axis, {.start = extent / 2}));
  return graph::cast(widen(first) * Sigmoid::lower(widen(second)), input.dtype());
}

SMELT_INLINE Value Hardshrink::lower(Value input) const {
  return graph::where(map(MapOp::less_equal, map(MapOp::abs, input), options.lambd), 0, input);
}

SMELT_INLINE Value Softshrink::lower(Value input) const {
  const Value x = widen(input);
  const Value y = x - graph::clamp(x, -options.lambd, not_negative(x.caller(), "lambd", options.lambd));
  return graph::cast(differentiated_as(y, Hardshrink{options}.lower(x)), input.dtype());
}

SMELT_INLINE Value Tanhshrink::lower(Value input) {
  // Below 1 the difference would cancel. There, tanh(x) = x / (1 + w) by Lambert's w = z / (3 + z / (5 + ...)), z =
  // x^2.
  const Value x = widen(input);
  const Value z = x * x;
  Value above = z;
  int odd = x.dtype() == DType::f64 ? 21 : 11;
  Value below = z.literal(odd);
  for (odd -= 2; odd > 1; odd -= 2) above = z * std::exchange(below, odd * below + above);
  const Value t = graph::tanh(x);
  return graph::cast(with_slope(graph::where(z < 1, x * (above / (above + below)), x - t), x, t * t), input.dtype());
}

SMELT_INLINE Value Hardsigmoid::lower(Value input) const {
  const Value x = widen(input);
  const Value line = x * options.slope + options.offset;
  // The ramp's ends are told from x, since the line may be rounded to either side of them.
  const Value from_middle = x - (0.5 - options.offset) / options.slope;
  const Value is_on_ramp = map(MapOp::abs, from_middle) < std::abs(0.5 / options.slope);
  return graph::cast(differentiated_as(graph::clamp(line, 0, 1), graph::where(is_on_ramp, line, 0)), input.dtype());
}

SMELT_INLINE Value Hardswish::lower(Value input) {
  const Value x = widen(input);
  return graph::cast(x * (clamp_flat_at_bounds(x + 3, 0, 6) * (1.0 / 6)), input.dtype());
}

SMELT_INLINE Value Hardtanh::lower(Value input) const {
  if (!(options.min_val <= options.max_val)) {
    core::fail("hardtanh: min_val={} must be at most max_val={}", options.min_val, options.max_val);
  }
  return graph::cast(clamp_flat_at_bounds(widen(input), options.min_val, options.max_val), input.dtype());
}

SMELT_INLINE Value Relu6::lower(Value input) { return clamp_flat_at_bounds(input, 0, 6); }

SMELT_INLINE Value LeakyRelu::lower(Value input) const {
  const Value x = widen(input);
  return graph::cast(graph::where(x > 0, x, x * options.negative_slope), input.dtype());
}

SMELT_INLINE Value Prelu::lower(Value input, Value weight) const {
  if (weight.rank() <= 1 && weight.shape().numel() == 1) {
    weight = graph::reshape(weight, Shape{});
  } else {
    const int axis = core::normalize_axis(name, options.axis, input.rank());
    weight = per_channel(weight, "weight", input.shape()[axis], input.rank() - 1 - axis);
  }
  const Value x = widen(input);
  return graph::cast(graph::where(x > 0, x, x * widen(weight)), input.dtype());
}

SMELT_INLINE Value Threshold::lower(Value input) const {
  const Value x = widen(input);
  return graph::cast(graph::where(map(MapOp::less_equal, x, limit), value, x), input.dtype());
}

SMELT_INLINE Value Logsigmoid::lower(Value input) { return graph::cast(log_of_sigmoid(widen(input)), input.dtype()); }

SMELT_INLINE Value Softplus::lower(Value input) const {
  const Value x = widen(input);
  const Value scaled = x * not_zero(name, "beta", options.beta);
  const Value soft = (0 - log_of_sigmoid(-scaled)) / options.beta;
  return graph::cast(graph::where(scaled > options.threshold, x, soft), input.dtype());
}

SMELT_INLINE Value Mish::lower(Value input) {
  // tanh(log(1 + e)) is n / (n + 2) with n = e * (e + 2), and from x = 20 on it is 1 even in f64.
  const Value x = widen(input);
  const Value capped = graph::minimum(x, 20);
  const Value e = graph::exp(capped);
  const Value n = e * (e + 2);
  const Value gate = n / (n + 2);
  const Value slope = gate + capped * (4 * e / (n + 2)) * ((e + 1) / (n + 2));
  return graph::cast(with_slope(x * gate, x, slope), input.dtype());
}

SMELT_INLINE Value Softsign::lower(Value input) {
  const Value x = widen(input);
  const Value divisor = 1 + map(MapOp::abs, x);
  return graph::cast(with_slope(x / divisor, x, (1 / divisor) * (1 / divisor)), input.dtype());
}

SMELT_INLINE Value Logit::lower(Value input) const {
  Value x = widen(input);
  if (const auto eps = options.eps) {
    if (!(*eps >= 0 && *eps <= 0.5)) core::fail("logit: eps is {}, but must be from 0 to 0.5", *eps);
    x = Clamp::lower(x, x.literal(*eps), x.literal(1 - *eps));
  }
  return graph::cast(with_slope(graph::log(x / (1 - x)), x, 1 / x + 1 / (1 - x)), input.dtype());
}

SMELT_INLINE Value Maxout::lower(Value input) const {
  const int along = core::normalize_axis(name, axis, input.rank());
  std::vector<std::int64_t> extents = input.shape().extents();
  if (groups < 1 || extents[along] % groups != 0) {
    core::fail("maxout: groups={} must be positive and divide axis {} of {}", groups, axis, input.shape());
  }
  extents[along] /= groups;
  extents.insert(extents.begin() + along + 1, groups);
  const Value runs = graph::reshape(input, extents);
  const Value largest = reduce(MapOp::maximum, runs, {along + 1});
  const Value first =
      graph::gather(runs, along + 1, graph::arg_reduce(MapOp::maximum, runs, along + 1), graph::OutOfRange::zero);
  return graph::squeeze(differentiated_as(largest, first), along + 1);
}

}  // namespace smelt::ops
