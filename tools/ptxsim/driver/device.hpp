// What the simulator poses as, and what such a device and driver refuse.
#pragma once

#include "driver_api.hpp"
#include "execute/launch.hpp"
#include "syntax/tree.hpp"

namespace ptxsim {

inline constexpr int most_devices = 16;

struct Architecture {
  int number;  ///< 80 for sm_80
  int multiprocessors;
  int threads_per_multiprocessor;
  int shared_bytes_per_multiprocessor;
  int shared_bytes_with_opt_in;
};

struct Settings {
  Architecture architecture;
  bool is_checked;
  U32 sample;
  int device_count;
  int driver_version;
  bool has_sticky_faults;

  /// Reads the PTXSIM_ variables.
  static Settings from_environment();
};

int attribute_of(const Architecture& architecture, CUdevice_attribute attribute);
int attribute_of(const Kernel& kernel, CUfunction_attribute attribute);

/// Throws unless the driver knows the module's `.version` and the device can run its `.target`.
void check_module(const syntax::Tree& module, const Settings& settings);

/// Throws if the grid, the block or the shared memory is beyond what the device or the kernel allows.
void check_launch(const Launch& launch);

}  // namespace ptxsim
