// Finds the exponentials, and the divisions by them, that need not be exact: those whose relative error reaches a
// narrow float's rounding unmagnified. That holds in a sigmoid, a SiLU or a softmax, and never through a difference.
#pragma once

#include "smelt/schedule/terms.hpp"

namespace smelt::schedule {

/// Whether a term is exp(x), or that plus a positive number.
inline bool is_positive_exponential(const fuse::Kernel& kernel, fuse::TermId id) {
  const fuse::Term& term = kernel.terms[id];
  for (int side = 0; side < 2 && is_map(term, graph::MapOp::add); ++side) {
    const fuse::Term& other = kernel.terms[term.operands[1 - side]];
    const bool is_positive = other.kind == fuse::Term::Kind::literal && other.number.real > 0;
    if (is_positive && is_map(kernel.terms[term.operands[side]], graph::MapOp::exp)) return true;
  }
  return is_map(term, graph::MapOp::exp);
}

/// 1 for each such term, and 0 for the others.
inline core::Vector<int> find_slack(const fuse::Kernel& kernel) {
  using graph::MapOp;
  core::Vector<int> tolerates(kernel.terms.size(), 1);
  for (const fuse::Store& store : kernel.stages.back().stores) {
    if (!core::is_narrow_float(kernel.parameters[store.parameter].dtype)) tolerates[store.value] = 0;
  }
  for (int position = 0; position < kernel.reductions(); ++position) {
    const fuse::Stage& stage = kernel.stages[position];
    if (stage.op != MapOp::add || !is_map(kernel.terms[stage.value], MapOp::exp)) tolerates[stage.value] = 0;
  }
  core::Vector<int> slack(kernel.terms.size(), 0);
  for (fuse::TermId id = static_cast<int>(kernel.terms.size()); id-- > 0;) {
    const fuse::Term& term = kernel.terms[id];
    if (term.kind == fuse::Term::Kind::stage && term.slot < kernel.reductions() && tolerates[id] == 0) {
      tolerates[kernel.stages[term.slot].value] = 0;
    }
    const bool rounds = is_map(term, MapOp::cast) && core::is_narrow_float(term.dtype);
    const bool is_sum = is_map(term, MapOp::add) && is_positive_exponential(kernel, id);
    const bool keeps_error = is_sum || is_map(term, MapOp::multiply) || is_map(term, MapOp::divide);
    for (const fuse::TermId operand : term.operands) {
      if (!rounds && !(keeps_error && tolerates[id] != 0)) tolerates[operand] = 0;
    }
    const bool has_quick_form =
        is_map(term, MapOp::exp) || (is_map(term, MapOp::divide) && is_positive_exponential(kernel, term.operands[1]));
    if (has_quick_form && core::arithmetic_type(term.dtype) == DType::f32) slack[id] = tolerates[id];
  }
  return slack;
}

}  // namespace smelt::schedule
