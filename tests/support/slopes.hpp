// Holds values and gradients against closed forms in long double, by relative error.
#pragma once

#include <fmt/format.h>

#include <functional>

#include "support/catch.hpp"
#include "support/reference.hpp"

using Exact = long double;

/// Results below this may lose digits, as docs/gradients.md says.
template <class T>
inline constexpr Exact least_exact = sizeof(T) == 4 ? 1e-35L : 1e-304L;

/// Whether `actual` is within 16 roundings of `exact`, and `margin` more. What overflows must be that infinity.
template <class T>
bool is_right(double actual, Exact exact, Exact margin = 0) {
  if (std::isinf(static_cast<T>(exact))) return actual == static_cast<T>(exact);
  return std::abs(actual - exact) <= 16 * roundoff<T> * std::abs(exact) + margin + (exact == 0 ? 0 : least_exact<T>);
}

template <class T>
using Unary = std::function<smelt::Lazy<T>(const smelt::Lazy<T>&)>;

/// A function of each element. Where its closed forms give NaN, it is not held to anything.
template <class T>
struct Curve {
  const char* name;
  Unary<T> function;
  Exact (*value)(Exact);
  Exact (*slope)(Exact);
};

/// Zero, the usual kinks, the edges of overflow in exp, and both ends of the range.
template <class T>
std::vector<double> far_and_near() {
  using Limits = std::numeric_limits<T>;
  std::vector<double> sizes{0.01, 0.1, 0.3, 0.5, 0.9, 0.999, 1,  1.001, 1.5, 2,  3,  4,   5,   6,   8,   9,   10,
                            12,   15,  20,  25,  30,  37,    40, 60,    80,  87, 89, 100, 300, 700, 710, 800, 1e4};
  sizes.insert(sizes.end(), {Limits::min(), 1 - Limits::epsilon(), 1 + Limits::epsilon(), Limits::max()});
  for (int exponent = 4; exponent < Limits::max_exponent10; exponent += 1 + exponent / 4) {
    sizes.insert(sizes.end(), {std::pow(10, exponent), std::pow(10, -exponent)});
  }
  std::vector<double> points{0};
  for (const double size : sizes) points.insert(points.end(), {static_cast<T>(size), -static_cast<T>(size)});
  return points;
}

/// A slope may also be that of an argument two roundings away. The second derivative must be a number.
template <class T>
void check_curves(smelt::Device device, const std::vector<Curve<T>>& curves) {
  const std::vector<double> points = far_and_near<T>();
  const auto x = Inputs(device).list<T>(points);
  for (const auto& [name, function, value, slope] : curves) {
    const smelt::Lazy<T> y = function(x);
    const auto [dx] = smelt::grad(smelt::sum(y), x);
    const auto [ddx] = smelt::grad(smelt::sum(dx), x);
    const auto [values, slopes, bends] = smelt::eval(y, dx, ddx);
    const std::vector<Values> actual{values, slopes, bends};
    std::string mistakes;
    for (std::size_t i = 0; i < points.size(); ++i) {
      const Exact at = points[i];
      if (std::isnan(value(at)) || std::isnan(slope(at))) continue;
      for (const int order : {0, 1}) {
        const auto exact = order == 0 ? value : slope;
        const auto moved = [&](int roundings) {
          return std::abs(exact(at + at * roundings * roundoff<T>) - exact(at));
        };
        const double got = actual[order].elements[i];
        if (is_right<T>(got, exact(at), std::fmin(moved(2), moved(-2)))) continue;
        mistakes += fmt::format("order {} at {} is {}, not {}\n", order, points[i], got, exact(at));
      }
      const bool is_finite = std::isfinite(static_cast<T>(value(at))) && std::isfinite(static_cast<T>(slope(at)));
      if (is_finite && std::isnan(actual[2].elements[i])) mistakes += fmt::format("order 2 at {} is NaN\n", points[i]);
    }
    INFO(name << " on " << fmt::format("{}", device) << ":\n" << mistakes);
    CHECK(mistakes.empty());
  }
}

/// A function of a short vector to one number, at the points where it is hard.
template <class T>
struct Surface {
  struct Spot {
    std::vector<double> x;
    Exact value;
    std::vector<Exact> gradient;
  };

  const char* name;
  Unary<T> function;
  std::vector<Spot> spots;
};

/// The spots of a surface have one length, and so share its kernels. The Hessian's sums must be numbers.
template <class T>
void check_surfaces(smelt::Device device, const std::vector<Surface<T>>& surfaces) {
  for (const auto& [name, function, spots] : surfaces) {
    for (const auto& [point, value, gradient] : spots) {
      const auto x = Inputs(device).list<T>(point);
      const smelt::Lazy<T> y = smelt::sum(function(x));
      const auto [dx] = smelt::grad(y, x);
      const auto [ddx] = smelt::grad(smelt::sum(dx), x);
      const auto [values, slopes, bends] = smelt::eval(y, dx, ddx);
      const std::vector<Values> actual{values, slopes, bends};
      std::string mistakes;
      if (!is_right<T>(actual[0].elements[0], value)) {
        mistakes += fmt::format("the value is {}, not {}\n", actual[0].elements[0], value);
      }
      for (std::size_t i = 0; i < point.size(); ++i) {
        const double got = actual[1].elements[i];
        if (!is_right<T>(got, gradient[i])) mistakes += fmt::format("slope {} is {}, not {}\n", i, got, gradient[i]);
        if (std::isnan(actual[2].elements[i])) mistakes += fmt::format("second derivative {} is NaN\n", i);
      }
      INFO(fmt::format("{} at {} on {}:\n{}", name, fmt::join(point, ", "), device, mistakes));
      CHECK(mistakes.empty());
    }
  }
}

inline Exact exact_logistic(Exact x) { return 1 / (1 + std::exp(-x)); }
inline Exact exact_bell(Exact x) { return exact_logistic(x) * exact_logistic(-x); }
inline Exact exact_softplus(Exact x) { return std::max(x, 0.0L) + std::log1p(std::exp(-std::abs(x))); }
inline Exact exact_silu(Exact x) { return x * exact_logistic(x); }
inline Exact exact_silu_slope(Exact x) { return exact_logistic(x) + x * exact_bell(x); }
