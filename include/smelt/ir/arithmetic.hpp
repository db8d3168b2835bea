// Operations on registers; builder.hpp includes this. A scalar beside a vector is broadcast, and a number takes the
// type of the register beside it. Float operations round once each: only `fma` fuses.
#pragma once

#include <concepts>
#include <optional>

namespace smelt::ir {

class Operand {
 public:
  Operand(Register value) : value_(value) {}
  Operand(double number) : number_{number, 0} {}
  template <std::integral Integer>
  Operand(Integer number) : number_{0, static_cast<std::int64_t>(number)}, is_integer_(true) {}

  Register beside(const Operand& other) const;

 private:
  Register value_;
  core::Number number_;
  bool is_integer_ = false;
};

Register literal(Builder& builder, Type type, core::Number number);
inline Register zero(Builder& builder, Type type) { return literal(builder, type, {}); }

/// Applies an operation that is not transcendental, with the meaning that graph/operations.hpp gives it.
Register apply(MapOp op, Register x);
Register apply(MapOp op, const Operand& a, const Operand& b);
Register select(Register condition, const Operand& a, const Operand& b);
Register fma(const Operand& a, const Operand& b, const Operand& c);
/// Converts the value. Floats saturate when they become integers, and NaN becomes zero.
Register cast(Register x, DType dtype);
/// What `x` was cast from, if that has this type.
std::optional<Register> source_of_cast(Register x, DType dtype);
/// `cast`, for a float that is known to fit; any other gives an arbitrary integer.
Register cast_in_range(Register x, DType dtype);
/// Reinterprets the bits, in as many lanes as they fill.
Register bitcast(Register x, DType dtype);
/// An instruction that takes two operands of one type and returns that type.
Register binary(Opcode opcode, const Operand& a, const Operand& b);

inline Register operator-(Register x) { return apply(MapOp::negate, x); }
inline Register operator!(Register x) { return apply(MapOp::logical_not, x); }
inline Register operator+(const Operand& a, const Operand& b) { return apply(MapOp::add, a, b); }
inline Register operator-(const Operand& a, const Operand& b) { return apply(MapOp::subtract, a, b); }
inline Register operator*(const Operand& a, const Operand& b) { return apply(MapOp::multiply, a, b); }
inline Register operator/(const Operand& a, const Operand& b) { return apply(MapOp::divide, a, b); }
inline Register operator&(const Operand& a, const Operand& b) { return apply(MapOp::logical_and, a, b); }
inline Register operator|(const Operand& a, const Operand& b) { return apply(MapOp::logical_or, a, b); }
inline Register operator^(const Operand& a, const Operand& b) { return apply(MapOp::logical_xor, a, b); }
inline Register operator<<(const Operand& a, const Operand& b) { return binary(Opcode::shift_left, a, b); }
inline Register operator>>(const Operand& a, const Operand& b) { return binary(Opcode::shift_right, a, b); }
inline Register operator<(const Operand& a, const Operand& b) { return apply(MapOp::less, a, b); }
inline Register operator>(const Operand& a, const Operand& b) { return apply(MapOp::less, b, a); }
inline Register operator<=(const Operand& a, const Operand& b) { return apply(MapOp::less_equal, a, b); }
inline Register operator>=(const Operand& a, const Operand& b) { return apply(MapOp::less_equal, b, a); }
inline Register equal(const Operand& a, const Operand& b) { return apply(MapOp::equal, a, b); }
inline Register not_equal(const Operand& a, const Operand& b) { return apply(MapOp::not_equal, a, b); }
Register less_unsigned(const Operand& a, const Operand& b);

// Across lanes.
Register broadcast(Register x, int lanes);
/// Lane `position` of a vector; a scalar is its own every lane.
Register extract(Register x, int position);
Register make_vector(const core::Vector<Register>& scalars);
/// The vector of what `function` gives for each lane in turn.
Register map_lanes(int lanes, core::FunctionRef<Register(int)> function);
/// Picks `lanes` from `a` followed by `b`.
Register pick_lanes(Register a, Register b, const core::Vector<int>& lanes);
/// So many lanes from `first` on.
Register slice_lanes(Register x, int first, int count);
/// The lower half of the lanes, or the upper.
Register half_of(Register x, int which);
/// The lanes of `a` followed by those of `b`, which has as many.
Register join_lanes(Register a, Register b);
/// Folds the lanes, which number a power of two, into a scalar.
Register fold_lanes(MapOp op, Register x);
/// The value that the thread with the lane id `own ^ lane_mask` passes. All threads of the warp must take part.
Register shuffle_xor(Register x, int lane_mask);

}  // namespace smelt::ir
