#pragma once

#include <cstdlib>

#include "smelt/backend/backend.hpp"
#include "smelt/backend/cpu/host.hpp"
#include "smelt/backend/devices.hpp"
#include "smelt/core/files.hpp"
#include "smelt/core/join.hpp"
#include "smelt/core/sort.hpp"
#include "smelt/core/text.hpp"
#include "smelt/runtime/cache/disk_cache.hpp"
#include "smelt/runtime/cache/disk_space.hpp"
#include "smelt/runtime/cache/settings.hpp"
#include "smelt/runtime/targets.hpp"
#include "smelt/target/architectures.hpp"

namespace smelt::runtime {

/// The architecture that SMELT_GPU names, which a GPU of the architecture `own` must run.
inline target::Target named_gpu(const std::string& name, const target::Target& own) {
  target::Target named;
  try {
    named = target::gpu_target(name);
  } catch (const Error& error) {
    core::fail("SMELT_GPU: {}", error.what());
  }
  if (named.capability > own.capability || !own.features.contains(named.features)) {
    core::fail("SMELT_GPU is '{}', but this GPU is {}, and cannot run code for that", name, own.architecture);
  }
  return named;
}

SMELT_INLINE target::Target target_of(Device device) {
  const auto& [model, processors, architecture, major, minor, shared_bytes, driver_version] =
      backend::backend_of(device).description();
  if (device.is_cpu() && architecture.empty()) {
    core::fail("running kernels on the CPU needs AArch64, or x86-64 with SSE4.2, and this is {}", model);
  }
  target::Target target =
      target::named_target(device.is_cpu() ? architecture : target::architecture_for(major, minor, driver_version));
  static const std::optional<std::string> named = core::environment("SMELT_GPU");
  target.takes_unproven = false;
  if (device.is_cuda() && named) target = named_gpu(*named, target);
  target.processors = processors;
  target.shared_bytes = shared_bytes;
  target.model = model;
  return target;
}

SMELT_INLINE core::Vector<target::Target> targets_to_warm() {
  core::Vector<target::Target> targets;
  const std::string names = core::environment("SMELT_CACHE_WARM").value_or("");
  for (std::string_view rest = names; !rest.empty();) {
    try {
      targets.push_back(target::named_target(std::string(core::take_until(rest, ","))));
    } catch (const Error& error) {
      core::fail("SMELT_CACHE_WARM: {}", error.what());
    }
    if (!targets.back().is_gpu) targets.back().processors = target_of(Device::cpu()).processors;
  }
  return targets;
}

SMELT_INLINE std::string describe_target(const target::Target& target) {
  return core::format("{} {} {} {}", target.name(), target.processors, target.shared_bytes, target.model);
}

inline core::Vector<target::Target> read_manifest(const std::string& root) {
  const auto manifest = core::read_trusted_file(manifest_of(root));
  if (!manifest || !core::is_trusted(root) || !core::is_trusted(core::format("{}/{}", root, kernel_shelf))) {
    core::fail(
        "the export {} holds code, so all of it must be readable, belong to this user or to root, and be "
        "writable by no one else",
        root);
  }
  std::string_view lines = *manifest;
  const std::string_view heading = core::take_until(lines, "\n");
  if (!manifest->starts_with(export_format)) {
    core::fail("the export {} is damaged, or needs a newer Smelt: its manifest begins '{}'", root, heading);
  }
  core::Vector<target::Target> targets;
  while (!lines.empty()) {
    std::string_view line = core::take_until(lines, "\n");
    const std::string architecture(core::take_until(line, " "));
    const int processors = core::parse_count(core::take_until(line, " ")).value_or(0);
    const int shared_bytes = core::parse_count(core::take_until(line, " ")).value_or(-1);
    if (processors < 1 || processors > most_processors || shared_bytes < 0) {
      core::fail("the manifest of the export {} is damaged", root);
    }
    target::Target& target = targets.emplace_back(target::named_target(architecture));
    target.processors = processors;
    target.shared_bytes = shared_bytes;
    target.model = line;
    // A GPU that was present may have been run either way.
    if (target.model.empty() || !target.has(target::Feature::wgmma)) continue;
    target::Target tuned = target;
    target.takes_unproven = false;
    targets.push_back(std::move(tuned));
  }
  return targets;
}

/// An exported CPU's level, with those of its extensions that this one has. Code that uses no others still runs.
inline target::Features features_shared_with(const target::Target& exported, const target::Target& own) {
  target::Features shared = target::named_target(exported.architecture).features;
  for (const target::Extension& extension : target::extensions) {
    const bool is_here = own.architecture == exported.architecture
                             ? own.has(extension.feature)
                             : backend::cpu::host_runs(core::format("{}+{}", exported.architecture, extension.name));
    if (exported.has(extension.feature) && is_here) shared = shared | target::Features{extension.feature};
  }
  return shared;
}

SMELT_INLINE core::Vector<target::Target> exported_targets(const std::string& root, Device device) {
  const target::Target own = target_of(device);
  const auto level = [](const target::Target& target) {
    return target.is_gpu ? 2 * target.capability + (target.has(target::Feature::wgmma) ? 1 : 0) : target.vector_bytes;
  };
  core::Vector<target::Target> usable;
  core::Vector<std::string> all;
  for (target::Target& target : read_manifest(root)) {
    if (!target.is_gpu) target.features = features_shared_with(target, own);
    std::string name = target.architecture;
    if (target.shared_bytes > own.shared_bytes)
      name += core::format(" with {} bytes of shared memory", target.shared_bytes);
    if (all.empty() || all.back() != name) all.push_back(std::move(name));
    const bool is_akin = target.is_gpu == own.is_gpu && own.features.contains(target.features);
    if (is_akin && level(target) <= level(own) && target.shared_bytes <= own.shared_bytes) {
      usable.push_back(target);
    }
  }
  if (usable.empty()) {
    core::fail("the export {} has no code that runs on {}, which is {}: it is for {}", root, device, own.architecture,
               fmt::join(all, ", "));
  }
  // The newest architecture; then the most extensions; then this very model; then one that was present, and so may be
  // tuned; then the nearest size.
  core::sort_by(usable, [&](const target::Target& target) {
    const int kinship = target.model == own.model ? 2 : target.model.empty() ? 0 : 1;
    const int distance =
        2 * std::abs(target.processors - own.processors) + (target.takes_unproven != own.takes_unproven ? 1 : 0);
    const auto extensions = std::ranges::count(target.name(), '+');
    return distance - (std::int64_t{3 * (3 * level(target) + extensions) + kinship} << 32);
  });
  return usable;
}

SMELT_INLINE target::Target likeliest_target(Device device) {
  const std::string root = cache_folder();
  return is_export(root) ? exported_targets(root, device)[0] : target_of(device);
}

}  // namespace smelt::runtime
