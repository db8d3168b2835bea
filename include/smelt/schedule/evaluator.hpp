// Writes a kernel's terms as loop IR. A schedule decides only at which points, and in which order.
#pragma once

#include <span>

#include "smelt/schedule/accumulators.hpp"
#include "smelt/schedule/language.hpp"
#include "smelt/schedule/schedule.hpp"
#include "smelt/schedule/slack.hpp"
#include "smelt/schedule/terms.hpp"

namespace smelt::schedule {

/// Where a kernel's axes stand in a schedule's loops. A position that may pass the end of its axis, as the last vector
/// or tile does, is guarded: loads and stores that move with that axis are masked there.
struct Point {
  struct Guard {
    Variable axis;
    Index room;  // not negative while in range
  };

  Point at(Variable axis, const Index& position) const;
  /// The caller vouches that the position is in range wherever `room` is not negative.
  Point at(Variable axis, const Index& position, const Index& room) const;
  /// Walks `axes` in row-major order.
  Point at(const Variables& axes, const Index& position) const;
  /// Takes the positions of `axes`, which must be in range, from `values`.
  Point with(const Variables& axes, const Bindings& values) const;
  /// Whether all of `axes` are in range.
  Mask within(const Variables& axes) const;

  Bindings positions = {};
  core::Vector<Guard> guards = {};
  graph::Indices assumed = {};          // conditions of the kernel that hold here
  core::Vector<Register> results = {};  // of each member of the stages that have run
  int streams_at = 0;  // if not 0, the first store is aligned to so many elements, and is to go past the caches
  core::Vector<std::pair<fuse::TermId, Register>> known = {};  // terms whose values here need not be computed
};

class Branches;

class Evaluator {
 public:
  using Visitor = core::FunctionRef<void(const Point&)>;

  Evaluator(const fuse::Kernel& scheduled, const Target& target);
  /// For one more kernel in the function that `first` writes. All must have the same parameters.
  Evaluator(const fuse::Kernel& scheduled, const Evaluator& first);

  /// The type in which a stage accumulates.
  DType dtype_of(const fuse::Stage& stage) const { return computed_as(kernel, stage.value); }

  /// The builder's memory for one of the kernel's parameters.
  int memory_of(int parameter);
  /// Makes the function write the last parameter of a later kernel too, and gives the memory of that.
  int feed(fuse::Kernel reader);
  /// Sends a parameter's loads and stores to a scratch memory that holds its elements from `origin` on. A row's
  /// samples still come from the parameter.
  void redirect(int parameter, int scratch, const Index& origin);
  /// Has a term, wherever it is computed, left where `load` would read it. The parameter of that becomes a scratch
  /// memory, with a vector for each element if the lanes take so many `outer_lanes`.
  void keep(fuse::TermId term, const fuse::Term& load, int outer_lanes);
  /// Where a load reads at a point.
  Request locate(const fuse::Term& load, const Point& point) const;
  Register value(fuse::TermId term, const Point& point);
  /// Adds one to `totals` for each member of a stage.
  void start(const fuse::Stage& stage, int lanes, Accumulators& totals) const;
  /// Folds a stage's terms at one point into the totals that `start` added, from `first` on.
  void accumulate(const fuse::Stage& stage, const Point& point, Accumulators& totals, std::size_t first = 0);
  /// The same for a stage that carries no tuple.
  void accumulate(const fuse::Stage& stage, const Point& point, const Local& total);
  /// The value for each of the last stage's stores.
  core::Vector<Register> outputs(const Point& point);
  void store(const fuse::Store& target, const Point& point, Register value);
  /// Makes the last stage's stores, all of them after all its loads.
  void store(const Point& point);
  /// The same at several points, in the widest vectors that they fill between them. Gives each point's outputs.
  core::Vector<Tuple> store(const core::Vector<Point>& points);
  /// Loads at once, in the widest vectors that they fill, the elements that a stage will read at several points.
  void preload(const fuse::Stage& stage, const core::Vector<Point>& points);

  /// Loops over `axes`, and unrolls the innermost while the code stays small.
  void for_each_point(const fuse::Stage& stage, const Variables& axes, const Point& point, Visitor visit);
  /// The same where each visit folds so many terms into `totals`.
  void for_each_point(const fuse::Stage& stage, const Variables& axes, const Point& point, Accumulators& totals,
                      std::int64_t terms_each, Visitor visit);
  /// Has `fold` accumulate a stage into a total for each of `points`, which becomes that point's next result.
  void reduce(const fuse::Stage& stage, core::Vector<Point>& points, int lanes,
              core::FunctionRef<void(Accumulators& totals)> fold);
  /// Runs the reductions at an outer point, each of `lanes` for itself, and gives the point with their results.
  Point run_reductions(Point point, int lanes);
  /// Makes the stores at all points of the last stage's own axes.
  void run_last_stage(const Point& point);

  Launch finish(std::string summary);

  const fuse::Kernel& kernel;
  Builder& builder;

 private:
  /// A function while it is written.
  struct Draft {
    Builder builder;
    core::Vector<int> memories;  // for each parameter
    Launch launch = {};
    core::Vector<const fuse::Kernel*> kernels = {};
  };

  Evaluator(const fuse::Kernel& scheduled, std::shared_ptr<Draft> draft);

  core::Vector<Register> evaluate(const core::Vector<fuse::TermId>& needed, const Point& point);
  void evaluate_branch(const Branches& branches, std::span<const fuse::TermId> terms, const Point& point,
                       core::Vector<Register>& values);
  void evaluate_each(std::span<const fuse::TermId> terms, const Point& point, core::Vector<Register>& values);
  Register evaluate_map(fuse::TermId id, const core::Vector<Register>& values);
  Register load(const fuse::Term& term, const Point& point);
  void check(const fuse::Term& term, const Point& point, Register condition);
  Request locate(const fuse::Store& target, const Point& point, Register value) const;
  int home_of(int parameter) { return copies_[parameter] >= 0 ? copies_[parameter] : memory_of(parameter); }

  std::shared_ptr<Draft> draft_;
  Launch& launch_ = draft_->launch;
  core::Vector<int>& memories_ = draft_->memories;
  core::Vector<int> copies_;
  graph::Indices origins_;
  core::Vector<int> lanes_an_element_;
  core::Vector<std::pair<fuse::TermId, fuse::Term>> kept_;
  core::Vector<Register> scalars_;
  core::Vector<Slack> slack_;
};

}  // namespace smelt::schedule

#ifndef SMELT_COMPILED
#include "smelt/schedule/evaluator.ipp"
#endif
