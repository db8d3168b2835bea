// Inputs for tests, and the comparison of their results.
#pragma once

#include <bit>
#include <cmath>
#include <random>

#include "harness.hpp"

namespace ptxsim::test {

using Int64 = std::int64_t;

/// A finite value of a 16-bit format, converted by the format's definition and by none of the simulator's code.
template <int FractionBits>
struct Narrow {
  Narrow() = default;
  Narrow(double value) {
    const auto magnitude = [](int pattern) { return std::bit_cast<Narrow>(static_cast<std::uint16_t>(pattern)) + 0.0; };
    int below = 0;
    for (int bit = 0x4000; bit > 0; bit /= 2) below += magnitude(below + bit) <= std::abs(value) ? bit : 0;
    const double middle = (magnitude(below) + magnitude(below + 1)) / 2;
    const bool rounds_up = std::abs(value) == middle ? below % 2 == 1 : std::abs(value) > middle;
    bits = (std::signbit(value) ? 0x8000 : 0) + below + rounds_up;
  }
  operator double() const {
    const int exponent = (bits & 0x7fff) >> FractionBits;
    const int significand = bits % (1 << FractionBits) + (exponent > 0 ? 1 << FractionBits : 0);
    const int bias = (1 << (14 - FractionBits)) - 1;
    return std::ldexp(bits >= 0x8000 ? -significand : significand, std::max(exponent, 1) - bias - FractionBits);
  }

  std::uint16_t bits = 0;
};
using F16 = Narrow<10>;
using BF16 = Narrow<7>;

/// Whole multiples of `unit`, from `-limit` to `limit` of them.
template <class T>
std::vector<T> random_values(std::size_t count, Int64 limit, double unit = 1) {
  static std::mt19937_64 engine;
  std::vector<T> values(count);
  for (T& value : values) {
    const Int64 multiple = static_cast<Int64>(engine() % (2 * limit + 1)) - limit;
    value = unit == 1 ? static_cast<T>(multiple) : static_cast<T>(multiple * unit);
  }
  return values;
}

/// Stops at the first element that is further than `relative` times its size, plus `absolute`, from what is expected.
template <class T>
void require_near(const std::vector<T>& actual, const std::vector<double>& expected, double relative = 0,
                  double absolute = 0) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t index = 0; index < actual.size(); ++index) {
    if (std::abs(actual[index] - expected[index]) <= relative * std::abs(expected[index]) + absolute) continue;
    FAIL(fmt::format("element {} is {}, not {}", index, static_cast<double>(actual[index]), expected[index]));
  }
}

}  // namespace ptxsim::test
