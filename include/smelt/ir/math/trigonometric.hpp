// sin and cos. Both write |x| as n pi/2 + r with |r| <= pi/4; n modulo 4 then picks sin(r) or cos(r), and a sign.
#pragma once

#include "smelt/ir/math/floats.hpp"

namespace smelt::ir::math {

struct Angle {
  Register quadrant;  // in the low two bits
  Pair r;
};

/// Cody and Waite's reduction, with pi/2 in three pieces.
inline Angle reduce_moderate(Register x) {
  const Rounded n = round_product(x, 0.6366197723675814, 0);
  const Pair second = exact_product(-n.value, piece(half_pi_pieces, 1, x));
  const Pair r = exact_sum(residual(x, n.value, piece(half_pi_pieces, 0, x)), second.high);
  return {n.low_bits, {r.high, fma(-n.value, piece(half_pi_pieces, 2, x), r.low + second.low)}};
}

/// Entry i holds words i and i + 1 of 2/pi, so that any run of 32 bits lies within one entry.
inline int two_over_pi_table(Builder& builder) {
  core::Vector<core::Number> entries(std::size(two_over_pi_words) - 1);
  for (std::size_t i = 0; i < entries.size(); ++i) {
    entries[i].integer = std::int64_t{two_over_pi_words[i]} << 32 | two_over_pi_words[i + 1];
  }
  return builder.table(DType::i64, std::move(entries));
}

/// Payne and Hanek's reduction of an f64. It multiplies the significand by 180 bits of 2/pi in integers: earlier bits
/// would add only whole turns, and later ones too little to matter.
inline Angle reduce_huge(Register x) {
  constexpr int limbs = 6;
  constexpr int limb_bits = 30;
  const std::int64_t limb_mask = bit(limb_bits) - 1;
  const int table = two_over_pi_table(*x.builder);
  const Register significand = (to_bits(x) & (bit(52) - 1)) | bit(52);
  // The bit of 2/pi whose product with the last place of x is 2. Lanes that are not huge just stay within the table.
  const Register first_bit = at_least((to_bits(x) >> 52) - (1023 + 52 + 2 - 64), 0);

  Register product[limbs];
  Register carry = zero(*x.builder, significand.type);
  for (int i = limbs - 1; i >= 0; --i) {
    const Register position = first_bit + i * limb_bits;
    const Register limb = (x.builder->lookup(table, position >> 5) << (position & 31)) >> (64 - limb_bits);
    const Register column = limb * (significand & limb_mask) + carry;
    product[i] = column & limb_mask;
    carry = (column >> limb_bits) + limb * (significand >> limb_bits);
  }

  // The first limb has two bits before the point. Rounding to them leaves a fraction in [-1/2, 1/2].
  constexpr int point = limb_bits - 2;
  const Register quadrant = (product[0] + bit(point - 1)) >> point;
  product[0] = product[0] - (quadrant << point);
  Pair fraction{constant(x, 0), constant(x, 0)};
  double place = 4;
  for (const Register limb : product) {
    place /= static_cast<double>(bit(limb_bits));
    fraction = add(fraction, cast(cast(limb, DType::i32), DType::f64) * place);
  }
  return {quadrant, multiply(fraction, {piece(half_pi_pieces, 0, x), piece(half_pi_pieces, 1, x)})};
}

inline Pair narrow(Pair x, DType dtype) {
  const Register high = cast(x.high, dtype);
  return {high, cast((x.high - cast(high, DType::f64)) + x.low, dtype)};
}

inline Register any_lane(Register flags) {
  // Repeating lanes brings their number to a power of two.
  core::Vector<int> lanes(std::bit_ceil(static_cast<unsigned>(flags.type.lanes)));
  for (int position = 0; position < flags.type.lanes; ++position) lanes[position] = position;
  return fold_lanes(MapOp::logical_or, pick_lanes(flags, flags, lanes));
}

/// For x >= 0. A lane's result does not depend on whether its neighbours are huge.
inline Angle reduce(Register x) {
  Builder& builder = *x.builder;
  const Angle moderate = reduce_moderate(x);
  const Local quadrant = builder.local(moderate.quadrant);
  const Local high = builder.local(moderate.r.high);
  const Local low = builder.local(moderate.r.low);
  const Register is_huge = (x > (is_single(x) ? 0x1p17 : 0x1p40)) & (x < infinity);
  builder.when(any_lane(is_huge), [&] {
    const Angle huge = reduce_huge(cast(x, DType::f64));
    const Pair r = narrow(huge.r, x.type.dtype);
    quadrant.set(select(is_huge, cast(huge.quadrant, moderate.quadrant.type.dtype), moderate.quadrant));
    high.set(select(is_huge, r.high, moderate.r.high));
    low.set(select(is_huge, r.low, moderate.r.low));
  });
  return {quadrant.get(), {high.get(), low.get()}};
}

inline Register sine_of(Register quadrant, Pair r) {
  const Register z = r.high * r.high;
  const Register sine = r.high + fma(r.high * z, polynomial(sin_polynomial, z), r.low);
  const Register cosine = 1 + fma(z, polynomial(cos_polynomial, z), -r.high * r.low);
  return flip_sign(select(equal(quadrant & 1, 0), sine, cosine), (quadrant >> 1) << (is_single(z) ? 31 : 63));
}

inline Register sin(Register x) {
  const Angle angle = reduce(magnitude(x));
  return flip_sign(sine_of(angle.quadrant, angle.r), sign_bit(x));
}

inline Register cos(Register x) {
  const Angle angle = reduce(magnitude(x));
  return sine_of(angle.quadrant + 1, angle.r);
}

}  // namespace smelt::ir::math
