#pragma once

#include <cstdlib>

#include "smelt/schedule/cpu/elementwise/sweep.hpp"
#include "smelt/schedule/cpu/schedules.hpp"
#include "smelt/schedule/gate.hpp"
#include "smelt/schedule/gpu/gemm/operand_routes.hpp"
#include "smelt/schedule/gpu/schedules.hpp"
#include "smelt/schedule/rewrites.hpp"
#include "smelt/schedule/scatter.hpp"
#include "smelt/schedule/schedule.hpp"

namespace smelt::schedule {

/// What a kind of target provides.
struct Schedules {
  decltype(&cpu::schedule_lanes) lanes;
  decltype(&cpu::schedule_rows) rows;
  decltype(&cpu::schedule_contraction) contraction;
  decltype(&cpu::contraction_tilings) tilings;
  decltype(&cpu::split_length) split_length;
  decltype(&cpu::repack_for_lanes) repack_for_lanes;
};

inline Schedules schedules_for(const Target& target) {
  if (target.is_gpu) {
    return {gpu::schedule_lanes,      gpu::schedule_teams, gpu::schedule_contraction,
            gpu::contraction_tilings, gpu::split_length,   gpu::repack_for_lanes};
  }
  return {cpu::schedule_lanes,      cpu::schedule_rows, cpu::schedule_contraction,
          cpu::contraction_tilings, cpu::split_length,  cpu::repack_for_lanes};
}

SMELT_INLINE std::string to_string(const Tiling& tiling) {
  if (tiling.tile_rows == 0) {
    std::string text;
    const auto add = [&](const char* name, int doublings) {
      if (doublings != 0) text += core::format(" {} {}{}", name, doublings > 0 ? "x" : "/", 1 << std::abs(doublings));
    };
    add("task", tiling.task);
    add("width", tiling.width);
    add("vector", tiling.vector);
    add("split", tiling.split);
    if (tiling.blocks != 0)
      text += tiling.blocks == by_passes ? " by passes" : core::format(" blocks {}", tiling.blocks);
    if (tiling.streams) text += " streaming";
    return text.empty() ? "default" : text.substr(1);
  }
  if (tiling.consumers > 0) {
    return core::format("tile {}x{}x{} consumers {} residents {}", tiling.tile_rows, tiling.tile_columns,
                        tiling.tile_depth, tiling.consumers, tiling.residents);
  }
  if (tiling.is_planar) return core::format("planar registers {}x{}", tiling.register_rows, tiling.register_columns);
  if (tiling.points > 0) {
    return core::format("winograd {} patches {} registers {}x{}", tiling.points, tiling.tile_rows, tiling.register_rows,
                        tiling.register_columns);
  }
  return core::format("tile {}x{}x{} registers {}x{}", tiling.tile_rows, tiling.tile_columns, tiling.tile_depth,
                      tiling.register_rows, tiling.register_columns);
}

/// The candidates of a reduction or a window.
inline core::Vector<Tiling> variations(const fuse::Kernel& kernel, const Target& target) {
  const bool is_row = kernel.family == fuse::Family::row;
  core::Vector<Tiling> tilings(1);
  if (target.is_gpu && kernel.family == fuse::Family::window) {
    tilings.insert(tilings.end(), {{.task = -1},
                                   {.task = -1, .width = 1},
                                   {.width = -1},
                                   {.task = -1, .vector = 1},
                                   {.width = -1, .vector = -1},
                                   {.task = -1, .width = 1, .vector = 1},
                                   {.task = -1, .width = 1, .vector = -1}});
  } else if (target.is_gpu) {
    for (const Tiling& sharing : gpu::other_sharings(kernel, target)) tilings.push_back(sharing);
    tilings.insert(tilings.end(), {{.width = 2}, {.width = -2}});
  } else if (is_row) {
    tilings.insert(tilings.end(), {{.width = 1}, {.width = -1}});
  } else if (kernel.family == fuse::Family::column) {
    tilings.insert(tilings.end(), {{.width = 2}, {.width = 3}, {.width = 1}, {.task = 3}});
  } else {
    tilings.insert(tilings.end(), {{.width = 1}, {.width = 2}, {.task = 3}, {.width = -1}});
  }
  const std::int64_t run = can_split(kernel) ? schedules_for(target).split_length(kernel) : 0;
  if (run > 0) tilings.insert(tilings.end(), {{.split = 2}, {.split = -2}});
  return tilings;
}

/// A chain's tile is the work of one thread.
inline Target as_seen_by(const fuse::Kernel& kernel, Target target) {
  if (!kernel.tiles.empty()) target.processors = 1;
  return target;
}

SMELT_INLINE core::Vector<Tiling> candidates(const fuse::Kernel& kernel, const Target& target) {
  if (kernel.family == fuse::Family::contraction)
    return schedules_for(target).tilings(kernel, as_seen_by(kernel, target));
  core::Vector<Tiling> tilings = kernel.reductions() > 0 ? variations(kernel, target) : core::Vector<Tiling>(1);
  if (cpu::can_stream(kernel, target)) tilings.insert(tilings.begin() + 1, Tiling{.streams = true});
  return tilings;
}

SMELT_INLINE bool uses_tensor_cores(const fuse::Kernel& kernel, const Target& target) {
  return gpu::for_tensor_cores(kernel, target).has_value();
}

inline void add_launches(Lowered& lowered, fuse::Kernel kernel, const Target& target, const Tiling& tiling);

inline void add_packings(Lowered& lowered, core::Vector<fuse::Kernel> packings, const Target& target) {
  for (fuse::Kernel& packing : packings) {
    // Weights are packed once for all sizes, by the code that packed them for the first.
    Target packer = target;
    packer.is_dynamic = target.is_dynamic && !packing.result().is_constant;
    add_launches(lowered, std::move(packing), packer, {});
    lowered.launches.back().summary = "repack a factor";
  }
}

/// Whether the last window reaches the padding depends on the size.
inline void keep_both_bounds(fuse::Kernel& kernel, const Target& target) {
  for (fuse::Term& term : kernel.terms) term.mask = target.is_dynamic ? term.mask.two_sided() : term.mask;
}

/// Gives false unless a GPU's blocks share the kernel's reductions.
inline bool add_shared(Lowered& lowered, fuse::Kernel& kernel, const Target& target, const Tiling& tiling) {
  const int blocks = gpu::choose_sharing(kernel, target, tiling);
  if (blocks == 1) return false;
  if (blocks != by_passes) {
    keep_both_bounds(kernel, target);
    lowered.launches.push_back(gpu::schedule_teams(kernel, target, {.width = tiling.width, .blocks = blocks}));
    return true;
  }
  core::Vector<fuse::Kernel> pieces = gpu::cut_by_passes(kernel, target, tiling);
  for (fuse::Kernel& piece : pieces) {
    if (piece.reductions() == 0) {
      add_launches(lowered, std::move(piece), target, {});
      continue;
    }
    lowered.parameters = piece.parameters;
    keep_both_bounds(piece, target);
    // The runs of a column are sized for teams of twice the usual width.
    const int width = tiling.width + (piece.family == fuse::Family::column ? 1 : 0);
    lowered.launches.push_back(gpu::schedule_teams(piece, target, {.width = width, .blocks = 1}));
  }
  return !pieces.empty();
}

inline void add_launches(Lowered& lowered, fuse::Kernel kernel, const Target& target, const Tiling& tiling) {
  const Schedules schedules = schedules_for(target);
  if (kernel.parameters.size() > lowered.parameters.size()) lowered.parameters = kernel.parameters;
  kernel.parameters = lowered.parameters;

  if (kernel.family == fuse::Family::scatter) return lowered.launches.push_back(ScatterWriter(kernel, target).write());
  if (target.is_gpu && add_shared(lowered, kernel, target, tiling)) return;
  // Either half may be of another family than the whole, and too long for that one.
  const std::int64_t run = can_split(kernel) ? schedules.split_length(kernel) : 0;
  if (run > 0 && scaled(run, tiling.split) < volume(kernel.stages[0].axes)) {
    KernelPair halves = split_reduction(kernel, scaled(run, tiling.split));
    const bool keeps_tiling = uses_tensor_cores(halves.first, target) == uses_tensor_cores(kernel, target);
    add_launches(lowered, std::move(halves.first), target, keeps_tiling ? tiling : Tiling());
    // A window's taps are unrolled, but the number of runs changes with the size.
    if (target.is_dynamic && halves.second.family == fuse::Family::window) halves.second.family = fuse::Family::column;
    return add_launches(lowered, std::move(halves.second), target, {});
  }
  if (std::optional<KernelPair> pair = schedules.repack_for_lanes(kernel, target)) {
    add_launches(lowered, std::move(pair->first), target, {});
    return add_launches(lowered, std::move(pair->second), target, tiling);
  }
  keep_both_bounds(kernel, target);
  if (kernel.family != fuse::Family::contraction) {
    return lowered.launches.push_back(
        (kernel.family == fuse::Family::row ? schedules.rows : schedules.lanes)(kernel, target, tiling));
  }
  ContractionSchedule contraction =
      schedules.contraction(kernel, target, tiling.tile_rows > 0 ? tiling : candidates(kernel, target)[0]);
  add_packings(lowered, std::move(contraction.packings), target);
  if (contraction.preparation) {
    lowered.parameters = contraction.preparation->parameters;
    for (Launch& launch : contraction.preparation->launches) lowered.launches.push_back(std::move(launch));
  }
  lowered.launches.push_back(std::move(contraction.launch));
  if (!contraction.summing) return;
  add_launches(lowered, std::move(*contraction.summing), target, {});
  lowered.launches.back().summary = "sum the parts";
}

inline Lowered lower_ungated(const fuse::Kernel& kernel, const Target& target, const Tiling& tiling) {
  Lowered lowered{.tiles = volume(kernel.tiles),
                  .passed = kernel.feeds_next ? kernel.stages.back().stores[0].parameter : -1};
  add_launches(lowered, kernel, as_seen_by(kernel, target), tiling);
  if (workspace_of(lowered.parameters) <= kernel.workspace_limit) return lowered;
  // Only a lone reduction passes anything between launches, and a sum in each lane needs nothing.
  fuse::Kernel plain = kernel;
  plain.family = fuse::Family::column;
  return {kernel.parameters, {schedules_for(target).lanes(plain, target, {})}, lowered.tiles, lowered.passed};
}

SMELT_INLINE Lowered lower(const fuse::Kernel& kernel, const Target& target, const Tiling& tiling) {
  Lowered lowered = lower_ungated(kernel, target, tiling);
  if (target.is_gpu && kernel.is_gated) add_gates(lowered);
  return lowered;
}

SMELT_INLINE core::Vector<std::optional<Lowered>> lower_pairs(const core::Vector<fuse::Kernel>& kernels,
                                                              const core::Vector<Target>& targets) {
  core::Vector<std::optional<Lowered>> lowered(kernels.size());
  for (std::size_t first = 0; first < kernels.size(); ++first) {
    const Target& target = targets[first];
    if (!target.is_gpu || kernels[first].family != fuse::Family::contraction || !kernels[first].has_one_reader)
      continue;
    if (kernels[first].result().is_constant) continue;
    std::size_t second = first + 1;
    while (second + 1 < kernels.size() && kernels[second].result().is_constant) ++second;
    // The box that fills a tile changes with the sizes, and with it the function's form.
    if (kernels[second].family != fuse::Family::window || target.is_dynamic || targets[second].is_dynamic) continue;
    std::optional<gpu::PooledSchedule> pooled = gpu::schedule_pooled(kernels[first], kernels[second], target);
    if (!pooled) continue;
    Lowered& both = lowered[first].emplace(Lowered{std::move(pooled->parameters)});
    add_packings(both, std::move(pooled->packings), target);
    both.launches.push_back(std::move(pooled->launch));
    if (kernels[second].is_gated) add_gates(both);
    lowered[second].emplace();
  }
  return lowered;
}

SMELT_INLINE bool runs_by_tiles(const Lowered& producer, const Lowered& consumer, int threads) {
  const bool keeps_threads_busy = 4 * core::round_up(producer.tiles, threads) <= 5 * producer.tiles;
  if (producer.passed < 0 || !keeps_threads_busy) return false;
  for (const Launch* launch = consumer.launches.begin(); launch != &consumer.launches.back(); ++launch) {
    for (const int parameter : launch->parameters) {
      if (consumer.parameters[parameter].buffer == producer.parameters[producer.passed].buffer) return false;
    }
  }
  return true;
}

}  // namespace smelt::schedule
