// How many lanes a CPU's kernel takes at once, unless it is a contraction.
#pragma once

#include <algorithm>

#include "smelt/schedule/spans.hpp"

namespace smelt::schedule::cpu {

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
    is_random |= term.kind == fuse::Term::Kind::random;
  }
  if (is_random && extent >= chains * lanes && kernel.terms.size() <= most_terms_with_random) return chains * lanes;
  std::size_t folded_terms = 0;
  for (int stage = 0; stage < kernel.reductions(); ++stage) {
    folded_terms = std::max(folded_terms, kernel.varying_in(kernel.stages[stage]).size());
  }
  const bool fills_them = extent >= 2 * chains * lanes || extent == chains * lanes;
  const bool has_chains = is_long_reduction && fills_them && folded_terms <= most_terms_in_chains;
  return has_chains ? chains * lanes : lanes_for(extent, lanes);
}

/// A window over nothing but bytes fills a register with them, as far as that leaves no vector partly masked.
inline int lanes_of_bytes(const fuse::Kernel& kernel, const Target& target, std::int64_t extent, int lanes) {
  for (const fuse::Stage& stage : kernel.stages) {
    for (const fuse::TermId id : kernel.needed_by(stage)) {
      if (size_of(kernel.terms[id].dtype) > 1 || kernel.terms[id].kind == fuse::Term::Kind::gather) return lanes;
    }
  }
  while (lanes < target.lanes(DType::u8) && extent % (2 * lanes) == 0) lanes *= 2;
  return lanes;
}

/// `lanes`, or a few registers of them where that wastes little. Stages that wait for each other then overlap.
inline int overlapping_lanes(const fuse::Kernel& kernel, const Target& target, std::int64_t extent, int lanes) {
  constexpr std::size_t most_terms = 48;
  if (kernel.terms.size() > most_terms || lanes > target.lanes(DType::f32)) return lanes;
  int wide = lanes * (target.vector_registers / 8);
  while (wide > lanes && 8 * core::round_up(extent, wide) > 9 * core::round_up(extent, lanes)) wide /= 2;
  return wide;
}

/// How many of these loads the target has no instruction for, with lanes along `axis`. LLVM spells such a load out with
/// a branch for each lane, which is slow to compile and to run.
inline int count_loads_by_lane(const fuse::Kernel& kernel, const core::Vector<fuse::TermId>& needed, Variable axis,
                               const Target& target) {
  const bool has_avx512 = target.has(Feature::avx512);
  int count = 0;
  for (const fuse::TermId id : needed) {
    const fuse::Term& term = kernel.terms[id];
    const bool is_narrow = size_of(term.dtype) < 4;
    if (!term.reads_memory() || (has_avx512 && !is_narrow)) continue;
    bool is_vector = false;
    for (std::int64_t stride = 0; stride <= (has_avx512 || !is_narrow ? 4 : 1); ++stride) {
      is_vector |= !(term.index - Index(axis) * stride).depends_on(axis);
    }
    count += is_vector ? 0 : 1;
  }
  return count;
}

/// `lanes` as a config's `width` varies them.
inline int varied_lanes(int lanes, std::int64_t extent, int doublings) {
  constexpr std::int64_t most_lanes = 256;
  return doublings == 0 ? lanes : lanes_for(extent, static_cast<int>(std::min(scaled(lanes, doublings), most_lanes)));
}

}  // namespace smelt::schedule::cpu
