#pragma once

#include <cstdint>
#include <string>

#include "smelt/core/dtype.hpp"
#include "smelt/core/precision.hpp"

namespace smelt::schedule {

/// What schedules and the emitter know of a machine. It need not be present.
struct Target {
  bool is_gpu = false;
  std::string architecture = {};  // x86-64-v3, aarch64, sm_80
  int vector_bytes = 16;          // a register on a CPU, the widest access on a GPU
  int vector_registers = 16;
  int processors = 1;             // threads on a CPU, multiprocessors on a GPU
  int capability = 0;             // a GPU's: 80 for sm_80
  std::int64_t shared_bytes = 0;  // the most that a GPU gives one block
  core::Shortcuts allows = {};
  std::string model = {};  // of the device on which tuning results were found, if there was one
  /// Whether a function should have the same form for other sizes, so that patterns.hpp can make one serve them all.
  bool is_flexible = false;

  int lanes(DType type) const { return vector_bytes / static_cast<int>(size_of(type)); }
  bool is_arm() const { return architecture == "aarch64"; }
  bool has_fma() const { return architecture != "x86-64-v2"; }
  /// Without them, a vector that is partly masked is loaded or stored a lane at a time.
  bool has_masked_accesses() const { return !is_gpu && vector_bytes > 16; }
  /// Asynchronous copies, the tensor cores that Smelt uses, bf16 conversions and a maximum that keeps NaN.
  bool has_ampere_instructions() const { return capability >= 80; }
  /// Warpgroup products and tensor copies. No later GPU runs such code.
  bool has_hopper_instructions() const { return architecture == "sm_90a"; }
  /// Whether a kernel can start while the one before it still runs.
  bool has_dependent_launch() const { return capability >= 90; }
  /// Whether up to `largest_cluster` blocks can run together and reach each other's shared memory.
  bool has_clusters() const { return capability >= 90; }
};

inline constexpr int warp_size = 32;
inline constexpr int warpgroup_size = 4 * warp_size;
inline constexpr int largest_cluster = 8;

}  // namespace smelt::schedule
