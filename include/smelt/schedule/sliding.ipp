#pragma once

#include <numeric>

#include "smelt/schedule/sliding.hpp"

namespace smelt::schedule {

SMELT_INLINE std::optional<Sliding> as_sliding(const fuse::Kernel& kernel, fuse::TermId operand, graph::Variable row,
                                               graph::Variable tap) {
  using graph::Index;
  Sliding axis{.row = row, .tap = tap};
  bool is_proportional = true;
  const auto check_sum = [&](const Index& sum) {
    std::int64_t of_row = 0;
    std::int64_t of_tap = 0;
    for (const auto& [atom, step] : sum.summands()) {
      if (atom->kind == graph::Atom::Kind::variable && atom->variable == row) of_row = step;
      if (atom->kind == graph::Atom::Kind::variable && atom->variable == tap) of_tap = step;
    }
    if (of_row == 0 && of_tap == 0) return;
    const std::int64_t common = std::gcd(of_row, of_tap) * (of_row < 0 ? -1 : 1);
    if (axis.stride == 0) {
      axis.stride = of_row / common;
      axis.dilation = of_tap / common;
    }
    is_proportional &= of_row != 0 && of_tap != 0 && axis.stride == of_row / common && axis.dilation == of_tap / common;
  };
  const auto check = [&](const Index& index) {
    check_sum(index);
    index.for_each_atom([&](const graph::Atom& atom) {
      check_sum(atom.left);
      check_sum(atom.right);
    });
  };
  for (const fuse::TermId id : kernel.needed_by({operand})) {
    check(kernel.terms[id].index);
    for (const Index& condition : kernel.terms[id].mask.conditions()) check(condition);
  }
  if (!is_proportional || axis.stride == 0 || axis.span(row.extent) >= row.extent * tap.extent) return std::nullopt;
  // Stride and dilation are coprime, so some whole numbers of rows and taps make a move of exactly one.
  while ((1 - axis.stride * axis.rows_a_step) % axis.dilation != 0) ++axis.rows_a_step;
  axis.taps_a_step = (1 - axis.stride * axis.rows_a_step) / axis.dilation;
  return axis;
}

SMELT_INLINE core::Vector<Sliding> windows_in(const fuse::Kernel& kernel, fuse::TermId operand,
                                              const graph::Variables& rows, const graph::Variables& taps) {
  core::Vector<Sliding> windows;
  for (const graph::Variable row : rows) {
    for (const graph::Variable tap : taps) {
      if (const auto window = as_sliding(kernel, operand, row, tap)) windows.push_back(*window);
    }
  }
  return windows;
}

SMELT_INLINE Sliding most_overlapping(const core::Vector<Sliding>& windows, graph::Variable row, std::int64_t rows,
                                      const graph::Variables& taps) {
  Sliding best{.row = row, .stride = 1, .rows_a_step = 1};
  for (const Sliding& window : windows) {
    const bool overlaps_more = window.tap.extent * best.span(rows) > best.tap.extent * window.span(rows);
    if (window.row == row && contains(taps, window.tap) && overlaps_more) best = window;
  }
  return best;
}

}  // namespace smelt::schedule
