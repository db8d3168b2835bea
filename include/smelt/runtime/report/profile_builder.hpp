// Turns the times of an executable's steps into a profile of its kernels.
#pragma once

#include "smelt/core/sort.hpp"
#include "smelt/fuse/work.hpp"
#include "smelt/runtime/report/peak.hpp"
#include "smelt/runtime/report/step_timer.hpp"
#include "smelt/runtime/report/text.hpp"

namespace smelt::runtime {

class ProfileBuilder {
 public:
  ProfileBuilder(const core::Vector<fuse::Kernel>& kernels, const core::Vector<schedule::Lowered>& lowered,
                 Device device, const target::Target& target)
      : kernels_(kernels), lowered_(lowered), target_(target) {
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
  /// What `explain` shows as one kernel: the kernels that run as one, and all their steps. A host call has no kernel.
  struct Unit {
    core::Vector<int> kernels = {};
    core::Vector<const StepTime*> steps = {};
  };

  /// The kernel that each one is counted with: the first of its chain or pair, or itself.
  core::Vector<int> find_leaders(const core::Vector<StepTime>& steps) const {
    core::Vector<int> leaders;
    for (int kernel = 0; kernel < std::ssize(lowered_); ++kernel) {
      leaders.push_back(lowered_[kernel].launches.empty() && kernel > 0 ? leaders[kernel - 1] : kernel);
    }
    for (const StepTime& step : steps) {
      for (const int kernel : step.kernels) leaders[kernel] = leaders[step.kernels[0]];
    }
    return leaders;
  }

  core::Vector<Unit> units_of(const core::Vector<StepTime>& steps) const {
    const core::Vector<int> leaders = find_leaders(steps);
    core::Vector<int> positions(leaders.size(), -1);
    core::Vector<Unit> units;
    for (const StepTime& step : steps) {
      if (step.kernels.empty()) {
        units.push_back({.steps = {&step}});
        continue;
      }
      int& position = positions[leaders[step.kernels[0]]];
      if (position < 0) {
        position = static_cast<int>(units.size());
        units.emplace_back();
      }
      units[position].steps.push_back(&step);
    }
    for (int kernel = 0; kernel < std::ssize(leaders); ++kernel) {
      if (const int position = positions[leaders[kernel]]; position >= 0) units[position].kernels.push_back(kernel);
    }
    return units;
  }

  double peak_flops_of(const fuse::Kernel& kernel) const {
    const PeakRates& peak = profile_.peak;
    const fuse::Stage& stage = kernel.stages[0];
    const DType dtype = kernel.terms[stage.stores.empty() ? stage.value : stage.stores[0].value].dtype;
    if (dtype == DType::f64) return peak.f64_flops_per_s;
    const bool is_contraction = kernel.family == fuse::Family::contraction;
    if (!target_.is_gpu || !is_contraction || !schedule::uses_tensor_cores(kernel, target_)) return peak.flops_per_s;
    return peak.tensor_core_flops_per_s / (multiplies_halves(kernel) ? 1 : 2);
  }

  /// Whether a contraction's first operand is f16 or bf16, before any widening.
  static bool multiplies_halves(const fuse::Kernel& kernel) {
    const fuse::Term* term = &kernel.terms[kernel.terms[kernel.stages[0].value].operands[0]];
    while (size_of(term->dtype) != 2 && term->kind == fuse::Term::Kind::map) {
      if (term->op != fuse::MapOp::cast && term->op != fuse::MapOp::select) break;
      term = &kernel.terms[term->operands[term->op == fuse::MapOp::select ? 1 : 0]];
    }
    return size_of(term->dtype) == 2;
  }

  /// For one call. Until `build` divides them by the time taken, the shares hold the milliseconds at the peak.
  KernelProfile describe(const Unit& unit) const {
    KernelProfile described;
    if (unit.kernels.empty()) {
      described.family = "host";
      described.name = "host: exchange values";
      return described;
    }
    std::vector<std::string> operators;
    std::vector<std::string> summaries;
    fuse::Work work;
    const fuse::Kernel* chief = &kernels_[unit.kernels[0]];
    for (const int position : unit.kernels) {
      const fuse::Kernel& kernel = kernels_[position];
      if (chief->family != fuse::Family::contraction) chief = &kernel;
      work.add(kernel);
      for (const std::string_view name : kernel.operators) operators.emplace_back(name);
      for (const std::string& label : kernel.labels) add_once(described.labels, label);
      for (const schedule::Launch& launch : lowered_[position].launches) {
        if (!launch.is_setup) summaries.push_back(launch.summary);
      }
    }
    const fuse::Kernel& last = kernels_[unit.kernels.back()];
    described.family = name_of(chief->family);
    described.name =
        core::format("{}: {} -> {} {}", described.family, operators.empty() ? "copy" : listed(operators, " + "),
                     last.result().dtype, last.shape);
    described.schedule = listed(summaries, "; then ");
    described.flops = work.flops();
    described.bytes = work.bytes();
    const auto ms_at = [](double amount, double rate) { return rate > 0 ? 1e3 * amount / rate : 0; };
    described.compute_share = ms_at(described.flops, peak_flops_of(*chief));
    described.memory_share = ms_at(described.bytes, profile_.peak.bytes_per_s);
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

  const core::Vector<fuse::Kernel>& kernels_;
  const core::Vector<schedule::Lowered>& lowered_;
  const target::Target& target_;
  std::unordered_map<core::Words, int, core::WordsHash> rows_;
  Profile profile_;
};

}  // namespace smelt::runtime
