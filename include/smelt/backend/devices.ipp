#pragma once

#include "smelt/backend/cpu/backend.hpp"
#include "smelt/backend/cuda/backend.hpp"
#include "smelt/backend/devices.hpp"

namespace smelt {

SMELT_INLINE backend::Backend& backend::backend_of(Device device) {
  return device.is_cpu() ? cpu::host_backend() : cuda::device_backend(device.index());
}

SMELT_INLINE core::Memory& core::memory_of(Device device) { return backend::backend_of(device); }

SMELT_INLINE void synchronize(Device device) {
  if (device.is_cpu()) return;
  backend::backend_of(device).synchronize_and_report();
  backend::backend_of(device).pool().trim();
}

SMELT_INLINE Device Device::best() {
  if (core::environment("SMELT_DEVICE")) return by_default();
  try {
    backend::backend_of(cuda());
    return cuda();
  } catch (const Error& error) {
    core::log(core::LogLevel::info, "using the CPU: {}", error.what());
    return cpu();
  }
}

}  // namespace smelt
