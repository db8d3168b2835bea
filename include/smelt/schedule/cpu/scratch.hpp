// Lays rows out in a task's scratch memory, and reads them across.
#pragma once

#include "smelt/schedule/language.hpp"

namespace smelt::schedule::cpu {

/// A pitch of at least so many elements, at which rows do not crowd into a few sets of the cache.
inline std::int64_t uncrowded(std::int64_t elements, int lanes, const target::CpuCosts& costs) {
  return elements % costs.crowded_pitch == 0 ? elements + lanes : elements;
}

/// The columns of a square in memory. Its halves are zipped together, once for each bit of the width.
inline core::Vector<Register> load_transposed(Builder& builder, int memory, const Index& corner, std::int64_t pitch,
                                              int width) {
  core::Vector<Register> vectors(width);
  for (int row = 0; row < width; ++row) vectors[row] = builder.load(memory, corner + row * pitch + lane(width));
  core::Vector<int> zips[2];
  for (int position = 0; position < 2 * width; ++position) {
    zips[position / width].push_back(position / 2 + position % 2 * width);
  }
  for (int done = 1; done < width; done *= 2) {
    const core::Vector<Register> before = vectors;
    for (int row = 0; row < width; ++row) {
      vectors[row] = pick_lanes(before[row / 2], before[row / 2 + width / 2], zips[row % 2]);
    }
  }
  return vectors;
}

}  // namespace smelt::schedule::cpu
