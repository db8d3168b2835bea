// Reductions over all elements, or along some axes. An empty list of axes reduces nothing.
#pragma once

#include "smelt/ops/pointwise.hpp"

namespace smelt {

struct ReduceOptions {
  /// Keep each reduced axis, with extent 1.
  bool keepdim = false;
};

struct VarianceOptions {
  /// Subtracted from the count in the divisor: 1 for a sample, 0 for a population.
  double correction = 1;
  bool keepdim = false;
};

namespace ops {

enum class Summary { sum, prod, mean, max, min, any, all, var, stddev };

Value lower_reduction(Summary summary, Value x, const std::optional<Axes>& axes, const VarianceOptions& options);

template <Summary summary>
struct Reduce {
  static constexpr std::string_view name =
      std::array{"sum", "prod", "mean", "max", "min", "any", "all", "var", "stddev"}[static_cast<int>(summary)];
  template <class T>
  using Result = std::conditional_t<summary <= Summary::prod && !FloatElement<T>, std::int64_t, T>;
  std::optional<Axes> axes;
  VarianceOptions options;

  Value lower(Value x) const { return lower_reduction(summary, x, axes, options); }
};

template <Summary summary, class E>
auto reduce_all(E x) {
  return make_expr(Reduce<summary>{}, std::move(x));
}

template <Summary summary, class E>
auto reduce_along(E x, Axes axes, const VarianceOptions& options) {
  return make_expr(Reduce<summary>{std::move(axes), options}, std::move(x));
}

struct Logsumexp {
  static constexpr std::string_view name = "logsumexp";
  Axes axes;
  bool keepdim = false;

  Value lower(Value input) const;
};

}  // namespace ops

/// Integers and booleans are summed as i64.
auto sum(Operand auto x) { return ops::reduce_all<ops::Summary::sum>(std::move(x)); }
auto sum(Operand auto x, Axes axes, ReduceOptions options = {}) {
  return ops::reduce_along<ops::Summary::sum>(std::move(x), std::move(axes), {.keepdim = options.keepdim});
}
SMELT_UNARY_USAGE(sum, Tensors, "x, [axes], [options]");

/// Integers and booleans are multiplied as i64.
auto prod(Operand auto x) { return ops::reduce_all<ops::Summary::prod>(std::move(x)); }
auto prod(Operand auto x, Axes axes, ReduceOptions options = {}) {
  return ops::reduce_along<ops::Summary::prod>(std::move(x), std::move(axes), {.keepdim = options.keepdim});
}
SMELT_UNARY_USAGE(prod, Tensors, "x, [axes], [options]");

/// The mean, which is NaN if there are no elements.
auto mean(FloatOperand auto x) { return ops::reduce_all<ops::Summary::mean>(std::move(x)); }
auto mean(FloatOperand auto x, Axes axes, ReduceOptions options = {}) {
  return ops::reduce_along<ops::Summary::mean>(std::move(x), std::move(axes), {.keepdim = options.keepdim});
}
SMELT_UNARY_USAGE(mean, Floats, "x, [axes], [options]");

/// The largest element, or NaN if there is one.
auto max(Operand auto x) { return ops::reduce_all<ops::Summary::max>(std::move(x)); }
auto max(Operand auto x, Axes axes, ReduceOptions options = {}) {
  return ops::reduce_along<ops::Summary::max>(std::move(x), std::move(axes), {.keepdim = options.keepdim});
}
SMELT_UNARY_USAGE(max, Tensors, "x, [axes], [options]");

/// The smallest element, or NaN if there is one.
auto min(Operand auto x) { return ops::reduce_all<ops::Summary::min>(std::move(x)); }
auto min(Operand auto x, Axes axes, ReduceOptions options = {}) {
  return ops::reduce_along<ops::Summary::min>(std::move(x), std::move(axes), {.keepdim = options.keepdim});
}
SMELT_UNARY_USAGE(min, Tensors, "x, [axes], [options]");

/// Whether some element is true.
auto any(BoolOperand auto x) { return ops::reduce_all<ops::Summary::any>(std::move(x)); }
auto any(BoolOperand auto x, Axes axes, ReduceOptions options = {}) {
  return ops::reduce_along<ops::Summary::any>(std::move(x), std::move(axes), {.keepdim = options.keepdim});
}
SMELT_UNARY_USAGE(any, Bools, "x, [axes], [options]");

/// Whether no element is false.
auto all(BoolOperand auto x) { return ops::reduce_all<ops::Summary::all>(std::move(x)); }
auto all(BoolOperand auto x, Axes axes, ReduceOptions options = {}) {
  return ops::reduce_along<ops::Summary::all>(std::move(x), std::move(axes), {.keepdim = options.keepdim});
}
SMELT_UNARY_USAGE(all, Bools, "x, [axes], [options]");

/// The variance, from deviations about the mean, so that a large mean costs no precision.
auto var(FloatOperand auto x) { return ops::reduce_all<ops::Summary::var>(std::move(x)); }
auto var(FloatOperand auto x, Axes axes, const VarianceOptions& options = {}) {
  return ops::reduce_along<ops::Summary::var>(std::move(x), std::move(axes), options);
}
SMELT_UNARY_USAGE(var, Floats, "x, [axes], [options]");

/// The square root of `var`.
auto stddev(FloatOperand auto x) { return ops::reduce_all<ops::Summary::stddev>(std::move(x)); }
auto stddev(FloatOperand auto x, Axes axes, const VarianceOptions& options = {}) {
  return ops::reduce_along<ops::Summary::stddev>(std::move(x), std::move(axes), options);
}
SMELT_UNARY_USAGE(stddev, Floats, "x, [axes], [options]");

namespace functions {

/// log(sum(exp(x), axes)), without its overflow.
auto logsumexp(FloatOperand auto x, Axes axes, ReduceOptions options = {}) {
  return ops::make_expr(ops::Logsumexp{std::move(axes), options.keepdim}, std::move(x));
}
SMELT_USAGE(logsumexp, Floats, "x, axes, [options]");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/reduction.ipp"
#endif
