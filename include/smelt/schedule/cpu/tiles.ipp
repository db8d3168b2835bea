#pragma once

#include "smelt/schedule/cpu/tiles.hpp"
#include "smelt/schedule/cpu/vectors.hpp"

namespace smelt::schedule::cpu {

inline std::size_t longest_of(const Variables& axes) {
  std::size_t longest = 0;
  for (std::size_t axis = 1; axis < axes.size(); ++axis)
    longest = axes[axis].extent >= axes[longest].extent ? axis : longest;
  return longest;
}

SMELT_INLINE fuse::Contraction orient(const fuse::Kernel& kernel) {
  fuse::Contraction contraction = fuse::as_contraction(kernel).value();
  const auto longest = contraction.columns.begin() + longest_of(contraction.columns);
  std::rotate(longest, longest + 1, contraction.columns.end());
  contraction.batch.insert(contraction.batch.end(), contraction.columns.begin(), contraction.columns.end() - 1);
  contraction.batch.insert(contraction.batch.begin(), kernel.tiles.begin(), kernel.tiles.end());
  contraction.columns.erase(contraction.columns.begin(), contraction.columns.end() - 1);
  return contraction;
}

SMELT_INLINE RegisterTile fit_registers(const fuse::Kernel& kernel, const fuse::Contraction& contraction,
                                        const Target& target, const Tiling& tiling) {
  constexpr std::int64_t fewest_rows = 4;
  const Variables& rows = contraction.rows;
  const std::size_t axis = rows.back().extent >= fewest_rows ? rows.size() - 1 : longest_of(rows);
  const std::int64_t columns = contraction.columns[0].extent;
  const int lanes = lanes_for(columns, target.lanes(core::arithmetic_type(kernel.terms[contraction.left].dtype)));
  return {axis, target.is_flexible ? tiling.register_rows : balanced(rows[axis].extent, tiling.register_rows),
          static_cast<int>(balanced(core::ceil_div(columns, lanes), tiling.register_columns)), lanes};
}

SMELT_INLINE TaskTile fit_task(const fuse::Contraction& contraction, const RegisterTile& registers,
                               const Target& target, const Tiling& tiling, Footprint& footprint) {
  constexpr std::int64_t most_staged = 96 << 10;  // elements: what leaves room in the second-level cache
  constexpr std::int64_t few_rows = 64;  // with fewer, streaming the right factor costs more than outgrowing it
  constexpr double cycles_to_stage_a_vector = 8;
  constexpr double cycles_to_stream_a_vector = 3;
  constexpr double cycles_to_start = 300;
  const double straggling =
      target.processors > 1 ? 0.1 : 0;  // of a task, by which one thread is expected to finish after the others
  const std::int64_t panels = core::ceil_div(contraction.columns[0].extent, registers.columns());
  const std::int64_t most_panels = std::min(panels, core::ceil_div(tiling.tile_columns, registers.columns()));

  TaskTile best;
  double best_cycles = __builtin_inf();
  const auto consider = [&](const Variables& box) {
    footprint.fit(box);
    const bool is_too_large =
        volume(box) > tiling.tile_rows || (volume(box) > few_rows && footprint.elements() > most_staged);
    if (is_too_large && !best.rows.empty()) return false;
    std::int64_t boxes = volume(contraction.batch);
    for (std::size_t axis = 0; axis < box.size(); ++axis) {
      boxes *= core::ceil_div(contraction.rows[axis].extent, box[axis].extent);
    }
    for (std::int64_t share = 1; share <= most_panels; ++share) {
      const auto vectors = static_cast<double>(volume(contraction.depth) * share * registers.vectors);
      const double task =
          vectors * (static_cast<double>(volume(box)) / 2 + cycles_to_stream_a_vector) + cycles_to_start +
          static_cast<double>(footprint.elements() * footprint.blocks()) / registers.lanes * cycles_to_stage_a_vector;
      const auto rounds = static_cast<double>(core::ceil_div(boxes * core::ceil_div(panels, share), target.processors));
      if ((rounds + straggling) * task >= best_cycles) continue;
      best_cycles = (rounds + straggling) * task;
      best = {box, share};
    }
    return true;
  };

  // The box grows in whole register tiles, and then along the other axes, the last first. A few rows that follow each
  // of a register tile's in memory, as a filter's taps do, are in it from the start.
  constexpr std::int64_t most_following = 32;
  Variables box = contraction.rows;
  const bool takes_following = graph::volume({box.begin() + registers.axis + 1, box.end()}) <= most_following;
  for (std::size_t axis = 0; axis < (takes_following ? registers.axis + 1 : box.size()); ++axis) box[axis].extent = 1;
  const auto grow = [&](std::size_t axis, std::int64_t first, std::int64_t step) {
    for (std::int64_t extent = first; extent < contraction.rows[axis].extent + step; extent += step) {
      box[axis].extent = std::min(extent, contraction.rows[axis].extent);
      if (!consider(box)) return false;
    }
    return true;
  };
  bool fits = grow(registers.axis, registers.rows, registers.rows);
  for (std::size_t axis = box.size(); fits && axis-- > 0;) fits = grow(axis, box[axis].extent + 1, 1);
  footprint.fit(best.rows);
  return best;
}

}  // namespace smelt::schedule::cpu
