#pragma once

#include <algorithm>

#include "smelt/ir/cycles.hpp"
#include "smelt/schedule/price.hpp"
#include "smelt/schedule/schedule.hpp"
#include "smelt/target/architectures.hpp"

namespace smelt::schedule {

/// Moving a parameter once between a core and the cache that it fits in.
inline double price_of_traffic(const fuse::Kernel& kernel, const Lowered& lowered, int position,
                               const core::Vector<int>& cached, const target::CpuCosts& costs) {
  const fuse::Parameter& parameter = lowered.parameters[position];
  std::int64_t loaded = 0;
  for (const fuse::Term& term : kernel.terms) {
    if (term.reads_memory() && term.parameter == position) loaded += term.index.range().size();
  }
  const std::int64_t elements = loaded > 0 ? std::min(loaded, parameter.offsets.size()) : parameter.offsets.size();
  const std::int64_t bytes = elements * size_of(parameter.dtype);
  const bool is_near = bytes <= costs.cache_bytes || std::ranges::count(cached, parameter.buffer) > 0;
  const double line = is_near                             ? costs.line_from_l2
                      : bytes <= costs.shared_cache_bytes ? costs.line_from_l3
                                                          : costs.line_from_memory;
  return line * static_cast<double>(bytes) / static_cast<double>(costs.cache_line_bytes);
}

SMELT_INLINE double price_of(const fuse::Kernel& kernel, const core::Vector<int>& cached) {
  Target target = target::named_target("x86-64-v4+avx512vnni+avx512bf16");
  target.processors = 2;
  const target::CpuCosts& costs = *target.cpu_costs;
  const Lowered lowered = lower(kernel, target, {});
  double price = 0;
  for (const Launch& launch : lowered.launches) {
    if (launch.is_setup) continue;
    const double work = ir::estimate_cycles(launch.function, target);
    double traffic = 0;
    for (const int parameter : launch.parameters)
      traffic += price_of_traffic(kernel, lowered, parameter, cached, costs);
    price += (kernel.feeds_next ? 0 : costs.launch) + std::max(work, traffic) +
             costs.instructions.exposed_share * std::min(work, traffic);
  }
  return price;
}

}  // namespace smelt::schedule
