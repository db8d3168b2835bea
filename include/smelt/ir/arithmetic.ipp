#pragma once

#include <algorithm>
#include <cmath>

#include "smelt/ir/builder.hpp"

namespace smelt::ir {

SMELT_INLINE Register Operand::beside(const Operand& other) const {
  if (value_.builder != nullptr) return value_;
  const DType dtype = other.value_.type.dtype;
  return literal(*other.value_.builder, {dtype},
                 is_integer_ ? core::Number::of(dtype, number_.integer) : core::Number::of(dtype, number_.real));
}

SMELT_INLINE Register literal(Builder& builder, Type type, core::Number number) {
  return builder.emit({.opcode = Opcode::literal, .type = type, .number = number});
}

inline Register lanewise(Opcode opcode, MapOp op, DType dtype, std::initializer_list<Register> operands) {
  Instruction instruction{.opcode = opcode, .type = {dtype}, .op = op};
  for (const Register operand : operands) instruction.type.lanes = std::max(instruction.type.lanes, operand.type.lanes);
  for (const Register operand : operands) instruction.operands.push_back(broadcast(operand, instruction.type.lanes).id);
  return operands.begin()->builder->emit(std::move(instruction));
}

inline bool is_ordinary_literal(Register x) {
  const Instruction& definition = x.builder->definition(x);
  return definition.opcode == Opcode::literal && !std::isnan(definition.number.real);
}

/// A comparison is false for NaN, so the selection passes on a NaN in `b`. One in `a` needs a second step.
inline Register extremum(MapOp op, Register a, Register b) {
  const Target& target = a.builder->target();
  if (target.is_arm() ? core::is_float(a.type.dtype) : a.type.dtype == DType::f32 && target.has(Feature::nan_min_max)) {
    return lanewise(Opcode::map, op, a.type.dtype, {a, b});
  }
  if (is_ordinary_literal(b)) std::swap(a, b);
  const Register chosen = select(op == MapOp::minimum ? a < b : a > b, a, b);
  return core::is_float(a.type.dtype) && !is_ordinary_literal(a) ? select(not_equal(a, a), a, chosen) : chosen;
}

/// Steers clear of the two divisors on which hardware traps.
inline Register divide_integers(Register a, Register b) {
  const Register by_zero = equal(b, 0);
  const Register by_minus_one = core::is_signed_integer(b.type.dtype) ? equal(b, -1) : by_zero;
  const Register quotient =
      lanewise(Opcode::map, MapOp::divide, a.type.dtype, {a, select(by_zero | by_minus_one, 1, b)});
  return select(by_zero, 0, select(by_minus_one, -a, quotient));
}

/// Steers clear of the counts for which LLVM's shifts are undefined.
inline Register shift_integers(MapOp op, Register a, Register count) {
  const std::int64_t width = 8 * size_of(a.type.dtype);
  const Register is_short = less_unsigned(count, width);
  const Register shifted = lanewise(Opcode::map, op, a.type.dtype, {a, select(is_short, count, width - 1)});
  return op == MapOp::shift_right && core::is_signed_integer(a.type.dtype) ? shifted : select(is_short, shifted, 0);
}

SMELT_INLINE Register apply(MapOp op, Register x) {
  if (op == MapOp::bits) return bitcast(x, x.type.dtype == DType::f64 ? DType::i64 : DType::i32);
  if (op == MapOp::logical_not) return x ^ 1;
  if (!core::is_float(x.type.dtype)) {
    if (op == MapOp::negate) return 0 - x;
    if (op == MapOp::abs) return select(x < 0, -x, x);
  }
  return lanewise(Opcode::map, op, x.type.dtype, {x});
}

SMELT_INLINE Register apply(MapOp op, const Operand& a, const Operand& b) {
  const Register left = a.beside(b);
  const Register right = b.beside(a);
  const DType dtype = left.type.dtype;
  core::ensure(dtype == right.type.dtype, "both registers of an operation have one type");
  if (op == MapOp::minimum || op == MapOp::maximum) return extremum(op, left, right);
  if (op == MapOp::divide && !core::is_float(dtype)) return divide_integers(left, right);
  if (op == MapOp::shift_left || op == MapOp::shift_right) return shift_integers(op, left, right);
  return lanewise(Opcode::map, op, graph::is_comparison(op) ? DType::boolean : dtype, {left, right});
}

SMELT_INLINE Register select(Register condition, const Operand& a, const Operand& b) {
  const Register left = a.beside(b);
  return lanewise(Opcode::map, MapOp::select, left.type.dtype, {condition, left, b.beside(a)});
}

SMELT_INLINE Register fma(const Operand& a, const Operand& b, const Operand& c) {
  const Register left = a.beside(b);
  if (!core::is_float(left.type.dtype)) return a * b + c;
  return lanewise(Opcode::fma, {}, left.type.dtype, {left, b.beside(left), c.beside(left)});
}

SMELT_INLINE Register binary(Opcode opcode, const Operand& a, const Operand& b) {
  const Register left = a.beside(b);
  return lanewise(opcode, {}, left.type.dtype, {left, b.beside(a)});
}

SMELT_INLINE Register less_unsigned(const Operand& a, const Operand& b) {
  return lanewise(Opcode::less_unsigned, {}, DType::boolean, {a.beside(b), b.beside(a)});
}

SMELT_INLINE Register cast_in_range(Register x, DType dtype) { return lanewise(Opcode::map, MapOp::cast, dtype, {x}); }

/// An f32 that rounds to `dtype` as `x` does, without the earlier roundings to it that then make no difference. Those
/// pass through a minimum or a maximum, as in the ReLU of a norm, since rounding keeps the order.
inline Register without_rounding(Register x, DType dtype) {
  const Instruction definition = x.builder->definition(x);
  if (definition.opcode != Opcode::map) return x;
  const Register first = x.builder->result_of(definition.operands[0]);
  if (definition.op == MapOp::minimum || definition.op == MapOp::maximum) {
    const Register left = without_rounding(first, dtype);
    return apply(definition.op, left, x.builder->result_of(definition.operands[1]));
  }
  if (definition.op != MapOp::cast || first.type.dtype != dtype) return x;
  const Instruction& narrow = x.builder->definition(first);
  return narrow.opcode == Opcode::map && narrow.op == MapOp::cast ? x.builder->result_of(narrow.operands[0]) : x;
}

SMELT_INLINE std::optional<Register> source_of_cast(Register x, DType dtype) {
  const Instruction& definition = x.builder->definition(x);
  if (definition.opcode != Opcode::map || definition.op != MapOp::cast) return std::nullopt;
  const Register source = x.builder->result_of(definition.operands[0]);
  return source.type.dtype == dtype ? std::optional(source) : std::nullopt;
}

/// On a CPU, two clamps in floats are far fewer instructions than selections among bytes.
inline Register saturate_to_byte(Register x, DType dtype) {
  const auto lowest = static_cast<double>(core::Number::lowest(dtype).integer);
  const auto highest = static_cast<double>(core::Number::highest(dtype).integer);
  if (dtype == DType::i8) x = select(equal(x, x), x, 0);
  x = select(x > lowest, x, lowest);
  return cast_in_range(cast_in_range(select(x < highest, x, highest), DType::i32), dtype);
}

SMELT_INLINE Register cast(Register x, DType dtype) {
  const DType from = x.type.dtype;
  if (from == dtype) return x;
  if (from == DType::f32 && core::is_narrow_float(dtype)) {
    x = without_rounding(x, dtype);
    if (const std::optional<Register> narrow = source_of_cast(x, dtype)) return *narrow;
  }
  if (from != DType::f32 && dtype != DType::f32 && (core::is_narrow_float(from) || core::is_narrow_float(dtype))) {
    return cast(cast(x, DType::f32), dtype);
  }
  if (dtype == DType::boolean) return not_equal(x, 0);
  if (core::is_float(from) && core::is_byte(dtype) && !x.builder->target().is_gpu) return saturate_to_byte(x, dtype);
  const Register converted = cast_in_range(x, dtype);
  if (!core::is_float(from) || core::is_float(dtype)) return converted;
  // A GPU's instruction for these saturates, and makes zero of NaN.
  if (from == DType::f32 && core::is_byte(dtype)) return converted;
  const std::int64_t lowest = core::Number::lowest(dtype).integer;
  const std::int64_t highest = core::Number::highest(dtype).integer;
  return select(x >= highest, highest, select(x <= lowest, lowest, select(equal(x, x), converted, 0)));
}

SMELT_INLINE Register bitcast(Register x, DType dtype) {
  if (x.type.dtype == dtype) return x;
  const Type type{dtype, static_cast<int>(x.type.lanes * size_of(x.type.dtype) / size_of(dtype))};
  return x.builder->emit({.opcode = Opcode::bitcast, .type = type, .operands = {x.id}});
}

inline Register insert(Register vector, int position, Register scalar) {
  return vector.builder->emit(
      {.opcode = Opcode::insert, .type = vector.type, .operands = {vector.id, scalar.id}, .lane = position});
}

SMELT_INLINE Register broadcast(Register x, int lanes) {
  if (x.type.lanes == lanes) return x;
  core::ensure(x.type.lanes == 1, "vectors that meet have the same width");
  const Type type{x.type.dtype, lanes};
  if (x.builder->definition(x).opcode == Opcode::literal) {
    return literal(*x.builder, type, x.builder->definition(x).number);
  }
  const Register first = insert(zero(*x.builder, type), 0, x);
  return pick_lanes(first, first, core::Vector<int>(lanes, 0));
}

SMELT_INLINE Register extract(Register x, int position) {
  if (x.type.lanes == 1) return x;
  return x.builder->emit({.opcode = Opcode::extract, .type = {x.type.dtype}, .operands = {x.id}, .lane = position});
}

SMELT_INLINE Register make_vector(const core::Vector<Register>& scalars) {
  const int lanes = static_cast<int>(scalars.size());
  if (lanes == 1) return scalars[0];
  Register vector = zero(*scalars[0].builder, {scalars[0].type.dtype, lanes});
  for (int position = 0; position < lanes; ++position) vector = insert(vector, position, scalars[position]);
  return vector;
}

SMELT_INLINE Register map_lanes(int lanes, core::FunctionRef<Register(int)> function) {
  core::Vector<Register> results(lanes);
  for (int position = 0; position < lanes; ++position) results[position] = function(position);
  return make_vector(results);
}

SMELT_INLINE Register pick_lanes(Register a, Register b, const core::Vector<int>& lanes) {
  if (lanes.size() == 1) return extract(lanes[0] < a.type.lanes ? a : b, lanes[0] % a.type.lanes);
  return a.builder->emit({.opcode = Opcode::shuffle,
                          .type = {a.type.dtype, static_cast<int>(lanes.size())},
                          .operands = {a.id, b.id},
                          .lanes = lanes});
}

inline core::Vector<int> run_of_lanes(int first, int count) {
  core::Vector<int> lanes(count);
  for (int& position : lanes) position = first++;
  return lanes;
}

SMELT_INLINE Register slice_lanes(Register x, int first, int count) {
  return count == x.type.lanes ? x : pick_lanes(x, x, run_of_lanes(first, count));
}

SMELT_INLINE Register half_of(Register x, int which) {
  return slice_lanes(x, which * x.type.lanes / 2, x.type.lanes / 2);
}

SMELT_INLINE Register join_lanes(Register a, Register b) { return pick_lanes(a, b, run_of_lanes(0, 2 * a.type.lanes)); }

SMELT_INLINE Register fold_lanes(MapOp op, Register x) {
  while (x.type.lanes > 1) {
    const Register low = half_of(x, 0);
    x = apply(op, low, half_of(x, 1));
  }
  return x;
}

SMELT_INLINE Register shuffle_xor(Register x, int lane_mask) {
  const DType dtype = x.type.dtype;
  if (x.type.lanes > 1) return map_lanes(x.type.lanes, [&](int at) { return shuffle_xor(extract(x, at), lane_mask); });
  if (dtype == DType::i32) {
    return x.builder->emit({.opcode = Opcode::shuffle_xor, .type = x.type, .operands = {x.id}, .lane_mask = lane_mask});
  }
  if (size_of(dtype) < 4) return cast(shuffle_xor(cast(x, DType::i32), lane_mask), dtype);
  if (size_of(dtype) == 4) return bitcast(shuffle_xor(bitcast(x, DType::i32), lane_mask), dtype);
  const auto move_word = [&](Register word) {
    return cast(shuffle_xor(cast(word, DType::i32), lane_mask), DType::i64);
  };
  const Register bits = bitcast(x, DType::i64);
  const Register high = move_word(bits >> 32) << 32;
  return bitcast(high | (move_word(bits) & 0xFFFFFFFF), dtype);
}

}  // namespace smelt::ir
