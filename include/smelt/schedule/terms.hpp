// What schedules ask about a kernel's terms.
#pragma once

#include <algorithm>

#include "smelt/fuse/kernel.hpp"

namespace smelt::schedule {

inline bool is_map(const fuse::Term& term, graph::MapOp op) {
  return term.kind == fuse::Term::Kind::map && term.op == op;
}

inline bool have_equal_extents(const graph::Variables& a, const graph::Variables& b) {
  return std::ranges::equal(a, b, {}, &graph::Variable::extent, &graph::Variable::extent);
}

inline fuse::TermId id_of(const fuse::Kernel& kernel, const fuse::Term& term) {
  return static_cast<fuse::TermId>(&term - kernel.terms.data());
}

/// The type of the register that holds a term.
inline DType computed_as(const fuse::Kernel& kernel, fuse::TermId id) {
  return core::arithmetic_type(kernel.terms[id].dtype);
}

/// Whether a float is a whole number made of literals and positions, as the divisor of a mean is.
inline bool is_count(const fuse::Kernel& kernel, fuse::TermId id) {
  constexpr double largest = 1 << 24;
  const fuse::Term& term = kernel.terms[id];
  if (term.kind == fuse::Term::Kind::index) return term.index.magnitude() <= largest;
  if (term.kind == fuse::Term::Kind::literal) {
    const double value = core::is_float(term.dtype) ? term.number.real : static_cast<double>(term.number.integer);
    return value >= 1 && value <= largest && value == static_cast<int>(value);
  }
  const bool keeps_whole = is_map(term, graph::MapOp::multiply) || is_map(term, graph::MapOp::cast);
  return keeps_whole && kernel.needed_by({id}).size() <= 12 &&
         std::all_of(term.operands.begin(), term.operands.end(),
                     [&](fuse::TermId each) { return is_count(kernel, each); });
}

/// Where a term holds, if it says that one position is before another.
inline std::optional<graph::Mask> order_of_positions(const fuse::Kernel& kernel, const fuse::Term& term) {
  const bool is_strict = is_map(term, graph::MapOp::less);
  if (!is_strict && !is_map(term, graph::MapOp::less_equal)) return std::nullopt;
  const fuse::Term& low = kernel.terms[term.operands[0]];
  const fuse::Term& high = kernel.terms[term.operands[1]];
  if (low.kind != fuse::Term::Kind::index || high.kind != fuse::Term::Kind::index) return std::nullopt;
  return graph::Mask().require_nonnegative(high.index - low.index - (is_strict ? 1 : 0));
}

/// Whether a term of a row kernel loads one element for each row, such as the first.
inline bool is_row_sample(const fuse::Kernel& kernel, const fuse::Term& term) {
  const auto moves_in = [&](const fuse::Stage& stage) {
    return std::ranges::any_of(stage.axes, [&](graph::Variable axis) { return term.index.depends_on(axis); });
  };
  return kernel.family == fuse::Family::row && term.kind == fuse::Term::Kind::load &&
         std::ranges::none_of(kernel.stages, moves_in);
}

/// The largest load that a term needs, if it needs any.
inline const fuse::Term* source_of(const fuse::Kernel& kernel, fuse::TermId id) {
  return kernel.largest_load(kernel.needed_by({id}));
}

inline const fuse::Term* source_of(const fuse::Kernel& kernel, const fuse::Stage& stage) {
  return kernel.largest_load(kernel.needed_by(stage));
}

/// Roughly how many instructions a stage takes at one point.
inline std::int64_t cost_of(const fuse::Kernel& kernel, const fuse::Stage& stage) {
  return kernel.cost_of(kernel.needed_by(stage));
}

}  // namespace smelt::schedule
