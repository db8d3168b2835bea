#pragma once

#include "smelt/core/text.hpp"
#include "smelt/core/vector.hpp"
#include "smelt/runtime/report/explanation.hpp"
#include "smelt/runtime/report/text.hpp"

namespace smelt {
namespace runtime {

/// The sum of an amount over a run, and the kernels that have the most of it.
inline std::string summarize_amount(const std::vector<KernelInfo>& kernels, double KernelInfo::* amount,
                                    std::string_view unit) {
  constexpr int most_named = 3;
  core::Vector<double> amounts;
  double total = 0;
  for (const KernelInfo& kernel : kernels) {
    amounts.push_back(kernel.*amount * static_cast<double>(kernel.steps));
    total += amounts.back();
  }
  std::string text = with_prefix(total, unit);
  for (int named = 0; named < most_named; ++named) {
    double* const largest = std::max_element(amounts.begin(), amounts.end());
    if (*largest <= 0) break;
    text += core::format("{} {:.0f}% in kernel {}", named == 0 ? ":" : ",", 100 * *largest / total,
                         largest - amounts.begin() + 1);
    *largest = 0;
  }
  return text;
}

inline std::string summarize(const std::vector<KernelInfo>& kernels) {
  std::vector<std::string> families;
  for (const KernelInfo& kernel : kernels) add_once(families, kernel.family);
  for (std::string& family : families) {
    int count = 0;
    for (const KernelInfo& kernel : kernels) count += kernel.family == family ? 1 : 0;
    family = core::format("{} {}", count, family);
  }
  return core::format("\n  families    {}\n  arithmetic  {}\n  memory      {}\n", listed(families, ", "),
                      summarize_amount(kernels, &KernelInfo::flops, "FLOP"),
                      summarize_amount(kernels, &KernelInfo::bytes, "B"));
}

}  // namespace runtime

SMELT_INLINE std::string to_string(const Explanation& explanation) {
  const std::size_t count = explanation.kernels.size();
  std::string text = core::format("{} kernel{} on {}", count, count == 1 ? "" : "s", explanation.device);
  if (explanation.setup_launches > 0) {
    text += core::format(", and {} more for constants, run only once", explanation.setup_launches);
  }
  if (count > 1) text += runtime::summarize(explanation.kernels);
  for (std::size_t i = 0; i < count; ++i) {
    const KernelInfo& kernel = explanation.kernels[i];
    text += core::format("\n{:3}. {}\n     {}: {}", i + 1, runtime::title_of(kernel), kernel.family, kernel.schedule);
    if (!kernel.labels.empty()) text += "\n     from: " + runtime::escaped(runtime::listed(kernel.labels, ", "));
    if (!kernel.fusion_barrier.empty()) text += "\n     fusion stops: " + kernel.fusion_barrier;
    if (kernel.steps > 1) text += core::format("\n     in each of {} steps", kernel.steps);
    const std::string tuning = kernel.tuning ? to_string(*kernel.tuning) : "";
    for (std::string_view lines = tuning; !lines.empty();) text.append("\n     ").append(core::take_until(lines, "\n"));
  }
  return text;
}

}  // namespace smelt
