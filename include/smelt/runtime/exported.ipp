#pragma once

#include "smelt/runtime/exported.hpp"
#include "smelt/runtime/kernel_cache.hpp"
#include "smelt/runtime/tuner.hpp"

namespace smelt::runtime {

inline std::optional<schedule::Lowered> if_stored(schedule::Lowered lowered, const schedule::Target& target) {
  for (const schedule::Launch& launch : lowered.launches) {
    if (!is_stored(launch.function, target)) return std::nullopt;
  }
  return lowered;
}

/// The tuned tiling comes first. The others serve where the export was made under another SMELT_TUNE, or before the
/// winner was found for a similar size.
inline std::optional<schedule::Lowered> find_stored(const fuse::Kernel& kernel, const schedule::Target& target) {
  core::Vector<schedule::Tiling> tilings = schedule::candidates(kernel, target);
  if (tilings.size() > 1) tilings.insert(tilings.begin(), known_tiling(kernel, target));
  for (const schedule::Tiling& tiling : tilings) {
    if (auto lowered = if_stored(schedule::lower(kernel, target, tiling), target)) return lowered;
  }
  return std::nullopt;
}

SMELT_INLINE core::Vector<schedule::Lowered> find_exported(const std::string& root,
                                                           const core::Vector<fuse::Kernel>& kernels, Device device,
                                                           schedule::Target& target) {
  std::size_t most_found = 0;
  for (schedule::Target& exported : exported_targets(root, device)) {
    exported.allows = target.allows;
    core::Vector<schedule::Lowered> found;
    for (std::optional<schedule::Lowered>& pair : schedule::lower_pairs(kernels, exported)) {
      std::optional<schedule::Lowered> lowered =
          pair ? if_stored(std::move(*pair), exported) : find_stored(kernels[found.size()], exported);
      if (!lowered) break;
      found.push_back(std::move(*lowered));
    }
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
