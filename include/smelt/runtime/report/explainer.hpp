// Describes a program's kernels as they would run.
#pragma once

#include "smelt/backend/devices.hpp"
#include "smelt/fuse/work.hpp"
#include "smelt/runtime/report/data_flow.hpp"
#include "smelt/runtime/report/text.hpp"
#include "smelt/runtime/tune/tuner.hpp"

namespace smelt::runtime {

class Explainer {
 public:
  Explainer(const fuse::LoopedProgram& program, Device device, const target::Target& target)
      : program_(program), target_(target), explanation_{device, {}}, steps_(program.kernels.size(), 1) {
    for (const fuse::Repetition& loop : program.loops) {
      for (int kernel = loop.first_kernel; kernel < loop.end_kernel; ++kernel) steps_[kernel] *= loop.steps;
    }
  }

  Explanation explain() {
    const int threads = backend::backend_of(explanation_.device).description().processors;
    DataFlow flow(program_.loops);
    schedule::Lowered previous;
    fuse::Work work;
    const core::Vector<std::optional<schedule::Lowered>> pairs =
        schedule::lower_pairs(program_.kernels, core::Vector<target::Target>(program_.kernels.size(), target_));
    for (const fuse::Kernel& kernel : program_.kernels) {
      const std::optional<schedule::Lowered>& pair = pairs[&kernel - program_.kernels.data()];
      schedule::Lowered lowered = pair ? *pair : schedule::lower(kernel, target_, known_config(kernel, target_));
      KernelInfo info = describe(kernel, lowered);
      if (pair) info.tuning.reset();
      if (info.launches == 0 && !pair) continue;
      if (info.launches == 0 || runs_by_tiles(previous, lowered, threads)) {
        append(std::move(info), explanation_.kernels.back());
      } else {
        explanation_.kernels.push_back(std::move(info));
        work = {};
      }
      work.add(kernel);
      explanation_.kernels.back().flops = work.flops();
      explanation_.kernels.back().bytes = work.bytes();
      for (const std::string& label : kernel.labels) add_once(explanation_.kernels.back().labels, label);
      flow.connect_last(kernel, explanation_.kernels);
      previous = std::move(lowered);
    }
    return std::move(explanation_);
  }

 private:
  KernelInfo describe(const fuse::Kernel& kernel, const schedule::Lowered& lowered) {
    KernelInfo info{name_of(kernel.family), {}, kernel.shape, kernel.result().dtype, {}, 0};
    info.tuning = known_tuning(kernel, target_);
    info.steps = steps_[&kernel - program_.kernels.data()];
    for (const std::string_view name : kernel.operators) info.operators.emplace_back(name);
    for (const schedule::Launch& launch : lowered.launches) {
      ++(launch.is_setup ? explanation_.setup_launches : info.launches);
      if (!launch.is_setup) info.schedule += info.schedule.empty() ? launch.summary : "; then " + launch.summary;
    }
    if (lowered.tiles > 1 && !kernel.feeds_next) info.schedule += core::format("; in each of {} tiles", lowered.tiles);
    return info;
  }

  /// A chain goes by the family and the tuning of its first contraction.
  static void append(KernelInfo link, KernelInfo& chain) {
    const std::string contraction = name_of(fuse::Family::contraction);
    if (chain.family != contraction) {
      chain.family = link.family;
      chain.tuning = std::move(link.tuning);
    }
    for (std::string& name : link.operators) chain.operators.push_back(std::move(name));
    chain.shape = link.shape;
    chain.dtype = link.dtype;
    if (link.launches == 0) return;
    chain.schedule += "; then " + link.schedule;
    chain.launches += link.launches - 1;
  }

  const fuse::LoopedProgram& program_;
  const target::Target& target_;
  Explanation explanation_;
  core::Words steps_;  // of the loops around each kernel
};

}  // namespace smelt::runtime
