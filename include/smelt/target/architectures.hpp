// The CPUs and GPUs that Smelt compiles for.
#pragma once

#include <string>

#include "smelt/core/config.hpp"
#include "smelt/target/target.hpp"

namespace smelt::target {

/// A typical CPU or GPU of an architecture, with any extensions in its name. Throws for one that Smelt does not compile
/// for.
Target named_target(const std::string& name);

/// The same, where it must be a GPU's.
Target gpu_target(const std::string& architecture);

/// The newest architecture whose PTX a GPU of this compute capability can run under a driver.
std::string architecture_for(int major, int minor, int driver_version);

}  // namespace smelt::target

#ifndef SMELT_COMPILED
#include "smelt/target/architectures.ipp"
#endif
