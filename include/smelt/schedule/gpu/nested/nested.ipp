// Chooses how a nested kernel runs on a GPU, and cuts it into launches.
//
// Folds along the two sides take a launch each, so no sum needs atomics, and results are the same in every run.
#pragma once

#include "smelt/schedule/gpu/nested/warp_kernel.hpp"
#include "smelt/schedule/gpu/nested/warpgroup_kernel.hpp"
#include "smelt/schedule/gpu/schedules.hpp"

namespace smelt::schedule::gpu {

/// Gives each task a slice of a product that is too wide for the registers. The first stores the rows' statistics.
inline void slice_product(fuse::Kernel& kernel, int product, std::int64_t slices) {
  const Variable whole = kernel.stages[product].tile[1];
  const std::int64_t width = core::round_up(core::ceil_div(whole.extent, slices), FragmentQuad::side);
  const Variable slice = kernel.new_variable(core::ceil_div(whole.extent, width));
  const Variable across = kernel.new_variable(width);
  kernel.outer.push_back(slice);
  kernel.stages[product].tile[1] = across;
  kernel.substitute_guarded(whole, slice * width + across);
  for (fuse::Store& store : kernel.stages.back().stores) {
    const bool is_sliced = stage_stored_by(kernel, store) == product;
    store.mask.require_within(is_sliced ? slice * width + across : slice, is_sliced ? whole.extent : 1);
  }
}

/// Gives each product a kernel of its own, which computes the scores again.
inline core::Vector<fuse::Kernel> split_by_product(const fuse::Kernel& kernel) {
  const core::Vector<int> products = fuse::NestRoles(kernel).products;
  if (products.empty()) return {kernel};
  return split_stores(kernel, [&](int fold) { return std::ranges::count(products, fold) > 0 ? fold : products[0]; });
}

/// What would not fit in the registers together takes launches or tasks of its own.
inline core::Vector<fuse::Kernel> parts_for_warps(const fuse::Kernel& side, const Target& target) {
  const auto slices_of = [&](const fuse::Kernel& part) {
    const fuse::NestRoles roles(part);
    const NestedBlockChooser chooser(part, roles, target);
    return core::ceil_div(chooser.accumulators(FragmentQuad::side), chooser.most_totals());
  };
  if (slices_of(side) <= 1) return {side};
  core::Vector<fuse::Kernel> parts = split_by_product(side);
  for (fuse::Kernel& part : parts) {
    if (const std::int64_t slices = slices_of(part); slices > 1)
      slice_product(part, fuse::NestRoles(part).products[0], slices);
  }
  return parts;
}

/// The same on `wgmma`. Empty if some part has no block within the config.
inline core::Vector<fuse::Kernel> parts_for_warpgroups(const fuse::Kernel& side, const Target& target,
                                                       const NestedConfig& config) {
  const auto fits = [&](const fuse::Kernel& part) {
    return WarpgroupPlan(part, fuse::NestRoles(part), target).block_within(config).has_value();
  };
  if (fits(side)) return {side};
  core::Vector<fuse::Kernel> parts = split_by_product(side);
  if (!std::ranges::all_of(parts, fits)) parts.clear();
  return parts;
}

SMELT_INLINE core::Vector<Launch> schedule_nested(const fuse::Kernel& kernel, const Target& target,
                                                  const Config& config) {
  const auto* const given = std::get_if<NestedConfig>(&config);
  const NestedConfig own = given != nullptr ? *given : std::get<NestedConfig>(nested_configs(kernel, target)[0]);
  core::Vector<Launch> launches;
  for (const fuse::Kernel& side : split_by_side(kernel)) {
    core::Vector<fuse::Kernel> parts = parts_for_warpgroups(side, target, own);
    for (fuse::Kernel& part : parts) launches.push_back(NestedWarpgroupKernel(std::move(part), target, own).write());
    if (!parts.empty()) continue;
    for (fuse::Kernel& part : parts_for_warps(side, target))
      launches.push_back(NestedWarpKernel(std::move(part), target).write());
  }
  return launches;
}

/// A block on `wgmma` has a multiprocessor to itself. So short sides, and columns that its producer would have to
/// compute, suit `mma.sync` better.
SMELT_INLINE core::Vector<Config> nested_configs(const fuse::Kernel& kernel, const Target& target) {
  constexpr NestedConfig on_warps;
  const core::Vector<fuse::Kernel> sides = split_by_side(kernel);
  const fuse::Kernel& side = sides[0];
  if (parts_for_warpgroups(side, target, {1, 32}).empty()) return {on_warps};
  const fuse::NestRoles roles(side);
  const WarpgroupPlan plan(side, roles, target);
  const int rows = plan.instruction->m;
  core::Vector<Config> configs{NestedConfig{2, 128}, NestedConfig{1, 128}, NestedConfig{3, 128}, NestedConfig{2, 64},
                               on_warps};
  const bool leaves_processors_idle = volume(side.outer) * core::ceil_div(roles.rows.extent, rows) <= target.processors;
  if (leaves_processors_idle && !target.is_dynamic) std::swap(configs[0], configs[1]);
  const bool computes_columns =
      !plan.copies_all(plan.of_columns) || (sides.size() > 1 && !plan.copies_all(plan.of_rows));
  if (std::min(roles.rows.extent, roles.columns.extent) <= rows || computes_columns)
    std::rotate(configs.begin(), configs.end() - 1, configs.end());
  if (!target.takes_unproven) put_unproven_last(configs);
  return configs;
}

SMELT_INLINE const MatrixInstruction* nested_instruction(const fuse::Kernel& kernel, const Target& target) {
  const fuse::Kernel first = split_by_side(kernel)[0];
  return NestedBlockChooser(first, fuse::NestRoles(first), target).choose().tensor_cores;
}

}  // namespace smelt::schedule::gpu
