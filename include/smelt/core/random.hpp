// How `rand` and `randn` turn Philox's words into numbers. Every step is one IEEE operation on doubles, so a GPU, which
// takes the same steps in backend/cuda/builtin_ptx.hpp, gets the same bits.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "smelt/core/dtype.hpp"

namespace smelt::core {

enum class Distribution { uniform, normal };

/// No more bits than the type holds, or the largest values would round up to 1.
constexpr int uniform_bits(DType dtype) {
  return dtype == DType::f64 ? 53 : dtype == DType::f32 ? 24 : dtype == DType::f16 ? 11 : 8;
}

/// A Taylor series in x^2, with the highest power first.
using Series = std::array<double, 11>;

/// atanh(x) / x, for |x| < 0.172.
inline constexpr Series atanh_series = [] {
  Series series{};
  for (int power = 0; power <= 10; ++power) series[10 - power] = 1.0 / (2 * power + 1);
  return series;
}();

/// sin(x) / x, for |x| <= pi / 2.
inline constexpr Series sine_series = [] {
  Series series{};
  series[10] = 1;
  for (int power = 1; power <= 10; ++power) series[10 - power] = -series[11 - power] / (2 * power * (2 * power + 1));
  return series;
}();

inline constexpr auto root_of_half_bits = std::bit_cast<std::int64_t>(std::numbers::sqrt2 / 2);

inline double odd_series(const Series& series, double x) {
  const double square = x * x;
  double sum = series[0];
  for (std::size_t term = 1; term < series.size(); ++term) sum = std::fma(sum, square, series[term]);
  return sum * x;
}

/// sqrt(-2 log(1 - first)) cos(2 pi second), for multiples of 2^-53 in [0, 1).
inline double box_muller(double first, double second) {
  const auto bits = std::bit_cast<std::int64_t>(1 - first);
  const std::int64_t exponent = (bits - root_of_half_bits) >> 52;
  const auto mantissa = std::bit_cast<double>(bits - (exponent << 52));
  const double half_log = odd_series(atanh_series, (mantissa - 1) / (mantissa + 1));
  const double radius = std::sqrt(std::fma(static_cast<double>(exponent), -2 * std::numbers::ln2, half_log * -4));
  return radius * odd_series(sine_series, (std::abs(second - 0.5) - 0.25) * (2 * std::numbers::pi));
}

}  // namespace smelt::core
