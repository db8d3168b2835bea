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

/// Keeping a subnormal result takes three more instructions.
inline Register quick_exp(Register x, bool may_flush) {
  return on_each_lane({.opcode = Opcode::quick_exp2, .flushes_subnormals = may_flush}, {x * std::numbers::log2e});
}

inline Register quick_divide(Register a, Register b) { return on_each_lane({.opcode = Opcode::quick_divide}, {a, b}); }

/// For a divisor of at least 1. The reciprocal of a quarter of it is never subnormal.
inline Register quick_divide_by_large(Register a, Register b) {
  return a * 0.25 * on_each_lane({.opcode = Opcode::quick_reciprocal}, {b * 0.25});
}

/// Its error is absolute, so a small result has few right digits.
inline Register quick_erf(Register x) {
  const Register bounded = at_most(magnitude(x), 4);
  return flip_sign(1 - quick_exp(fma(bounded, polynomial(erf_polynomial, bounded), -bounded), true), sign_bit(x));
}

inline Register quick_normal_cdf(Register x) {
  const Register s = normal_distance(x);
  const Register gaussian =
      on_each_lane({.opcode = Opcode::quick_exp2, .flushes_subnormals = true}, {s * s * (-0.5 * std::numbers::log2e)});
  return normal_cdf_from(x, s, on_each_lane({.opcode = Opcode::quick_reciprocal}, {s + 3}), gaussian);
}

}  // namespace smelt::ir::math
