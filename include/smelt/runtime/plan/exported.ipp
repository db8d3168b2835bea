#pragma once

#include "smelt/runtime/cache/kernel_cache.hpp"
#include "smelt/runtime/cache/pattern_store.hpp"
#include "smelt/runtime/plan/exported.hpp"
#include "smelt/runtime/tune/tuner.hpp"

namespace smelt::runtime {

/// Finds kernels in an export under one of its targets.
class ExportSearch {
 public:
  explicit ExportSearch(const target::Target& target) : exact_(target), flexible_(target) {
    flexible_.is_dynamic = true;
  }

  /// Those before the first that it lacks.
  core::Vector<schedule::Lowered> find_all(const core::Vector<fuse::Kernel>& kernels) {
    core::Vector<schedule::Lowered> found;
    // Where sizes varied, the kernels of a pair ran apart. Its second one has no launches.
    bool is_in_pair = false;
    for (std::optional<schedule::Lowered>& pair :
         schedule::lower_pairs(kernels, core::Vector<target::Target>(kernels.size(), exact_))) {
      if (pair && !pair->launches.empty()) is_in_pair = has_code_for(*pair, exact_);
      std::optional<schedule::Lowered> lowered = pair && is_in_pair ? std::move(pair) : find(kernels[found.size()]);
      if (!lowered) break;
      found.push_back(std::move(*lowered));
    }
    return found;
  }

 private:
  /// The tuned config comes first. The others serve where the export was made under another SMELT_TUNE, or before the
  /// winner was found for a similar size.
  std::optional<schedule::Lowered> find(const fuse::Kernel& kernel) {
    for (const bool is_tuned : {true, false}) {
      for (const target::Target* target : {&exact_, &flexible_}) {
        for (const schedule::Config& config : is_tuned
                                                  ? core::Vector<schedule::Config>(1, known_config(kernel, *target))
                                                  : schedule::candidates(kernel, *target)) {
          schedule::Lowered lowered = schedule::lower(kernel, *target, config);
          if (has_code_for(lowered, *target)) return lowered;
        }
      }
    }
    return std::nullopt;
  }

  /// It gives a flexible target's launches the arguments that their code takes.
  bool has_code_for(schedule::Lowered& lowered, const target::Target& target) {
    for (schedule::Launch& launch : lowered.launches) {
      if (!(target.is_dynamic && generalize(launch)) && !is_stored(launch.function, target)) return false;
    }
    return true;
  }

  bool generalize(schedule::Launch& launch) {
    if (!patterns_) patterns_ = stored_patterns();
    const std::uint64_t form = schedule::form_of(launch.function);
    for (const schedule::Generalization& pattern : *patterns_) {
      if (pattern.form != form) continue;
      std::optional<schedule::Launch> general = schedule::generalized(launch, pattern.arguments);
      if (!general || !is_stored(general->function, flexible_)) continue;
      launch = std::move(*general);
      return true;
    }
    return false;
  }

  target::Target exact_;
  target::Target flexible_;
  std::optional<core::Vector<schedule::Generalization>> patterns_;
};

SMELT_INLINE core::Vector<schedule::Lowered> find_exported(const std::string& root,
                                                           const core::Vector<fuse::Kernel>& kernels, Device device,
                                                           target::Target& target) {
  std::size_t most_found = 0;
  for (target::Target& exported : exported_targets(root, device)) {
    exported.allows = target.allows;
    core::Vector<schedule::Lowered> found = ExportSearch(exported).find_all(kernels);
    if (found.size() == kernels.size()) {
      target = exported;
      return found;
    }
    if (found.size() > most_found) most_found = found.size();
  }
  const fuse::Kernel& missing = kernels[most_found];
  std::string operators;
  for (const std::string_view name : missing.operators)
    operators += core::format("{}{}", operators.empty() ? "" : ", ", name);
  core::fail(
      "the export {} has no code for {} with the result {} on {}, and nothing is compiled while running from an "
      "export: warm a cache for these shapes and layouts with this release of Smelt, and export it again",
      root, operators.empty() ? "a copy" : operators, missing.shape, device);
}

}  // namespace smelt::runtime
