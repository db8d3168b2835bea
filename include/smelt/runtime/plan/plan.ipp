#pragma once

#include "smelt/runtime/plan/dump.hpp"
#include "smelt/runtime/plan/dynamic_shapes.hpp"
#include "smelt/runtime/plan/exported.hpp"
#include "smelt/runtime/plan/plan.hpp"
#include "smelt/runtime/plan/request.hpp"
#include "smelt/runtime/tune/tuner.hpp"

namespace smelt::runtime {

class Planner {
 public:
  Planner(const Computation& computation, const Arguments& arguments, target::Target target, Selection selection)
      : computation_(computation), arguments_(arguments), selection_(selection) {
    plan_.target = std::move(target);
    plan_.target.allows = computation.allows;
  }

  ExecutionPlan run() {
    dump_.show(computation_.graph, computation_.outputs);
    if (selection_ == Selection::exported) {
      find_in_export();
    } else {
      fuse_graph();
      choose_targets();
      take_block_chains();
      lower_kernels(select_configs());
    }
    for (std::optional<schedule::Lowered>& kernel : lowered_) plan_.lowered.push_back(std::move(*kernel));
    dump_.show(plan_.lowered, plan_.target);

    plan_.commands = make_commands(plan_.lowered, std::move(program_.loops), std::move(program_.host_calls),
                                   static_cast<int>(arguments_.size()), machine());
    find_units();
    return std::move(plan_);
  }

 private:
  Device device() const { return device_of(arguments_); }

  /// An export's target may have other processors than the device that runs it.
  target::Target machine() const { return selection_ == Selection::defaults ? plan_.target : target_of(device()); }

  void fuse_graph() {
    program_ = fuse::make_looped_program(request_for(computation_, arguments_, plan_.target));
    plan_.kernels = std::move(program_.kernels);
    dump_.show(kernels_);
  }

  /// Decides which kernels have dynamic shapes.
  void choose_targets() {
    if (selection_ == Selection::tuned) shapes_ = DynamicShapes::of(computation_.outline, arguments_, kernels_);
    targets_ = shapes_ != nullptr ? shapes_->targets_for(arguments_, kernels_, plan_.target)
                                  : core::Vector<target::Target>(kernels_.size(), plan_.target);
  }

  /// Chains have no candidates, so `full` tuning takes the unproven ones as a named architecture does.
  void take_block_chains() {
    core::Vector<target::Target> widened;
    if (selection_ != Selection::exported && tune_mode() == TuneMode::full) widened = targets_;
    for (target::Target& target : widened) target.takes_unproven = true;
    lowered_ = schedule::lower_chains(kernels_, program_.block_chains, widened.empty() ? targets_ : widened);
  }

  /// An empty config stands for the first candidate.
  core::Vector<schedule::Config> select_configs() const {
    if (selection_ == Selection::tuned) return tuned_configs(kernels_, device(), targets_, lowered_);
    core::Vector<schedule::Config> configs(kernels_.size());
    for (std::size_t i = 0; i < kernels_.size() && selection_ == Selection::stored; ++i) {
      if (!lowered_[i]) configs[i] = known_config(kernels_[i], targets_[i]);
    }
    return configs;
  }

  void lower_kernels(const core::Vector<schedule::Config>& configs) {
    for (std::size_t i = 0; i < kernels_.size(); ++i) {
      const schedule::Config& config = kernels_[i].geometry != nullptr ? configs[i] : schedule::Config();
      if (!lowered_[i]) lowered_[i] = schedule::lower(kernels_[i], targets_[i], config);
      schedule::hand_statistics_on(plan_.kernels, i, *lowered_[i]);
      if (targets_[i].is_dynamic) shapes_->generalize(i, *lowered_[i]);
    }
  }

  /// Takes the first of the export's targets under which it has code for all the kernels.
  void find_in_export() {
    const std::string root = cache_folder();
    std::size_t most_found = 0;
    std::string missing;
    std::optional<fuse::Products> fused_for;
    for (target::Target& exported : exported_targets(root, device())) {
      plan_.target = std::move(exported);
      plan_.target.allows = computation_.allows;
      // Targets are fused alike, unless only some have instructions for bf16.
      if (std::exchange(fused_for, products_for(plan_.target)) != products_for(plan_.target)) fuse_graph();
      choose_targets();
      take_block_chains();
      core::Vector<fuse::Kernel> kernels = kernels_;
      const std::size_t found = find_exported(kernels, plan_.target, lowered_);
      if (found == kernels.size()) return plan_.kernels.swap(kernels);
      if (!missing.empty() && found <= most_found) continue;
      most_found = found;
      missing = core::format("{} with the result {}", operators_text(kernels_[found], ", "), kernels_[found].shape);
    }
    core::fail(
        "the export {} has no code for {} on {}, and nothing is compiled while running from an "
        "export: warm a cache for these shapes and layouts on {} with this release of Smelt, and export it again",
        root, missing, device(), target_of(device()).name());
  }

  /// Marks the kernels of each chain, but for its first.
  static void mark_later_links(const core::Vector<Step>& steps, core::Vector<bool>& continues) {
    for (const Step& step : steps) {
      for (std::size_t link = 1; step.is_chain() && link < step.body.size(); ++link)
        continues[step.body[link].kernel] = true;
      mark_later_links(step.body, continues);
    }
  }

  void find_units() {
    core::Vector<bool> continues(kernels_.size(), false);
    mark_later_links(plan_.commands.steps, continues);
    int unit = -1;
    for (const schedule::Lowered& kernel : plan_.lowered) {
      const bool runs = !std::ranges::all_of(kernel.launches, &schedule::Launch::is_setup);
      if (runs && !continues[plan_.units.size()]) ++unit;
      plan_.units.push_back(runs || kernel.launches.empty() ? unit : -1);
    }
  }

  const Computation& computation_;
  const Arguments& arguments_;
  const Selection selection_;

  ExecutionPlan plan_;
  const core::Vector<fuse::Kernel>& kernels_ = plan_.kernels;
  fuse::LoopedProgram program_;  // but for its kernels
  const Dump dump_;
  std::shared_ptr<DynamicShapes> shapes_;
  // For each kernel.
  core::Vector<target::Target> targets_;
  core::Vector<std::optional<schedule::Lowered>> lowered_;
};

SMELT_INLINE ExecutionPlan make_plan(const Computation& computation, const Arguments& arguments, target::Target target,
                                     Selection selection) {
  return Planner(computation, arguments, std::move(target), selection).run();
}

}  // namespace smelt::runtime
