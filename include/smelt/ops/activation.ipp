#pragma once

#include <cmath>

#include "smelt/graph/indexing.hpp"
#include "smelt/ops/activation.hpp"
#include "smelt/ops/checks.hpp"
#include "smelt/ops/formulas.hpp"

namespace smelt::ops {

/// The exponential sees no positive number, so that the branch which is not taken stays finite.
inline Value exponential_unit(Value input, double scale, double alpha, double rate) {
  const Value x = widen(input);
  const Value tail = map(MapOp::expm1, graph::where(x > 0, 0, x) * rate) * (alpha * scale);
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

SMELT_INLINE Value lower_softmax(Value input, std::int64_t axis, bool logarithmic) {
  const int along = core::normalize_axis(input.caller(), axis, input.rank());
  const Value x = widen(input);
  if (logarithmic) return graph::cast(log_of_softmax(x, along, x), input.dtype());
  const Value powers = graph::exp(x - graph::stop_gradient(reduce(MapOp::maximum, x, {along})));
  const Value total = graph::sum(powers, {along});
  const Value y = powers * (1 / total);
  const auto backward = [&](Value dy) { return graph::Values{y * (dy - graph::sum(dy * y, {along}))}; };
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
  return graph::cast(widen(input) - graph::tanh(widen(input)), input.dtype());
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
  const Value is_linear = scaled > options.threshold;
  const Value soft = map(MapOp::log1p, graph::exp(graph::where(is_linear, 0, scaled))) / options.beta;
  return graph::cast(graph::where(is_linear, x, soft), input.dtype());
}

SMELT_INLINE Value Mish::lower(Value input) {
  // tanh(log(1 + e)) is n / (n + 2) with n = e * (e + 2), and from x = 20 on it is 1 even in f64.
  const Value x = widen(input);
  const Value capped = graph::minimum(x, 20);
  const Value e = graph::exp(capped);
  const Value n = e * (e + 2);
  const Value gate = n / (n + 2);
  const Value slope = gate + 4 * capped * (e / (n + 2)) * ((e + 1) / (n + 2));
  return graph::cast(with_slope(x * gate, x, slope), input.dtype());
}

SMELT_INLINE Value Softsign::lower(Value input) {
  const Value x = widen(input);
  return graph::cast(x / (1 + map(MapOp::abs, x)), input.dtype());
}

SMELT_INLINE Value Logit::lower(Value input) const {
  Value x = widen(input);
  if (const auto eps = options.eps) {
    if (!(*eps >= 0 && *eps <= 0.5)) core::fail("logit: eps is {}, but must be from 0 to 0.5", *eps);
    x = Clamp::lower(x, x.literal(*eps), x.literal(1 - *eps));
  }
  return graph::cast(graph::log(x / (1 - x)), input.dtype());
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
