// Short forms on a GPU's special function unit, for f32. Where schedule/slack.hpp allows one, its error is below 1e-5.
#pragma once

#include <numbers>

#include "smelt/ir/math/exponential.hpp"

namespace smelt::ir::math {

inline Register on_each_lane(const Instruction& form, std::initializer_list<Register> operands) {
  int lanes = 1;
  for (const Register operand : operands) lanes = std::max(lanes, operand.type.lanes);
  return map_lanes(lanes, [&](int position) {
    Instruction instruction = form;
    for (const Register operand : operands) instruction.operands.push_back(extract(operand, position).id);
    return operands.begin()->builder->emit(std::move(instruction));
  });
}

inline Register flushing_exp2(Register x) {
  return on_each_lane({.opcode = Opcode::quick_exp2, .flushes_subnormals = true}, {x});
}

inline Register quick_reciprocal(Register x) { return on_each_lane({.opcode = Opcode::quick_reciprocal}, {x}); }

/// Keeping a subnormal result takes three more instructions.
inline Register quick_exp(Register x, bool may_flush) {
  return on_each_lane({.opcode = Opcode::quick_exp2, .flushes_subnormals = may_flush}, {x * std::numbers::log2e});
}

inline Register quick_divide(Register a, Register b) { return on_each_lane({.opcode = Opcode::quick_divide}, {a, b}); }

/// For a divisor of at least 1. The reciprocal of a quarter of it is never subnormal.
inline Register quick_divide_by_large(Register a, Register b) {
  const Instruction sum = b.builder->definition(b);
  const auto addend = [&](int which) { return b.builder->result_of(sum.operands[which]); };
  const bool is_sum = sum.opcode == Opcode::map && sum.op == MapOp::add;
  // The quarter of a literal is folded, which leaves one instruction for both the sum and the product.
  const int fixed = is_sum && b.builder->definition(addend(1)).opcode == Opcode::literal ? 1 : 0;
  return a * 0.25 * quick_reciprocal(is_sum ? fma(addend(1 - fixed), 0.25, addend(fixed) * 0.25) : b * 0.25);
}

/// Its error is absolute, so a small result has few right digits.
inline Register quick_erf(Register x) {
  const Register bounded = at_most(magnitude(x), 4);
  return flip_sign(1 - quick_exp(fma(bounded, polynomial(erf_polynomial, bounded), -bounded), true), sign_bit(x));
}

inline Register quick_normal_cdf(Register x) {
  const Register gaussian = flushing_exp2(x * x * (-0.5 * std::numbers::log2e));
  const Register t = quick_reciprocal(magnitude(x) + 4);
  return normal_cdf_from(x, polynomial(quick_tail_polynomial, t) * (t * gaussian));
}

/// Its relative error grows where x times it is subnormal in f16.
inline Register normal_cdf_for_f16(Register x) {
  const Register s = magnitude(x);
  return normal_cdf_from(x, flushing_exp2(fma(s, polynomial(f16_tail_polynomial, s), -1)));
}

}  // namespace smelt::ir::math
