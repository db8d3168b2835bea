// Takes what depends on a row's maximum or sums out of the terms of a sum, so that all can be found in one pass.
// That is an online softmax, as FlashAttention has it.
//
//   sum of exp(x - max) * (1 / total) * v      =>      (sum of exp(x - shift) * v) * exp(shift - max) * (1 / total)
//
// The shift is the maximum, or the lowest finite number. A schedule may then use the maximum so far, and scale its sums
// by exp(old shift - new shift) when that grows.
#pragma once

#include <optional>

#include "smelt/fuse/nests/roles.hpp"

namespace smelt::fuse {

class Rescaler {
 public:
  /// A term as `weight`, which depends on no stage but the maximum, and the steps that give the term from that.
  struct Split {
    TermId weight = -1;
    core::Vector<Term> steps = {};  // each has -1 for the operand that the step before gives
    bool is_exponential = true;     // nothing but casts have touched the weight
    bool is_normalised = false;     // it is such an exponential over the sum of them

    bool is_bounded = true;     // the weight is at most 1
    bool only_shrinks = false;  // and no step makes it larger

    bool is_plain() const { return is_exponential && steps.size() == 1; }
  };

  /// `maximum` is the term of a stage. `totals` are those that sum the exponentials themselves.
  Rescaler(Kernel& kernel, TermId maximum, const core::Vector<TermId>& totals)
      : kernel_(kernel), maximum_(maximum), along_(stage_of(maximum).axes[0]), totals_(totals) {}

  std::optional<Split> split(TermId id) {
    const Term term = kernel_.terms[id];
    if (term.kind != Term::Kind::map || ++visits_ > most_visits) return std::nullopt;
    if (term.op == MapOp::exp) return split_exponential(kernel_.terms[term.operands[0]]);
    for (std::size_t position = 0; position < term.operands.size(); ++position) {
      if (!is_linear_in(term, position)) continue;
      if (std::optional<Split> parts = split(term.operands[position])) return extend(std::move(*parts), term, position);
    }
    return std::nullopt;
  }

  /// Takes the steps from a sum of weights to the sum of the terms.
  TermId finish(const Split& parts, TermId sum) {
    const DType dtype = kernel_.terms[sum].dtype;
    for (Term step : parts.steps) {
      for (std::size_t position = 0; position < step.operands.size(); ++position) {
        TermId& operand = step.operands[position];
        const bool is_condition = step.op == MapOp::select && position == 0;
        operand = operand < 0 ? sum : is_condition ? operand : cast(operand, dtype);
      }
      sum = map(step.op, dtype, step.operands);
    }
    return sum;
  }

 private:
  static constexpr int most_visits = 256;

  const Stage& stage_of(TermId id) const { return kernel_.stages[kernel_.terms[id].stage]; }

  TermId map(MapOp op, DType dtype, core::Vector<TermId> operands) {
    return kernel_.find_or_add({.kind = Term::Kind::map, .dtype = dtype, .op = op, .operands = std::move(operands)});
  }
  TermId cast(TermId id, DType dtype) { return kernel_.terms[id].dtype == dtype ? id : map(MapOp::cast, dtype, {id}); }
  TermId literal(DType dtype, double value) {
    return kernel_.find_or_add({.kind = Term::Kind::literal, .dtype = dtype, .number = core::Number::of(dtype, value)});
  }

  bool reads_folds(TermId id) const {
    const core::Vector<TermId> needed = kernel_.needed_by({id});
    return std::ranges::any_of(needed, [&](TermId each) {
      return kernel_.terms[each].kind == Term::Kind::stage && stage_of(each).axes[0] == along_;
    });
  }

  bool is_linear_in(const Term& term, std::size_t position) const {
    if (!core::is_float(term.dtype) || !core::is_float(kernel_.terms[term.operands[position]].dtype)) return false;
    if (term.op == MapOp::select) return is_number(kernel_, term.operands[3 - position], 0);
    if (term.op == MapOp::divide) return position == 0;
    return term.op == MapOp::cast || term.op == MapOp::negate || term.op == MapOp::multiply;
  }

  /// The argument is the maximum's operand, less one or several terms that are the same along the row.
  std::optional<Split> split_exponential(Term difference) {
    const TermId score = stage_of(maximum_).value;
    const DType dtype = difference.dtype;
    core::Vector<TermId> subtracted;
    for (TermId rest = -1; rest != score; difference = kernel_.terms[rest]) {
      if (difference.kind != Term::Kind::map || difference.op != MapOp::subtract) return std::nullopt;
      if (varies_along(kernel_, difference.operands[1], along_)) return std::nullopt;
      rest = difference.operands[0];
      subtracted.push_back(difference.operands[1]);
    }
    if (std::ranges::none_of(subtracted, [&](TermId id) { return reads_folds(id); })) return std::nullopt;
    const bool is_by_maximum = subtracted.size() == 1 && is_maximum(subtracted[0]);
    const TermId shift = map(MapOp::maximum, dtype, {maximum_, literal(dtype, lowest_shift(dtype))});
    TermId gap = shift;
    for (; !subtracted.empty(); subtracted.pop_back()) gap = map(MapOp::subtract, dtype, {gap, subtracted.back()});
    const TermId weight = map(MapOp::exp, dtype, {map(MapOp::subtract, dtype, {score, shift})});
    return Split{.weight = weight,
                 .steps = {{.op = MapOp::multiply, .operands = {-1, map(MapOp::exp, dtype, {gap})}}},
                 .only_shrinks = is_by_maximum};
  }

  /// The maximum, or a selection that replaces it in a row with no key.
  bool is_maximum(TermId id) const {
    const Term& term = kernel_.terms[id];
    return id == maximum_ || (term.kind == Term::Kind::map && term.op == MapOp::select &&
                              term.operands[2] == maximum_ && is_number(kernel_, term.operands[1], 0));
  }

  /// Adds `term`, whose operand at `position` has been split.
  std::optional<Split> extend(Split parts, Term term, std::size_t position) {
    const TermId whole = term.operands[position];
    TermId& other = term.operands[position == 0 ? term.operands.size() - 1 : 0];
    if (term.operands.size() == 1 || !reads_folds(other)) {
      const bool only_rounds = term.op == MapOp::cast;
      // A narrow float has so little range that it must get weights which are no smaller, and none that overflows.
      if (only_rounds && core::is_narrow_float(term.dtype) && !(parts.is_bounded && parts.only_shrinks))
        return std::nullopt;
      const bool masks = term.op == MapOp::multiply && kernel_.terms[uncast(other)].dtype == DType::boolean;
      parts.is_bounded &= term.operands.size() == 1 || term.op == MapOp::select || masks;
      if (term.op == MapOp::select) parts.steps.push_back(unless_all_dropped(other, position));
      term.operands[position] = parts.weight;
      parts.weight = kernel_.find_or_add(std::move(term));
      parts.is_exponential &= only_rounds;
      parts.is_normalised &= only_rounds;
      return parts;
    }
    // A softmax that has one NaN has nothing else, so any weight tells of all.
    const Term condition = kernel_.terms[other];
    if (parts.is_normalised && condition.op == MapOp::not_equal && condition.operands.size() == 2 &&
        uncast(condition.operands[0]) == uncast(whole) && condition.operands[1] == condition.operands[0]) {
      const TermId sample = finish(parts, literal(kernel_.terms[maximum_].dtype, 0));
      other = map(MapOp::not_equal, DType::boolean, {sample, sample});
    }
    if (varies_along(kernel_, other, along_)) return std::nullopt;
    parts.only_shrinks &= term.op == MapOp::select || divides_by_total(term.op, other);
    parts.is_normalised = parts.is_plain() && divides_by_total(term.op, other);
    term.operands[position] = -1;
    parts.steps.push_back(std::move(term));
    return parts;
  }

  /// A selection drops a NaN too. So a row of which it keeps nothing is 0, whatever the steps before make of it.
  Term unless_all_dropped(TermId condition, std::size_t kept) {
    const DType dtype = kernel_.terms[maximum_].dtype;
    const TermId zero = literal(dtype, 0);
    core::Vector<TermId> operands{condition, zero, zero};
    operands[3 - kept] = literal(dtype, 1);
    const TermId is_dropped = map(MapOp::select, dtype, std::move(operands));
    kernel_.stages.push_back(
        {.axes = {along_}, .op = MapOp::minimum, .value = is_dropped, .tile = stage_of(maximum_).tile});
    const TermId all =
        kernel_.add({.kind = Term::Kind::stage, .dtype = dtype, .stage = static_cast<int>(kernel_.stages.size()) - 1});
    return {.op = MapOp::select, .operands = {map(MapOp::less, DType::boolean, {zero, all}), zero, -1}};
  }

  TermId uncast(TermId id) const {
    const Term& term = kernel_.terms[id];
    return term.kind == Term::Kind::map && term.op == MapOp::cast ? uncast(term.operands[0]) : id;
  }

  bool divides_by_total(MapOp op, TermId by) const {
    const Term& term = kernel_.terms[by];
    if (op == MapOp::divide) return std::ranges::count(totals_, by) > 0;
    return op == MapOp::multiply && term.kind == Term::Kind::map && is_number(kernel_, term.operands[0], 1) &&
           term.op == MapOp::divide && divides_by_total(term.op, term.operands[1]);
  }

  Kernel& kernel_;
  TermId maximum_;
  Variable along_;
  const core::Vector<TermId>& totals_;
  int visits_ = 0;
};

}  // namespace smelt::fuse
