#pragma once

#include "smelt/core/buffer.hpp"
#include "smelt/fuse/axes.hpp"
#include "smelt/schedule/rewrites.hpp"

namespace smelt::schedule {

/// Makes `pair.first` end by storing `value` over its outer axes, and gives the second kernel's load of it.
inline fuse::Term pass_between(KernelPair& pair, fuse::TermId value, bool is_constant) {
  const graph::Index offset = flatten(pair.first.outer);
  const DType dtype = core::arithmetic_type(pair.first.terms[value].dtype);
  const int slot = static_cast<int>(pair.first.parameters.size());
  pair.first.parameters.push_back({-1, dtype, offset.range(), core::buffer_alignment, is_constant});
  pair.first.stages.back() = {.stores = {{slot, offset, value}}};
  pair.second.parameters = pair.first.parameters;
  pair.second.variable_count = pair.first.variable_count;
  fuse::arrange_axes(pair.first);
  return {.kind = fuse::Term::Kind::load, .dtype = dtype, .slot = slot, .index = offset};
}

SMELT_INLINE bool can_split(const fuse::Kernel& kernel) {
  return kernel.reductions() == 1 && kernel.stages[1].axes.empty();
}

/// The stage's term where `mask` holds, and its identity elsewhere. A sum of products stays one.
inline fuse::TermId guard_stage(fuse::Kernel& kernel, const graph::Mask& mask) {
  const fuse::Stage& stage = kernel.stages[0];
  fuse::Term term = kernel.terms[stage.value];
  if (kernel.family != fuse::Family::contraction) {
    return kernel.guard(stage.value, mask, identity_of(stage.op, term.dtype));
  }
  for (fuse::TermId& factor : term.operands) factor = kernel.guard(factor, mask, {});
  return kernel.add(std::move(term));
}

SMELT_INLINE KernelPair split_reduction(const fuse::Kernel& kernel, std::int64_t length) {
  KernelPair pair{kernel, kernel};
  fuse::Kernel& partial = pair.first;
  graph::Variables runs = kernel.stages[0].axes;
  graph::Variables& within = partial.stages[0].axes;
  within.clear();
  for (; runs.size() > 1 && volume(within) * runs.back().extent <= length; runs.pop_back()) {
    within.insert(within.begin(), runs.back());
  }

  const graph::Variable cut = runs.back();
  const std::int64_t step = std::min(length / volume(within), cut.extent);
  runs.back() = partial.new_variable(core::ceil_div(cut.extent, step));
  within.insert(within.begin(), partial.new_variable(step));
  const graph::Index position = runs.back() * step + within.front();
  partial.substitute_guarded(cut, position);
  partial.stages[0].value = guard_stage(partial, graph::Mask().require_within(position, cut.extent));
  partial.outer.insert(partial.outer.begin(), runs.begin(), runs.end());

  const fuse::TermId result =
      partial.add({.kind = fuse::Term::Kind::stage, .dtype = partial.terms[partial.stages[0].value].dtype});
  const bool is_constant = kernel.result().is_constant;
  const fuse::Term partials = pass_between(pair, result, is_constant);
  pair.second.stages[0].axes = runs;
  pair.second.stages[0].value = pair.second.add(partials);
  fuse::arrange_axes(pair.second);
  return pair;
}

SMELT_INLINE KernelPair pack_right(const fuse::Kernel& kernel, fuse::Contraction& contraction, std::int64_t width) {
  KernelPair pair{kernel, kernel};
  fuse::Kernel& packing = pair.first;
  const std::vector<fuse::TermId> needed = kernel.needed_by({contraction.right});
  const graph::Variable column = contraction.columns.back();
  const graph::Variable panel = packing.new_variable(core::ceil_div(column.extent, width));
  const graph::Variable within = packing.new_variable(width);
  packing.substitute_guarded(column, panel * width + within);
  packing.stages.resize(1);
  packing.outer.clear();
  for (const graph::Variables* const axes : {&contraction.batch, &contraction.columns, &contraction.depth}) {
    for (const graph::Variable axis : *axes) {
      if (kernel.depends_on(needed, axis)) packing.outer.push_back(axis == column ? panel : axis);
    }
  }
  packing.outer.push_back(within);

  fuse::Term packed = pass_between(pair, contraction.right, contraction.right_is_constant);
  packed.index = packed.index.substitute(graph::Bindings(panel, column / width).bind(within, column % width));
  fuse::Term product = kernel.terms[kernel.stages[0].value];
  contraction.right = pair.second.add(packed);
  product.operands = {contraction.left, contraction.right};
  pair.second.stages[0].value = pair.second.add(product);
  return pair;
}

}  // namespace smelt::schedule
