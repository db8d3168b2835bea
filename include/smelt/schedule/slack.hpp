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

/// Whether a term is neither stored nor folded, and is only read by terms that `suits` accepts.
inline bool is_only_read_by(const fuse::Kernel& kernel, fuse::TermId id, core::FunctionRef<bool(fuse::TermId)> suits) {
  for (const fuse::Stage& stage : kernel.stages) {
    if (std::ranges::count(stage.stores, id, &fuse::Store::value) > 0) return false;
    if (std::ranges::count(stage.members(), id, &fuse::Member::value) > 0) return false;
  }
  return std::ranges::all_of(kernel.terms, [&](const fuse::Term& reader) {
    return std::ranges::count(reader.operands, id) == 0 || suits(id_of(kernel, reader));
  });
}

/// Whether a function's value is only multiplied by its argument, and that product only rounded to f16.
inline bool only_gates_an_f16(const fuse::Kernel& kernel, fuse::TermId id) {
  const auto rounds = [&](fuse::TermId reader) {
    return is_map(kernel.terms[reader], graph::MapOp::cast) && kernel.terms[reader].dtype == DType::f16;
  };
  return is_only_read_by(kernel, id, [&](fuse::TermId reader) {
    const fuse::Term& product = kernel.terms[reader];
    return is_map(product, graph::MapOp::multiply) &&
           std::ranges::count(product.operands, kernel.terms[id].operands[0]) == 1 &&
           is_only_read_by(kernel, reader, rounds);
  });
}

/// Whether term `a` becomes term `b` when its axes are renamed.
inline bool is_renamed(const fuse::Kernel& kernel, fuse::TermId a, fuse::TermId b, const graph::Bindings& names) {
  const core::Vector<fuse::TermId> originals = kernel.needed_by({b});
  core::Vector<fuse::TermId> twins(kernel.terms.size(), -1);
  for (const fuse::TermId id : kernel.needed_by({a})) {
    fuse::Term renamed = kernel.terms[id];
    renamed.index = renamed.index.substitute(names);
    renamed.mask = renamed.mask.substitute(names);
    for (fuse::TermId& operand : renamed.operands) operand = twins[operand];
    const auto* const twin = std::ranges::find_if(originals, [&](fuse::TermId each) {
      return kernel.terms[each].operands == renamed.operands && kernel.terms[each].key() == renamed.key();
    });
    if (twin == originals.end()) return false;
    twins[id] = *twin;
  }
  return twins[a] == b;
}

/// Whether a term is x - max(x), in any stage that goes over the same elements as the maximum did.
inline bool is_less_its_maximum(const fuse::Kernel& kernel, const fuse::Term& term) {
  if (!is_map(term, graph::MapOp::subtract)) return false;
  const fuse::Term& shift = kernel.terms[term.operands[1]];
  if (shift.kind != fuse::Term::Kind::stage || shift.stage >= kernel.reductions() || shift.member != 0) return false;
  const fuse::Stage& maximum = kernel.stages[shift.stage];
  if (maximum.op != graph::MapOp::maximum) return false;
  return std::ranges::any_of(kernel.stages, [&](const fuse::Stage& stage) {
    if (!have_equal_extents(stage.axes, maximum.axes)) return false;
    graph::Bindings names;
    for (std::size_t axis = 0; axis < stage.axes.size(); ++axis) names.bind(stage.axes[axis], maximum.axes[axis]);
    return is_renamed(kernel, term.operands[0], maximum.value, names);
  });
}

inline core::Vector<Slack> find_gpu_slack(const fuse::Kernel& kernel) {
  using graph::MapOp;
  core::Vector<Slack> slack = find_tolerances(kernel);
  for (fuse::TermId id = 0; id < std::ssize(slack); ++id) {
    const fuse::Term& term = kernel.terms[id];
    const Slack borne = std::exchange(slack[id], Slack::none);
    if (core::arithmetic_type(term.dtype) != DType::f32) continue;
    const bool is_plain_exp = is_map(term, MapOp::exp) && kernel.family != fuse::Family::nested;
    if (is_plain_exp && is_less_its_maximum(kernel, kernel.terms[term.operands[0]])) slack[id] = Slack::shifted;
    if (borne == Slack::none) continue;
    if (is_map(term, MapOp::exp) || (is_map(term, MapOp::erf) && borne == Slack::absolute)) slack[id] = borne;
    if (is_map(term, MapOp::exp) && rounds_its_weights(kernel)) slack[id] = Slack::absolute;
    if (is_map(term, MapOp::normal_cdf)) slack[id] = only_gates_an_f16(kernel, id) ? Slack::in_f16 : Slack::relative;
    if (!is_map(term, MapOp::divide)) continue;
    const fuse::Term& divisor = kernel.terms[term.operands[1]];
    if (is_map(divisor, MapOp::exp) || is_raised_exponential(kernel, divisor, 0)) slack[id] = Slack::relative;
    if (is_raised_exponential(kernel, divisor, 1)) slack[id] = Slack::absolute;
    if (is_count(kernel, term.operands[1])) slack[id] = Slack::relative;
  }
  return slack;
}

/// Whether a term is a count that is made of literals alone.
inline bool is_fixed_count(const fuse::Kernel& kernel, fuse::TermId id) {
  const auto is_position = [&](fuse::TermId each) { return kernel.terms[each].kind == fuse::Term::Kind::index; };
  return is_count(kernel, id) && std::ranges::none_of(kernel.needed_by({id}), is_position);
}

/// Whether a float is +0 wherever `mask` fails, as a load under that mask is, and any share of one.
inline bool vanishes_outside(const fuse::Kernel& kernel, fuse::TermId id, const graph::Mask& mask) {
  const fuse::Term& term = kernel.terms[id];
  if (!core::is_float(term.dtype)) return false;
  if (term.kind == fuse::Term::Kind::load) {
    return std::ranges::all_of(mask.conditions(), [&](const graph::Index& condition) {
      return std::ranges::count(term.mask.conditions(), condition) > 0;
    });
  }
  const auto vanishes = [&](int side) { return vanishes_outside(kernel, term.operands[side], mask); };
  const auto is_share = [&](int side) {
    const fuse::Term& share = kernel.terms[term.operands[side]];
    return is_map(share, graph::MapOp::divide) && is_fixed_count(kernel, share.operands[0]) &&
           is_fixed_count(kernel, share.operands[1]);
  };
  if (is_map(term, graph::MapOp::multiply)) return (is_share(1) && vanishes(0)) || (is_share(0) && vanishes(1));
  if (is_map(term, graph::MapOp::divide)) return is_fixed_count(kernel, term.operands[1]) && vanishes(0);
  return is_map(term, graph::MapOp::cast) && vanishes(0);
}

/// Whether a selection only puts zeros where there are zeros already.
inline bool fills_in_vain(const fuse::Kernel& kernel, const fuse::Term& selection) {
  const fuse::Term& test = kernel.terms[selection.operands[0]];
  const fuse::Term& fill = kernel.terms[selection.operands[2]];
  return test.kind == fuse::Term::Kind::test && fill.kind == fuse::Term::Kind::literal && fill.number.bits() == 0 &&
         vanishes_outside(kernel, selection.operands[1], test.mask);
}

/// Scores that become narrow weights are often divided by a number, and an exact division branches.
inline void hasten_divisions_of_scores(const fuse::Kernel& kernel, core::Vector<Slack>& slack) {
  const fuse::NestRoles roles(kernel);
  for (const fuse::TermId id : kernel.needed_by(weights_of(kernel, roles))) {
    const fuse::Term& term = kernel.terms[id];
    if (!is_map(term, graph::MapOp::divide) || term.dtype != DType::f32 || slack[id] != Slack::none) continue;
    const fuse::TermId divisor = term.operands[1];
    const bool is_uniform = !varies_along(kernel, divisor, roles.rows) && !varies_along(kernel, divisor, roles.columns);
    if (is_uniform && !stages_read_by(kernel, {term.operands[0]}).empty()) slack[id] = Slack::relative;
  }
}

/// For each term, the approximation that it takes.
inline core::Vector<Slack> find_slack(const fuse::Kernel& kernel, const target::Target& target) {
  core::Vector<Slack> slack = target.is_gpu ? find_gpu_slack(kernel) : core::Vector<Slack>(kernel.terms.size());
  if (target.is_gpu && rounds_its_weights(kernel)) hasten_divisions_of_scores(kernel, slack);
  for (fuse::TermId id = 0; id < std::ssize(slack) && kernel.family == fuse::Family::nested; ++id) {
    const bool is_exact = slack[id] == Slack::none && kernel.terms[id].dtype == DType::f32;
    if (is_exact && is_shifted_exponential(kernel, id)) slack[id] = Slack::weight;
  }
  return slack;
}

}  // namespace smelt::schedule
