// What the transcendental functions share: the anatomy of a float, polynomials, and arithmetic in twice the precision.
// `fma` rounds twice on a target without the instruction, so only `exact_product` may count on its being fused.
#pragma once

#include "smelt/ir/builder.hpp"
#include "smelt/ir/math/coefficients.hpp"

namespace smelt::ir::math {

inline constexpr double infinity = __builtin_inf();
inline constexpr double not_a_number = __builtin_nan("");
inline constexpr double ln2 = 0.6931471805599453;

inline bool is_single(Register x) { return size_of(x.type.dtype) == 4; }
inline int fraction_bits(Register x) { return is_single(x) ? 23 : 52; }
inline int exponent_bias(Register x) { return is_single(x) ? 127 : 1023; }
inline std::int64_t bit(int position) { return std::int64_t{1} << position; }

inline Register constant(Register like, double value) { return Operand(value).beside(like); }
inline Register to_bits(Register x) { return bitcast(x, is_single(x) ? DType::i32 : DType::i64); }
inline Register from_bits(Register bits) { return bitcast(bits, is_single(bits) ? DType::f32 : DType::f64); }
inline Register sign_bit(Register x) { return to_bits(x) & (is_single(x) ? INT32_MIN : INT64_MIN); }
inline Register flip_sign(Register x, Register sign) { return from_bits(to_bits(x) ^ sign); }

inline Register magnitude(Register x) { return apply(MapOp::abs, x); }
inline Register at_most(Register x, double limit) { return apply(MapOp::minimum, x, limit); }
inline Register at_least(Register x, double limit) { return apply(MapOp::maximum, x, limit); }

/// Adding this rounds a float to an integer, which the low bits of the sum then hold.
inline double integer_shifter(Register x) { return static_cast<double>(3 * bit(fraction_bits(x) - 1)); }

/// An integer, as a float and in the low bits of an integer register.
struct Rounded {
  Register value;
  Register low_bits;
};

/// The integer nearest to x * factor. Only `low_bits` has `offset` added.
inline Rounded round_product(Register x, double factor, int offset) {
  const double shifter = integer_shifter(x) + offset;
  const Register shifted = fma(x, factor, shifter);
  return {shifted - shifter, to_bits(shifted)};
}

inline Register piece(const Constants& constants, int position, Register like) {
  return constant(like, (is_single(like) ? constants.f32 : constants.f64).begin()[position]);
}

inline Register polynomial(const Constants& coefficients, Register x, double factor = 1) {
  Register sum;
  for (const double coefficient : is_single(x) ? coefficients.f32 : coefficients.f64) {
    sum = sum.builder == nullptr ? constant(x, coefficient * factor) : fma(sum, x, coefficient * factor);
  }
  return sum;
}

/// The number high + low, where `low` is much the smaller.
struct Pair {
  Register high;
  Register low;
};

/// `a` must be a multiple of the last place of `b`, as it is if it is the larger, or zero.
inline Pair exact_sum(Register a, Register b) {
  const Register sum = a + b;
  return {sum, b - (sum - a)};
}

inline Pair halves(Register x) {
  const Register high = from_bits(to_bits(x) & -bit(fraction_bits(x) / 2 + 1));
  return {high, x - high};
}

inline Pair exact_product(Register a, Register b) {
  const Register product = a * b;
  if (a.builder->target().has_fma()) return {product, fma(a, b, -product)};
  const Pair x = halves(a);
  const Pair y = halves(b);
  return {product, fma(x.low, y.low, fma(x.low, y.high, fma(x.high, y.low, fma(x.high, y.high, -product))))};
}

/// c - a * b, rounded once if c is close to the product.
inline Register residual(Register c, Register a, Register b) {
  if (a.builder->target().has_fma()) return fma(-a, b, c);
  const Pair product = exact_product(a, b);
  return (c - product.high) - product.low;
}

/// The high parts are ordered as for `exact_sum`.
inline Pair add(Pair a, Register b) {
  const Pair sum = exact_sum(a.high, b);
  return {sum.high, sum.low + a.low};
}

inline Pair add(Pair a, Pair b) { return add({a.high, a.low + b.low}, b.high); }

inline Pair multiply(Pair a, Register b) {
  const Pair product = exact_product(a.high, b);
  return {product.high, fma(a.low, b, product.low)};
}

inline Pair multiply(Pair a, Pair b) {
  const Pair product = multiply(a, b.high);
  return {product.high, fma(a.high, b.low, product.low)};
}

inline Pair divide(Register a, Pair b) {
  const Register quotient = a / b.high;
  return {quotient, fma(-quotient, b.low, residual(a, quotient, b.high)) / b.high};
}

}  // namespace smelt::ir::math
