// The plan: all that the compiler decides for a computation, as a value. Running, explaining, profiling, warming a
// cache and emitting PTX each make one here, and then only read it.
#pragma once

#include "smelt/runtime/plan/commands.hpp"
#include "smelt/runtime/runtime.hpp"

namespace smelt::runtime {

struct ExecutionPlan {
  target::Target target;
  core::Vector<fuse::Kernel> kernels;
  core::Vector<schedule::Lowered> lowered;  // for each of those. Of a GPU's chain, only the first has launches
  /// For each, which of a run's units it is in, or -1 if it runs only once. A unit is a kernel or a chain.
  core::Vector<int> units;
  Commands commands;
};

/// Where each kernel's config comes from.
enum class Selection {
  defaults,  ///< Its first candidate. Nothing can be timed on a machine that is not present.
  stored,    ///< The winner that the cache has for its key, if any.
  tuned,     ///< The same, after tuning. An expression that comes back with new sizes gets dynamic shapes.
  exported,  ///< Whichever the export has code for, under one of the export's own targets.
};

ExecutionPlan make_plan(const Computation& computation, const Arguments& arguments, target::Target target,
                        Selection selection);

}  // namespace smelt::runtime

#ifndef SMELT_COMPILED
#include "smelt/runtime/plan/plan.ipp"
#endif
