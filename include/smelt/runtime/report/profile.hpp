#pragma once

#include <string>
#include <vector>

#include "smelt/core/device.hpp"
#include "smelt/core/format.hpp"

namespace smelt {

struct ProfileOptions {
  /// How often each kernel is timed; the median counts. With 0, a GPU takes 3 runs, and a CPU more for up to a second.
  int runs = 0;
};

/// What a device can do at best. A rate that is not known is 0.
struct PeakRates {
  double flops_per_s = 0;              ///< In f32.
  double f64_flops_per_s = 0;          ///< In f64.
  double tensor_core_flops_per_s = 0;  ///< In f16 and bf16; tf32 has half.
  double bytes_per_s = 0;              ///< Read from memory and written to it.
  std::string method;                  ///< How these were measured or derived, for people.
};

/// One kernel, or several equal ones. The amounts are their sums over one run.
struct KernelProfile {
  std::string name;                  ///< Such as "contraction: conv2d + relu -> f32 [8, 64, 56, 56]".
  std::string family;                ///< As in `KernelInfo`, or "host" for a call of the host, such as MPI's.
  std::vector<std::string> labels;   ///< The labels, modules and ONNX nodes that the work comes from.
  std::vector<std::string> symbols;  ///< The names of its launches in perf and Nsight.
  std::string schedule;              ///< For people to read; its form may change.
  std::int64_t calls = 0;            ///< The equal kernels, each as often as the loops around it repeat it.
  double ms = 0;
  double flops = 0;
  double bytes = 0;
  double compute_share = 0;  ///< Of the peak for its type and unit; 1 is all of it.
  double memory_share = 0;   ///< Of the peak bandwidth. It may pass 1 where the data stays in a cache.
};

/// A kernel at its place in a run, with all its steps if it is in a loop.
struct ProfileEvent {
  int kernel = 0;  ///< Its position in `Profile::kernels`.
  std::vector<std::string> labels;
  std::int64_t calls = 0;
  double ms = 0;
};

/// Where the time of a run goes.
struct Profile {
  Device device = Device::cpu();
  std::string device_model;
  PeakRates peak;
  double run_ms = 0;                   ///< A whole run, timed apart from its kernels.
  std::vector<KernelProfile> kernels;  ///< Slowest first.
  std::vector<ProfileEvent> timeline;  ///< In the order of the run.
};

/// A table.
std::string to_string(const Profile& profile);
/// A JSON list of its kernels.
std::string to_json(const Profile& profile);
/// Its timeline, in the JSON that Perfetto and chrome://tracing open.
std::string to_chrome_trace(const Profile& profile);

}  // namespace smelt

template <>
struct fmt::formatter<smelt::Profile> : smelt::core::ToStringFormatter {};

#ifndef SMELT_COMPILED
#include "smelt/runtime/report/profile.ipp"
#endif
