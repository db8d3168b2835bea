#include "check/wgmma_registers.hpp"

#include <algorithm>

#include "error.hpp"

namespace ptxsim {

void WgmmaRegisters::report_touch(const Warp& warp, const Step& step, Mask active, const Value& value) {
  warp.fault(step, first_lane(active), CUDA_ERROR_LAUNCH_FAILED,
             fmt::format("it touches {} of the wgmma at line {} before the wait for it",
                         value.accumulators != 0 ? "an accumulator" : "a register of A", value.line));
}

// Only wgmmas of one shape may follow one another on the same accumulators.
void WgmmaRegisters::claim(const Warp& warp, const Step& step, Row row, U32 accumulators) {
  Value& value = values_[row];
  if (is_in_flight(value) && value.accumulators != accumulators) report_touch(warp, step, all_lanes, value);
  if (value.fences == fences_) {
    warp.fault(step, 0, CUDA_ERROR_LAUNCH_FAILED,
               fmt::format("the wgmma needs a wgmma.fence after the write of its register at line {}", value.line));
  }
  value = {.group = open_group_, .line = step.line, .accumulators = accumulators};
}

void WgmmaRegisters::issue(const Warp& warp, const Step& step, const Wgmma& wgmma) {
  if (fences_ == 0) warp.fault(step, 0, CUDA_ERROR_LAUNCH_FAILED, "a warp's first wgmma needs a wgmma.fence before it");
  for (const Row row : wgmma.a_registers) claim(warp, step, row, 0);
  for (const Row row : wgmma.accumulators) claim(warp, step, row, wgmma.accumulators.size());
}

void WgmmaRegisters::await_groups(U64 groups_left) {
  const U64 committed = open_group_ - 1;
  if (committed > groups_left) completed_group_ = std::max(completed_group_, committed - groups_left);
}

void WgmmaRegisters::read(const Warp& warp, const Step& step, Mask active) const {
  const Value& value = values_[step.operands[0]];
  if (is_in_flight(value) && value.accumulators != 0) report_touch(warp, step, active, value);
}

// A compiler sets a register to a literal wherever it likes, on either side of the fence.
void WgmmaRegisters::write(const Warp& warp, const Step& step, Mask active, bool is_literal) {
  Value& value = values_[step.operands[0]];
  if (is_in_flight(value) && !value.has_moved) report_touch(warp, step, active, value);
  value = {.fences = is_literal ? 0 : fences_, .line = step.line};
}

void WgmmaRegisters::move(Row destination, Row source) {
  values_[source].has_moved = true;
  values_[destination] = values_[source];
  values_[destination].has_moved = false;
}

}  // namespace ptxsim
