// Turns the times of an executable's steps into a profile of its kernels.
#pragma once

#include "smelt/core/sort.hpp"
#include "smelt/runtime/report/explainer.hpp"
#include "smelt/runtime/report/peak.hpp"
#include "smelt/runtime/report/step_timer.hpp"
#include "smelt/runtime/report/text.hpp"

namespace smelt::runtime {

class ProfileBuilder {
 public:
  ProfileBuilder(const ExecutionPlan& plan, Device device) : plan_(plan) {
    profile_.device = device;
    profile_.device_model = backend::backend_of(device).description().model;
    profile_.peak = peak_of(device);
  }

  Profile build(const RunTimes& times) {
    profile_.run_ms = 1e3 * times.whole_seconds;
    for (const Unit& unit : units_of(times.steps)) add(unit);
    for (KernelProfile& kernel : profile_.kernels) {
      kernel.compute_share = kernel.ms > 0 ? kernel.compute_share / kernel.ms : 0;
      kernel.memory_share = kernel.ms > 0 ? kernel.memory_share / kernel.ms : 0;
    }
    sort_slowest_first();
    return std::move(profile_);
  }

 private:
  /// The steps of one of the plan's units, or of a host call.
  struct Unit {
    int number = -1;
    core::Vector<const StepTime*> steps = {};
  };

  /// In the order in which they first run.
  core::Vector<Unit> units_of(const core::Vector<StepTime>& steps) const {
    core::Vector<int> positions(infos_.size(), -1);
    core::Vector<Unit> units;
    for (const StepTime& step : steps) {
      if (step.kernel < 0) {
        units.push_back({.steps = {&step}});
        continue;
      }
      const int number = plan_.units[step.kernel];
      if (positions[number] < 0) {
        positions[number] = static_cast<int>(units.size());
        units.push_back({number});
      }
      units[positions[number]].steps.push_back(&step);
    }
    return units;
  }

  double peak_flops_of(const fuse::Kernel& kernel) const {
    const PeakRates& peak = profile_.peak;
    if (const target::MatrixInstruction* instruction = schedule::tensor_core_instruction(kernel, plan_.target)) {
      return peak.tensor_core_flops_per_s * 2 / static_cast<double>(size_of(instruction->operands));
    }
    if (const target::MatrixInstruction* dot = schedule::dot_instruction(kernel, plan_.target))
      return peak.flops_per_s * (dot->intrinsic != nullptr ? dot->k : 2);
    const fuse::Stage& stage = kernel.stages[0];
    const DType dtype = kernel.terms[stage.stores.empty() ? stage.value : stage.stores[0].value].dtype;
    return dtype == DType::f64 ? peak.f64_flops_per_s : peak.flops_per_s;
  }

  /// For one call. Until `build` divides them by the time taken, the shares hold the milliseconds at the peak.
  KernelProfile describe(const Unit& unit) const {
    KernelProfile described;
    if (unit.number < 0) {
      described.family = "host";
      described.name = "host: exchange values";
      return described;
    }
    const KernelInfo& info = infos_[unit.number];
    described.family = info.family;
    described.name = core::format("{}: {}", info.family, title_of(info));
    described.labels = info.labels;
    described.schedule = info.schedule;
    described.flops = info.flops;
    described.bytes = info.bytes;
    const auto ms_at = [](double amount, double rate) { return rate > 0 ? 1e3 * amount / rate : 0; };
    described.compute_share = ms_at(info.flops, peak_flops_of(plan_.kernels[chiefs_[unit.number]]));
    described.memory_share = ms_at(info.bytes, profile_.peak.bytes_per_s);
    return described;
  }

  /// Units with the same name and the same code share a row.
  void add(const Unit& unit) {
    const KernelProfile described = describe(unit);
    ProfileEvent event{.labels = described.labels};
    core::Words key{static_cast<std::int64_t>(core::hash_bytes(described.name))};
    for (const StepTime* step : unit.steps) {
      event.calls = std::max(event.calls, step->calls);
      event.ms += 1e3 * step->seconds;
      key.insert(key.end(), step->identity.begin(), step->identity.end());
    }
    const auto [entry, is_new] = rows_.try_emplace(key, static_cast<int>(profile_.kernels.size()));
    event.kernel = entry->second;
    KernelProfile& row = is_new ? profile_.kernels.emplace_back() : profile_.kernels[event.kernel];
    row.name = described.name;
    row.family = described.family;
    row.schedule = described.schedule;
    for (const std::string& label : described.labels) add_once(row.labels, label);
    for (const StepTime* step : unit.steps) {
      for (const Code* code : step->codes) add_once(row.symbols, code->symbol);
    }
    row.calls += event.calls;
    row.ms += event.ms;
    for (const auto amount :
         {&KernelProfile::flops, &KernelProfile::bytes, &KernelProfile::compute_share, &KernelProfile::memory_share}) {
      row.*amount += described.*amount * static_cast<double>(event.calls);
    }
    profile_.timeline.push_back(std::move(event));
  }

  void sort_slowest_first() {
    std::vector<KernelProfile> rows = std::exchange(profile_.kernels, {});
    core::Vector<int> order;
    for (int row = 0; row < std::ssize(rows); ++row) order.push_back(row);
    core::sort_by(order, [&](int row) { return -rows[row].ms; });
    core::Vector<int> places(rows.size(), 0);
    for (const int row : order) {
      places[row] = static_cast<int>(profile_.kernels.size());
      profile_.kernels.push_back(std::move(rows[row]));
    }
    for (ProfileEvent& event : profile_.timeline) event.kernel = places[event.kernel];
  }

  const ExecutionPlan& plan_;
  const std::vector<KernelInfo> infos_ = describe_units(plan_);
  const core::Vector<int> chiefs_ = chiefs_of(plan_);
  std::unordered_map<core::Words, int, core::WordsHash> rows_;
  Profile profile_;
};

}  // namespace smelt::runtime
