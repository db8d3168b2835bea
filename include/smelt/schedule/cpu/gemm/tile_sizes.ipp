#pragma once

#include "smelt/schedule/cpu/gemm/tile_sizes.hpp"

namespace smelt::schedule::cpu {

SMELT_INLINE fuse::Contraction orient(const fuse::Kernel& kernel) {
  fuse::Contraction contraction = fuse::as_contraction(kernel).value();
  const auto longest = contraction.columns.begin() + longest_of(contraction.columns);
  std::rotate(longest, longest + 1, contraction.columns.end());
  contraction.batch.insert(contraction.batch.end(), contraction.columns.begin(), contraction.columns.end() - 1);
  contraction.batch.insert(contraction.batch.begin(), kernel.tiles.begin(), kernel.tiles.end());
  contraction.columns.erase(contraction.columns.begin(), contraction.columns.end() - 1);
  return contraction;
}

SMELT_INLINE RegisterTile fit_columns(const fuse::Contraction& contraction, int most_lanes, const Tiling& tiling) {
  const std::int64_t columns = contraction.columns[0].extent;
  const int lanes = lanes_for(columns, most_lanes);
  return {.vectors = static_cast<int>(balanced(core::ceil_div(columns, lanes), tiling.register_columns)),
          .lanes = lanes};
}

SMELT_INLINE RegisterTile fit_registers(const fuse::Kernel& kernel, const fuse::Contraction& contraction,
                                        const Target& target, const Tiling& tiling) {
  constexpr std::int64_t fewest_rows = 4;
  const Variables& rows = contraction.rows;
  RegisterTile registers = fit_columns(contraction, target.lanes(computed_as(kernel, contraction.left)), tiling);
  registers.axis = rows.back().extent >= fewest_rows ? rows.size() - 1 : longest_of(rows);
  registers.rows =
      target.is_dynamic ? tiling.register_rows : balanced(rows[registers.axis].extent, tiling.register_rows);
  return registers;
}

SMELT_INLINE TaskTile fit_task(const fuse::Contraction& contraction, const RegisterTile& registers,
                               const Target& target, const Tiling& tiling, Footprint& footprint) {
  constexpr std::int64_t most_staged = 96 << 10;  // elements: what leaves room in the second-level cache
  constexpr std::int64_t few_rows = 64;  // with fewer, streaming the right factor costs more than outgrowing it
  constexpr double cycles_to_stage_a_vector = 8;
  constexpr double cycles_to_stream_a_vector = 3;
  constexpr double cycles_to_start = 300;
  const double spare_rounds = target.processors > 1 ? straggling : 0;
  const std::int64_t panels = count_panels(contraction, registers);
  const std::int64_t most_panels = std::min(panels, core::ceil_div(tiling.tile_columns, registers.columns()));

  TaskTile best;
  double best_cycles = __builtin_inf();
  const auto consider = [&](const Variables& box) {
    footprint.fit(box);
    const bool is_too_large =
        volume(box) > tiling.tile_rows || (volume(box) > few_rows && footprint.elements() > most_staged);
    if (is_too_large && !best.rows.empty()) return false;
    const std::int64_t boxes = volume(contraction.batch) * volume(in_boxes(contraction.rows, box));
    for (std::int64_t share = 1; share <= most_panels; ++share) {
      const auto vectors = static_cast<double>(volume(contraction.depth) * share * registers.vectors);
      const double task =
          vectors * (static_cast<double>(volume(box)) / 2 + cycles_to_stream_a_vector) + cycles_to_start +
          static_cast<double>(footprint.elements() * footprint.blocks()) / registers.lanes * cycles_to_stage_a_vector;
      const double cycles = (rounds_of_tasks(boxes, panels, share, target) + spare_rounds) * task;
      if (cycles >= best_cycles) continue;
      best_cycles = cycles;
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
