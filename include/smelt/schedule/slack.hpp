// Finds the terms that a GPU may approximate: those whose relative error reaches a narrow float's rounding unmagnified.
// That holds for the exponential and the division of a sigmoid, a SiLU or a softmax, and never through a difference.
#pragma once

#include <algorithm>
#include <optional>

#include "smelt/fuse/nests/roles.hpp"
#include "smelt/ir/math.hpp"
#include "smelt/schedule/terms.hpp"

namespace smelt::schedule {

using ir::Slack;

/// The other operand of a sum with a literal of at least `least`.
inline std::optional<fuse::TermId> added_to_literal(const fuse::Kernel& kernel, const fuse::Term& term, double least) {
  for (int side = 0; side < 2 && is_map(term, graph::MapOp::add); ++side) {
    const fuse::Term& other = kernel.terms[term.operands[1 - side]];
    if (other.kind == fuse::Term::Kind::literal && other.number.real >= least) return term.operands[side];
  }
  return std::nullopt;
}

/// Whether a term is exp(x) plus a literal of at least `least`.
inline bool is_raised_exponential(const fuse::Kernel& kernel, const fuse::Term& term, double least) {
  const std::optional<fuse::TermId> added = added_to_literal(kernel, term, least);
  return added && is_map(kernel.terms[*added], graph::MapOp::exp);
}

/// The exponential in a sum such as a sigmoid's 1 + exp(x), if no other term reads it.
inline std::optional<fuse::TermId> lone_raised_exponential(const fuse::Kernel& kernel, const fuse::Term& term) {
  if (!is_raised_exponential(kernel, term, 1)) return std::nullopt;
  const std::optional<fuse::TermId> raised = added_to_literal(kernel, term, 1);
  const auto reads = [&](const fuse::Term& other) { return std::ranges::count(other.operands, raised) > 0; };
  return std::ranges::count_if(kernel.terms, reads) == 1 ? raised : std::nullopt;
}

/// Whether a nested kernel multiplies by narrow weights. Their sum need be no more exact than they are, and beside the
/// largest, which is 1, a subnormal one counts for nothing.
inline bool rounds_its_weights(const fuse::Kernel& kernel) {
  return std::ranges::any_of(kernel.stages, [&](const fuse::Stage& stage) {
    if (stage.tile.size() < 2 || !contains(kernel.stages[0].tile, stage.axes[0])) return false;
    const fuse::Term& weight = kernel.terms[weight_of(kernel, stage)];
    return is_map(weight, graph::MapOp::cast) && core::is_narrow_float(kernel.terms[weight.operands[0]].dtype);
  });
}

/// What error each term's readers can bear.
inline core::Vector<Slack> find_tolerances(const fuse::Kernel& kernel) {
  using graph::MapOp;
  core::Vector<Slack> bears(kernel.terms.size(), Slack::absolute);
  const auto limit = [&](fuse::TermId id, Slack most) { bears[id] = std::min(bears[id], most); };
  for (const fuse::Store& store : kernel.stages.back().stores) {
    limit(store.value, core::is_narrow_float(kernel.parameters[store.parameter].dtype) ? Slack::relative : Slack::none);
  }
  for (int position = 0; position < kernel.reductions(); ++position) {
    for (const fuse::Member& member : kernel.stages[position].members()) {
      const bool is_sum = member.op == MapOp::add && member.combiner == fuse::Combiner::plain;
      limit(member.value, is_sum && is_map(kernel.terms[member.value], MapOp::exp) ? Slack::relative : Slack::none);
    }
  }
  const bool bears_in_sums = rounds_its_weights(kernel);
  for (fuse::TermId id = static_cast<int>(kernel.terms.size()); id-- > 0;) {
    const fuse::Term& term = kernel.terms[id];
    const bool has_slack = bears[id] != Slack::none;
    if (term.kind == fuse::Term::Kind::stage && term.stage < kernel.reductions() && !has_slack && !bears_in_sums) {
      const fuse::Members members = kernel.stages[term.stage].members();
      if (term.member < std::ssize(members)) limit(members[term.member].value, Slack::none);
    }
    const std::optional<fuse::TermId> raised = added_to_literal(kernel, term, 1);
    const bool outweighs =
        raised && (is_map(kernel.terms[*raised], MapOp::exp) || is_map(kernel.terms[*raised], MapOp::erf));
    const bool keeps_error = is_raised_exponential(kernel, term, 0) || is_map(term, MapOp::multiply) ||
                             is_map(term, MapOp::divide) || is_map(term, MapOp::select);
    const bool rounds = is_map(term, MapOp::cast) && core::is_narrow_float(term.dtype);
    const Slack passed = has_slack && outweighs                 ? Slack::absolute
                         : rounds || (has_slack && keeps_error) ? Slack::relative
                                                                : Slack::none;
    for (const fuse::TermId operand : term.operands) limit(operand, passed);
  }
  return bears;
}

inline core::Vector<Slack> find_gpu_slack(const fuse::Kernel& kernel) {
  using graph::MapOp;
  core::Vector<Slack> slack = find_tolerances(kernel);
  for (fuse::TermId id = 0; id < std::ssize(slack); ++id) {
    const fuse::Term& term = kernel.terms[id];
    const Slack borne = std::exchange(slack[id], Slack::none);
    if (borne == Slack::none || core::arithmetic_type(term.dtype) != DType::f32) continue;
    if (is_map(term, MapOp::exp) || (is_map(term, MapOp::erf) && borne == Slack::absolute)) slack[id] = borne;
    if (is_map(term, MapOp::exp) && rounds_its_weights(kernel)) slack[id] = Slack::absolute;
    if (is_map(term, MapOp::normal_cdf)) slack[id] = Slack::relative;
    if (!is_map(term, MapOp::divide)) continue;
    const fuse::Term& divisor = kernel.terms[term.operands[1]];
    if (is_map(divisor, MapOp::exp) || is_raised_exponential(kernel, divisor, 0)) slack[id] = Slack::relative;
    if (is_raised_exponential(kernel, divisor, 1)) slack[id] = Slack::absolute;
  }
  return slack;
}

/// For each term, the approximation that it takes.
inline core::Vector<Slack> find_slack(const fuse::Kernel& kernel, const target::Target& target) {
  core::Vector<Slack> slack = target.is_gpu ? find_gpu_slack(kernel) : core::Vector<Slack>(kernel.terms.size());
  for (fuse::TermId id = 0; id < std::ssize(slack) && kernel.family == fuse::Family::nested; ++id) {
    const bool is_exact = slack[id] == Slack::none && kernel.terms[id].dtype == DType::f32;
    if (is_exact && is_shifted_exponential(kernel, id)) slack[id] = Slack::weight;
  }
  return slack;
}

}  // namespace smelt::schedule
