#pragma once

#include <cstdint>
#include <string>

#include "smelt/core/dtype.hpp"

namespace smelt::schedule {

/// What schedules and the emitter know of a machine. It need not be present.
struct Target {
  bool is_gpu = false;
  std::string architecture = {};  // LLVM's name for it: x86-64-v3, sm_80
  int vector_bytes = 16;          // a register on a CPU, the widest access on a GPU
  int vector_registers = 16;
  int processors = 1;  // threads on a CPU, multiprocessors on a GPU

  int lanes(DType type) const { return vector_bytes / static_cast<int>(size_of(type)); }
  bool has_fma() const { return architecture != "x86-64-v2"; }
};

inline constexpr int warp_size = 32;

}  // namespace smelt::schedule
