// Finds how a constant weight is expanded from a few bits, whatever formula unpacks those and however they are laid
// out.
//
//   b(n, k) = (f32(bytes[n, k / 2] >> k % 2 * 4 & 15) - z[n, k / 32]) * s[n, k / 32]
//                  ---------------------------------    ------------    ------------
//                  the level, of 4 bits                 the zero point  the scale, in groups of 32
#pragma once

#include "smelt/schedule/accumulators.hpp"
#include "smelt/schedule/cpu/gemv/value_ranges.hpp"

namespace smelt::schedule::cpu {

struct Expansion {
  fuse::TermId level = -1;  // the narrowest term through which the weight's largest load reaches it
  int bits = 0;
  std::int64_t lowest = 0;   // of an integer level
  DType dtype = DType::i32;  // in which levels are packed: as the fields of a word, or as narrow floats
  /// The other terms that the weight is made of, which are the same for a group of so many steps of K.
  core::Vector<fuse::TermId> group_terms = {};
  std::int64_t group = 0;
  fuse::TermId centred = -1;     // the last term that is exactly the level, less any zero point
  fuse::TermId zero_point = -1;  // if there is one that is a small whole number
  fuse::TermId scale = -1;       // if the weight is a product with a group's term,
  fuse::TermId unscaled = -1;    // and this is the other factor

  /// The levels in one packed element.
  int fields() const { return dtype == DType::i32 ? 32 / bits : 1; }
  /// The steps of K in one turn of the innermost loop.
  int turn() const { return std::max(fields(), 8); }
};

/// The terms from a weight down towards its largest load, as far as only one operand of each leads there.
inline core::Vector<fuse::TermId> path_to_source(const fuse::Kernel& kernel, fuse::TermId weight) {
  const fuse::TermId source = id_of(kernel, *source_of(kernel, weight));
  const auto leads_there = [&](fuse::TermId id) { return std::ranges::count(kernel.needed_by({id}), source) > 0; };
  core::Vector<fuse::TermId> path(1, weight);
  while (std::ranges::count_if(kernel.terms[path.back()].operands, leads_there) == 1) {
    path.push_back(*std::ranges::find_if(kernel.terms[path.back()].operands, leads_there));
  }
  return path;
}

/// The group, a multiple of the loop's turn, that takes the least padding and the fewest ends of groups; or 0.
inline std::int64_t choose_group(const fuse::Kernel& kernel, const Expansion& expansion, Variable k) {
  constexpr std::int64_t steps_for_an_end = 2;
  const core::Vector<fuse::TermId> needed = kernel.needed_by(expansion.group_terms);
  const auto cost = [&](std::int64_t group) { return core::ceil_div(k.extent, group) * (group + steps_for_an_end); };
  std::int64_t best = 0;
  for (std::int64_t group = contraction_block; group > 0; group -= expansion.turn()) {
    const Variable step{kernel.variable_count, group};
    const Bindings in_groups(k, Variable{kernel.variable_count + 1, core::ceil_div(k.extent, group)} * group + step);
    const auto varies = [&](fuse::TermId id) {
      const fuse::Term& term = kernel.terms[id];
      return term.index.substitute(in_groups).depends_on(step) || term.mask.substitute(in_groups).depends_on(step);
    };
    if ((best == 0 || cost(group) < cost(best)) && std::ranges::none_of(needed, varies)) best = group;
  }
  return best;
}

/// Follows a path up from the level, through conversions and one subtraction that are all exact.
inline void find_zero_point(const fuse::Kernel& kernel, const ValueRanges& ranges,
                            const core::Vector<fuse::TermId>& path, Expansion& expansion) {
  expansion.centred = expansion.level;
  for (std::size_t left = path.size() - 1; left-- > 0; expansion.centred = path[left]) {
    const fuse::Term& term = kernel.terms[path[left]];
    if (ranges.only_converts(path[left])) continue;
    const bool centres = is_map(term, MapOp::subtract) && term.operands[0] == expansion.centred;
    if (!centres || !ranges.is_exact(path[left]) || expansion.zero_point >= 0 || expansion.fields() == 1) return;
    expansion.zero_point = term.operands[1];
  }
}

/// Empty unless the levels are constant, and would be packed in no more bytes than they come from.
inline std::optional<Expansion> find_expansion(const fuse::Kernel& kernel, fuse::TermId weight, Variable n,
                                               Variable k) {
  const ValueRanges ranges(kernel);
  core::Vector<fuse::TermId> path = path_to_source(kernel, weight);
  path.erase(std::ranges::min_element(path, {}, [&](fuse::TermId id) { return ranges.bits_of(id); }) + 1, path.end());
  Expansion expansion{.level = path.back(), .bits = ranges.bits_of(path.back())};
  const core::Vector<fuse::TermId> needed = kernel.needed_by({expansion.level});
  std::int64_t source_bits = 0;
  for (const fuse::Term* load : kernel.loads_of(needed)) {
    const std::int64_t held = kernel.parameters[load->parameter].offsets.size();
    source_bits += 8 * size_of(load->dtype) * std::min(load->index.range().size(), held);
  }
  if (expansion.bits > 16 || !kernel.is_constant(needed) || source_bits < expansion.bits * n.extent * k.extent)
    return std::nullopt;
  if (expansion.bits == 16) expansion.dtype = *ranges.narrow_float_of(expansion.level);
  if (expansion.bits < 16) expansion.lowest = ranges[expansion.level]->low;

  for (std::size_t above = 0; above + 1 < path.size(); ++above) {
    for (fuse::TermId operand : kernel.terms[path[above]].operands) {
      if (operand == path[above + 1]) continue;
      while (ranges.only_converts(operand)) operand = kernel.terms[operand].operands[0];
      expansion.group_terms.push_back(operand);
    }
  }
  expansion.group = choose_group(kernel, expansion, k);
  if (expansion.group == 0) return std::nullopt;

  find_zero_point(kernel, ranges, path, expansion);
  const fuse::Term& top = kernel.terms[weight];
  if (path.size() > 1 && is_map(top, MapOp::multiply)) {
    expansion.unscaled = path[1];
    expansion.scale = top.operands[top.operands[0] == path[1] ? 1 : 0];
  }
  return expansion;
}

}  // namespace smelt::schedule::cpu
