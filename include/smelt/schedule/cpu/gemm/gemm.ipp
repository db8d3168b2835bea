// Convolution and matrix multiplication on a CPU, each composed of tile loaders, a main loop and an epilogue.
#pragma once

#include <algorithm>

#include "smelt/schedule/cpu/gemm/mainloop.hpp"
#include "smelt/schedule/cpu/gemm/panel_statistics.hpp"
#include "smelt/schedule/cpu/gemm/winograd/mainloop.hpp"
#include "smelt/schedule/cpu/schedules.hpp"

namespace smelt::schedule::cpu {

inline std::string describe_task(const Task& task) {
  const std::optional<fuse::Interleaving>& words = task.contraction.interleaving;
  const std::string products =
      words ? core::format(" of {} dot products", words->instruction->operands == DType::bf16 ? "bf16" : "int8") : "";
  return core::format("{}x{} accumulators{}, {}x{} a task", task.micro.mr, task.micro.nr(), products,
                      volume(task.tile.m), task.tile.panels * task.micro.nr());
}

/// A lone panel uses each block of K just once. So the block can be staged when it is needed, which leaves room for
/// more rows.
inline bool stages_by_block(const fuse::Contraction& contraction, const MicroTile& micro, std::int64_t tile_k,
                            Footprint& footprint) {
  const Variable outermost = contraction.k[0];
  const std::int64_t most = tile_k / (volume(contraction.k) / outermost.extent);
  const bool is_alone = micro.nr() >= contraction.n[0].extent;
  return is_alone && most > 0 && most < outermost.extent &&
         footprint.cut_into_blocks(outermost, balanced(outermost.extent, most));
}

inline GemmSchedule schedule_blocked(fuse::Kernel kernel, const Target& target, const GemmConfig& config) {
  fuse::Contraction& contraction = *kernel.contraction;
  const MicroTile micro = fit_micro_tile(kernel, target, config.registers);
  Footprint footprint(kernel, target);
  TaskTile tile = fit_task(contraction, micro, target, config.tile_m, config.tile_n, footprint);
  fuse::sort_by_step(contraction.k, footprint.offset());
  if (stages_by_block(contraction, micro, config.tile_k, footprint)) {
    tile = fit_task(contraction, micro, target, 2 * config.tile_m, config.tile_n, footprint);
  }
  KernelPair kernels = pack_b(kernel, micro.nr(), narrow_source(kernel, contraction.b));

  Evaluator evaluator(kernels.second, target);
  const Task task(evaluator, micro, tile);
  KLoop k_loop(task, config.tile_k);
  k_loop.unroll_taps_if_they_fit();
  const Epilogue epilogue(task);
  const ALoader a(task, footprint, false);
  const BLoader b(task, k_loop);
  const Mainloop mainloop(task, k_loop, a, b, epilogue);
  const PanelStatistics statistics(task);
  a.start_task();
  task.for_each_panel([&](const Index& first_n) {
    mainloop.run_panel(first_n);
    statistics.take(first_n);
  });
  return {
      {std::move(kernels.first)},
      evaluator.finish(core::format("{}, K in {} blocks of {}", describe_task(task), k_loop.blocks(), k_loop.steps()))};
}

/// Empty if it cannot be planar.
inline std::optional<GemmSchedule> schedule_planar(fuse::Kernel kernel, const Target& target,
                                                   const PlanarConfig& config) {
  if (!can_be_planar(kernel, target)) return std::nullopt;
  fuse::Contraction& contraction = *kernel.contraction;
  const MicroTile micro = fit_planar_micro_tile(kernel, target, config.registers);
  Footprint footprint(kernel, target);
  const TaskTile tile = fit_task(contraction, micro, target, config.tile_m, config.tile_n, footprint);
  if (footprint.offset().stride(contraction.m.back()) != 1) return std::nullopt;
  fuse::sort_by_step(contraction.k, footprint.offset());
  KernelPair kernels = pack_b(kernel, micro.nr());

  Evaluator evaluator(kernels.second, target);
  const Task task(evaluator, micro, tile);
  const KLoop k_loop(task, volume(contraction.k));
  const PlanarEpilogue epilogue(task);
  const ALoader a(task, footprint, true);
  const BLoader b(task, k_loop);
  const PlanarMainloop mainloop(task, k_loop, a, b, epilogue);
  a.start_task();
  task.for_each_panel([&](const Index& first_n) { mainloop.run_panel(first_n); });
  return GemmSchedule{{std::move(kernels.first)}, evaluator.finish("lanes along M, " + describe_task(task))};
}

/// Empty if the algorithm does not apply.
inline std::optional<GemmSchedule> schedule_winograd(fuse::Kernel kernel, const Target& target,
                                                     const WinogradConfig& config) {
  const std::optional<Filter> filter = as_filter(kernel, config.points);
  if (!filter) return std::nullopt;
  const PatchTile patches = fit_patches(kernel, *filter, target, config);
  const FilterTransform b(kernel, *filter, patches.micro);

  Evaluator evaluator(kernel, target);
  const Task task(evaluator, patches.micro, filter->in_results(patches.tile));
  const Epilogue epilogue(task);
  const InputTransform a(task, *filter, patches.tile.m);
  const OutputTransform products(task, *filter, patches.tile.m);
  const PanelStatistics statistics(task);
  a.start_task();
  const WinogradMainloop mainloop(task, *filter, patches, a, b, products);
  task.for_each_panel([&](const Index& first_n) {
    mainloop.run_panel(first_n);
    products.transform(epilogue);
    epilogue.finish_panel(first_n);
    statistics.take(first_n);
  });

  Variables results;
  for (const Sliding& window : filter->windows) results.push_back({window.row.id, filter->results_along(window.row)});
  Launch launch = evaluator.finish(core::format("Winograd F({},{}), {}", describe_tile(results),
                                                describe_tile(filter->taps()), describe_task(task)));
  launch.mixes_neighbours = true;
  return GemmSchedule{.launch = std::move(launch),
                      .preparation = Lowered{kernel.parameters, {b.write(kernel, target)}}};
}

SMELT_INLINE GemmSchedule schedule_gemm(fuse::Kernel kernel, const Target& target, const Config& config) {
  if (const auto* blocked = std::get_if<GemmConfig>(&config))
    return schedule_blocked(interleaved(oriented(std::move(kernel)), target), target, *blocked);
  std::optional<GemmSchedule> schedule;
  const auto* const planar = std::get_if<PlanarConfig>(&config);
  if (planar != nullptr) schedule = schedule_planar(interleaved(oriented(kernel), target), target, *planar);
  if (const auto* own = std::get_if<WinogradConfig>(&config))
    schedule = schedule_winograd(oriented(kernel), target, *own);
  if (schedule) return std::move(*schedule);

  const core::Vector<Config> configs = gemm_configs(kernel, target);
  const auto is_blocked = [](const Config& other) { return std::holds_alternative<GemmConfig>(other); };
  return cpu::schedule_gemm(std::move(kernel), target,
                            planar != nullptr ? *std::ranges::find_if(configs, is_blocked) : configs[0]);
}

}  // namespace smelt::schedule::cpu
