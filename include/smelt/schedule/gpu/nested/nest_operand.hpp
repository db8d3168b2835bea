// An operand of a nested kernel's contractions: a line of features for each row, or for each column.
#pragma once

#include "smelt/schedule/gpu/gemm/tensor_access.hpp"
#include "smelt/schedule/gpu/nested/thread_tile.hpp"
#include "smelt/schedule/gpu/operands.hpp"
#include "smelt/schedule/nested.hpp"

namespace smelt::schedule::gpu {

struct NestOperand {
  static NestOperand of_dot(const fuse::Kernel& kernel, int dot, Variable side) {
    return {operand_along(kernel, kernel.stages[dot], side), side, kernel.stages[dot].axes[0]};
  }

  static NestOperand of_product(const fuse::Kernel& kernel, int product) {
    const fuse::Stage& stage = kernel.stages[product];
    return {factor_of(kernel, stage), stage.axes[0], stage.tile[1]};
  }

  fuse::TermId term = -1;
  Variable side = {};
  Variable along = {};

  /// So many features of a tile's line, from `element` on.
  Point point_at(const TileLines& lines, const Index& line, const Index& element, int lanes) const {
    return lines.task.at(side, lines.first + line).at(along, element + lane(lanes));
  }

  /// Their values, which are zero past either end.
  Register compute(Evaluator& evaluator, const Point& point, int lanes) const {
    return broadcast(or_else(point.within({side, along}), evaluator.value(term, point), 0), lanes);
  }
};

/// The instruction of that kind which suits all the contractions, or null.
inline const MatrixInstruction* common_instruction(const fuse::Kernel& kernel, const fuse::NestRoles& roles,
                                                   const Target& target, MatrixInstruction::Kind kind) {
  core::Vector<fuse::TermId> operands;
  for (const core::Vector<int>* stages : {&roles.dots, &roles.products}) {
    for (const int stage : *stages) {
      for (const fuse::TermId id : kernel.terms[kernel.stages[stage].value].operands) operands.push_back(id);
    }
  }
  return instruction_for(kernel, operands, target, kind);
}

/// How many tiles of registers the function of the scores takes beside the scores, if some terms are `given` to it.
inline int tiles_for_weights(const fuse::Kernel& kernel, const fuse::NestRoles& roles,
                             const core::Vector<fuse::TermId>& given = {}) {
  constexpr std::int64_t usual_cost = 40;
  core::Vector<fuse::TermId> needed = kernel.needed_by(weights_of(kernel, roles), given);
  core::erase_if(needed, [&](fuse::TermId id) { return std::ranges::count(given, id) > 0; });
  const auto draws = [&](fuse::TermId id) { return kernel.terms[id].kind == fuse::Term::Kind::random; };
  if (std::ranges::any_of(needed, draws)) return 4;
  // ptxas computes a tile of what does not depend on the scores while it waits for them.
  const auto comes_early = [&](fuse::TermId id) {
    const fuse::Term& term = kernel.terms[id];
    return term.kind == fuse::Term::Kind::load || (core::is_float(term.dtype) && stages_read_by(kernel, {id}).empty() &&
                                                   varies_along(kernel, id, roles.columns));
  };
  return kernel.cost_of(needed) <= usual_cost && std::ranges::none_of(needed, comes_early) ? 0 : 1;
}

}  // namespace smelt::schedule::gpu
