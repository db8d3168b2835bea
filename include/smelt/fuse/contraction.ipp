#pragma once

#include <algorithm>
#include <tuple>

#include "smelt/fuse/contraction.hpp"

namespace smelt::fuse {

SMELT_INLINE AxisRoles roles_of(const Variables& results, core::FunctionRef<bool(Operand, Variable)> depends_on) {
  AxisRoles roles;
  for (const Variable axis : results) {
    const bool in_a = depends_on(Operand::a, axis);
    (in_a == depends_on(Operand::b, axis) ? roles.batch : in_a ? roles.m : roles.n).push_back(axis);
  }
  return roles;
}

SMELT_INLINE AxisRoles roles_of(const graph::Graph& graph, graph::NodeId sum) {
  const Shape& results = graph[sum].shape;
  return roles_of(graph::axes_of(results), [&](Operand operand, Variable axis) {
    const Shape& shape = graph[graph[graph[sum].operands[0]].operands[static_cast<int>(operand)]].shape;
    const int from_end = results.rank() - axis.id;
    return axis.extent > 1 && from_end <= shape.rank() && shape[-from_end] > 1;
  });
}

SMELT_INLINE bool is_contraction(const graph::Graph& graph, graph::NodeId reduction) {
  if (!sums_products(graph, graph[reduction])) return false;
  const AxisRoles roles = roles_of(graph, reduction);
  return !roles.m.empty() && !roles.n.empty();
}

/// The positions of an axis that a load's mask leaves, as far as that depends on the axis alone.
inline std::int64_t unmasked_extent(const Term& load, Variable axis) {
  graph::Range range{0, axis.extent - 1};
  for (const Index& condition : load.mask.conditions()) {
    if (condition == axis + condition.constant()) range.low = std::max(range.low, -condition.constant());
    if (condition == condition.constant() - axis) range.high = std::min(range.high, condition.constant());
  }
  return range.size();
}

/// One operand of a kernel's product.
struct Multiplicand {
  Multiplicand(const Kernel& kernel, TermId id)
      : term(id), needed(kernel.needed_by({id})), is_constant(kernel.is_constant(needed)) {
    Variables axes = kernel.outer;
    for (const Variable axis : kernel.tiles) axes.push_back(axis);
    for (const Variable axis : kernel.stages[0].axes) axes.push_back(axis);
    for (const Variable axis : axes) elements *= kernel.depends_on(needed, axis) ? axis.extent : 1;
    const core::Vector<const Term*> loads = kernel.loads_of(needed);
    // Each part of a concatenation counts only for its own positions.
    const bool has_parts = std::ranges::count_if(loads, [](const Term* load) { return !load->mask.always(); }) > 1;
    for (const Term* load : loads) {
      std::int64_t reads = 1;
      for (const Variable axis : axes) {
        if (load->index.depends_on(axis)) reads *= has_parts ? unmasked_extent(*load, axis) : axis.extent;
      }
      is_window |= reads > load->index.range().size();
    }
  }

  /// Greater for the operand that should be B.
  auto fitness(const Variables& side, std::int64_t lanes) const {
    return std::tuple(!is_window, std::min(graph::volume(side), lanes), is_constant, -elements);
  }

  TermId term;
  core::Vector<TermId> needed;
  std::int64_t elements = 1;
  bool is_constant;
  bool is_window = false;
};

SMELT_INLINE std::optional<TermId> narrow_operand(const Kernel& kernel, TermId operand) {
  const Term& term = kernel.terms[operand];
  if (term.kind != Term::Kind::map) return std::nullopt;
  const Term& first = kernel.terms[term.operands[0]];
  if (term.op == MapOp::select) {
    const Term& fill = kernel.terms[term.operands[2]];
    const bool pads = first.kind == Term::Kind::test && fill.kind == Term::Kind::literal && fill.number.bits() == 0;
    return pads ? narrow_operand(kernel, term.operands[1]) : std::nullopt;
  }
  const bool widens = term.dtype == DType::i32 ? core::is_byte(first.dtype)
                                               : term.dtype == DType::f32 && core::is_narrow_float(first.dtype);
  return term.op == MapOp::cast && widens ? std::optional(term.operands[0]) : std::nullopt;
}

SMELT_INLINE std::optional<Contraction> find_contraction(const Kernel& kernel) {
  constexpr std::int64_t least_n = 3;
  if (kernel.reductions() != 1 || !kernel.stages[1].axes.empty()) return std::nullopt;
  const Stage& sum = kernel.stages[0];
  const Term& product = kernel.terms[sum.value];
  if (!kernel.sums_products(sum) || (!core::is_float(product.dtype) && product.dtype != DType::i32))
    return std::nullopt;

  Multiplicand a(kernel, product.operands[0]);
  Multiplicand b(kernel, product.operands[1]);
  AxisRoles roles = roles_of(kernel.outer, [&](Operand operand, Variable axis) {
    return kernel.depends_on((operand == Operand::a ? a : b).needed, axis);
  });
  // Padding makes a weight look like a window. Beside a far larger window, it is still cheap to pack.
  constexpr std::int64_t far_larger = 8;
  if (a.is_window && b.is_window) {
    a.is_window = a.elements > b.elements / far_larger;
    b.is_window = b.elements > a.elements / far_larger;
  }
  if (a.fitness(roles.m, kernel.costs->lanes) > b.fitness(roles.n, kernel.costs->lanes)) {
    std::swap(a, b);
    roles.m.swap(roles.n);
  }
  if (b.is_window || roles.m.empty() || graph::volume(roles.n) < least_n) return std::nullopt;
  return Contraction{a.term, b.term, roles.batch, roles.m, roles.n, sum.axes, b.is_constant};
}

}  // namespace smelt::fuse
