// The formula, the step and the plan's function that a thread is in the middle of. They may call into a shared library
// that has a copy of Smelt of its own, so all the copies in a process keep this in one place.
#pragma once

#include <string_view>
#include <utility>

#include "smelt/core/config.hpp"

namespace smelt::expr {

class IndexScope;
class ScanTrace;

/// The innermost of each, if any.
struct Tracing {
  const IndexScope* scope = nullptr;
  const ScanTrace* scan = nullptr;
  bool is_in_plan = false;

  /// Whether the code is called once to describe work that will run many times.
  bool repeats() const { return is_in_plan || scan != nullptr; }
};

Tracing& tracing();

/// Lasts while a plan's function is called.
class PlanScope {
 public:
  PlanScope() = default;
  PlanScope(const PlanScope&) = delete;
  PlanScope& operator=(const PlanScope&) = delete;
  ~PlanScope() { tracing().is_in_plan = was_in_plan_; }

 private:
  bool was_in_plan_ = std::exchange(tracing().is_in_plan, true);
};

/// The error for random numbers without a seed that are drawn at once, where `Tracing::repeats`.
[[noreturn]] void reject_single_draw(std::string_view caller, std::string_view remedy);

}  // namespace smelt::expr

#ifndef SMELT_COMPILED
#include "smelt/expr/tracing.ipp"
#endif
