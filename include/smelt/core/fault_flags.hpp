// The memory in which the kernels of one run note a bad index.
#pragma once

#include <cstdint>

namespace smelt::core {

/// Each operator that checks indices has one byte of a word. Any further operators share the last.
inline constexpr int fault_flag_count = 8;

/// A kernel sets its operator's byte to 1 in both words. All its threads thus store the same value.
struct FaultFlags {
  std::uint64_t latest = 0;  // cleared before each run; a GPU's gated kernels read it
  std::uint64_t sticky = 0;  // outlasts the replays of a captured run, until the host has seen it
};

}  // namespace smelt::core
