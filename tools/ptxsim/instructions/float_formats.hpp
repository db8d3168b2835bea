// Scalar arithmetic on the floating-point formats.
#pragma once

#include <bit>
#include <cmath>

#include "instructions/families.hpp"

namespace ptxsim {

/// Every NaN that f32 arithmetic makes on a GPU is 0x7fffffff, which code that works on the bits must cope with.
inline float canonical(float x) { return std::isnan(x) ? std::bit_cast<float>(0x7fffffff) : x; }
inline double canonical(double x) { return x; }

template <class T>
T round_to_integer(T x, Rounding rounding) {
  const T nearest = std::nearbyint(x);
  const T toward_zero = std::trunc(x);
  const T down = std::floor(x);
  const T up = std::ceil(x);
  if (rounding == Rounding::nearest) return nearest;
  if (rounding == Rounding::toward_zero) return toward_zero;
  return rounding == Rounding::down ? down : up;
}

/// a + b with its last bit set if it is inexact. Rounding that to a narrower format is like rounding the exact sum.
inline double sum_rounded_to_odd(double a, double b) {
  const double sum = a + b;
  const double b_part = sum - a;
  const double error = (a - (sum - b_part)) + (b - b_part);
  const U64 bits = std::bit_cast<U64>(sum);
  if (!std::isfinite(sum) || error == 0 || (bits & 1) != 0) return sum;
  return std::bit_cast<double>((error > 0) == (sum > 0) ? bits + 1 : bits - 1);
}

/// A 16-bit format.
template <int FractionBits>
struct HalfFormat {
  static constexpr U32 sign_bit = 0x8000;
  static constexpr U32 infinity = 0x7fff >> FractionBits << FractionBits;
  static constexpr int bias = infinity >> (FractionBits + 1);

  static float decode(U32 bits) {
    constexpr float rebias = std::bit_cast<float>((254 - bias) << 23);
    const U32 magnitude = bits & 0x7fff;
    const U32 aligned = magnitude << (23 - FractionBits);
    const U32 finite = std::bit_cast<U32>(std::bit_cast<float>(aligned) * rebias);
    return std::bit_cast<float>((bits & sign_bit) << 16 | (magnitude >= infinity ? aligned | 0x7f800000 : finite));
  }

  static U16 encode(double x, Rounding rounding = Rounding::nearest) {
    if (std::isnan(x)) return 0x7fff;
    const U32 sign = std::signbit(x) ? sign_bit : 0;
    if (std::isinf(x)) return sign | infinity;
    const int exponent = std::max(static_cast<int>(std::bit_cast<U64>(x) >> 52 & 0x7ff) - 1023, 1 - bias);
    const double per_last_place = std::bit_cast<double>(static_cast<U64>(1023 + FractionBits - exponent) << 52);
    const auto significand = static_cast<U32>(std::abs(round_to_integer(x * per_last_place, rounding)));

    // The significand's leading one, and a carry out of it, add themselves to the exponent.
    const U32 magnitude = ((exponent + bias - 1) << FractionBits) + significand;
    const bool may_overflow = rounding == Rounding::nearest || rounding == (sign != 0 ? Rounding::down : Rounding::up);
    return sign | std::min(magnitude, may_overflow ? infinity : infinity - 1);
  }

  static float largest() { return decode(infinity - 1); }
};

using Float16 = HalfFormat<10>;
using BFloat16 = HalfFormat<7>;

}  // namespace ptxsim
