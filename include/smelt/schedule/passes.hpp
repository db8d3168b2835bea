// Groups a kernel's reductions into passes over memory. The backward pass of a norm, for one:
//
//   pass 0:  sum of x        pass 1:  sum of (x - mean)^2,  sum of dy,  sum of dy * (x - mean)
//
// Fusion has already made one stage of those that read one tensor. A pass also takes those that only have equal
// extents.
#pragma once

#include <algorithm>

#include "smelt/schedule/terms.hpp"

namespace smelt::schedule {

/// The positions of stages that have equal extents and do not depend on each other, so that one loop serves them all.
using Pass = core::Vector<int>;

/// Those of all its stages.
inline fuse::Members members_of(const fuse::Kernel& kernel, const Pass& pass) {
  fuse::Members members;
  for (const int position : pass) {
    for (const fuse::Member& member : kernel.stages[position].members()) members.push_back(member);
  }
  return members;
}

/// In the order in which they run. Each reduction runs as late as it can: the later passes tend to read its operands
/// anyway.
inline core::Vector<Pass> passes_of(const fuse::Kernel& kernel) {
  constexpr std::size_t most_accumulators = 4;
  core::Vector<int> followers(kernel.reductions(), 0);  // the longest chain of reductions that wait for each
  int most_followers = 0;
  for (int position = kernel.reductions(); position-- > 0;) {
    most_followers = std::max(most_followers, followers[position]);
    for (const fuse::TermId id : kernel.needed_by(kernel.stages[position])) {
      const fuse::Term& term = kernel.terms[id];
      if (term.kind != fuse::Term::Kind::stage) continue;
      followers[term.stage] = std::max(followers[term.stage], followers[position] + 1);
    }
  }
  core::Vector<Pass> passes;
  for (int level = most_followers; level >= 0; --level) {
    for (int position = 0; position < kernel.reductions(); ++position) {
      if (followers[position] != level) continue;
      Pass* const shared = std::find_if(passes.begin(), passes.end(), [&](const Pass& pass) {
        return followers[pass[0]] == level &&
               members_of(kernel, pass).size() + kernel.stages[position].width() <= most_accumulators &&
               have_equal_extents(kernel.stages[pass[0]].axes, kernel.stages[position].axes);
      });
      (shared != passes.end() ? *shared : passes.emplace_back()).push_back(position);
    }
  }
  return passes;
}

/// The terms that a pass evaluates.
inline core::Vector<fuse::TermId> needed_by(const fuse::Kernel& kernel, const Pass& pass) {
  core::Vector<fuse::TermId> roots;
  for (const fuse::Member& member : members_of(kernel, pass)) roots.push_back(member.value);
  return kernel.needed_by(roots);
}

}  // namespace smelt::schedule
