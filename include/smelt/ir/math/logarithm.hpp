// log and what is built on it. Each writes its argument as 2^exponent (1 + f), with 1 + f in [sqrt(1/2), sqrt(2)).
#pragma once

#include "smelt/ir/math/exponential.hpp"

namespace smelt::ir::math {

struct Decomposed {
  Register exponent;
  Register f;
};

/// For a positive, normal x. `offset` is the integer shifter plus what to take off the biased exponent.
inline Decomposed decompose_normal(Register x, const Operand& offset) {
  const Register lowest = to_bits(constant(x, 0.7071067811865476));
  // The sum carries into the exponent just when the significand is sqrt(2) or more.
  const Register carried = to_bits(x) + (to_bits(constant(x, 1)) - lowest);
  const Register shifted_exponent = from_bits((carried >> fraction_bits(x)) | to_bits(constant(x, integer_shifter(x))));
  return {shifted_exponent - offset, from_bits((carried & (bit(fraction_bits(x)) - 1)) + lowest) - 1};
}

inline Decomposed decompose(Register x) {
  const Register is_subnormal = x < (is_single(x) ? 0x1p-126 : 0x1p-1022);
  const double offset = integer_shifter(x) + exponent_bias(x);
  return decompose_normal(select(is_subnormal, x * 0x1p64, x), select(is_subnormal, constant(x, offset + 64), offset));
}

/// `logarithm` where x is positive and finite, and otherwise what log(x) must be.
inline Register with_log_limits(Register x, Register logarithm) {
  return select(x > 0, select(x < infinity, logarithm, x), select(equal(x, 0), constant(x, -infinity), not_a_number));
}

inline Register log(Register x) {
  const auto [exponent, f] = decompose(x);
  return with_log_limits(x, fma(exponent, ln2, fma(f * f, polynomial(log_polynomial, f), f)));
}

inline Register log1p(Register x) {
  const Pair sum = exact_sum(constant(x, 1), x);
  const auto [exponent, f] = decompose_normal(sum.high, integer_shifter(x) + exponent_bias(x));
  const Register rest = fma(f * f, polynomial(log_polynomial, f), sum.low / sum.high);
  return select(equal(x, 0), x, with_log_limits(sum.high, fma(exponent, ln2, f + rest)));
}

/// log(x) with the ten or so extra bits that exp uses up. log(1 + f) = 2 atanh(s) for s = f / (2 + f).
inline Pair precise_log(Register x) {
  const auto [exponent, f] = decompose(x);
  const Pair s = divide(f, exact_sum(constant(x, 2), f));
  const Pair z = multiply(s, s);
  const Pair two_thirds{piece(two_thirds_pieces, 0, x), piece(two_thirds_pieces, 1, x)};
  const Pair tail = multiply(multiply(s, z), add(two_thirds, z.high * polynomial(atanh_polynomial, z.high)));
  const Pair whole{exponent * piece(ln2_pieces, 0, x), exponent * piece(ln2_pieces, 1, x)};
  const Pair sum = add(whole, add({s.high + s.high, s.low + s.low}, tail));
  return {with_log_limits(x, sum.high), sum.low};
}

inline Register is_whole(Register x) { return equal(apply(MapOp::trunc, x), x); }

inline Register pow(Register x, Register y) {
  const Register base = magnitude(x);
  const Register power = exp(multiply(precise_log(base), y));
  const Register is_odd = is_whole(y) & !is_whole(y * 0.5);
  const Register is_complex = (x < 0) & (x > -infinity) & !is_whole(y);
  const Register is_one = equal(y, 0) | equal(x, 1) | (equal(base, 1) & equal(magnitude(y), infinity));
  return select(is_one, 1, select(is_complex, not_a_number, select(is_odd, flip_sign(power, sign_bit(x)), power)));
}

}  // namespace smelt::ir::math
