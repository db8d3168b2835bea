#pragma once

#include <numbers>

#include "smelt/ops/pointwise.hpp"

namespace smelt {

enum class GeluApproximation { none, tanh };

struct GeluOptions {
  GeluApproximation approximate = GeluApproximation::none;
};

namespace ops {

struct Relu {
  static constexpr std::string_view name = "relu";
  static Value lower(Value x) { return graph::maximum(x, 0); }
};

struct Sigmoid {
  static constexpr std::string_view name = "sigmoid";
  static Value lower(Value x) { return graph::cast(1 / (1 + graph::exp(-widen(x))), x.dtype()); }
};

struct Silu {
  static constexpr std::string_view name = "silu";
  static Value lower(Value x) { return graph::cast(widen(x) / (1 + graph::exp(-widen(x))), x.dtype()); }
};

struct Gelu {
  static constexpr std::string_view name = "gelu";
  GeluOptions options;

  Value lower(Value input) const {
    using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
    const Value x = widen(input);
    const Value odd = options.approximate == GeluApproximation::none
                          ? graph::erf(x * (sqrt2 / 2))
                          : graph::tanh(sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x));
    return graph::cast(0.5 * x * (1 + odd), input.dtype());
  }
};

template <bool logarithmic>
struct Softmax {
  static constexpr std::string_view name = logarithmic ? "log_softmax" : "softmax";
  std::int64_t axis = -1;

  Value lower(Value input) const {
    const std::vector<int> axes{core::normalize_axis(name, axis, input.rank())};
    const Value x = widen(input);
    const Value shifted = x - reduce(MapOp::maximum, x, axes);
    const Value total = graph::sum(graph::exp(shifted), axes);
    return graph::cast(logarithmic ? shifted - graph::log(total) : graph::exp(shifted) * (1 / total), input.dtype());
  }
};

}  // namespace ops

/// maximum(x, 0), element by element.
auto relu(NumericOperand auto x) { return ops::make_expr(ops::Relu{}, std::move(x)); }

/// 1 / (1 + exp(-x)), element by element.
auto sigmoid(FloatOperand auto x) { return ops::make_expr(ops::Sigmoid{}, std::move(x)); }

/// x * sigmoid(x), element by element.
auto silu(FloatOperand auto x) { return ops::make_expr(ops::Silu{}, std::move(x)); }

/// x times the normal distribution function of x, element by element.
auto gelu(FloatOperand auto x, const GeluOptions& options = {}) {
  return ops::make_expr(ops::Gelu{options}, std::move(x));
}

/// exp(x) divided by its sum along `axis`.
auto softmax(FloatOperand auto x, std::int64_t axis) { return ops::make_expr(ops::Softmax<false>{axis}, std::move(x)); }

/// log(softmax(x, axis)), without its underflow.
auto log_softmax(FloatOperand auto x, std::int64_t axis) {
  return ops::make_expr(ops::Softmax<true>{axis}, std::move(x));
}

}  // namespace smelt
