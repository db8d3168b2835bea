#pragma once

#include <algorithm>

#include "smelt/fuse/contraction.hpp"
#include "smelt/fuse/family.hpp"
#include "smelt/graph/bends.hpp"

namespace smelt::fuse {

SMELT_INLINE std::optional<Variable> axis_to_transpose(const Kernel& kernel, Variable axis) {
  constexpr std::int64_t shortest = 4;
  const Stage& last = kernel.stages.back();
  if (!last.axes.empty() || axis.extent < shortest) return std::nullopt;
  for (const Variable across : kernel.outer) {
    const auto is_contiguous = [&](const Store& store) { return store.offset.stride(across) == 1; };
    if (across != axis && across.extent >= shortest && std::ranges::all_of(last.stores, is_contiguous)) return across;
  }
  return std::nullopt;
}

SMELT_INLINE bool is_filter(const Kernel& kernel, const Stage& stage, const Term& load) {
  constexpr std::int64_t fewest_uses = 16;
  if (load.kind != Term::Kind::load || &stage != kernel.stages.data() || kernel.reductions() == 0) return false;
  const core::Vector<TermId> alone{static_cast<TermId>(&load - kernel.terms.data())};
  std::int64_t reads = 1;
  std::int64_t uses = 1;
  for (const Variable axis : stage.axes) reads *= kernel.depends_on(alone, axis) ? axis.extent : 1;
  const bool has_taps = reads > 1;
  for (const Variable axis : kernel.outer) (kernel.depends_on(alone, axis) ? reads : uses) *= axis.extent;
  for (const Variable axis : kernel.tiles) uses *= kernel.depends_on(alone, axis) ? 0 : axis.extent;
  return has_taps && uses >= fewest_uses && reads <= load.index.range().size();
}

/// About the cycles that a stage takes at one outer point when lanes run along `axis`, or along none.
inline double stage_cost(const Kernel& kernel, const Stage& stage, Variable axis) {
  const target::FusionCosts& costs = *kernel.costs;
  const auto access_cost = [&](const Index& offset, std::int64_t widest_cheap_stride) {
    const std::int64_t stride = offset.stride(axis).value_or(-1);
    return stride >= 0 && stride <= widest_cheap_stride ? std::max(static_cast<double>(stride), costs.instruction)
                                                        : costs.gather;
  };
  // A load may also run backwards, or be affine only in pieces, which takes a shuffle or a test.
  const auto load_cost = [&](const Index& offset) {
    const Index interior = offset.stride(axis) ? offset : interior_of(offset, axis, costs.lanes);
    const Index forwards = interior.stride(axis) < 0 ? 0 - interior : interior;
    return std::min(access_cost(forwards, 4) + (forwards == offset ? 0 : costs.cached_load), costs.gather);
  };
  double cost = 1;
  for (const TermId id : kernel.needed_by(stage)) {
    const Term& term = kernel.terms[id];
    if (!term.reads_memory()) continue;
    if (is_filter(kernel, stage, term)) {
      cost += std::min(access_cost(term.index, 4), 1.0);
      continue;
    }
    cost += term.kind == Term::Kind::load || kernel.is_affine_along(term, axis) ? load_cost(term.index) : costs.gather;
  }
  for (const Store& store : stage.stores) {
    cost += axis_to_transpose(kernel, axis) ? costs.transpose : costs.store * access_cost(store.offset, 1);
  }
  const auto vectors = static_cast<double>(core::ceil_div(axis.extent, costs.lanes));
  return cost * static_cast<double>(graph::volume(stage.axes)) * vectors / static_cast<double>(axis.extent);
}

SMELT_INLINE void choose_family(Kernel& kernel) {
  constexpr Variable no_axis{-1, 1};
  if (kernel.family == Family::scatter) return;
  kernel.contraction = find_contraction(kernel);
  if (kernel.contraction) {
    kernel.family = Family::contraction;
    return;
  }

  double best_cost = __builtin_inf();
  auto best = kernel.outer.end();
  for (auto axis = kernel.outer.begin(); axis != kernel.outer.end(); ++axis) {
    double cost = 0;
    for (const Stage& stage : kernel.stages) cost += stage_cost(kernel, stage, *axis);
    if (cost <= best_cost) {
      best_cost = cost;
      best = axis;
    }
  }
  double row_cost = kernel.costs->fold_lanes * kernel.reductions();
  std::int64_t taps = 1;
  for (const Stage& stage : kernel.stages) {
    row_cost += stage_cost(kernel, stage, stage.axes.empty() ? no_axis : stage.axes.back());
    taps = std::max(taps, graph::volume(stage.axes));
  }

  if (kernel.reductions() > 0 && row_cost < best_cost) {
    kernel.family = Family::row;
    return;
  }
  if (best != kernel.outer.end()) std::rotate(best, best + 1, kernel.outer.end());
  const bool is_window = taps <= most_taps && kernel.stages.back().axes.empty() &&
                         std::ranges::none_of(kernel.stages, &Stage::carries_tuple);
  kernel.family = kernel.reductions() == 0 ? Family::pointwise : is_window ? Family::window : Family::column;
}

}  // namespace smelt::fuse
