#pragma once

#include <cstdlib>

#include "smelt/backend/backend.hpp"
#include "smelt/backend/devices.hpp"
#include "smelt/codegen/gpu_architectures.hpp"
#include "smelt/core/files.hpp"
#include "smelt/core/sort.hpp"
#include "smelt/core/text.hpp"
#include "smelt/runtime/cache_settings.hpp"
#include "smelt/runtime/disk_cache.hpp"
#include "smelt/runtime/disk_space.hpp"
#include "smelt/runtime/targets.hpp"

namespace smelt::runtime {

SMELT_INLINE schedule::Target gpu_target(const std::string& architecture) {
  constexpr int typical_multiprocessors = 108;
  codegen::ptx_version(architecture);
  if (architecture == codegen::hopper_architecture) {
    return {
        .is_gpu = true, .architecture = architecture, .processors = 132, .capability = 90, .shared_bytes = 227 << 10};
  }
  const int capability = core::parse_count(std::string_view(architecture).substr(3)).value();
  // No more shared memory than every GPU that runs this PTX has.
  return {.is_gpu = true,
          .architecture = architecture,
          .processors = typical_multiprocessors,
          .capability = capability,
          .shared_bytes = capability >= 80 ? 99 << 10 : 64 << 10};
}

struct CpuArchitecture {
  const char* name;
  int vector_bytes;
  int vector_registers;
};

inline constexpr CpuArchitecture cpu_architectures[] = {
    {"x86-64-v2", 16, 16}, {"x86-64-v3", 32, 16}, {"x86-64-v4", 64, 32}, {"aarch64", 16, 32}};

SMELT_INLINE schedule::Target named_target(const std::string& architecture) {
  constexpr int typical_threads = 16;
  if (architecture.starts_with("sm_")) return gpu_target(architecture);
  std::string known;
  for (const auto [name, vector_bytes, vector_registers] : cpu_architectures) {
    known += core::format("{}, ", name);
    if (architecture != name) continue;
    return {.architecture = architecture,
            .vector_bytes = vector_bytes,
            .vector_registers = vector_registers,
            .processors = typical_threads};
  }
  core::fail("'{}' is not an architecture; use {}or a GPU's, such as sm_80", architecture, known);
}

SMELT_INLINE schedule::Target target_of(Device device) {
  const auto& [model, processors, architecture, major, minor, shared_bytes, driver_version] =
      backend::backend_of(device).description();
  if (device.is_cpu() && architecture.empty()) {
    core::fail("running kernels on the CPU needs AArch64, or x86-64 with SSE4.2, and this is {}", model);
  }
  schedule::Target target =
      named_target(device.is_cpu() ? architecture : codegen::architecture_for(major, minor, driver_version));
  target.processors = processors;
  target.shared_bytes = shared_bytes;
  target.model = model;
  return target;
}

SMELT_INLINE core::Vector<schedule::Target> targets_to_warm() {
  core::Vector<schedule::Target> targets;
  const std::string names = core::environment("SMELT_CACHE_WARM").value_or("");
  for (std::string_view rest = names; !rest.empty();) {
    try {
      targets.push_back(named_target(std::string(core::take_until(rest, ","))));
    } catch (const Error& error) {
      core::fail("SMELT_CACHE_WARM: {}", error.what());
    }
    if (!targets.back().is_gpu) targets.back().processors = target_of(Device::cpu()).processors;
  }
  return targets;
}

SMELT_INLINE std::string describe_target(const schedule::Target& target) {
  return core::format("{} {} {} {}", target.architecture, target.processors, target.shared_bytes, target.model);
}

inline core::Vector<schedule::Target> read_manifest(const std::string& root) {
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
  core::Vector<schedule::Target> targets;
  while (!lines.empty()) {
    std::string_view line = core::take_until(lines, "\n");
    const std::string architecture(core::take_until(line, " "));
    const int processors = core::parse_count(core::take_until(line, " ")).value_or(0);
    const int shared_bytes = core::parse_count(core::take_until(line, " ")).value_or(-1);
    if (processors < 1 || processors > most_processors || shared_bytes < 0) {
      core::fail("the manifest of the export {} is damaged", root);
    }
    schedule::Target& target = targets.emplace_back(named_target(architecture));
    target.processors = processors;
    target.shared_bytes = shared_bytes;
    target.model = line;
  }
  return targets;
}

SMELT_INLINE core::Vector<schedule::Target> exported_targets(const std::string& root, Device device) {
  const schedule::Target own = target_of(device);
  const auto level = [](const schedule::Target& target) {
    return target.is_gpu ? 2 * target.capability + (target.has_hopper_instructions() ? 1 : 0) : target.vector_bytes;
  };
  core::Vector<schedule::Target> usable;
  std::string all;
  for (const schedule::Target& target : read_manifest(root)) {
    all += core::format("{}{}", all.empty() ? "" : ", ", target.architecture);
    if (target.shared_bytes > own.shared_bytes)
      all += core::format(" with {} bytes of shared memory", target.shared_bytes);
    const bool is_akin = target.is_gpu == own.is_gpu && target.is_arm() == own.is_arm() &&
                         (own.has_hopper_instructions() || !target.has_hopper_instructions());
    if (is_akin && level(target) <= level(own) && target.shared_bytes <= own.shared_bytes) {
      usable.push_back(target);
    }
  }
  if (usable.empty()) {
    core::fail("the export {} has no code that runs on {}, which is {}: it is for {}", root, device, own.architecture,
               all);
  }
  // The newest architecture; then this very model; then one that was present, and so may be tuned; then the nearest
  // size.
  core::sort_by(usable, [&](const schedule::Target& target) {
    const int kinship = target.model == own.model ? 2 : target.model.empty() ? 0 : 1;
    return std::abs(target.processors - own.processors) - (std::int64_t{3 * level(target) + kinship} << 32);
  });
  return usable;
}

SMELT_INLINE schedule::Target likeliest_target(Device device) {
  const std::string root = cache_folder();
  return is_export(root) ? exported_targets(root, device)[0] : target_of(device);
}

}  // namespace smelt::runtime
