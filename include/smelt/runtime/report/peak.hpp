// The peak rates of a device: measured for a CPU, and derived from what its driver reports for a GPU.
#pragma once

#include "smelt/backend/cpu/peak.hpp"
#include "smelt/backend/cuda/driver.hpp"
#include "smelt/backend/devices.hpp"
#include "smelt/runtime/report/profile.hpp"
#include "smelt/target/architectures.hpp"

namespace smelt::runtime {

/// As the driver reports them. What it does not report is 0.
struct GpuClocks {
  int kilohertz = 0;
  int memory_kilohertz = 0;
  int memory_bits = 0;  // the width of its bus
};

inline GpuClocks clocks_of(Device device) {
  const backend::cuda::Driver& api = backend::cuda::driver();
  int handle = 0;
  api.check(api.cuDeviceGet(&handle, device.index()), "examining a device");
  const auto attribute = [&](int which) {
    int value = 0;
    return api.cuDeviceGetAttribute(&value, which, handle) == 0 ? value : 0;
  };
  // CU_DEVICE_ATTRIBUTE_CLOCK_RATE, _MEMORY_CLOCK_RATE and _GLOBAL_MEMORY_BUS_WIDTH.
  return {attribute(13), attribute(36), attribute(37)};
}

inline PeakRates derive_gpu_peak(const backend::Description& gpu, const GpuClocks& clocks) {
  // The memory transfers on both edges of its clock.
  const double bytes_per_s = 2e3 * clocks.memory_kilohertz * clocks.memory_bits / 8;
  const double cycles = 1e3 * clocks.kilohertz * gpu.processors;
  if (cycles <= 0 || bytes_per_s <= 0) return {.method = "the driver does not report the device's clocks"};
  const target::Throughput each = target::throughput_of(10 * gpu.major + gpu.minor);
  return {cycles * each.f32, cycles * each.f64, cycles * each.tensor_cores, bytes_per_s,
          core::format("derived from {} multiprocessors at {} MHz, and the memory's clock and width", gpu.processors,
                       clocks.kilohertz / 1000)};
}

inline PeakRates measure_cpu_peak() {
  const double flops_per_s = backend::cpu::measure_flops_per_s();
  const int threads = backend::cpu::host_backend().description().processors;
  return {flops_per_s, flops_per_s / 2, 0, backend::cpu::measure_bytes_per_s(),
          core::format("measured on {} thread{}, with multiply-adds in registers and a copy of {} MiB", threads,
                       threads == 1 ? "" : "s", backend::cpu::peak_copy_bytes >> 20)};
}

inline PeakRates peak_of(Device device) {
  if (device.is_cuda()) return derive_gpu_peak(backend::backend_of(device).description(), clocks_of(device));
  static const auto* const measured = new PeakRates(measure_cpu_peak());
  return *measured;
}

}  // namespace smelt::runtime
