// The formula and the step that a thread is in the middle of. They may call into a shared library that has a copy of
// Smelt of its own, so all the copies in a process keep this in one place.
#pragma once

#include "smelt/core/config.hpp"

namespace smelt::expr {

class IndexScope;
class ScanTrace;

/// The innermost of each, if any.
struct Tracing {
  const IndexScope* scope = nullptr;
  const ScanTrace* scan = nullptr;
};

Tracing& tracing();

}  // namespace smelt::expr

#ifndef SMELT_COMPILED
#include "smelt/expr/tracing.ipp"
#endif
