// Decides how a GPU rearranges a pointwise or window kernel, so that its lanes read in vectors.
#pragma once

#include <algorithm>

#include "smelt/fuse/axes.hpp"
#include "smelt/schedule/gpu/schedules.hpp"
#include "smelt/schedule/gpu/threads.hpp"

namespace smelt::schedule::gpu {

/// Moves last the outer axis along which a window's source is contiguous.
inline void face_source(fuse::Kernel& kernel) {
  constexpr std::int64_t shortest = 4;
  const fuse::Term* source = source_of(kernel, kernel.stages[0]);
  Variable fastest = kernel.outer.back();
  for (const Variable axis : kernel.outer) {
    if (source != nullptr && source->index.stride(axis) == 1 && axis.extent >= shortest) fastest = axis;
  }
  fuse::sort_by_step(kernel.outer, kernel.stages.back().stores[0].offset);
  core::erase(kernel.outer, fastest);
  kernel.outer.push_back(fastest);
}

/// Joins a pointwise kernel's last two axes where only both together fill vectors, as groups and their channels do.
inline void join_short_lines(fuse::Kernel& kernel, const Target& target) {
  const int lanes = widest_lanes(kernel, target);
  const auto axes = short_lines_of(kernel, lanes);
  if (axes && axes->first.extent * axes->second.extent % lanes == 0) join_axes(kernel, axes->first, axes->second);
}

SMELT_INLINE std::optional<KernelPair> repack_for_lanes(fuse::Kernel& kernel, const Target& target) {
  if (kernel.family == fuse::Family::pointwise) join_short_lines(kernel, target);
  if (kernel.family != fuse::Family::window || kernel.outer.empty()) return std::nullopt;
  face_source(kernel);
  if (kernel.result().is_constant) return std::nullopt;
  const fuse::Term* source = source_of(kernel, kernel.stages[0]);
  for (const fuse::Term* load : kernel.loads_of(kernel.needed_by(kernel.stages[0]))) {
    if (load == source || !kernel.parameters[load->parameter].is_constant) continue;
    const fuse::TermId id = id_of(kernel, *load);
    std::int64_t reads = 1;
    for (const Variables* axes : {&kernel.outer, &kernel.stages[0].axes}) {
      for (const Variable axis : *axes) reads *= kernel.depends_on({id}, axis) ? axis.extent : 1;
    }
    if (load->index.stride(kernel.outer.back()) > 1 && reads <= load->index.range().size())
      return pack_for_lanes(kernel, id);
  }
  return std::nullopt;
}

}  // namespace smelt::schedule::gpu
