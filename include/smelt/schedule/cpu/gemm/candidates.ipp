// Ranks the tilings of a contraction by a model of the registers and the caches.
#pragma once

#include "smelt/core/sort.hpp"
#include "smelt/schedule/cpu/gemm/planar.hpp"
#include "smelt/schedule/cpu/gemm/winograd/patches.hpp"
#include "smelt/schedule/cpu/schedules.hpp"

namespace smelt::schedule::cpu {

/// For one step of depth over a whole line of rows.
inline double cycles_a_step(const fuse::Contraction& contraction, const RegisterTile& registers) {
  const std::int64_t rows = contraction.rows[registers.axis].extent;
  const auto tiles = static_cast<double>(core::ceil_div(rows, registers.rows));
  const auto panels = static_cast<double>(count_panels(contraction, registers));
  return panels * tiles * cycles_of_step(static_cast<double>(rows) / tiles, registers.vectors);
}

/// Puts the planar tiling first or second, unless it is expected to be far slower than the first.
inline void add_planar(const fuse::Kernel& kernel, const Target& target, core::Vector<Tiling>& tilings) {
  constexpr double cycles_to_transpose_a_vector = 6;
  constexpr double far_slower = 1.4;
  const fuse::Contraction contraction = orient(kernel);
  if (!can_be_planar(kernel, contraction, target)) return;
  const auto [planar, planar_cycles] = planar_tiling(kernel, contraction, target);
  const RegisterTile registers = fit_registers(kernel, contraction, target, tilings[0]);
  const std::int64_t length = contraction.rows.back().extent;
  const auto vectors = static_cast<double>(length * core::ceil_div(contraction.columns[0].extent, registers.lanes));
  const double cycles = cycles_a_step(contraction, registers) * static_cast<double>(length) /
                            static_cast<double>(contraction.rows[registers.axis].extent) +
                        vectors * cycles_to_transpose_a_vector / static_cast<double>(volume(contraction.depth));
  if (planar_cycles < far_slower * cycles)
    tilings.insert(tilings.begin() + (planar_cycles < 0.95 * cycles ? 0 : 1), planar);
}

SMELT_INLINE core::Vector<Tiling> contraction_tilings(const fuse::Kernel& kernel, const Target& target) {
  constexpr int rows = 256;
  constexpr int columns = 1024;
  constexpr int shallow = 128;
  constexpr int deep = 1024;
  fuse::Contraction contraction = orient(kernel);
  // A length that every tile divides favours none for this size alone.
  constexpr std::int64_t any_length = 360360;
  for (Variable& axis : contraction.rows) axis.extent = target.is_dynamic ? any_length : axis.extent;
  const auto cost = [&](const Tiling& tiling) {
    return cycles_a_step(contraction, fit_registers(kernel, contraction, target, tiling));
  };

  core::Vector<Tiling> shapes;
  const int most_vectors = target.vector_registers / 8 + (target.vector_registers <= 16 ? 1 : 0);
  for (int vectors = 1; vectors <= most_vectors; ++vectors) {
    const Tiling shape{rows, columns, shallow, most_broadcasts(target, vectors), vectors};
    if (fit_registers(kernel, contraction, target, shape).vectors >= vectors) shapes.push_back(shape);
  }
  core::sort_by(shapes, cost);
  // The model sees only the registers, so the best shape is tried with each other choice first.
  core::Vector<Tiling> tilings;
  const auto add = [&](Tiling tiling, int tile_rows, int tile_depth) {
    tiling.tile_rows = tile_rows;
    // A little more than a block is not worth a second pass over the sums.
    const auto depth = static_cast<int>(std::min<std::int64_t>(volume(contraction.depth), 2 * deep));
    tiling.tile_depth = depth > tile_depth && 4 * depth <= 5 * tile_depth ? tile_depth * 5 / 4 : tile_depth;
    if (tile_depth == shallow || 4 * depth > 5 * shallow) tilings.push_back(tiling);
  };
  for (const Tiling& shape : shapes) {
    add(shape, rows, shallow);
    add(shape, rows, deep);
    if (&shape != shapes.data()) continue;
    add(shape, rows / 4, shallow);
    add(shape, rows * 4, shallow);
    add(shape, rows, deep / 3);
  }
  add_planar(kernel, target, tilings);
  // The default is always a plain sum, against which the tuner checks the others.
  const core::Vector<Tiling> winograd =
      target.allows.winograd ? winograd_tilings(kernel, shapes, target) : core::Vector<Tiling>();
  tilings.insert(tilings.begin() + 1, winograd.begin(), winograd.end());
  return tilings;
}

}  // namespace smelt::schedule::cpu
