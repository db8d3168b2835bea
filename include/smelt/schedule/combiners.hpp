// How two partial results of a stage's tuple become one. Each combiner is commutative to the last bit, so threads that
// exchange their tuples all end with the same result.
#pragma once

#include "smelt/fuse/kernel.hpp"
#include "smelt/schedule/language.hpp"

namespace smelt::schedule {

/// A register for each member of a stage.
using Tuple = core::Vector<Register>;

/// Whether `a` takes the place of `b` as the minimum or the maximum. NaN takes that of any number.
inline Register displaces(MapOp op, Register a, Register b) {
  const Register differs = !(op == MapOp::maximum ? a <= b : a >= b);
  return core::is_float(a.type.dtype) ? differs & equal(b, b) : differs;
}

/// Some elements, by their deviations from a centre. Any centre is right, and one near their mean loses no precision.
/// This is Welford's method, but with the part of the mean that a float cannot hold left in `deviations`.
struct Moments {
  static Moments of(const Register* members) { return {members[0], members[1], members[2], members[3]}; }

  /// What moving the centre to `other` adds to each sum.
  Moments change_for(Register other) const {
    const Register step = centre - other;
    const Register added = count * step;
    return {other, count, added, step * (deviations + deviations + added)};
  }

  Moments about(Register other) const {
    const Register step = centre - other;
    const Register moved = fma(count, step, deviations);
    return {other, count, moved, fma(step, deviations + moved, squares)};
  }

  /// The centre of the one that has more elements.
  Register common_centre(const Moments& other) const {
    const Register leads = (count > other.count) | (equal(count, other.count) & (centre < other.centre));
    return select(leads, centre, other.centre);
  }

  /// A centre nearer to the mean, if this one is far from it. The step is a power of two and is never small beside the
  /// deviations, so small integers stay exact.
  Register better_centre() const {
    const DType dtype = centre.type.dtype;
    const bool is_single = dtype == DType::f32;
    const std::int64_t binade = std::int64_t{1} << (is_single ? 23 : 52);
    const std::int64_t one = (is_single ? 127 : 1023) * binade;
    const auto bits = [&](Register x) { return bitcast(x, is_single ? DType::i32 : DType::i64); };
    // A float's bits are nearly its logarithm, which spares a division. A quotient that underflows has the wrong sign.
    const Register step = bitcast((bits(deviations) - bits(count) + (one + binade / 2)) & -binade, dtype);
    return select(4 * step * deviations > apply(MapOp::abs, squares), centre + step, centre);
  }

  Register centre;
  Register count;
  Register deviations;  // their sum
  Register squares;     // likewise
};

/// Whether `a` comes before `b`, where each is a value and its position.
inline Register is_first_extreme(MapOp op, const Register* a, const Register* b) {
  const Register may_tie = !displaces(op, b[0], a[0]);
  return displaces(op, a[0], b[0]) | (may_tie & (a[1] < b[1]));
}

inline Tuple combine_positions(MapOp op, const Register* a, const Register* b) {
  const Register first_wins = is_first_extreme(op, a, b);
  return {select(first_wins, a[0], b[0]), select(first_wins, a[1], b[1])};
}

inline Tuple combine_moments(const Moments& a, const Moments& b) {
  const Register centre = a.common_centre(b);
  const Moments left = a.about(centre);
  const Moments right = b.about(centre);
  const Moments sum{centre, a.count + b.count, left.deviations + right.deviations, left.squares + right.squares};
  const Moments result = sum.about(sum.better_centre());
  return {result.centre, result.count, result.deviations, result.squares};
}

inline Tuple combine(const fuse::Members& members, const Tuple& a, const Tuple& b) {
  Tuple result;
  while (result.size() < members.size()) {
    const std::size_t at = result.size();
    const fuse::Member& member = members[at];
    const Tuple part = member.combiner == fuse::Combiner::position ? combine_positions(member.op, &a[at], &b[at])
                       : member.combiner == fuse::Combiner::moments
                           ? combine_moments(Moments::of(&a[at]), Moments::of(&b[at]))
                           : Tuple(1, apply(member.op, a[at], b[at]));
    result.insert(result.end(), part.begin(), part.end());
  }
  return result;
}

/// What `function` gives for each member.
inline Tuple map_members(Tuple tuple, core::FunctionRef<Register(Register)> function) {
  for (Register& value : tuple) value = function(value);
  return tuple;
}

inline Tuple half_of(const Tuple& tuple, int which) {
  return map_members(tuple, [&](Register value) { return half_of(value, which); });
}

/// Folds the lanes, which number a power of two.
inline Tuple fold_lanes(const fuse::Members& members, Tuple tuple) {
  while (tuple[0].type.lanes > 1) {
    const Tuple low = half_of(tuple, 0);
    tuple = combine(members, low, half_of(tuple, 1));
  }
  return tuple;
}

}  // namespace smelt::schedule
