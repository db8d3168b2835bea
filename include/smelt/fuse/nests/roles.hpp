// The parts of a nested kernel, whose stages give tiles. Attention, for one, at each point of the batch:
//
//   stage 0 at i, j over d:  sum of q[i, d] * k[j, d]                   a dot
//   stage 1 at i    over j:  max of stage 0                             the maximum
//   stage 2 at i    over j:  sum of exp(stage 0 - shift)                a sum
//   stage 3 at i, n over j:  sum of exp(stage 0 - shift) * v[j, n]      a product
//   stage 4:                 y[i, n] = stage 3 / stage 2
//
// A dot's operands go with the axes of its tile in turn, and a product's first operand is its weight. Where there is a
// maximum, every other fold is along the same side, and the terms of every sum are proportional to exp(-shift); see
// rescaling.hpp.
// Each store is made from the folds along one side, of which at most one is a product.
#pragma once

#include <algorithm>

#include "smelt/fuse/kernel.hpp"

namespace smelt::fuse {

/// The shift is the maximum, but at least this, so that a row of minus infinities has the weights 0.
constexpr double lowest_shift(DType dtype) { return dtype == DType::f64 ? -__DBL_MAX__ : -__FLT_MAX__; }

/// Whether a term changes along an axis, by its own indices or as a tile does.
inline bool varies_along(const Kernel& kernel, TermId id, Variable axis) {
  const core::Vector<TermId> needed = kernel.needed_by({id});
  return kernel.depends_on(needed, axis) || std::ranges::any_of(needed, [&](TermId each) {
           const Term& term = kernel.terms[each];
           return term.kind == Term::Kind::stage && contains(kernel.stages[term.stage].tile, axis);
         });
}

/// Whether a term is that float, in any type.
inline bool is_number(const Kernel& kernel, TermId id, double value) {
  const Term& term = kernel.terms[id];
  if (!core::is_float(term.dtype)) return false;
  if (term.kind == Term::Kind::map && term.op == MapOp::cast) return is_number(kernel, term.operands[0], value);
  return term.kind == Term::Kind::literal && term.number.real == value;
}

/// The stages that some terms read directly.
inline core::Vector<int> stages_read_by(const Kernel& kernel, const core::Vector<TermId>& roots) {
  core::Vector<int> stages;
  for (const TermId id : kernel.needed_by(roots)) {
    if (kernel.terms[id].kind == Term::Kind::stage) stages.push_back(kernel.terms[id].stage);
  }
  return stages;
}

/// The stages that the stores need, by their jobs. Folds along the columns give a result for each row.
struct NestRoles {
  explicit NestRoles(const Kernel& kernel) {
    core::Vector<int> is_needed(kernel.stages.size(), 0);
    for (const Store& store : kernel.stages.back().stores) {
      for (const int read : stages_read_by(kernel, {store.value})) is_needed[read] = 1;
    }
    for (int stage = kernel.reductions(); stage-- > 0;) {
      if (is_needed[stage] == 0) continue;
      for (const int read : stages_read_by(kernel, {kernel.stages[stage].value})) is_needed[read] = 1;
    }
    // The side that has more folds is kept, or else that of the first.
    const Variables& sides = kernel.stages[0].tile;
    std::int64_t lead = 0;
    for (int stage = kernel.reductions(); stage-- > 0;) {
      if (is_needed[stage] == 0 || !contains(sides, kernel.stages[stage].axes[0])) continue;
      lead += kernel.stages[stage].axes[0] == sides[1] ? 1 : -1;
      rows = lead == 0 ? kernel.stages[stage].tile[0] : sides[lead > 0 ? 0 : 1];
    }
    columns = sides[rows == sides[0] ? 1 : 0];
    for (int stage = 0; stage < kernel.reductions(); ++stage) {
      if (is_needed[stage] != 0) add(stage, kernel.stages[stage]);
    }
  }

  Variable rows;
  Variable columns;
  core::Vector<int> dots;
  core::Vector<int> folds;  // each of which is one of the following
  int maximum = -1;
  core::Vector<int> sums;  // and minima
  core::Vector<int> products;
  core::Vector<int> crossing;  // the sums and products along the rows

 private:
  void add(int position, const Stage& stage) {
    if (stage.axes[0] != rows && stage.axes[0] != columns) return dots.push_back(position);
    folds.push_back(position);
    if (stage.op == MapOp::maximum) {
      maximum = position;
    } else if (stage.axes[0] == columns) {
      (stage.tile.size() == 1 ? sums : products).push_back(position);
    } else {
      crossing.push_back(position);
    }
  }
};

/// Whether a term is exp(score - shift), whose argument is never positive.
inline bool is_shifted_exponential(const Kernel& kernel, TermId id) {
  const auto operands_of = [&](TermId each, MapOp op) {
    const Term& term = kernel.terms[each];
    return term.kind == Term::Kind::map && term.op == op ? &term.operands : nullptr;
  };
  const auto* power = operands_of(id, MapOp::exp);
  const auto* difference = power != nullptr ? operands_of(power->front(), MapOp::subtract) : nullptr;
  const auto* shift = difference != nullptr ? operands_of(difference->back(), MapOp::maximum) : nullptr;
  if (shift == nullptr || kernel.terms[shift->front()].kind != Term::Kind::stage) return false;
  const Stage& maximum = kernel.stages[kernel.terms[shift->front()].stage];
  return maximum.op == MapOp::maximum && maximum.value == difference->front();
}

/// What a fold sums or scales at each score.
inline TermId weight_of(const Kernel& kernel, const Stage& fold) {
  return fold.tile.size() == 1 ? fold.value : kernel.terms[fold.value].operands[0];
}

inline core::Vector<TermId> weights_of(const Kernel& kernel, const NestRoles& roles) {
  core::Vector<TermId> weights;
  for (const int fold : roles.folds) weights.push_back(weight_of(kernel, kernel.stages[fold]));
  return weights;
}

inline TermId factor_of(const Kernel& kernel, const Stage& product) { return kernel.terms[product.value].operands[1]; }

/// The operand of a dot that changes along a side.
inline TermId operand_along(const Kernel& kernel, const Stage& dot, Variable side) {
  return kernel.terms[dot.value].operands[dot.tile[0] == side ? 0 : 1];
}

/// The stage whose tile a store writes: its product, or else any of its folds.
inline int stage_stored_by(const Kernel& kernel, const Store& store) {
  return std::ranges::max(stages_read_by(kernel, {store.value}), {},
                          [&](int stage) { return kernel.stages[stage].tile.size(); });
}

}  // namespace smelt::fuse
