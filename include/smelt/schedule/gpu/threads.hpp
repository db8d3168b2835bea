// How much a thread takes, and how many there should be.
#pragma once

#include <algorithm>

#include "smelt/schedule/evaluator.hpp"

namespace smelt::schedule::gpu {

inline constexpr int usual_block = 256;
/// About as many threads as a large GPU needs to hide the latency of its memory.
inline constexpr std::int64_t enough_threads = 1 << 16;
/// The most that a thread loads before it uses any, and so holds in registers.
inline constexpr std::int64_t most_preloaded_bytes = 480;

/// The lanes that make a 16-byte access of the result or of the largest operand, whichever type is narrower.
inline int widest_lanes(const fuse::Kernel& kernel, const Target& target) {
  constexpr int most_lanes = 8;
  int lanes = target.lanes(kernel.result().dtype);
  if (const fuse::Term* load = kernel.largest_load(kernel.needed_by(kernel.stages[0]))) {
    lanes = std::max(lanes, target.lanes(load->dtype));
  }
  return std::min(lanes, most_lanes);
}

/// The most lanes, up to `lanes`, with which no vector straddles the end of the last axis.
inline int lanes_dividing(const Variables& axes, int lanes) {
  while (lanes > 1 && (axes.empty() || axes.back().extent % lanes != 0)) lanes /= 2;
  return lanes;
}

}  // namespace smelt::schedule::gpu
