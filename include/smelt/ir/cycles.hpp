// Estimates the time of a CPU's function from its instructions, without compiling or running it.
//
// A walk takes one task, and one iteration of each loop, which then stands for all of them. It computes the scalar
// integers on its way, so it knows the loops' counts and follows the branches that depend on positions. The estimate is
// the mean of a few walks that are spread evenly.
#pragma once

#include "smelt/ir/loop_ir.hpp"
#include "smelt/target/target.hpp"

namespace smelt::ir {

/// Of all the tasks, with their memory in the first-level cache.
double estimate_cycles(const Function& function, const target::Target& target);

}  // namespace smelt::ir

#ifndef SMELT_COMPILED
#include "smelt/ir/cycles.ipp"
#endif
