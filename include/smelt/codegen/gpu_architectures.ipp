#pragma once

#include "smelt/codegen/gpu_architectures.hpp"
#include "smelt/core/error.hpp"

namespace smelt::codegen {

struct GpuArchitecture {
  int capability;
  int ptx_version;
};

// LLVM 19 knows all of these. A newer GPU runs the last one's PTX.
inline constexpr GpuArchitecture gpu_architectures[] = {{70, 60}, {75, 63}, {80, 70}, {86, 71},
                                                        {87, 74}, {89, 78}, {90, 78}};

inline constexpr int hopper_ptx_version = 80;
inline constexpr int hopper_driver_version = 12000;

SMELT_INLINE int ptx_version(const std::string& architecture) {
  if (architecture == hopper_architecture) return hopper_ptx_version;
  std::string supported;
  for (const auto [capability, version] : gpu_architectures) {
    if (architecture == core::format("sm_{}", capability)) return version;
    supported += core::format("{}sm_{}", supported.empty() ? "" : ", ", capability);
  }
  core::fail(
      "'{}' is not a GPU architecture that Smelt compiles for; use one of {} (newer GPUs run the last one's PTX), "
      "or {} for Hopper alone",
      architecture, supported, hopper_architecture);
}

SMELT_INLINE std::string architecture_for(int major, int minor, int driver_version) {
  if (major == 9 && minor == 0 && driver_version >= hopper_driver_version) return hopper_architecture;
  int best = 0;
  for (const GpuArchitecture& known : gpu_architectures) {
    if (known.capability <= 10 * major + minor) best = known.capability;
  }
  if (best == 0) core::fail("the GPU has compute capability {}.{}, but Smelt needs 7.0 or newer", major, minor);
  return core::format("sm_{}", best);
}

}  // namespace smelt::codegen
