// Pooling of x [batch, channels, spatial...]. The batch axis may be left out.
#pragma once

#include "smelt/ops/pointwise.hpp"
#include "smelt/ops/spatial.hpp"

namespace smelt {

struct MaxPoolOptions {
  PerAxis kernel = {};
  /// The kernel, if not given.
  PerAxis stride = {};
  /// At most half a window on each side. It never wins.
  Padding padding = 0;
  PerAxis dilation = 1;
  /// Keep a last, partial window, unless it starts in the padding.
  bool ceil_mode = false;
  /// In ceil mode, keep that window too, as Paddle does.
  bool keep_last_window = false;
};

struct AvgPoolOptions {
  PerAxis kernel = {};
  /// The kernel, if not given.
  PerAxis stride = {};
  /// At most half a window on each side.
  Padding padding = 0;
  /// Keep a last, partial window, unless it starts in the padding.
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::optional<std::int64_t> divisor_override = std::nullopt;
  /// In ceil mode, keep a last window that starts in the padding, as Paddle does.
  bool keep_last_window = false;
};

struct LpPoolOptions {
  PerAxis kernel = {};
  /// The kernel, if not given.
  PerAxis stride = {};
  /// Keep a last, partial window, unless it starts in the padding.
  bool ceil_mode = false;
  /// Zeros, at most half a window on each side.
  Padding padding = 0;
  /// In ceil mode, keep that window too, as Paddle does.
  bool keep_last_window = false;
  /// Scale the sum of a partial window up to a whole window's count, as PyTorch does and Paddle does not.
  bool scale_partial_windows = true;
};

/// The largest element of each window, and its row-major position among the spatial axes of the input.
template <Element T>
struct MaxPoolResult {
  Lazy<T> values;
  Lazy<std::int64_t> indices;
};

namespace ops {

/// The place, as an i64, of the largest of the taps along the axes from `first_tap_axis` on, which stay with extent 1.
/// A tap that does not count has the highest place that its type holds. Where none counts the result is -1.
Value place_of_largest(Value taps, Value places, int first_tap_axis);

Value lower_max_pool(int dimensions, Value x, const MaxPoolOptions& options);
Value lower_max_pool_indices(int dimensions, Value x, const MaxPoolOptions& options);
Value lower_lp_pool(int dimensions, Value x, double power, const LpPoolOptions& options);
Value lower_avg_pool(int dimensions, Value x, const AvgPoolOptions& options);
Value lower_adaptive_pool(int dimensions, Value x, const PerAxis& size, MapOp op);
Value lower_adaptive_pool_indices(int dimensions, Value x, const PerAxis& size);

template <int dimensions>
struct MaxPool {
  static constexpr std::string_view name = std::array{"max_pool1d", "max_pool2d", "max_pool3d"}[dimensions - 1];
  MaxPoolOptions options;

  Value lower(Value x) const { return lower_max_pool(dimensions, x, options); }
  Value lower_indices(Value x) const { return lower_max_pool_indices(dimensions, x, options); }
};

template <int dimensions>
struct AvgPool {
  static constexpr std::string_view name = std::array{"avg_pool1d", "avg_pool2d", "avg_pool3d"}[dimensions - 1];
  AvgPoolOptions options;

  Value lower(Value x) const { return lower_avg_pool(dimensions, x, options); }
};

template <int dimensions>
struct AdaptiveMaxPool {
  static constexpr std::string_view name =
      std::array{"adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d"}[dimensions - 1];
  PerAxis size;

  Value lower(Value x) const { return lower_adaptive_pool(dimensions, x, size, MapOp::maximum); }
  Value lower_indices(Value x) const { return lower_adaptive_pool_indices(dimensions, x, size); }
};

template <int dimensions>
struct AdaptiveAvgPool {
  static constexpr std::string_view name =
      std::array{"adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d"}[dimensions - 1];
  PerAxis size;

  Value lower(Value x) const { return lower_adaptive_pool(dimensions, x, size, MapOp::add); }
};

template <int dimensions>
struct LpPool {
  static constexpr std::string_view name = std::array{"lp_pool1d", "lp_pool2d", "lp_pool3d"}[dimensions - 1];
  double power = 2;
  LpPoolOptions options;

  Value lower(Value x) const { return lower_lp_pool(dimensions, x, power, options); }
};

template <class Pool>
struct IndicesOfPool {
  static constexpr std::string_view name = Pool::name;
  template <class...>
  using Result = std::int64_t;
  Pool pool;

  Value lower(Value x) const { return pool.lower_indices(x); }
  Value lower(Value x, Value samples) const { return pool.lower_indices(x, samples); }
};

template <class Pool, class X, class... Others>
MaxPoolResult<typename X::value_type> pool_with_indices(const Pool& pool, X x, const Others&... others) {
  const Lazy<typename X::value_type> input = std::move(x);
  return {make_expr(pool, input, others...), make_expr(IndicesOfPool<Pool>{pool}, input, others...)};
}

}  // namespace ops

/// The largest element of each window, or NaN if it holds one.
auto max_pool1d(NumericOperand auto x, const MaxPoolOptions& options) {
  return ops::make_expr(ops::MaxPool<1>{options}, std::move(x));
}
SMELT_USAGE(max_pool1d, Numbers, "x, options");
auto max_pool2d(NumericOperand auto x, const MaxPoolOptions& options) {
  return ops::make_expr(ops::MaxPool<2>{options}, std::move(x));
}
SMELT_USAGE(max_pool2d, Numbers, "x, options");
auto max_pool3d(NumericOperand auto x, const MaxPoolOptions& options) {
  return ops::make_expr(ops::MaxPool<3>{options}, std::move(x));
}
SMELT_USAGE(max_pool3d, Numbers, "x, options");

namespace functions {

/// The same as a `MaxPoolResult`. Of equal elements the first wins, and of NaNs the last.
auto max_pool1d_with_indices(NumericOperand auto x, const MaxPoolOptions& options) {
  return ops::pool_with_indices(ops::MaxPool<1>{options}, std::move(x));
}
SMELT_USAGE(max_pool1d_with_indices, Numbers, "x, options");
auto max_pool2d_with_indices(NumericOperand auto x, const MaxPoolOptions& options) {
  return ops::pool_with_indices(ops::MaxPool<2>{options}, std::move(x));
}
SMELT_USAGE(max_pool2d_with_indices, Numbers, "x, options");
auto max_pool3d_with_indices(NumericOperand auto x, const MaxPoolOptions& options) {
  return ops::pool_with_indices(ops::MaxPool<3>{options}, std::move(x));
}
SMELT_USAGE(max_pool3d_with_indices, Numbers, "x, options");

/// (The sum of x^power over each window)^(1 / power). An infinite power gives the largest or least absolute value.
auto lp_pool1d(FloatOperand auto x, double power, const LpPoolOptions& options) {
  return ops::make_expr(ops::LpPool<1>{power, options}, std::move(x));
}
SMELT_USAGE(lp_pool1d, Floats, "x, power, options");
auto lp_pool2d(FloatOperand auto x, double power, const LpPoolOptions& options) {
  return ops::make_expr(ops::LpPool<2>{power, options}, std::move(x));
}
SMELT_USAGE(lp_pool2d, Floats, "x, power, options");
auto lp_pool3d(FloatOperand auto x, double power, const LpPoolOptions& options) {
  return ops::make_expr(ops::LpPool<3>{power, options}, std::move(x));
}
SMELT_USAGE(lp_pool3d, Floats, "x, power, options");

}  // namespace functions

/// The mean of each window.
auto avg_pool1d(FloatOperand auto x, const AvgPoolOptions& options) {
  return ops::make_expr(ops::AvgPool<1>{options}, std::move(x));
}
SMELT_USAGE(avg_pool1d, Floats, "x, options");
auto avg_pool2d(FloatOperand auto x, const AvgPoolOptions& options) {
  return ops::make_expr(ops::AvgPool<2>{options}, std::move(x));
}
SMELT_USAGE(avg_pool2d, Floats, "x, options");
auto avg_pool3d(FloatOperand auto x, const AvgPoolOptions& options) {
  return ops::make_expr(ops::AvgPool<3>{options}, std::move(x));
}
SMELT_USAGE(avg_pool3d, Floats, "x, options");

/// Max pooling to a given size: window i of n covers [floor(i * extent / n), ceil((i + 1) * extent / n)).
auto adaptive_max_pool1d(NumericOperand auto x, const PerAxis& size) {
  return ops::make_expr(ops::AdaptiveMaxPool<1>{size}, std::move(x));
}
SMELT_USAGE(adaptive_max_pool1d, Numbers, "x, size");
auto adaptive_max_pool2d(NumericOperand auto x, const PerAxis& size) {
  return ops::make_expr(ops::AdaptiveMaxPool<2>{size}, std::move(x));
}
SMELT_USAGE(adaptive_max_pool2d, Numbers, "x, size");
auto adaptive_max_pool3d(NumericOperand auto x, const PerAxis& size) {
  return ops::make_expr(ops::AdaptiveMaxPool<3>{size}, std::move(x));
}
SMELT_USAGE(adaptive_max_pool3d, Numbers, "x, size");

namespace functions {

/// The same as a `MaxPoolResult`.
auto adaptive_max_pool1d_with_indices(NumericOperand auto x, const PerAxis& size) {
  return ops::pool_with_indices(ops::AdaptiveMaxPool<1>{size}, std::move(x));
}
SMELT_USAGE(adaptive_max_pool1d_with_indices, Numbers, "x, size");
auto adaptive_max_pool2d_with_indices(NumericOperand auto x, const PerAxis& size) {
  return ops::pool_with_indices(ops::AdaptiveMaxPool<2>{size}, std::move(x));
}
SMELT_USAGE(adaptive_max_pool2d_with_indices, Numbers, "x, size");
auto adaptive_max_pool3d_with_indices(NumericOperand auto x, const PerAxis& size) {
  return ops::pool_with_indices(ops::AdaptiveMaxPool<3>{size}, std::move(x));
}
SMELT_USAGE(adaptive_max_pool3d_with_indices, Numbers, "x, size");

}  // namespace functions

/// The mean of the same windows.
auto adaptive_avg_pool1d(FloatOperand auto x, const PerAxis& size) {
  return ops::make_expr(ops::AdaptiveAvgPool<1>{size}, std::move(x));
}
SMELT_USAGE(adaptive_avg_pool1d, Floats, "x, size");
auto adaptive_avg_pool2d(FloatOperand auto x, const PerAxis& size) {
  return ops::make_expr(ops::AdaptiveAvgPool<2>{size}, std::move(x));
}
SMELT_USAGE(adaptive_avg_pool2d, Floats, "x, size");
auto adaptive_avg_pool3d(FloatOperand auto x, const PerAxis& size) {
  return ops::make_expr(ops::AdaptiveAvgPool<3>{size}, std::move(x));
}
SMELT_USAGE(adaptive_avg_pool3d, Floats, "x, size");

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/pooling.ipp"
#endif
