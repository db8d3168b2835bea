// Steps that put a softmax between two products.
#pragma once

#include "generated/program.hpp"

namespace generated {

/// The operands beside the queries `x`, which are [..., queries, features].
struct Keys {
  Keys(Program& program, const Term& x) : scores(x.shape().extents()) {
    if (scores.size() < 2) reject();
    Extents extents = scores;
    for (auto axis = extents.begin(); axis + 2 != extents.end(); ++axis) *axis = program.one_in(4) ? 1 : *axis;
    const bool is_own = program.one_in(6);
    scores.back() = extents.end()[-2] = is_own ? extents.end()[-2] : program.pick({8, 9, 16, 31, 64, 65, 96, 129, 160});
    key = is_own ? x : program.leaf(program.dtype(x), extents);
    extents.back() = program.pick({2, 3, 4, 8, 16, 17, 24});
    value = is_own ? x : program.leaf(program.dtype(x), extents);
  }

  /// A tensor that broadcasts to the scores.
  Term beside_scores(Program& program, sm::DType type) const {
    Extents extents = scores;
    for (std::int64_t& extent : extents) extent = program.coin() ? extent : 1;
    return program.leaf(type, extents);
  }

  /// True for the keys to keep: by data, within a window, or up to a length.
  sm::Lazy<bool> mask(Program& program) const {
    const std::int64_t queries = scores.end()[-2];
    const std::int64_t keys = scores.back();
    const std::int64_t kind = program.between(0, 2);
    if (kind == 0) return as<bool>(beside_scores(program, sm::DType::boolean));
    const std::int64_t reach = program.pick({1, 20, 70});
    if (kind == 1) {
      return as<bool>(CALL((queries, keys, reach), sm::compute({queries, keys}, [=](sm::Index i, sm::Index j) {
                             return (j - i < reach) & (i - j < reach);
                           })));
    }
    const auto length = program.indices({1}, keys);
    return as<bool>(
        CALL((keys, length), sm::compute({keys}, [](sm::Index j) { return sm::cast<std::int64_t>(j); }) < length));
  }

  Extents scores;
  Term key;
  Term value;
};

inline Term own_attention(Program& program, const Term& q, const Keys& keys) {
  const Term k = keys.key;
  const Term v = keys.value;
  Term x = CALL((q, k), sm::matmul(q, sm::transpose(k, -1, -2)));
  for (std::int64_t left = program.between(0, 2); left > 0; --left) {
    const std::int64_t kind = program.between(0, 3);
    const Term other = keys.beside_scores(program, program.dtype(q));
    if (kind == 0) x = CALL((x, other), x + other);
    if (kind == 1) x = CALL((x, other), x * other);
    if (kind == 2) x = CALL((x), sm::tanh(x));
    if (kind != 3) continue;
    const auto mask = keys.mask(program);
    const Term zero = program.number(program.dtype(q));
    x = CALL((mask, x, zero), sm::where(mask, x, zero));
  }
  if (!program.one_in(5)) return CALL((x, v), sm::matmul(sm::softmax(x, -1), v));
  return CALL((x, q), sm::matmul(sm::transpose(q, -1, -2), sm::softmax(x, -2)));
}

inline Term attention(Program& program, const Term& operand) {
  const Term q = program.as_floats(operand);
  const Keys keys(program, q);
  if (program.one_in(3)) return own_attention(program, q, keys);
  const Term k = keys.key;
  const Term v = keys.value;
  const bool is_causal = program.coin();
  const double p = program.one_in(5) ? 0.25 : 0;
  const auto attend = [&](const auto& mask) {
    return CALL((q, k, v, mask, p, is_causal),
                sm::scaled_dot_product_attention(q, k, v, mask, {.dropout_p = p, .is_causal = is_causal, .seed = 3}));
  };
  const std::int64_t kind = program.between(0, 2);
  Term y = kind == 0 ? attend(keys.mask(program))
           : kind == 1
               ? attend(keys.beside_scores(program, program.dtype(q)))
               : CALL((q, k, v, is_causal), sm::scaled_dot_product_attention(q, k, v, {.is_causal = is_causal}));
  if (!program.one_in(3)) return y;
  // Gradients along both sides of the scores share a kernel.
  const Term dy = program.leaf(program.dtype(y), y.shape());
  const Term dq = CALL((y, dy, q), std::get<0>(sm::vjp(y, dy, q)));
  const Term dk = CALL((y, dy, k), std::get<0>(sm::vjp(y, dy, k)));
  const Term dv = CALL((y, dy, v), std::get<0>(sm::vjp(y, dy, v)));
  return CALL((dq, dk, dv), sm::concat<float>({sm::flatten(dq), sm::flatten(dk), sm::flatten(dv)}));
}

}  // namespace generated
