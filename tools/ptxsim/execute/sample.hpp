// Which of a launch's blocks run, when only a sample does.
#pragma once

#include <cmath>
#include <numbers>

#include "types.hpp"

namespace ptxsim {

/// Cuts `count` indices into `sample` equal ranges and takes one of each. A sample of 0 takes all.
inline bool is_sampled(U64 index, U64 count, U64 sample) {
  if (sample == 0 || sample >= count) return true;
  const auto start_of = [&](U64 range) { return (range * count + sample - 1) / sample; };
  const U64 range = index * sample / count;
  // The place within a range moves by the golden ratio, since a fixed stride could keep to one edge of the grid.
  const double place = std::fmod(0.5 + static_cast<double>(range) * std::numbers::phi, 1.0);
  const auto length = static_cast<double>(start_of(range + 1) - start_of(range));
  return index == start_of(range) + static_cast<U64>(place * length);
}

}  // namespace ptxsim
