// Finds the terms of a reduction that padding makes idle.
#pragma once

#include "smelt/fuse/kernel.hpp"

namespace smelt::fuse {

/// Where this fails, the term is `idle`. A product is taken to be zero wherever one of its operands is padding.
inline Mask where_not(const Kernel& kernel, TermId id, core::Number idle) {
  const Term& term = kernel.terms[id];
  const bool is_zero = idle.bits() == 0;
  if (term.kind == Term::Kind::load && is_zero) return term.mask;
  if (term.kind != Term::Kind::map) return {};
  const auto operand = [&](int position) -> const Term& { return kernel.terms[term.operands[position]]; };
  if (term.op == MapOp::cast && core::is_float(term.dtype) == core::is_float(operand(0).dtype)) {
    // Between two casts the number might not fit.
    return operand(0).kind == Term::Kind::map && operand(0).op == MapOp::cast
               ? Mask()
               : where_not(kernel, term.operands[0], idle);
  }
  const bool is_guard =
      term.op == MapOp::select && operand(0).kind == Term::Kind::test && operand(2).kind == Term::Kind::literal;
  return is_guard && operand(2).number.bits() == idle.bits() ? operand(0).mask : Mask();
}

/// Where this fails, the stage's term changes nothing, or is a product with padding.
inline Mask where_it_counts(const Kernel& kernel, const Stage& stage) {
  if (stage.carries_tuple()) return {};
  const Term& term = kernel.terms[stage.value];
  if (!kernel.sums_products(stage)) return where_not(kernel, stage.value, identity_of(stage.op, term.dtype));
  return where_not(kernel, term.operands[0], {}).require(where_not(kernel, term.operands[1], {}));
}

/// Drops the taps that see only padding, as the outer ones of a filter that is larger than its image do.
inline void crop_taps(Kernel& kernel) {
  for (int position = 0; position < kernel.reductions(); ++position) {
    for (Variable& tap : kernel.stages[position].axes) {
      const Mask counts = where_it_counts(kernel, kernel.stages[position]);
      graph::Range kept{0, tap.extent - 1};
      for (const Index& condition : counts.conditions()) {
        const std::int64_t step = condition.stride(tap).value_or(0);
        const std::int64_t most = condition.substitute({tap, 0}).range().high;
        if (step > 0 && most < 0) kept.low = std::max(kept.low, core::ceil_div(-most, step));
        if (step < 0 && most >= 0) kept.high = std::min(kept.high, most / -step);
      }
      if (kept.size() == tap.extent || kept.size() <= 0) continue;
      // A reduction must keep an axis, or it would pass for a stage that stores.
      if (kept.size() == 1 && volume(kernel.stages[position].axes) == tap.extent)
        kept.low > 0 ? --kept.low : ++kept.high;
      const Variable cropped = kernel.new_variable(kept.size());
      kernel.substitute({std::exchange(tap, cropped), cropped + kept.low});
    }
  }
}

}  // namespace smelt::fuse
