#pragma once

#include <algorithm>

#include "smelt/core/error.hpp"
#include "smelt/core/join.hpp"
#include "smelt/core/text.hpp"
#include "smelt/core/vector.hpp"
#include "smelt/target/architectures.hpp"

namespace smelt::target {

struct CpuArchitecture {
  const char* name;
  Features features;
  int vector_bytes;
  int vector_registers;
  const CpuCosts* costs = &typical_cpu;
};

inline constexpr Features x86_64_v2{Feature::sse4_2};
inline constexpr Features x86_64_v3 = x86_64_v2 | Features{Feature::avx2, Feature::fma, Feature::f16c};

inline constexpr CpuArchitecture cpu_architectures[] = {{"x86-64-v2", x86_64_v2, 16, 16},
                                                        {"x86-64-v3", x86_64_v3, 32, 16},
                                                        {"x86-64-v4", x86_64_v3 | Features{Feature::avx512}, 64, 32},
                                                        {"aarch64", {Feature::neon}, 16, 32}};

struct GpuArchitecture {
  const char* name;
  int capability;
  Features features;
  int ptx_version;
  int shared_kibibytes;  // no more than every GPU that runs this PTX has
  int multiprocessors = 108;
  const GpuCosts* costs = &typical_gpu;
};

inline constexpr Features ampere{Feature::cp_async, Feature::mma_sync, Feature::bf16_conversions, Feature::nan_min_max};
inline constexpr Features hopper = ampere | Features{Feature::dependent_launch, Feature::clusters};

// LLVM 19 knows all of these. Only a GPU of that very capability runs an architecture whose name ends in "a".
inline constexpr GpuArchitecture gpu_architectures[] = {
    {"sm_70", 70, {}, 60, 64},     {"sm_75", 75, {}, 63, 64},
    {"sm_80", 80, ampere, 70, 99}, {"sm_86", 86, ampere, 71, 99},
    {"sm_87", 87, ampere, 74, 99}, {"sm_89", 89, ampere, 78, 99},
    {"sm_90", 90, hopper, 78, 99}, {"sm_90a", 90, hopper | Features{Feature::tma, Feature::wgmma}, 80, 227, 132}};

inline bool is_portable(const GpuArchitecture& gpu) { return !std::string_view(gpu.name).ends_with('a'); }

SMELT_INLINE Target gpu_target(const std::string& architecture) {
  core::Vector<std::string> portable;
  for (const GpuArchitecture& gpu : gpu_architectures) {
    if (is_portable(gpu)) portable.push_back(gpu.name);
    if (architecture != gpu.name) continue;
    return {.architecture = architecture,
            .is_gpu = true,
            .features = gpu.features,
            .processors = gpu.multiprocessors,
            .capability = gpu.capability,
            .ptx_version = gpu.ptx_version,
            .shared_bytes = gpu.shared_kibibytes << 10,
            .gpu_costs = gpu.costs};
  }
  core::fail(
      "'{}' is not a GPU architecture that Smelt compiles for; use one of {} (newer GPUs run the last one's PTX), "
      "or sm_90a for Hopper alone",
      architecture, fmt::join(portable, ", "));
}

/// The features of a CPU's level, with those of the extensions in `names`, which have a `+` between them.
inline Features extended(const CpuArchitecture& cpu, std::string_view names) {
  Features features = cpu.features;
  while (!names.empty()) {
    const std::string_view name = core::take_until(names, "+");
    core::Vector<std::string> offered;
    for (const Extension& extension : extensions) {
      // AVX-VNNI's vectors are too short for AVX-512.
      const bool is_outgrown = extension.extends == Feature::avx2 && cpu.features.contains({Feature::avx512});
      if (!cpu.features.contains({extension.extends}) || is_outgrown) continue;
      offered.push_back(extension.name);
      if (name == extension.name) features = features | Features{extension.feature};
    }
    if (std::ranges::count(offered, name) > 0) continue;
    core::fail("'{}' is not an extension of {}, which has {}", name, cpu.name,
               offered.empty() ? "none" : core::format("{}", fmt::join(offered, " and ")));
  }
  return features;
}

SMELT_INLINE Target named_target(const std::string& name) {
  constexpr int typical_threads = 16;
  if (name.starts_with("sm_")) return gpu_target(name);
  std::string_view rest = name;
  const std::string architecture(core::take_until(rest, "+"));
  std::string known;
  for (const CpuArchitecture& cpu : cpu_architectures) {
    known += core::format("{}, ", cpu.name);
    if (architecture != cpu.name) continue;
    return {.architecture = architecture,
            .features = extended(cpu, rest),
            .vector_bytes = cpu.vector_bytes,
            .vector_registers = cpu.vector_registers,
            .processors = typical_threads,
            .cpu_costs = cpu.costs};
  }
  core::fail("'{}' is not an architecture; use {}or a GPU's, such as sm_80", architecture, known);
}

SMELT_INLINE std::string architecture_for(int major, int minor, int driver_version) {
  constexpr int first_driver_for_specific_code = 12000;
  const int capability = 10 * major + minor;
  const char* best = nullptr;
  for (const GpuArchitecture& gpu : gpu_architectures) {
    const bool runs = is_portable(gpu)
                          ? gpu.capability <= capability
                          : gpu.capability == capability && driver_version >= first_driver_for_specific_code;
    if (runs) best = gpu.name;
  }
  if (best == nullptr) core::fail("the GPU has compute capability {}.{}, but Smelt needs 7.0 or newer", major, minor);
  return best;
}

}  // namespace smelt::target
