#pragma once

#include <smelt/smelt.hpp>
#include <vector>

/// The CPU and a CUDA device. Under ctest the device is the simulator, unless SMELT_TEST_DRIVER names another driver.
inline std::vector<smelt::Device> test_devices() { return {smelt::Device::cpu(), smelt::Device::cuda()}; }
