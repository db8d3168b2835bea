#pragma once

#include <algorithm>

#include "smelt/schedule/gpu/box_writer.hpp"
#include "smelt/schedule/gpu/schedules.hpp"
#include "smelt/schedule/gpu/stream_writer.hpp"

namespace smelt::schedule::gpu {

SMELT_INLINE std::optional<fuse::TermId> face_source(fuse::Kernel& kernel) {
  if (kernel.family != fuse::Family::window || kernel.outer.empty()) return std::nullopt;
  const core::Vector<fuse::TermId> needed = kernel.needed_by(kernel.stages[0]);
  const fuse::Term* source = kernel.largest_load(needed);
  Variable fastest = kernel.outer.back();
  for (const Variable axis : kernel.outer) {
    if (source != nullptr && source->index.stride(axis) == 1 && axis.extent >= 4) fastest = axis;
  }
  fuse::sort_by_step(kernel.outer, kernel.stages.back().stores[0].offset);
  core::erase(kernel.outer, fastest);
  kernel.outer.push_back(fastest);
  for (const fuse::TermId id : needed) {
    const fuse::Term& term = kernel.terms[id];
    const bool is_constant_load = term.kind == fuse::Term::Kind::load && kernel.parameters[term.slot].is_constant;
    if (!is_constant_load || &term == source || kernel.result().is_constant) continue;
    std::int64_t reads = 1;
    for (const Variables* axes : {&kernel.outer, &kernel.stages[0].axes}) {
      for (const Variable axis : *axes) reads *= kernel.depends_on({id}, axis) ? axis.extent : 1;
    }
    if (term.index.stride(kernel.outer.back()) > 1 && reads <= term.index.range().size()) return id;
  }
  return std::nullopt;
}

inline Launch schedule_pointwise(fuse::Kernel kernel, const Target& target) {
  constexpr double worthwhile = 0.96;
  constexpr std::int64_t shortest_line = 16;
  // Scattered stores cost more than scattered loads, which L1 gathers.
  fuse::sort_by_step(kernel.outer, kernel.stages[0].stores[0].offset);
  StreamWriter stream(kernel, target);
  if (kernel.outer.size() < 2) return stream.write();
  const Boxes boxes = choose_boxes(kernel, target, {});
  bool transposes = false;
  for (std::size_t axis = 0; axis + 1 < kernel.outer.size(); ++axis) {
    transposes =
        transposes || (is_contiguous(kernel, kernel.outer[axis]) && kernel.outer.back().extent >= shortest_line);
  }
  const bool boxes_save = bytes_a_point(kernel, boxes.block, in_sectors) <
                          worthwhile * bytes_a_point(kernel, stream.block_box(), in_sectors);
  return transposes || boxes_save ? BoxWriter(kernel, target, boxes).write() : stream.write();
}

SMELT_INLINE Launch schedule_lanes(const fuse::Kernel& kernel, const Target& target, const Tiling& tiling) {
  if (kernel.family == fuse::Family::pointwise) return schedule_pointwise(kernel, target);
  const bool is_small_window =
      kernel.family == fuse::Family::window && !kernel.outer.empty() &&
      (kernel.stages[0].axes.empty() ||
       !unrolled_axes(kernel, kernel.stages[0], lanes_dividing(kernel.outer, widest_lanes(kernel, target))).empty());
  return is_small_window ? BoxWriter(kernel, target, choose_boxes(kernel, target, tiling)).write()
                         : schedule_teams(kernel, target, tiling);
}

}  // namespace smelt::schedule::gpu
