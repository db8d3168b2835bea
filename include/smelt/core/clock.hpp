#pragma once

#include <ctime>

namespace smelt::core {

/// Seconds on a clock that never jumps.
inline double now() {
  std::timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

}  // namespace smelt::core
