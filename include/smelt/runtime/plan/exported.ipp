#pragma once

#include "smelt/runtime/cache/kernel_cache.hpp"
#include "smelt/runtime/cache/pattern_store.hpp"
#include "smelt/runtime/plan/exported.hpp"
#include "smelt/runtime/tune/tuner.hpp"

namespace smelt::runtime {

/// Finds kernels in an export under one of its targets.
class ExportSearch {
 public:
  explicit ExportSearch(const target::Target& target) : static_(target), dynamic_(target) {
    dynamic_.is_dynamic = true;
  }

  std::size_t fill(core::Vector<fuse::Kernel>& kernels, core::Vector<std::optional<schedule::Lowered>>& lowered) {
    // Under dynamic shapes, the kernels of a GPU's chain ran apart. Only its first one has launches.
    bool is_in_chain = false;
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      if (lowered[i] && !lowered[i]->launches.empty()) is_in_chain = has_code_for(*lowered[i], static_);
      if (!lowered[i] || !is_in_chain) lowered[i] = find(kernels[i]);
      if (!lowered[i]) return i;
      schedule::hand_statistics_on(kernels, i, *lowered[i]);
    }
    return kernels.size();
  }

 private:
  /// The tuned config comes first. The others serve where the export was made under another SMELT_TUNE, or before the
  /// winner was found for a similar size.
  std::optional<schedule::Lowered> find(const fuse::Kernel& kernel) {
    for (const bool is_tuned : {true, false}) {
      for (const target::Target* target : {&static_, &dynamic_}) {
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

  /// With dynamic shapes, it gives the launches the arguments that their code takes.
  bool has_code_for(schedule::Lowered& lowered, const target::Target& target) {
    for (schedule::Launch& launch : lowered.launches) {
      if (!(target.is_dynamic && generalize(launch)) && !is_stored(launch.function, target)) return false;
      // Another expression may have left the code of an epilogue that takes statistics.
      if (launch.reader_of_runs && !find(*launch.reader_of_runs)) return false;
    }
    return true;
  }

  bool generalize(schedule::Launch& launch) {
    if (!patterns_) patterns_ = stored_patterns();
    const std::uint64_t form = schedule::form_of(launch.function);
    for (const schedule::Generalization& pattern : *patterns_) {
      if (pattern.form != form) continue;
      std::optional<schedule::Launch> general = schedule::generalized(launch, pattern.arguments);
      if (!general || !is_stored(general->function, dynamic_)) continue;
      launch = std::move(*general);
      return true;
    }
    return false;
  }

  target::Target static_;
  target::Target dynamic_;
  std::optional<core::Vector<schedule::Generalization>> patterns_;
};

SMELT_INLINE std::size_t find_exported(core::Vector<fuse::Kernel>& kernels, const target::Target& target,
                                       core::Vector<std::optional<schedule::Lowered>>& lowered) {
  return ExportSearch(target).fill(kernels, lowered);
}

}  // namespace smelt::runtime
