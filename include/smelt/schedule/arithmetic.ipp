#pragma once

#include <algorithm>
#include <cmath>

#include "smelt/schedule/builder.hpp"

namespace smelt::schedule {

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

SMELT_INLINE Register apply(MapOp op, Register x) {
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

SMELT_INLINE Register cast_in_range(Register x, DType dtype) { return lanewise(Opcode::map, MapOp::cast, dtype, {x}); }

SMELT_INLINE Register cast(Register x, DType dtype) {
  const DType from = x.type.dtype;
  if (from == dtype) return x;
  if (from != DType::f32 && dtype != DType::f32 && (core::is_narrow_float(from) || core::is_narrow_float(dtype))) {
    return cast(cast(x, DType::f32), dtype);
  }
  if (dtype == DType::boolean) return not_equal(x, 0);
  const Register converted = cast_in_range(x, dtype);
  if (!core::is_float(from) || core::is_float(dtype)) return converted;
  const std::int64_t lowest = core::Number::lowest(dtype).integer;
  const std::int64_t highest = core::Number::highest(dtype).integer;
  return select(x >= highest, highest, select(x <= lowest, lowest, select(equal(x, x), converted, 0)));
}

SMELT_INLINE Register bitcast(Register x, DType dtype) {
  return x.type.dtype == dtype ? x : lanewise(Opcode::bitcast, {}, dtype, {x});
}

inline Register insert(Register vector, int position, Register scalar) {
  return vector.builder->emit(
      {.opcode = Opcode::insert, .type = vector.type, .operands = {vector.id, scalar.id}, .slot = position});
}

SMELT_INLINE Register broadcast(Register x, int lanes) {
  if (x.type.lanes == lanes) return x;
  core::ensure(x.type.lanes == 1, "vectors that meet have the same width");
  const Type type{x.type.dtype, lanes};
  if (x.builder->definition(x).opcode == Opcode::literal) {
    return literal(*x.builder, type, x.builder->definition(x).number);
  }
  const Register first = insert(zero(*x.builder, type), 0, x);
  return pick_lanes(first, first, std::vector<int>(lanes, 0));
}

SMELT_INLINE Register extract(Register x, int position) {
  if (x.type.lanes == 1) return x;
  return x.builder->emit({.opcode = Opcode::extract, .type = {x.type.dtype}, .operands = {x.id}, .slot = position});
}

SMELT_INLINE Register make_vector(const std::vector<Register>& scalars) {
  const int lanes = static_cast<int>(scalars.size());
  if (lanes == 1) return scalars[0];
  Register vector = zero(*scalars[0].builder, {scalars[0].type.dtype, lanes});
  for (int position = 0; position < lanes; ++position) vector = insert(vector, position, scalars[position]);
  return vector;
}

SMELT_INLINE Register pick_lanes(Register a, Register b, const std::vector<int>& lanes) {
  if (lanes.size() == 1) return extract(lanes[0] < a.type.lanes ? a : b, lanes[0] % a.type.lanes);
  return a.builder->emit({.opcode = Opcode::shuffle,
                          .type = {a.type.dtype, static_cast<int>(lanes.size())},
                          .operands = {a.id, b.id},
                          .lanes = lanes});
}

SMELT_INLINE Register fold_lanes(MapOp op, Register x) {
  while (x.type.lanes > 1) {
    std::vector<int> low;
    std::vector<int> high;
    for (int position = 0; position < x.type.lanes; ++position) {
      (2 * position < x.type.lanes ? low : high).push_back(position);
    }
    const Register low_half = pick_lanes(x, x, low);
    x = apply(op, low_half, pick_lanes(x, x, high));
  }
  return x;
}

SMELT_INLINE Register exchange(Register x, int distance) {
  const DType dtype = x.type.dtype;
  if (dtype == DType::i32) {
    return x.builder->emit({.opcode = Opcode::exchange, .type = x.type, .operands = {x.id}, .slot = distance});
  }
  if (size_of(dtype) < 4) return cast(exchange(cast(x, DType::i32), distance), dtype);
  if (size_of(dtype) == 4) return bitcast(exchange(bitcast(x, DType::i32), distance), dtype);
  const auto move_word = [&](Register word) { return cast(exchange(cast(word, DType::i32), distance), DType::i64); };
  const Register bits = bitcast(x, DType::i64);
  const Register high = move_word(bits >> 32) << 32;
  return bitcast(high | (move_word(bits) & 0xFFFFFFFF), dtype);
}

}  // namespace smelt::schedule
