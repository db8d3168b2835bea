// The formula, the step and the plan's function that a thread is in the middle of. They may call into a shared library
// that has a copy of Smelt of its own, so all the copies in a process keep this in one place.
#pragma once

#include <string_view>
#include <utility>

#include "smelt/core/device.hpp"

namespace smelt::expr {

class IndexScope;
class ScanTrace;

/// The innermost of each, if any.
struct Tracing {
  const IndexScope* scope = nullptr;
  const ScanTrace* scan = nullptr;
  bool is_in_plan = false;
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

/// Called before a draw from a default seed. Throws if that one draw would serve every run of a plan, every step of a
/// scan or every replay of a CUDA graph.
void refuse_single_draw(Device device, std::string_view caller, std::string_view remedy);

}  // namespace smelt::expr

#ifndef SMELT_COMPILED
#include "smelt/expr/tracing.ipp"
#endif
