// How much a thread takes, and how many there should be.
#pragma once

#include <algorithm>

#include "smelt/schedule/evaluator.hpp"
#include "smelt/schedule/extents.hpp"

namespace smelt::schedule::gpu {

inline constexpr int usual_block = 256;

/// The most that a thread loads before it uses any, and so holds in registers.
inline constexpr std::int64_t most_preloaded_bytes = 480;

/// The lanes that make a 16-byte access of the result or of the largest operand, whichever type is narrower.
inline int widest_lanes(const fuse::Kernel& kernel, const Target& target) {
  constexpr int most_lanes = 8;
  int lanes = target.lanes(kernel.result().dtype);
  if (const fuse::Term* load = source_of(kernel, kernel.stages[0])) {
    lanes = std::max(lanes, target.lanes(load->dtype));
  }
  return std::min(lanes, most_lanes);
}

/// As many of those as divide the last outer axis.
inline int outer_lanes(const fuse::Kernel& kernel, const Target& target) {
  return lanes_dividing(kernel.outer, widest_lanes(kernel, target));
}

}  // namespace smelt::schedule::gpu
