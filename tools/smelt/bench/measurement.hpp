#pragma once

#include "bench/cases.hpp"

namespace smelt::command {

struct Measurement {
  double seconds = 0;
  double copy_seconds = 0;
  double bytes = 0;
  std::int64_t kernels = 0;
  std::int64_t checked = 0;
};

/// Checks a case, and times it beside a copy of as many bytes. A `repeat` of 0 leaves the number of runs to the clock.
Measurement measure(const Case& one, Device device, int repeat);

}  // namespace smelt::command
