// What the operands of a contraction are made of, which decides its instruction and how they reach shared memory.
#pragma once

#include <algorithm>
#include <optional>

#include "smelt/fuse/contraction.hpp"
#include "smelt/schedule/language.hpp"
#include "smelt/schedule/terms.hpp"

namespace smelt::schedule::gpu {

/// The term under any zero padding and any widening of narrow floats or bytes. The padding's conditions are added to
/// `mask`.
inline const fuse::Term& bare_term(const fuse::Kernel& kernel, fuse::TermId id, Mask& mask) {
  using Kind = fuse::Term::Kind;
  const fuse::Term& term = kernel.terms[id];
  if (term.kind != Kind::map) return term;
  const fuse::Term& first = kernel.terms[term.operands.front()];
  const fuse::Term& last = kernel.terms[term.operands.back()];
  if (term.op == MapOp::cast && fuse::narrow_operand(kernel, id)) return bare_term(kernel, term.operands[0], mask);
  if (term.op != MapOp::select || first.kind != Kind::test || last.kind != Kind::literal || last.number.bits() != 0) {
    return term;
  }
  return bare_term(kernel, term.operands[1], mask.require(first.mask));
}

/// The load, if an operand is nothing but one of `dtype`.
inline std::optional<fuse::Term> plain_load(const fuse::Kernel& kernel, fuse::TermId operand, DType dtype) {
  Mask padding;
  fuse::Term bare = bare_term(kernel, operand, padding);
  bare.mask.require(padding);
  return bare.kind == fuse::Term::Kind::load && bare.dtype == dtype ? std::optional(bare) : std::nullopt;
}

/// Padding with something other than zeros, such as a zero point.
struct Fill {
  fuse::TermId padded = 0;
  Mask inside = {};  // where the operand is that term
  fuse::TermId value = 0;
  Mask counts = {};  // the operand is zero where this fails
};

/// A view pads only with literals, so any other fill z comes as `where(inside, x ^ z, 0) ^ z`.
inline std::optional<Fill> fill_of(const fuse::Kernel& kernel, fuse::TermId operand) {
  Mask counts;
  const fuse::Term& outer = bare_term(kernel, operand, counts);
  if (is_map(outer, MapOp::select) && kernel.terms[outer.operands[0]].kind == fuse::Term::Kind::test) {
    return Fill{outer.operands[1], kernel.terms[outer.operands[0]].mask, outer.operands[2], counts};
  }
  if (!is_map(outer, MapOp::logical_xor)) return std::nullopt;
  Mask inside;
  const fuse::Term& inner = bare_term(kernel, outer.operands[0], inside);
  if (!is_map(inner, MapOp::logical_xor) || inner.operands[1] != outer.operands[1]) return std::nullopt;
  return Fill{inner.operands[0], inside, outer.operands[1], counts};
}

/// The f32 of which an operand is the rounding to `dtype`, or else the operand.
inline fuse::TermId before_rounding(const fuse::Kernel& kernel, fuse::TermId operand, DType dtype) {
  if (!is_map(kernel.terms[operand], MapOp::cast)) return operand;
  const fuse::Term& narrow = kernel.terms[kernel.terms[operand].operands[0]];
  const bool rounds = is_map(narrow, MapOp::cast) && narrow.dtype == dtype;
  return rounds && kernel.terms[narrow.operands[0]].dtype == DType::f32 ? narrow.operands[0] : operand;
}

/// The instruction of that kind which takes all the operands, or null. Bytes come as a pair, of A and B.
inline const MatrixInstruction* instruction_for(const fuse::Kernel& kernel, const core::Vector<fuse::TermId>& operands,
                                                const Target& target, MatrixInstruction::Kind kind) {
  Mask padding;
  const DType first = bare_term(kernel, operands[0], padding).dtype;
  if (!core::is_float(first)) {
    const DType second = bare_term(kernel, operands.back(), padding).dtype;
    return target.matrix_instruction(kind, first, second);
  }
  const auto is_alike = [&](fuse::TermId id) { return bare_term(kernel, id, padding).dtype == first; };
  if (core::is_narrow_float(first) && std::ranges::all_of(operands, is_alike)) {
    return target.matrix_instruction(kind, first);
  }
  const bool is_tf32 = target.allows.tf32 && kernel.terms[operands[0]].dtype == DType::f32;
  return is_tf32 ? target.matrix_instruction(kind, DType::f32) : nullptr;
}

}  // namespace smelt::schedule::gpu
