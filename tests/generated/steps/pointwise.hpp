// Steps that work element by element.
#pragma once

#include "generated/program.hpp"

namespace generated {

inline Term activation(Program& program, const Term& operand) {
  const Term x = program.as_floats(operand);
  switch (program.between(0, 21)) {
    case 0:
    case 1:
    case 2:
    case 3: return CALL((x), sm::relu(x));
    case 4: return CALL((x), sm::sigmoid(x));
    case 5: return CALL((x), sm::tanh(x));
    case 6: return CALL((x), sm::exp(x));
    case 7: return CALL((x), sm::gelu(x));
    case 8: return CALL((x), sm::silu(x));
    case 9: return CALL((x), sm::hardswish(x));
    case 10: return CALL((x), sm::leaky_relu(x, {.negative_slope = 0.25}));
    case 11: return CALL((x), sm::softplus(x));
    case 12: return CALL((x), sm::elu(x));
    case 13: return CALL((x), sm::log1p(sm::abs(x)));
    case 14: return CALL((x), sm::sqrt(sm::abs(x)));
    case 15: return CALL((x), sm::log(x));
    case 16: return CALL((x), sm::rsqrt(x));
    case 17: return CALL((x), sm::sin(x));
    case 18: return CALL((x), sm::floor(x));
    case 19: return CALL((x), sm::round(x));
    case 20: return CALL((x), sm::erf(x));
    default: break;
  }
  const std::int64_t seed = program.between(0, 3);
  return CALL((x, seed), sm::dropout(x, 0.5, {.seed = seed}));
}

inline Term logic(Program& program, const Term& x) {
  const sm::Lazy<bool> a = as<bool>(x);
  const sm::Lazy<bool> b = as<bool>(program.partner(x));
  switch (program.between(0, 3)) {
    case 0: return CALL((a), !a);
    case 1: return CALL((a, b), a & b);
    case 2: return CALL((a, b), a | b);
    default: return CALL((a, b), a ^ b);
  }
}

inline Term arithmetic(Program& program, const Term& x) {
  if (program.dtype(x) == sm::DType::boolean) return logic(program, x);
  const std::int64_t kind = program.between(0, 16);
  if (kind == 0) return CALL((x), -x);
  if (kind == 1) return CALL((x), sm::abs(x));
  if (kind == 2) return CALL((x), sm::square(x));
  const Term y = program.partner(x);
  switch (kind) {
    case 3:
    case 4: return CALL((x, y), x + y);
    case 5: return CALL((x, y), y - x);
    case 6:
    case 7: return CALL((x, y), x * y);
    case 8: return CALL((x, y), x / y);
    case 9: return CALL((x, y), sm::maximum(x, y));
    case 10: return CALL((x, y), sm::minimum(y, x));
    case 11: return CALL((x, y), x < y);
    case 12: return CALL((x, y), x == y);
    case 13: return program.is_float(x) && program.one_in(3) ? CALL((x, y), sm::pow(x, y)) : CALL((x), sm::sign(x));
    default: break;
  }
  const Term z = program.partner(x);
  if (kind == 14) return CALL((x, y, z), x * y + z);
  if (kind == 15) return CALL((x, y, z), sm::clamp(x, y, z));
  return CALL((x, y, z), sm::where(x >= y, x, z));
}

inline Term conversion(Program& program, const Term& x) {
  const sm::DType type = program.any_type();
  if (type == program.dtype(x)) reject();
  return program.cast(x, type);
}

}  // namespace generated
