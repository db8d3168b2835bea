// The terms of a nested kernel that a CPU keeps for a whole tile. Each becomes a stage that folds nothing.
#pragma once

#include "smelt/schedule/cpu/nested/tiles.hpp"

namespace smelt::schedule::cpu {

class StagedTerms {
 public:
  explicit StagedTerms(fuse::Kernel nested) : kernel(std::move(nested)) {
    for (const Hiding& hiding : HidingFinder(kernel, roles).run()) {
      hidings.push_back({copied(hiding.condition), hiding.is_half_plane});
    }
    core::Vector<fuse::TermId> chosen = operands_of_scores();
    core::erase_if(chosen, [&](fuse::TermId id) {
      return !varies_along(kernel, id, roles.rows) || !varies_along(kernel, id, roles.columns) ||
             !runs_along(kernel, id, roles.columns, roles.rows);
    });
    core::Vector<fuse::TermId> sources;
    for (const fuse::TermId id : chosen) sources.push_back(copied(id));
    for (std::size_t which = 0; which < chosen.size(); ++which) {
      transposed.push_back(replace(chosen[which], sources[which]));
    }
    if (roles.maximum < 0) return;
    const fuse::TermId top = kernel.stages[roles.maximum].value;
    scores = replace(top, kernel.add(kernel.terms[top]));
  }

  fuse::Kernel kernel;
  fuse::NestRoles roles{kernel};
  core::Vector<Hiding> hidings;
  core::Vector<int> transposed;  // which suit lanes along the columns, as a bias and a dropout mask do
  int scores = -1;               // the maximum's operand, which the weights need again

 private:
  /// Makes the readers of a term take a new stage of `source` in its place.
  int replace(fuse::TermId id, fuse::TermId source) {
    const int stage = kernel.reductions();
    kernel.stages.insert(kernel.stages.begin() + stage, {.value = source, .tile = {roles.rows, roles.columns}});
    kernel.terms[id] = {.kind = fuse::Term::Kind::stage, .dtype = kernel.terms[id].dtype, .stage = stage};
    return stage;
  }

  /// A term that stays whole when one of its operands is replaced.
  fuse::TermId copied(fuse::TermId id) {
    core::Vector<fuse::TermId> copies(kernel.terms.size());
    for (const fuse::TermId each : kernel.needed_by({id})) {
      fuse::Term term = kernel.terms[each];
      for (fuse::TermId& operand : term.operands) operand = copies[operand];
      copies[each] = term.kind == fuse::Term::Kind::scalar ? each : kernel.add(std::move(term));
    }
    return copies[id];
  }

  /// The terms that read no stage, are read by one that does, and fit in a tile.
  core::Vector<fuse::TermId> operands_of_scores() const {
    core::Vector<fuse::TermId> weights;
    for (const int fold : roles.folds) weights.push_back(weight_of(kernel, kernel.stages[fold]));
    core::Vector<fuse::TermId> found;
    for (const fuse::TermId id : kernel.needed_by(weights)) {
      if (stages_read_by(kernel, {id}).empty()) continue;
      for (const fuse::TermId operand : kernel.terms[id].operands) {
        const DType dtype = computed_as(kernel, operand);
        const bool fits = dtype == DType::boolean || dtype == computed_as(kernel, kernel.stages[0].value);
        if (fits && stages_read_by(kernel, {operand}).empty() && std::ranges::count(found, operand) == 0) {
          found.push_back(operand);
        }
      }
    }
    return found;
  }
};

}  // namespace smelt::schedule::cpu
