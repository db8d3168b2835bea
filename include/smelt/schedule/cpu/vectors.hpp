#pragma once

#include <algorithm>

#include "smelt/schedule/spans.hpp"

namespace smelt::schedule::cpu {

/// The smallest piece with which `extent` takes no more pieces than with `most`.
inline std::int64_t balanced(std::int64_t extent, std::int64_t most) {
  return core::ceil_div(extent, core::ceil_div(extent, most));
}

/// `most` lanes, or fewer for an axis that would not fill them.
inline int lanes_for(std::int64_t extent, int most) {
  return static_cast<int>(std::min<std::int64_t>(core::round_up_to_power_of_two(extent), most));
}

/// A pitch of at least so many elements, at which rows do not crowd into a few sets of the cache.
inline std::int64_t uncrowded(std::int64_t elements, int lanes) {
  constexpr std::int64_t crowding = 128;
  return elements % crowding == 0 ? elements + lanes : elements;
}

/// The lanes of one register, or of four for a long reduction, whose additions must not all wait for each other.
/// Random numbers take four too, which fills one register with Philox's blocks.
inline int lanes_along(const fuse::Kernel& kernel, const Target& target, std::int64_t extent, bool is_long_reduction) {
  constexpr int chains = 4;
  constexpr std::size_t most_terms_in_chains = 24;
  constexpr std::size_t most_terms_with_random = 96;
  int lanes = target.lanes(DType::f32);
  bool is_random = false;
  for (const fuse::Term& term : kernel.terms) {
    if (term.dtype == DType::f64 && term.kind != fuse::Term::Kind::scalar) lanes = target.lanes(DType::f64);
    is_random = is_random || term.kind == fuse::Term::Kind::random;
  }
  if (is_random && extent >= chains * lanes && kernel.terms.size() <= most_terms_with_random) return chains * lanes;
  std::size_t folded_terms = 0;
  for (int stage = 0; stage < kernel.reductions(); ++stage) {
    folded_terms = std::max(folded_terms, kernel.needed_by(kernel.stages[stage]).size());
  }
  const bool fills_them = extent >= 2 * chains * lanes || extent == chains * lanes;
  const bool has_chains = is_long_reduction && fills_them && folded_terms <= most_terms_in_chains;
  return has_chains ? chains * lanes : lanes_for(extent, lanes);
}

/// `lanes`, or a few registers of them where that wastes little. Stages that wait for each other then overlap.
inline int overlapping_lanes(const fuse::Kernel& kernel, const Target& target, std::int64_t extent, int lanes) {
  constexpr std::size_t most_terms = 48;
  if (kernel.terms.size() > most_terms || lanes > target.lanes(DType::f32)) return lanes;
  int wide = lanes * (target.vector_registers / 8);
  while (wide > lanes && 8 * core::round_up(extent, wide) > 9 * core::round_up(extent, lanes)) wide /= 2;
  return wide;
}

/// `lanes` as a tiling varies them.
inline int varied_lanes(int lanes, std::int64_t extent, const Tiling& tiling) {
  constexpr std::int64_t most_lanes = 256;
  return tiling.width == 0 ? lanes
                           : lanes_for(extent, static_cast<int>(std::min(scaled(lanes, tiling.width), most_lanes)));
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
