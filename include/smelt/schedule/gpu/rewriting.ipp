// Decides where a GPU rewrites a kernel into two.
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

SMELT_INLINE std::optional<KernelPair> repack_for_lanes(fuse::Kernel& kernel, const Target&) {
  if (kernel.family != fuse::Family::window || kernel.outer.empty()) return std::nullopt;
  face_source(kernel);
  if (kernel.result().is_constant) return std::nullopt;
  const fuse::Term* source = source_of(kernel, kernel.stages[0]);
  for (const fuse::Term* load : kernel.loads_of(kernel.needed_by(kernel.stages[0]))) {
    if (load == source || !kernel.parameters[load->slot].is_constant) continue;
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

SMELT_INLINE std::int64_t split_length(const fuse::Kernel& kernel) {
  constexpr std::int64_t shortest_row = 1 << 13;
  constexpr std::int64_t shortest_column = 1 << 8;
  const std::int64_t length = volume(kernel.stages[0].axes);
  const bool is_row = kernel.family == fuse::Family::row;
  // A column's team of 32 takes four results at once.
  const std::int64_t threads_a_result = kernel.family == fuse::Family::contraction ? 1 : is_row ? usual_block : 8;
  std::int64_t run = longest_chain * threads_a_result;
  if (kernel.family != fuse::Family::contraction) {
    const std::int64_t runs = core::ceil_div(2 * enough_threads, volume(kernel.outer) * threads_a_result);
    run = std::clamp(core::round_up_to_power_of_two(length / runs), is_row ? shortest_row : shortest_column, run);
  }
  return length > 2 * run ? run : 0;
}

}  // namespace smelt::schedule::gpu
