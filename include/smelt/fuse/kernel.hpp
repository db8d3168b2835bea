// What fusion produces: scalar terms over loop axes, with every tensor between the loads and the stores gone.
//
// A kernel runs its stages in order at each point of its outer axes. Each stage but the last folds a term over axes of
// its own, for the later stages to use. The last one stores. Softmax, for one:
//
//   outer r:   stage 0 over i:  max of x[r, i]
//              stage 1 over j:  sum of exp(x[r, j] - stage 0)
//              stage 2 over k:  y[r, k] = exp(x[r, k] - stage 0) * (1 / stage 1)
#pragma once

#include <string_view>
#include <vector>

#include "smelt/graph/index.hpp"
#include "smelt/graph/operations.hpp"

namespace smelt::fuse {

using graph::Bindings;
using graph::Index;
using graph::MapOp;
using graph::Mask;
using graph::Variable;
using graph::Variables;

using TermId = int;

struct Term {
  enum class Kind : std::uint8_t {
    load,     ///< Parameter `slot` at `index` where `mask` holds, and zero elsewhere. The mask keeps it in bounds.
    scalar,   ///< The run-time number `slot`.
    literal,  ///< `number`.
    index,    ///< `index` as an i64.
    test,     ///< Whether `mask` holds.
    map,      ///< `op` on `operands`.
    stage,    ///< The result of stage `slot`.
  };

  Kind kind = Kind::literal;
  DType dtype = DType::f32;
  MapOp op = MapOp::cast;
  std::vector<TermId> operands = {};
  int slot = 0;
  Index index = {};
  Mask mask = {};
  core::Number number = {};
};

struct Store {
  int parameter = 0;
  Index offset = {};
  TermId value = 0;
};

struct Stage {
  Variables axes = {};
  MapOp op = MapOp::add;
  TermId value = -1;
  std::vector<Store> stores = {};
};

/// A buffer, as a kernel sees it.
struct Parameter {
  int buffer = -1;  // in the program; -1 for one that a schedule added
  DType dtype = DType::f32;
  graph::Range offsets = {};  // of its elements
  int alignment = 1;
  bool is_constant = false;
};

/// Which way lanes and threads run through a kernel.
enum class Family : std::uint8_t {
  pointwise,    ///< No reduction. Lanes run along the last outer axis.
  window,       ///< The same, with a few taps folded in each lane.
  column,       ///< The same, with a long reduction in each lane.
  row,          ///< Lanes run along the last axis of each stage, and are folded together.
  contraction,  ///< A sum of products in which both factors are reused.
};

struct Kernel {
  Family family = Family::pointwise;
  Variables outer;
  std::vector<Stage> stages;
  std::vector<Term> terms;  // each after its operands
  std::vector<Parameter> parameters;
  int variable_count = 0;

  std::vector<std::string_view> operators;  // the names of what was fused
  Shape shape;                              // of the results, for people to read

  TermId add(Term term);
  Variable new_variable(std::int64_t extent) { return {variable_count++, extent}; }
  /// `value` where `mask` holds, and `fill` elsewhere.
  TermId guard(TermId value, const Mask& mask, core::Number fill);

  int reductions() const { return static_cast<int>(stages.size()) - 1; }
  /// The parameter that the first store writes.
  const Parameter& result() const { return parameters[stages.back().stores[0].parameter]; }
  /// The terms that `roots` need, each after its operands. It does not look into earlier stages.
  std::vector<TermId> needed_by(const std::vector<TermId>& roots) const;
  std::vector<TermId> needed_by(const Stage& stage) const;
  /// The loads among them.
  std::vector<const Term*> loads_of(const std::vector<TermId>& needed) const;
  /// The load that reads the most elements, if there is any.
  const Term* largest_load(const std::vector<TermId>& needed) const;
  bool depends_on(const std::vector<TermId>& needed, Variable variable) const;

  /// Visits each offset, index and condition that the stages use.
  void for_each_index(core::FunctionRef<void(const Index&)> visit) const;
  /// Rewrites every index. The lists of axes are the caller's to change.
  void substitute(const Bindings& bindings);
  /// Replaces `axis` by an index that may pass its end, and keeps the loads that use it in bounds.
  void substitute_guarded(Variable axis, const Index& index);
};

/// How far `index` moves with the first step of `axis`: its stride, or a guess at it where that varies.
std::int64_t first_step(const Index& index, Variable axis);

const char* name_of(Family family);

}  // namespace smelt::fuse

#ifndef SMELT_COMPILED
#include "smelt/fuse/kernel.ipp"
#endif
