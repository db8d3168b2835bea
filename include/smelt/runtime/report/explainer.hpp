// Describes a plan's units: its kernels, with those that run as one joined.
#pragma once

#include "smelt/fuse/work.hpp"
#include "smelt/runtime/plan/plan.hpp"
#include "smelt/runtime/report/data_flow.hpp"
#include "smelt/runtime/report/explanation.hpp"
#include "smelt/runtime/report/text.hpp"
#include "smelt/runtime/tune/tuner.hpp"

namespace smelt::runtime {

/// The kernel whose family and tuning each unit goes by: its first contraction, or else its last.
inline core::Vector<int> chiefs_of(const ExecutionPlan& plan) {
  core::Vector<int> chiefs;
  for (int position = 0; position < std::ssize(plan.kernels); ++position) {
    const int unit = plan.units[position];
    if (unit == std::ssize(chiefs)) chiefs.push_back(position);
    if (unit >= 0 && !plan.kernels[chiefs[unit]].contraction) chiefs[unit] = position;
  }
  return chiefs;
}

/// Adds one more of its kernels to a unit's description. A chain's last launches count as one.
inline void add_to_unit(KernelInfo& unit, const fuse::Kernel& kernel, const schedule::Lowered& lowered) {
  const bool joins_a_launch = unit.launches > 0 && !lowered.launches.empty();
  unit.launches -= joins_a_launch ? 1 : 0;
  unit.shape = kernel.shape;
  unit.dtype = kernel.result().dtype;
  for (const std::string_view name : kernel.operators) unit.operators.emplace_back(name);
  for (const std::string& label : kernel.labels) add_once(unit.labels, label);
  for (const schedule::Launch& launch : lowered.launches) {
    if (launch.is_setup) continue;
    ++unit.launches;
    unit.schedule += (unit.schedule.empty() ? "" : "; then ") + launch.summary;
  }
  if (lowered.tiles > 1 && !kernel.feeds_next) unit.schedule += core::format("; in each of {} tiles", lowered.tiles);
}

/// All but their tuning.
inline std::vector<KernelInfo> describe_units(const ExecutionPlan& plan) {
  core::Words steps(plan.kernels.size(), 1);
  for (const fuse::Repetition& loop : plan.commands.loops) {
    for (int kernel = loop.first_kernel; kernel < loop.end_kernel; ++kernel) steps[kernel] *= loop.steps;
  }
  const core::Vector<int> chiefs = chiefs_of(plan);
  std::vector<KernelInfo> units;
  DataFlow flow(plan.commands.loops);
  fuse::Work work;
  for (std::size_t position = 0; position < plan.kernels.size(); ++position) {
    const int unit = plan.units[position];
    if (unit < 0) continue;
    if (unit == std::ssize(units)) {
      units.push_back({name_of(plan.kernels[chiefs[unit]].family), {}, {}, {}, {}, 0, steps[position]});
      work = {};
    }
    add_to_unit(units.back(), plan.kernels[position], plan.lowered[position]);
    work.add(plan.kernels[position]);
    units.back().flops = work.flops();
    units.back().bytes = work.bytes();
    flow.connect_last(plan.kernels[position], units);
  }
  return units;
}

inline Explanation explain_plan(const ExecutionPlan& plan, Device device) {
  Explanation explanation{device, describe_units(plan), static_cast<int>(plan.commands.setup.size())};
  const core::Vector<int> chiefs = chiefs_of(plan);
  for (std::size_t unit = 0; unit < chiefs.size(); ++unit) {
    explanation.kernels[unit].tuning = known_tuning(plan.kernels[chiefs[unit]], plan.target);
  }
  // A GPU's chain is not tuned.
  for (std::size_t position = 0; position < plan.kernels.size(); ++position) {
    if (plan.lowered[position].launches.empty()) explanation.kernels[plan.units[position]].tuning.reset();
  }
  return explanation;
}

}  // namespace smelt::runtime
