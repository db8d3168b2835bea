// Writes a kernel's terms as loop IR. A schedule decides only at which points, and in which order.
#pragma once

#include "smelt/schedule/builder.hpp"
#include "smelt/schedule/schedule.hpp"

namespace smelt::schedule {

/// Where a kernel's axes stand in a schedule's loops. A position that may pass the end of its axis, as the last vector
/// or tile does, is guarded: loads and stores that move with that axis are masked there.
struct Point {
  struct Guard {
    Variable axis;
    Index room;  // not negative while in range
  };

  Point at(Variable axis, const Index& position) const;
  /// Walks `axes` in row-major order.
  Point at(const Variables& axes, const Index& position) const;
  /// Whether all of `axes` are in range.
  Mask within(const Variables& axes) const;

  Bindings positions;
  std::vector<Guard> guards;
  graph::Indices assumed;         // conditions of the kernel that hold here
  std::vector<Register> results;  // of the stages that have run
};

class Evaluator {
 public:
  using Visitor = core::FunctionRef<void(const Point&)>;

  Evaluator(const fuse::Kernel& scheduled, const Target& target);

  /// The type in which a stage accumulates.
  DType dtype_of(const fuse::Stage& stage) const { return core::arithmetic_type(kernel.terms[stage.value].dtype); }

  /// The builder's memory for one of the kernel's parameters.
  int memory_of(int parameter);
  Register value(fuse::TermId term, const Point& point);
  /// A variable that holds the start value of a stage.
  Local start(const fuse::Stage& stage, int lanes);
  /// Folds a stage's term at one point into `total`.
  void accumulate(const fuse::Stage& stage, const Point& point, const Local& total);
  /// The value for each of the last stage's stores.
  std::vector<Register> outputs(const Point& point);
  void store(const fuse::Store& target, const Point& point, Register value);
  /// Makes the last stage's stores, all of them after all its loads.
  void store(const Point& point);

  /// Loops over `axes`, and unrolls the innermost while the code stays small.
  void for_each_point(const fuse::Stage& stage, const Variables& axes, const Point& point, Visitor visit);
  /// Runs the reductions at an outer point, each of `lanes` for itself, and gives the point with their results.
  Point run_reductions(Point point, int lanes);
  /// The same, and then the last stage.
  void run_stages(const Point& point, int lanes);

  Launch finish(std::string summary);

  const fuse::Kernel& kernel;
  Builder builder;

 private:
  std::vector<Register> evaluate(const std::vector<fuse::TermId>& needed, const Point& point);
  Register evaluate_map(const fuse::Term& term, const std::vector<Register>& values);
  Register load(const fuse::Term& term, const Point& point);

  Launch launch_;
  std::vector<int> memories_;
  std::vector<Register> scalars_;
};

}  // namespace smelt::schedule

#ifndef SMELT_COMPILED
#include "smelt/schedule/evaluator.ipp"
#endif
