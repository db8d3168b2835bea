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
};

namespace ops {

Value lower_max_pool(int dimensions, Value x, const MaxPoolOptions& options);
Value lower_avg_pool(int dimensions, Value x, const AvgPoolOptions& options);
Value lower_adaptive_pool(int dimensions, Value x, const PerAxis& size, MapOp op);

template <int dimensions>
struct MaxPool {
  static constexpr std::string_view name = std::array{"max_pool1d", "max_pool2d", "max_pool3d"}[dimensions - 1];
  MaxPoolOptions options;

  Value lower(Value x) const { return lower_max_pool(dimensions, x, options); }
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
};

template <int dimensions>
struct AdaptiveAvgPool {
  static constexpr std::string_view name =
      std::array{"adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d"}[dimensions - 1];
  PerAxis size;

  Value lower(Value x) const { return lower_adaptive_pool(dimensions, x, size, MapOp::add); }
};

}  // namespace ops

/// The largest element of each window, or NaN if it holds one.
auto max_pool1d(NumericOperand auto x, const MaxPoolOptions& options) {
  return ops::make_expr(ops::MaxPool<1>{options}, std::move(x));
}
auto max_pool2d(NumericOperand auto x, const MaxPoolOptions& options) {
  return ops::make_expr(ops::MaxPool<2>{options}, std::move(x));
}
auto max_pool3d(NumericOperand auto x, const MaxPoolOptions& options) {
  return ops::make_expr(ops::MaxPool<3>{options}, std::move(x));
}

/// The mean of each window.
auto avg_pool1d(FloatOperand auto x, const AvgPoolOptions& options) {
  return ops::make_expr(ops::AvgPool<1>{options}, std::move(x));
}
auto avg_pool2d(FloatOperand auto x, const AvgPoolOptions& options) {
  return ops::make_expr(ops::AvgPool<2>{options}, std::move(x));
}
auto avg_pool3d(FloatOperand auto x, const AvgPoolOptions& options) {
  return ops::make_expr(ops::AvgPool<3>{options}, std::move(x));
}

/// Max pooling to a given size: window i of n covers [floor(i * extent / n), ceil((i + 1) * extent / n)).
auto adaptive_max_pool1d(NumericOperand auto x, const PerAxis& size) {
  return ops::make_expr(ops::AdaptiveMaxPool<1>{size}, std::move(x));
}
auto adaptive_max_pool2d(NumericOperand auto x, const PerAxis& size) {
  return ops::make_expr(ops::AdaptiveMaxPool<2>{size}, std::move(x));
}
auto adaptive_max_pool3d(NumericOperand auto x, const PerAxis& size) {
  return ops::make_expr(ops::AdaptiveMaxPool<3>{size}, std::move(x));
}

/// The mean of the same windows.
auto adaptive_avg_pool1d(FloatOperand auto x, const PerAxis& size) {
  return ops::make_expr(ops::AdaptiveAvgPool<1>{size}, std::move(x));
}
auto adaptive_avg_pool2d(FloatOperand auto x, const PerAxis& size) {
  return ops::make_expr(ops::AdaptiveAvgPool<2>{size}, std::move(x));
}
auto adaptive_avg_pool3d(FloatOperand auto x, const PerAxis& size) {
  return ops::make_expr(ops::AdaptiveAvgPool<3>{size}, std::move(x));
}

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/pooling.ipp"
#endif
