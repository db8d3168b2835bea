// Folds the terms of one point into a stage's accumulators.
#pragma once

#include <algorithm>

#include "smelt/schedule/accumulators.hpp"
#include "smelt/schedule/terms.hpp"

namespace smelt::schedule {

class PointFolder {
 public:
  /// `values` has a register for each term that the stage needs. The point is in range where `counts` holds.
  PointFolder(const fuse::Kernel& kernel, const fuse::Stage& stage, core::Vector<Register> values, Mask counts)
      : kernel_(kernel), stage_(stage), values_(std::move(values)), counts_(std::move(counts)) {}

  /// Into the totals from `first` on.
  void fold(Accumulators& totals, std::size_t first) const {
    for (std::size_t at = 0; at < members_.size(); at += width_of(members_[at].combiner)) {
      switch (members_[at].combiner) {
        case fuse::Combiner::plain: fold_plainly(at, totals[first + at]); break;
        case fuse::Combiner::position: fold_position(at, totals[first + at], totals[first + at + 1]); break;
        case fuse::Combiner::moments: fold_moments(at, totals, first + at); break;
      }
    }
  }

  void fold_plainly(std::size_t at, const Local& total) const {
    const fuse::Member& member = members_[at];
    const fuse::Term& term = kernel_.terms[member.value];
    const Register before = total.get();
    const bool adds_product = member.op == MapOp::add && is_map(term, MapOp::multiply);
    const Register after = adds_product ? fma(values_[term.operands[0]], values_[term.operands[1]], before)
                                        : apply(member.op, before, values_[member.value]);
    total.set(where_it_counts(after, before));
  }

 private:
  Register holds() const { return values_[stage_.value].builder->holds(counts_); }

  Register where_it_counts(Register value, const ir::Operand& otherwise) const {
    return counts_.always() ? value : select(holds(), value, otherwise);
  }

  Tuple terms_from(std::size_t at) const {
    Tuple terms;
    while (terms.size() < width_of(members_[at].combiner)) terms.push_back(values_[members_[at + terms.size()].value]);
    return terms;
  }

  /// Whether a position grows from each point of the stage to the next.
  bool ascends(fuse::TermId position) const {
    return std::ranges::any_of(kernel_.needed_by({position}), [&](fuse::TermId id) {
      const Index rest = kernel_.terms[id].index - flatten(stage_.axes);
      return kernel_.terms[id].kind == fuse::Term::Kind::index &&
             std::ranges::none_of(stage_.axes, [&](Variable axis) { return rest.depends_on(axis); });
    });
  }

  /// Where positions ascend, a tie never wins. If no term displaces the identity then all tie, and its 0 is right.
  void fold_position(std::size_t at, const Local& extreme, const Local& position) const {
    const MapOp op = members_[at].op;
    const Tuple terms = terms_from(at);
    const Tuple before{extreme.get(), position.get()};
    Register wins = ascends(members_[at + 1].value) ? displaces(op, terms[0], before[0])
                                                    : is_first_extreme(op, terms.data(), before.data());
    if (!counts_.always()) wins = wins & holds();
    extreme.set(select(wins, terms[0], before[0]));
    position.set(select(wins, terms[1], before[1]));
  }

  /// A term is one element or none, unless it is loaded as the result of a run.
  void fold_moments(std::size_t at, Accumulators& totals, std::size_t first) const {
    const fuse::TermId count = members_[at + 1].value;
    const Tuple terms = map_members(terms_from(at), [&](Register term) { return where_it_counts(term, 0); });
    if (source_of(kernel_, count) != nullptr) return totals.add_moments(first, Moments::of(terms.data()));
    const bool always_counts = counts_.always() && kernel_.terms[count].kind == fuse::Term::Kind::literal;
    totals.add_element(first, terms[0], always_counts ? std::nullopt : std::optional(terms[1] > 0));
  }

  const fuse::Kernel& kernel_;
  const fuse::Stage& stage_;
  const fuse::Members members_ = stage_.members();
  const core::Vector<Register> values_;
  const Mask counts_;
};

}  // namespace smelt::schedule
