#pragma once

#include <cstdlib>
#include <smelt/smelt.hpp>
#include <vector>

/// The CPU and a CUDA device. Under ctest the device is the simulator, unless SMELT_TEST_DRIVER names another driver.
/// Setting SMELT_TEST_CPU_ONLY leaves it out.
inline std::vector<smelt::Device> test_devices() {
  if (std::getenv("SMELT_TEST_CPU_ONLY") != nullptr) return {smelt::Device::cpu()};
  return {smelt::Device::cpu(), smelt::Device::cuda()};
}
