#pragma once

#include <array>

#include "smelt/backend/cpu/backend.hpp"
#include "smelt/backend/cuda/backend.hpp"
#include "smelt/backend/devices.hpp"

namespace smelt {

SMELT_INLINE backend::Backend& backend::backend_of(Device device) {
  return device.is_cpu() ? cpu::host_backend() : cuda::device_backend(device.index());
}

SMELT_INLINE void backend::order_on(Stream stream, const core::Array& array) {
  const StreamScope scope(array.device, stream);
  backend_of(array.device).submit(std::array{use_of(array, !array.is_read_only)}, [](Stream) {});
}

SMELT_INLINE void backend::follow_current(Stream stream, Device device) {
  if (stream == StreamScope::current(device)) return;
  core::Block baton;
  for (const Stream each : {StreamScope::current(device), stream}) {
    const StreamScope scope(device, each);
    backend_of(device).refuse_capture("hand a tensor to another stream");
    backend_of(device).submit(std::array{Use{&baton, true}}, [](Stream) {});
  }
}

SMELT_INLINE core::Memory& core::memory_of(Device device) { return backend::backend_of(device); }

SMELT_INLINE void synchronize(Device device) {
  if (device.is_cpu()) return;
  backend::backend_of(device).synchronize_and_report();
  backend::backend_of(device).trim();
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
