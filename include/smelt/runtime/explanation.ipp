#pragma once

#include "smelt/core/text.hpp"
#include "smelt/runtime/explanation.hpp"

namespace smelt {

SMELT_INLINE std::string to_string(const Explanation& explanation) {
  const std::size_t count = explanation.kernels.size();
  std::string text = core::format("{} kernel{} on {}", count, count == 1 ? "" : "s", explanation.device);
  if (explanation.setup_launches > 0) {
    text += core::format(", and {} more for constants, run only once", explanation.setup_launches);
  }
  for (std::size_t i = 0; i < count; ++i) {
    const KernelInfo& kernel = explanation.kernels[i];
    std::string fused;
    for (const std::string& name : kernel.operators) fused += fused.empty() ? name : " + " + name;
    text += core::format("\n{:3}. {} -> {} {}\n     {}: {}", i + 1, fused.empty() ? "copy" : fused, kernel.dtype,
                         kernel.shape, kernel.family, kernel.schedule);
    if (!kernel.fusion_barrier.empty()) text += "\n     fusion stops: " + kernel.fusion_barrier;
    if (kernel.steps > 1) text += core::format("\n     in each of {} steps", kernel.steps);
    const std::string tuning = kernel.tuning ? to_string(*kernel.tuning) : "";
    for (std::string_view lines = tuning; !lines.empty();) text.append("\n     ").append(core::take_until(lines, "\n"));
  }
  return text;
}

}  // namespace smelt
