#pragma once

#include <algorithm>
#include <tuple>

#include "smelt/fuse/family.hpp"

namespace smelt::fuse {

/// One side of a product.
struct Factor {
  Factor(const Kernel& kernel, TermId id)
      : term(id), needed(kernel.needed_by({id})), is_constant(kernel.is_constant(needed)) {
    Variables axes = kernel.outer;
    for (const Variable axis : kernel.tiles) axes.push_back(axis);
    for (const Variable axis : kernel.stages[0].axes) axes.push_back(axis);
    for (const Variable axis : axes) elements *= kernel.depends_on(needed, axis) ? axis.extent : 1;
    for (const Term* load : kernel.loads_of(needed)) {
      std::int64_t reads = 1;
      for (const Variable axis : axes) reads *= load->index.depends_on(axis) ? axis.extent : 1;
      is_window = is_window || reads > load->index.range().size();
    }
  }

  /// Greater for the factor that should be on the right.
  auto fitness() const {
    constexpr std::int64_t fills_a_vector = 16;
    return std::tuple(!is_window, std::min(graph::volume(own_axes), fills_a_vector), is_constant, -elements);
  }

  TermId term;
  core::Vector<TermId> needed;
  Variables own_axes;
  std::int64_t elements = 1;
  bool is_constant;
  bool is_window = false;
};

SMELT_INLINE std::optional<Contraction> as_contraction(const Kernel& kernel) {
  constexpr std::int64_t fewest_columns = 3;
  if (kernel.reductions() != 1 || !kernel.stages[1].axes.empty()) return std::nullopt;
  const Stage& sum = kernel.stages[0];
  const Term& product = kernel.terms[sum.value];
  if (!kernel.sums_products(sum) || !core::is_float(product.dtype)) return std::nullopt;

  Factor first(kernel, product.operands[0]);
  Factor second(kernel, product.operands[1]);
  Variables batch;
  for (const Variable axis : kernel.outer) {
    const bool in_first = kernel.depends_on(first.needed, axis);
    const bool in_second = kernel.depends_on(second.needed, axis);
    (in_first == in_second ? batch : in_first ? first.own_axes : second.own_axes).push_back(axis);
  }
  // Padding makes a weight look like a window. Beside a far larger window, it is still cheap to repack.
  constexpr std::int64_t far_larger = 8;
  if (first.is_window && second.is_window) {
    first.is_window = first.elements > second.elements / far_larger;
    second.is_window = second.elements > first.elements / far_larger;
  }
  const bool swapped = first.fitness() > second.fitness();
  const Factor& left = swapped ? second : first;
  const Factor& right = swapped ? first : second;
  if (right.is_window || left.own_axes.empty() || graph::volume(right.own_axes) < fewest_columns) return std::nullopt;
  return Contraction{left.term, right.term, batch, left.own_axes, right.own_axes, sum.axes, right.is_constant};
}

SMELT_INLINE std::optional<Variable> axis_to_transpose(const Kernel& kernel, Variable axis) {
  constexpr std::int64_t shortest = 4;
  const Stage& last = kernel.stages.back();
  if (!last.axes.empty() || axis.extent < shortest) return std::nullopt;
  for (const Variable across : kernel.outer) {
    bool suits = across != axis && across.extent >= shortest;
    for (const Store& store : last.stores) suits = suits && store.offset.stride(across) == 1;
    if (suits) return across;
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
  constexpr std::int64_t typical_lanes = 16;
  constexpr double gather_cost = 16;
  constexpr double transposing_cost = 6;
  const auto access_cost = [&](const Index& offset, std::int64_t widest_cheap_stride) {
    const std::int64_t stride = offset.stride(axis).value_or(-1);
    return stride >= 0 && stride <= widest_cheap_stride ? std::max(static_cast<double>(stride), 0.5) : gather_cost;
  };
  double cost = 1;
  for (const TermId id : kernel.needed_by(stage)) {
    const Term& term = kernel.terms[id];
    if (!term.reads_memory()) continue;
    if (is_filter(kernel, stage, term)) {
      cost += std::min(access_cost(term.index, 4), 1.0);
      continue;
    }
    cost +=
        term.kind == Term::Kind::load || kernel.is_affine_along(term, axis) ? access_cost(term.index, 4) : gather_cost;
  }
  for (const Store& store : stage.stores) {
    cost += axis_to_transpose(kernel, axis) ? transposing_cost : 1.5 * access_cost(store.offset, 1);
  }
  const auto vectors = static_cast<double>(core::ceil_div(axis.extent, typical_lanes));
  return cost * static_cast<double>(graph::volume(stage.axes)) * vectors / static_cast<double>(axis.extent);
}

SMELT_INLINE void choose_family(Kernel& kernel) {
  constexpr double folding_cost = 12;
  constexpr std::int64_t most_taps = 64;
  constexpr Variable no_axis{-1, 1};
  if (kernel.family == Family::scatter) return;
  if (as_contraction(kernel)) {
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
  double row_cost = folding_cost * kernel.reductions();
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
  const bool is_window = taps <= most_taps && kernel.stages.back().axes.empty();
  kernel.family = kernel.reductions() == 0 ? Family::pointwise : is_window ? Family::window : Family::column;
}

}  // namespace smelt::fuse
