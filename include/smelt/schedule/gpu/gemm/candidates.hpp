// The tilings that a GPU's contractions are written for.
#pragma once

#include "smelt/schedule/gpu/gemm/operand_routes.hpp"
#include "smelt/schedule/gpu/gemm/resources.hpp"

namespace smelt::schedule::gpu {

inline core::Vector<Tiling> fma_tilings(const Gemm& gemm) {
  core::Vector<Tiling> tilings{{128, 128, 8, 8, 2}, {128, 64, 8, 8, 1},  {64, 128, 8, 4, 2}, {64, 64, 16, 4, 1},
                               {128, 16, 16, 4, 1}, {16, 128, 16, 4, 1}, {32, 32, 16, 4, 1}};
  // In f64, the larger register tiles would spill.
  if (gemm.kernel.terms[gemm.contraction.left].dtype == DType::f64) tilings.erase(tilings.begin(), tilings.begin() + 3);
  return tilings;
}

inline bool copies_both_operands(const Gemm& gemm) {
  const fuse::Contraction& contraction = gemm.contraction;
  return route_of(gemm, contraction.left, contraction.rows)->load &&
         route_of(gemm, contraction.right, contraction.columns)->load;
}

inline bool has_largest_warp_tile(const Tiling& tiling) {
  return tiling.register_rows == 8 && tiling.register_columns == 8;
}

/// Fits tilings for tensor cores, whose depths are given in bytes, to a contraction.
inline core::Vector<Tiling> fit_to_factors(const Gemm& gemm, core::Vector<Tiling> tilings) {
  // The largest warp tiles leave no registers for a prologue.
  if (!copies_both_operands(gemm)) core::erase_if(tilings, has_largest_warp_tile);
  // With TF32's rounding, the largest blocks spill on sm_90.
  const auto is_largest_block = [](const Tiling& tiling) { return tiling.tile_rows * tiling.tile_columns > 128 * 128; };
  if (gemm.matrix_type == DType::f32) core::erase_if(tilings, is_largest_block);
  for (Tiling& tiling : tilings) tiling.tile_depth /= static_cast<int>(size_of(*gemm.matrix_type));
  return tilings;
}

inline core::Vector<Tiling> mma_tilings(const Gemm& gemm) {
  const core::Vector<Tiling> tilings{
      {128, 128, 64, 8, 8}, {256, 128, 64, 8, 8}, {128, 256, 64, 8, 8}, {128, 128, 128, 8, 4}, {128, 64, 64, 8, 4},
      {64, 128, 64, 4, 8},  {128, 64, 128, 8, 4}, {64, 128, 128, 4, 8}, {64, 64, 128, 4, 4},   {128, 32, 128, 4, 4},
      {32, 128, 128, 4, 4}, {128, 16, 64, 4, 2},  {64, 16, 64, 2, 2},   {16, 64, 128, 2, 2}};
  return fit_to_factors(gemm, tilings);
}

/// For Hopper's warpgroup products, which take narrow floats straight from shared memory.
inline core::Vector<Tiling> warpgroup_tilings(const Gemm& gemm, const Target& target) {
  struct Shape {
    int rows, columns, consumers, residents;
  };
  constexpr Shape shapes[] = {{128, 256, 2, 1}, {256, 128, 2, 1}, {192, 128, 3, 1}, {128, 128, 2, 1},
                              {128, 128, 1, 2}, {256, 64, 2, 1},  {128, 64, 1, 2},  {128, 64, 2, 1},
                              {64, 128, 1, 2},  {64, 128, 1, 1},  {64, 64, 1, 2},   {64, 64, 1, 1}};
  core::Vector<Tiling> tilings;
  for (const auto [rows, columns, consumers, residents] : shapes) {
    const Tiling tiling{
        .tile_rows = rows, .tile_columns = columns, .tile_depth = 64, .consumers = consumers, .residents = residents};
    if (warpgroup_stages(tiling, target) >= 2 && gemm.result_tiles(tiling) < INT32_MAX / 4) tilings.push_back(tiling);
  }
  return tilings;
}

/// For a contraction that is pooled in the same launch: tall tiles, whose halo is small beside them.
inline core::Vector<Tiling> pooled_tilings(const Gemm& gemm) {
  if (!gemm.matrix_type) {
    return {{256, 64, 8, 8, 2}, {128, 128, 8, 8, 2}, {256, 32, 8, 8, 1}, {128, 64, 8, 8, 1}, {256, 16, 8, 4, 1}};
  }
  const core::Vector<Tiling> tilings{{256, 64, 64, 8, 8}, {256, 64, 64, 8, 4}, {128, 128, 64, 8, 4},
                                     {128, 64, 64, 8, 4}, {256, 32, 64, 8, 4}, {256, 16, 64, 8, 2}};
  return fit_to_factors(gemm, tilings);
}

}  // namespace smelt::schedule::gpu
