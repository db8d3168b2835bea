// Runs a program in every way that the compiler could: on each device, fused and not, under each candidate schedule.
#pragma once

#include <smelt/runtime/plan/request.hpp>
#include <smelt/schedule/patterns.hpp>

#include "generated/machine.hpp"
#include "generated/specimen.hpp"
#include "support/devices.hpp"

namespace generated {

/// One of those ways. Each kernel takes that one of its candidates, counting round.
struct Way {
  std::size_t device = 0;
  Fusion fusion = Fusion::on;
  sm::Precision precision = sm::Precision::exact;
  std::size_t candidate = 0;
};

/// A schedule that small tensors seldom get.
struct RareSchedule {
  const char* words;  // of its summary
  bool is_gpu = false;
  bool needs_hopper = false;
};
inline constexpr RareSchedule rare_schedules[] = {{"past the caches"},
                                                  {"along M"},
                                                  {"Winograd"},
                                                  {"in a chain"},
                                                  {"a chain in a loop"},
                                                  {"a chain in place"},
                                                  {"a norm within a chain"},
                                                  {"tensor cores", true},
                                                  {"windows from shared memory", true},
                                                  {"then their GEMM", true},
                                                  {"reduce the split-K", true},
                                                  {"int8 dot products"},
                                                  {"cores in i8", true},
                                                  {"cores in u8", true},
                                                  {"at bf16", true},
                                                  {"moments"},
                                                  {"taking a norm's statistics"},
                                                  {"position of"},
                                                  {"keeping terms"},
                                                  {"scores in scratch"},
                                                  {"scores in registers", true},
                                                  {"TF32 by wgmma", true, true},
                                                  {"cores by wgmma", true, true},
                                                  {"blocks; then", true, true}};

inline bool is_offered(const RareSchedule& schedule, bool has_met_hopper) {
  if (schedule.needs_hopper) return has_met_hopper;
  if (schedule.is_gpu) return test_devices().size() > 1;
  return &schedule != rare_schedules || !sm::runtime::target_of(sm::Device::cpu()).is_arm();
}

/// What an examination is doing, and what all have done. It is plain data, which a child process shares.
struct Progress {
  struct Sightings {
    std::int64_t runs = 0;
    int last_seed = -1;
  };

  int seed = 0;
  Way way = {};
  char description[4096] = {};
  std::int64_t runs = 0;
  std::int64_t kernels_compiled = 0;
  std::int64_t elements = 0;
  std::int64_t unspecified = 0;
  bool has_met_hopper = false;
  Sightings rare[std::size(rare_schedules)] = {};

  void describe(const std::string& text) { *fmt::format_to_n(description, sizeof description - 1, "{}", text).out = 0; }
};

class Examination {
 public:
  /// It takes every way, or only the one that is given.
  Examination(const Recipe& recipe, Progress& progress, std::optional<Way> only = std::nullopt)
      : recipe_(recipe), progress_(progress), only_(only), oracle_(program_of(recipe, sm::Device::cpu())) {}

  Verdict run() {
    const std::int64_t compiled = sm::stats().kernels_compiled;
    Verdict verdict;
    for (std::size_t device = 0; device < test_devices().size() && verdict; ++device) {
      if (!only_ || only_->device == device) verdict = run_on(device);
    }
    progress_.kernels_compiled += sm::stats().kernels_compiled - compiled;
    progress_.elements += oracle_.elements;
    progress_.unspecified += oracle_.unspecified;
    return verdict;
  }

 private:
  using Specimens = std::vector<std::unique_ptr<Specimen>>;

  Verdict run_on(std::size_t position) {
    const sm::Device device = test_devices()[position];
    const sm::target::Target target = target_for(recipe_.machine, device);
    progress_.has_met_hopper |= target.has(sm::target::Feature::wgmma);
    Specimens specimens;
    specimens.push_back(std::make_unique<Specimen>(recipe_, device, sm::backend::Guard::upper));
    if (device.is_cpu()) specimens.push_back(std::make_unique<Specimen>(recipe_, device, sm::backend::Guard::lower));
    patterns_ = {};
    Verdict verdict;
    for (const sm::Precision precision : {sm::Precision::exact, sm::Precision::fast, sm::Precision::bf16}) {
      for (const Fusion fusion : {Fusion::on, Fusion::chained, Fusion::off}) {
        const Way way{position, fusion, precision};
        if (verdict && takes(way)) verdict = run_candidates(way, target, specimens);
      }
    }
    // The runtime has a target of its own. Only where that is much the same is most of the code there already.
    const sm::target::Target own = sm::runtime::target_of(device);
    const bool is_own = target.name() == own.name() && target.processors > 1;
    if (verdict && is_own && takes({position, Fusion::by_runtime})) {
      progress_.way = {position, Fusion::by_runtime};
      progress_.describe(fmt::format("eval on {}", device));
      verdict = specimens[0]->evaluate(oracle_);
    }
    if (!verdict || !takes({position, Fusion::beside_others})) return verdict;
    progress_.way = {position, Fusion::beside_others};
    progress_.describe(fmt::format("eval on {}, alone and beside all that it is made from", device));
    return specimens[0]->stays_finite(oracle_);
  }

  bool takes(const Way& way) const {
    return !only_ || (only_->fusion == way.fusion && only_->precision == way.precision);
  }

  /// The shortcuts promise nothing for infinities. Those that change every contraction are not tried unfused.
  bool is_worth_trying(const Way& way, const sm::target::Target& target) const {
    if (way.precision == sm::Precision::exact) return true;
    if (!oracle_.is_finite() || (way.fusion == Fusion::off && (target.is_gpu || target.allows.bf16))) return false;
    return !target.allows.bf16 ||
           (oracle_.has_f32_matrix_product() && sm::runtime::products_for(target).rounds_to_bf16);
  }

  Verdict run_candidates(Way way, sm::target::Target target, const Specimens& specimens) {
    target.allows = sm::core::shortcuts_of(way.precision);
    if (!is_worth_trying(way, target)) return {};
    const bool is_fast = way.precision == sm::Precision::fast;
    constexpr const char* precisions[] = {"", ", fast", ", at bf16"};
    constexpr const char* fusions[] = {"fused", "fused for a small cache", "not fused"};
    const std::string heading = fmt::format(
        "{} with {} processors{}{}, {}", target.name(), target.processors, target.is_dynamic ? ", varying sizes" : "",
        precisions[static_cast<int>(way.precision)], fusions[static_cast<int>(way.fusion)]);
    progress_.way = way;
    progress_.describe(heading);
    Recorded& recorded = specimens[0]->recorded();
    auto program = fuse(request_for(recorded.computation(), recorded.arguments(), target), way.fusion);
    if (!program) return {};
    sm::fuse::LoopedProgram& fused = *program;

    std::vector<sm::core::Vector<sm::schedule::Config>> configs;
    std::size_t rounds = 1;
    for (sm::fuse::Kernel& kernel : fused.kernels) {
      // Streaming stores are offered for outputs of megabytes, on which the interpreter would take too long.
      kernel.writes_large_output =
          kernel.result().buffer < std::ssize(recorded.arguments()) && kernel.result().buffer >= 0;
      configs.push_back(all_configs(kernel, target));
      rounds = std::max(rounds, configs.back().size());
    }
    const auto is_contraction = [](const auto& kernel) { return kernel.family == sm::fuse::Family::contraction; };
    if (is_fast && std::none_of(fused.kernels.begin(), fused.kernels.end(), is_contraction)) return {};
    // Kernels that can run as one do so in a last round.
    sm::target::Target smallest = target;
    smallest.processors = 1;
    smallest.is_dynamic = false;
    smallest.takes_unproven = true;
    // On Hopper they take wgmma, since the other GPUs try mma.sync.
    static constexpr sm::target::GpuCosts costly_launches{.launch = 1e9, .wgmma = {1e9, 1e9, 1e9, 0}};
    if (target.is_gpu) smallest.gpu_costs = &costly_launches;
    const auto chains = smelt::schedule::lower_chains(
        fused.kernels, fused.block_chains, sm::core::Vector<sm::target::Target>(fused.kernels.size(), smallest));
    const bool has_chains = std::ranges::any_of(chains, [](const auto& chain) { return chain.has_value(); });
    const std::size_t end = rounds + (has_chains ? 1 : 0);
    for (way.candidate = 0; way.candidate < end; ++way.candidate) {
      if (only_ && std::min(only_->candidate, end - 1) != way.candidate) continue;
      progress_.way = way;
      sm::core::Vector<sm::schedule::Lowered> kernels;
      sm::core::Vector<sm::fuse::Kernel> current = fused.kernels;
      for (std::size_t i = 0; i < configs.size(); ++i) {
        const bool is_chained = way.candidate == rounds && chains[i];
        kernels.push_back(
            is_chained ? *chains[i]
                       : smelt::schedule::lower(current[i], target, configs[i][way.candidate % configs[i].size()]));
        smelt::schedule::hand_statistics_on(current, i, kernels.back());
      }
      const Shortcuts taken = shortcuts_in(kernels, target);
      if (is_fast && !taken.tf32 && !taken.winograd) continue;
      note(fmt::format("{}, candidate {}{}", heading, way.candidate, rare_chains_in(fused)), target, kernels);
      for (const auto& specimen : specimens) {
        if (const Verdict verdict = specimen->run(target, fused, kernels, oracle_, taken); !verdict) return verdict;
      }
    }
    return {};
  }

  static std::string rare_chains_in(const sm::fuse::LoopedProgram& program) {
    std::string words;
    for (int position = 0; position < std::ssize(program.kernels); ++position) {
      const sm::fuse::Kernel& kernel = program.kernels[position];
      if (kernel.tiles.empty()) continue;
      const auto repeats = [&](const auto& loop) {
        return position >= loop.first_kernel && position < loop.end_kernel;
      };
      const auto reads_result = [&](const sm::fuse::Term& term) {
        return term.reads_memory() && &kernel.parameters[term.parameter] == &kernel.result();
      };
      const bool is_inner = kernel.feeds_next && position > 0 && program.kernels[position - 1].feeds_next;
      if (std::ranges::any_of(program.loops, repeats)) words += ", a chain in a loop";
      if (std::ranges::any_of(kernel.terms, reads_result)) words += ", a chain in place";
      if (is_inner && kernel.family == sm::fuse::Family::row) words += ", a norm within a chain";
    }
    return words;
  }

  static Shortcuts shortcuts_in(const sm::core::Vector<sm::schedule::Lowered>& kernels,
                                const sm::target::Target& target) {
    Shortcuts taken{.tf32 = target.is_gpu && target.allows.tf32, .bf16 = target.allows.bf16};
    for (const sm::schedule::Lowered& kernel : kernels) {
      for (const sm::schedule::Launch& launch : kernel.launches)
        taken.winograd |= launch.mixes_neighbours && target.allows.winograd;
    }
    return taken;
  }

  /// Counts a run, and has its functions share code as those of several sizes would.
  void note(std::string description, const sm::target::Target& target,
            sm::core::Vector<sm::schedule::Lowered>& kernels) {
    for (sm::schedule::Lowered& kernel : kernels) {
      for (sm::schedule::Launch& launch : kernel.launches) {
        description += fmt::format("\n  {}: {}{}", launch.function.name, launch.summary,
                                   kernel.passed.empty() ? "" : ", in a chain");
        if (target.is_dynamic) patterns_.generalize(launch);
      }
    }
    ++progress_.runs;
    for (std::size_t i = 0; i < std::size(rare_schedules); ++i) {
      if (description.find(rare_schedules[i].words) == std::string::npos) continue;
      progress_.rare[i] = {progress_.rare[i].runs + 1, progress_.seed};
    }
    progress_.describe(description);
  }

  const Recipe& recipe_;
  Progress& progress_;
  std::optional<Way> only_;
  Oracle oracle_;
  sm::schedule::Patterns patterns_;
};

}  // namespace generated
