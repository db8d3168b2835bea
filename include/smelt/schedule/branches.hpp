// Finds the terms that a CPU need compute only at some positions, as the parts of a concatenation.
//
//   where(i < 32, f(i), g(i))      =>      if some lane has i < 32: f(i);   if some lane has i >= 32: g(i); where(...)
//
// So a join of n parts costs a point log n tests, and not n loads.
#pragma once

#include "smelt/schedule/terms.hpp"

namespace smelt::schedule {

/// Where a selection takes its operand at `side`, 1 or 2, if that depends on the position alone and a mask can say it.
inline std::optional<graph::Mask> where_taken(const fuse::Kernel& kernel, const fuse::Term& selection, int side) {
  using Kind = fuse::Term::Kind;
  if (!is_map(selection, graph::MapOp::select)) return std::nullopt;
  const fuse::Term& condition = kernel.terms[selection.operands[0]];
  if (condition.kind == Kind::test && side == 1) return condition.mask;
  if (!is_map(condition, graph::MapOp::less)) return std::nullopt;
  const fuse::Term& position = kernel.terms[condition.operands[0]];
  const fuse::Term& seam = kernel.terms[condition.operands[1]];
  if (position.kind != Kind::index || seam.kind != Kind::literal || !is_count(kernel, condition.operands[1])) {
    return std::nullopt;
  }
  const graph::Index past = position.index - seam.number.integer;
  return graph::Mask().require_nonnegative(side == 1 ? -1 - past : past);
}

/// Some terms, sorted into a tree of branches.
class Branches {
 public:
  struct Branch {
    int parent = -1;
    fuse::TermId selection = -1;
    int side = 0;
    std::int64_t cost = 0;                  // with that of the branches within it
    core::Vector<fuse::TermId> terms = {};  // each after its operands
  };

  /// The terms that are stored or folded, or that no other reads, are wanted everywhere.
  Branches(const fuse::Kernel& kernel, const core::Vector<fuse::TermId>& needed) : home_(kernel.terms.size(), -1) {
    for (const fuse::Store& store : kernel.stages.back().stores) home_[store.value] = 0;
    for (const fuse::Stage& stage : kernel.stages) {
      for (const fuse::Member& member : stage.members()) home_[member.value] = 0;
    }
    for (std::size_t left = needed.size(); left-- > 0;) {
      const fuse::Term& term = kernel.terms[needed[left]];
      const int home = home_[needed[left]] = std::max(home_[needed[left]], 0);
      for (int side = 0; side < std::ssize(term.operands); ++side) {
        const bool opens = side > 0 && where_taken(kernel, term, side);
        if (opens) all_.push_back({home, needed[left], side});
        want(term.operands[side], opens ? static_cast<int>(all_.size()) - 1 : home);
      }
    }
    for (const fuse::TermId id : needed) all_[home_[id]].cost += kernel.cost_of({id});
    for (std::size_t branch = all_.size(); branch-- > 1;) all_[all_[branch].parent].cost += all_[branch].cost;
    for (const fuse::TermId id : needed) {
      int home = home_[id];
      while (home > 0 && !pays(all_[home])) home = all_[home].parent;
      all_[home].terms.push_back(id);
    }
  }

  const Branch& trunk() const { return all_[0]; }

  /// The branch that computes an operand of a term, or null if that is computed before the term.
  const Branch* of(fuse::TermId id, int side) const {
    for (const Branch& branch : all_) {
      if (branch.selection == id && branch.side == side && pays(branch)) return &branch;
    }
    return nullptr;
  }

 private:
  static bool pays(const Branch& branch) {
    constexpr std::int64_t least_cost = 8;
    return branch.cost >= least_cost;
  }

  /// A term lies in the innermost branch that has all its readers. A branch comes after its parent.
  void want(fuse::TermId id, int branch) {
    int& home = home_[id];
    while (home >= 0 && home != branch) {
      int& later = home > branch ? home : branch;
      later = all_[later].parent;
    }
    home = branch;
  }

  core::Vector<Branch> all_ = core::Vector<Branch>(1);
  core::Vector<int> home_;
};

}  // namespace smelt::schedule
