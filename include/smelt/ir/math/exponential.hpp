// exp and what is built on it. Each writes its argument as n log(2) + r, so that exp = 2^n exp(r) with a small r.
#pragma once

#include <cmath>

#include "smelt/ir/math/floats.hpp"

namespace smelt::ir::math {

/// The power of two whose biased exponent is in the low bits.
inline Register power_of_two(Register biased) { return from_bits(biased << fraction_bits(biased)); }

/// x 2^n, given n plus twice the bias. Two factors reach the subnormals and infinity with one rounding.
inline Register scale(Register x, Register twice_biased) {
  const Register half = twice_biased >> 1;
  return x * power_of_two(half) * power_of_two(twice_biased - half);
}

/// As far as `scale` reaches. At the low end its factors are zero, so exp(-infinity) is spared a slow underflow.
inline double exp_limit(Register x) { return 2 * exponent_bias(x) * ln2; }

/// x - n log(2), with an exact high part.
inline Pair subtract_ln2s(Register x, Register n) {
  return {fma(n, -piece(ln2_pieces, 0, x), x), n * -piece(ln2_pieces, 1, x)};
}

/// The same in one number.
inline Register less_ln2s(Register x, Register n) {
  return fma(-n, piece(ln2_pieces, 1, x), fma(-n, piece(ln2_pieces, 0, x), x));
}

inline Register exp(Register x) {
  x = at_most(at_least(x, -exp_limit(x)), exp_limit(x));
  const Rounded n = round_product(x, 1 / ln2, 2 * exponent_bias(x));
  const Register r = less_ln2s(x, n.value);
  return scale(fma(fma(polynomial(exp_polynomial, r), r, 1), r, 1), n.low_bits);
}

/// Slower, but all errors besides the last rounding are small, so a result that is a float comes out exactly.
inline Register exp(Pair x) {
  const Register high = at_most(at_least(x.high, -exp_limit(x.high)), exp_limit(x.high));
  const Register low = select(equal(high, x.high), x.low, 0);
  const Rounded n = round_product(high, 1 / ln2, 2 * exponent_bias(high));
  const Pair reduced = subtract_ln2s(high, n.value);
  const Pair r = exact_sum(reduced.high, reduced.low + low);
  const Pair linear = exact_sum(constant(high, 1), r.high);
  const Register rest = fma(r.high * r.high, polynomial(exp_polynomial, r.high), fma(r.low, linear.high, linear.low));
  return scale(linear.high + rest, n.low_bits);
}

inline Register expm1(Register x) {
  // Below, the result rounds to -1, and above, it overflows. Working on half of it keeps 2^n finite.
  const Register bounded = at_most(at_least(x, -40), is_single(x) ? 89 : 710);
  const Rounded n = round_product(bounded, 1 / ln2, exponent_bias(x) - 1);
  const Pair reduced = subtract_ln2s(bounded, n.value);
  const Register r = reduced.high + reduced.low;
  const Register rest = fma(r * r, polynomial(exp_polynomial, r), reduced.low);
  const Register power = power_of_two(n.low_bits);
  const Pair linear = exact_sum(power - 0.5, power * reduced.high);
  return select(magnitude(x) < 0x1p-54, x, 2 * (linear.high + fma(power, rest, linear.low)));
}

/// exp(x) + addend, for an addend of at least 1, with the bits that the two operations would give. No exponential is
/// small enough to need the subnormals, and half of one that is too large has a finite 2^n.
inline Register exp_plus(Register x, Register addend) {
  x = at_most(at_least(x, -40), is_single(x) ? 89 : 710);
  const Rounded n = round_product(x, 1 / ln2, exponent_bias(x) - 1);
  const Register r = less_ln2s(x, n.value);
  return fma(fma(fma(polynomial(exp_polynomial, r, 2), r, 2), r, 2), power_of_two(n.low_bits), addend);
}

/// exp(x) = power (1 + excess).
struct Exponential {
  Register power;
  Register excess;
};

/// For tanh and erf, which flatten out faster than the error of a log(2) in one piece grows. 2^n must be normal.
inline Exponential rough_exp(Register x) {
  const Rounded n = round_product(x, 1 / ln2, exponent_bias(x));
  const Register r = fma(n.value, -ln2, x);
  return {power_of_two(n.low_bits), fma(r * r, polynomial(exp_polynomial, r), r)};
}

/// exp(x) for an f32 that is not positive. It has the bits that `exp` gives, or is within 4e-7 if it `is_rough`. A
/// polynomial that is 2^32 too small leaves a normal power of two for the least results too, so one factor is enough.
inline Register exp_of_negative(Register x, bool is_rough) {
  constexpr int lift = 32;
  x = at_least(x, -(exponent_bias(x) + lift) * ln2);
  const Rounded n = round_product(x, 1 / ln2, exponent_bias(x) + lift);
  const Register r = is_rough ? fma(n.value, -ln2, x) : less_ln2s(x, n.value);
  const double small = std::ldexp(1, -lift);
  return fma(fma(polynomial(exp_polynomial, r, small), r, small), r, small) * power_of_two(n.low_bits);
}

/// tanh(x) = expm1(2x) / (expm1(2x) + 2).
inline Register tanh(Register x) {
  const Register bounded = at_most(magnitude(x), 20);
  const auto [power, excess] = rough_exp(bounded + bounded);
  const Register numerator = fma(power, excess, power - 1);
  return flip_sign(numerator / (numerator + 2), sign_bit(x));
}

/// erf(x) = -expm1(log(erfc(x))), and that logarithm is close to a polynomial on the whole range.
inline Register erf(Register x) {
  const Register bounded = at_most(magnitude(x), is_single(x) ? 4 : 6);
  const auto [power, excess] = rough_exp(fma(bounded, polynomial(erf_polynomial, bounded), -bounded));
  return flip_sign(fma(-power, excess, 1 - power), sign_bit(x));
}

/// The normal distribution function of x, given its smaller tail, which 1 + erf would lose.
inline Register normal_cdf_from(Register x, Register tail) { return select(to_bits(x) < 0, tail, 1 - tail); }

inline Register normal_cdf(Register x) {
  // There exp(-s^2 / 2) has the exponent of zero.
  const Register s = at_most(magnitude(x), std::sqrt(exp_limit(x)));
  // s^2 = r - 2 n log(2), where the square is not rounded: the exponential would magnify that.
  const Rounded n = round_product(s * s, -0.5 / ln2, exponent_bias(x));
  const Register high = residual(n.value * (-2 * piece(ln2_pieces, 0, x)), s, s);
  const Register r = fma(n.value, 2 * piece(ln2_pieces, 1, x), -high);
  const Register gaussian = fma(polynomial(gaussian_polynomial, r), r, 1) * power_of_two(n.low_bits);
  const Register reciprocal = 1 / (s + 3);
  const Register u = s * reciprocal;
  return normal_cdf_from(x, fma(u, polynomial(normal_tail_polynomial, u), 1.5) * (reciprocal * gaussian));
}

}  // namespace smelt::ir::math
