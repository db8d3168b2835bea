// The GPUs that Smelt compiles for.
#pragma once

#include <string>

namespace smelt::codegen {

/// sm_90 with the instructions that only GPUs of compute capability 9.0 have.
inline constexpr const char* hopper_architecture = "sm_90a";

/// The PTX ISA version, times ten, that first had `architecture`. Throws for one that Smelt does not support.
int ptx_version(const std::string& architecture);

/// The newest supported architecture whose PTX a GPU of this compute capability can run under a driver.
std::string architecture_for(int major, int minor, int driver_version);

}  // namespace smelt::codegen

#ifndef SMELT_COMPILED
#include "smelt/codegen/gpu_architectures.ipp"
#endif
