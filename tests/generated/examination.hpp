// Runs a program in every way that the compiler could: on each device, fused and not, under each candidate schedule.
#pragma once

#include <smelt/runtime/request.hpp>
#include <smelt/runtime/targets.hpp>
#include <smelt/schedule/patterns.hpp>

#include "generated/specimen.hpp"
#include "support/devices.hpp"

namespace generated {

/// One of those ways. Each kernel takes that one of its candidates, counting round.
struct Way {
  std::size_t device = 0;
  bool fuses = true;
  std::size_t candidate = 0;
};

/// The schedules that small tensors seldom get, by a word of their summaries.
inline constexpr const char* rare_schedules[] = {"past the caches", "along the rows",     "Winograd",  "chain",
                                                 "tensor cores",    "then pool", "sum the parts", "repack a factor"};

/// What an examination is doing, and what all have done. It is plain data, which a child process shares.
struct Progress {
  Way way = {};
  char description[4096] = {};
  std::int64_t runs = 0;
  std::int64_t kernels_compiled = 0;
  std::int64_t elements = 0;
  std::int64_t unspecified = 0;
  std::int64_t runs_with[std::size(rare_schedules)] = {};

  void describe(const std::string& text) { *fmt::format_to_n(description, sizeof description - 1, "{}", text).out = 0; }
};

/// The machine for which a program is compiled. Few processors and a small cache give small tensors the schedules of
/// large ones.
struct Machine {
  Machine(const Numbers& numbers, sm::Device device) : target(sm::runtime::target_of(device)) {
    Choices choices;
    choices.read(numbers);
    const std::int64_t older = choices.pick({0, 0, 0, 1, 1, 2});
    const int level = target.vector_bytes / 32 + 2 - static_cast<int>(older);
    if (!target.is_gpu && !target.is_arm()) target = sm::runtime::named_target(fmt::format("x86-64-v{}", std::max(level, 2)));
    if (target.is_gpu && older == 2) target = sm::runtime::named_target("sm_75");
    target.processors = static_cast<int>(choices.pick({1, 1, 1, 2, 5, target.is_gpu ? 108 : 16, target.is_gpu ? 108 : 3}));
    target.is_flexible = choices.one_in(5);
    target.allows.tf32 = choices.one_in(4) && target.is_gpu;
    const std::int64_t cache = choices.pick({640, 2, 4, 8, 16}) << 10;
    cache_bytes = target.is_gpu ? 0 : cache;
  }

  std::string description() const {
    return fmt::format("{} with {} processors{}{}{}", target.architecture, target.processors,
                       cache_bytes > 0 ? fmt::format(" and {} bytes of cache", cache_bytes) : "",
                       target.is_flexible ? ", for varying sizes" : "", target.allows.tf32 ? ", with TF32" : "");
  }

  sm::schedule::Target target;
  std::int64_t cache_bytes = 0;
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
    Machine machine(recipe_.machine, device);
    machine.target.allows.winograd = oracle_.is_finite();
    Specimens specimens;
    specimens.push_back(std::make_unique<Specimen>(recipe_, device, sm::backend::Guard::upper));
    if (device.is_cpu()) specimens.push_back(std::make_unique<Specimen>(recipe_, device, sm::backend::Guard::lower));
    patterns_ = {};
    Verdict verdict;
    for (const bool fuses : {true, false}) {
      if (verdict && (!only_ || only_->fuses == fuses)) verdict = run_candidates({position, fuses}, machine, specimens);
    }
    return verdict;
  }

  Verdict run_candidates(Way way, const Machine& machine, const Specimens& specimens) {
    const std::string heading = fmt::format("{}, {}", machine.description(), way.fuses ? "fused" : "not fused");
    progress_.way = way;
    progress_.describe(heading);
    const sm::schedule::Target& target = machine.target;
    Recorded& recorded = specimens[0]->recorded();
    sm::fuse::Request request = request_for(recorded.computation(), recorded.arguments(), target.is_gpu);
    request.cache_bytes = machine.cache_bytes;
    request.fuses = way.fuses;
    sm::fuse::LoopedProgram fused = make_looped_program(request);

    std::vector<sm::core::Vector<sm::schedule::Tiling>> tilings;
    std::size_t rounds = 1;
    for (sm::fuse::Kernel& kernel : fused.kernels) {
      // Streaming stores are offered for outputs of megabytes, on which the interpreter would take too long.
      kernel.writes_large_output = kernel.result().buffer < std::ssize(recorded.arguments()) && kernel.result().buffer >= 0;
      tilings.push_back(candidates(kernel, target));
      rounds = std::max(rounds, tilings.back().size());
    }
    // Kernels that can run as one do so in a last round.
    const auto pairs = lower_pairs(fused.kernels, target);
    const bool has_pairs = std::any_of(pairs.begin(), pairs.end(), [](const auto& pair) { return pair.has_value(); });
    const std::size_t end = rounds + (has_pairs ? 1 : 0);
    for (way.candidate = 0; way.candidate < end; ++way.candidate) {
      if (only_ && std::min(only_->candidate, end - 1) != way.candidate) continue;
      progress_.way = way;
      sm::core::Vector<sm::schedule::Lowered> kernels;
      for (std::size_t i = 0; i < tilings.size(); ++i) {
        const bool is_paired = way.candidate == rounds && pairs[i];
        kernels.push_back(is_paired ? *pairs[i] : lower(fused.kernels[i], target, tilings[i][way.candidate % tilings[i].size()]));
      }
      const Shortcut shortcut = note(fmt::format("{}, candidate {}", heading, way.candidate), target, kernels);
      for (const auto& specimen : specimens) {
        if (const Verdict verdict = specimen->run(target, fused, kernels, oracle_, shortcut); !verdict) return verdict;
      }
    }
    return {};
  }

  /// Counts a run, and has its functions share code as those of several sizes would.
  Shortcut note(std::string description, const sm::schedule::Target& target, sm::core::Vector<sm::schedule::Lowered>& kernels) {
    Shortcut shortcut = target.allows.tf32 ? Shortcut::tf32 : Shortcut::none;
    for (sm::schedule::Lowered& kernel : kernels) {
      for (sm::schedule::Launch& launch : kernel.launches) {
        description += fmt::format("\n  {}: {}{}", launch.function.name, launch.summary, kernel.passed >= 0 ? ", in a chain" : "");
        if (launch.mixes_neighbours) shortcut = Shortcut::winograd;
        if (target.is_flexible) patterns_.generalize(launch);
      }
    }
    ++progress_.runs;
    for (std::size_t i = 0; i < std::size(rare_schedules); ++i) {
      progress_.runs_with[i] += description.find(rare_schedules[i]) != std::string::npos ? 1 : 0;
    }
    progress_.describe(description);
    return shortcut;
  }

  const Recipe& recipe_;
  Progress& progress_;
  std::optional<Way> only_;
  Oracle oracle_;
  sm::schedule::Patterns patterns_;
};

}  // namespace generated
