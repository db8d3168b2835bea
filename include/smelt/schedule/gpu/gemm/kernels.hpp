// Composes each kind of GEMM from its tile loaders, its main loop and an epilogue.
#pragma once

#include "smelt/schedule/gpu/gemm/candidates.hpp"
#include "smelt/schedule/gpu/gemm/direct_epilogue.hpp"
#include "smelt/schedule/gpu/gemm/mma_mainloop.hpp"
#include "smelt/schedule/gpu/gemm/persistent_kernel.hpp"

namespace smelt::schedule::gpu {

/// Sums a block's tile, in fused multiply-adds or on `mma.sync`, and gives `epilogue` the main loop that holds it.
inline void run_main_loop(Evaluator& evaluator, const Gemm& gemm, const Config& config, const BlockTile& block,
                          const auto& epilogue) {
  const TileShape tile = tile_of(config);
  if (const auto* simt = std::get_if<SimtConfig>(&config)) {
    const SimtMainloop mainloop(evaluator.builder, gemm, *simt);
    const SimtLoader a(evaluator, gemm, tile, block, fuse::Operand::a, mainloop.thread);
    const SimtLoader b(evaluator, gemm, tile, block, fuse::Operand::b, mainloop.thread);
    mainloop.run(a, b);
    return epilogue(mainloop);
  }
  const auto& mma = std::get<MmaConfig>(config);
  const MmaLoader a(evaluator, gemm, tile, block, fuse::Operand::a, mma_stages(gemm, mma));
  const MmaLoader b(evaluator, gemm, tile, block, fuse::Operand::b, mma_stages(gemm, mma));
  MmaMainloop mainloop(evaluator.builder, gemm, mma, a, b);
  mainloop.run();
  epilogue(mainloop);
}

inline StagedEpilogue::Slab slab_of(const Gemm& gemm, const MmaConfig& config) {
  return {gemm.instruction->m, config.warp_n};
}

/// The shared memory that `multiply_and_store` takes after its main loop.
inline std::int64_t epilogue_bytes(const Gemm& gemm, const Config& config) {
  const auto* const mma = std::get_if<MmaConfig>(&config);
  return mma != nullptr ? slab_of(gemm, *mma).bytes() * mma->warps() : 0;
}

inline void multiply_and_store(Evaluator& evaluator, const Gemm& gemm, const Config& config, const BlockTile& block) {
  run_main_loop(evaluator, gemm, config, block, [&]<class Mainloop>(const Mainloop& mainloop) {
    if constexpr (std::is_same_v<Mainloop, SimtMainloop>) {
      run_direct_epilogue(evaluator, block, mainloop);
    } else {
      const auto& mma = std::get<MmaConfig>(config);
      evaluator.builder.barrier();
      evaluator.builder.recycle_scratch();
      StagedEpilogue(evaluator, gemm, slab_of(gemm, mma), mma.warp_m / gemm.instruction->m, mma.warps(),
                     mainloop.thread)
          .store(block, mainloop.corners(),
                 [&](int row, int column, int value) { return mainloop.accumulators(row, column, value); });
    }
  });
}

inline std::string describe(const Gemm& gemm, const Config& config) {
  const TileShape tile = tile_of(config);
  if (const auto* simt = std::get_if<SimtConfig>(&config)) {
    return core::format("{}x{}x{} in shared memory, {}x{} accumulators a thread, blocks of {}", tile.m, tile.n, tile.k,
                        simt->thread_m, simt->thread_n, threads_of(config));
  }
  const auto& mma = std::get<MmaConfig>(config);
  return core::format("{}x{}x{} on tensor cores in {}, {} stages, {}x{} for each warp, blocks of {}", tile.m, tile.n,
                      tile.k, gemm.dtype_name(), mma_stages(gemm, mma), mma.warp_m, mma.warp_n, threads_of(config));
}

/// Left to choose, ptxas spills in a small block, or one of few accumulators, to fit one more.
inline bool needs_all_registers(const Gemm& gemm, const Config& config) {
  const TileShape tile = tile_of(config);
  const std::int64_t results = std::min<std::int64_t>(tile.m, volume(gemm.contraction().m)) *
                               std::min<std::int64_t>(tile.n, volume(gemm.contraction().n));
  return std::holds_alternative<MmaConfig>(config) || threads_of(config) <= 128 || results < 64 * threads_of(config) ||
         sums_in_blocks(gemm.k_tiles(tile) * tile.k);
}

inline Launch write_persistent_kernel(const Gemm& gemm, const Target& target, const WgmmaConfig& config) {
  Evaluator evaluator(gemm.kernel, target);
  PersistentKernel kernel(evaluator, gemm, config, gemm.result_tiles(config.tile), epilogue_bytes(config));
  const auto locate = [&](const Index& number) { return BlockTile(evaluator.builder, gemm, config.tile, number); };
  kernel.run(locate, [&] {
    const WgmmaMainloop& mainloop = kernel.mainloop;
    const int panels = mainloop.panels();
    const StagedEpilogue::Slab slab = slab_of(config);
    StagedEpilogue epilogue(evaluator, gemm, slab, panels, mainloop.consumer_warps(), kernel.thread);
    // Down the panels first, which share their columns' parameters.
    core::Vector<StagedEpilogue::Corner> corners;
    for (int column = 0; column < config.tile.n; column += slab.columns) {
      for (int panel = 0; panel < panels; ++panel) corners.push_back({mainloop.first_row(panel), column});
    }
    kernel.for_each_tile(locate, [&](const Index&, const BlockTile& block) {
      for (int panel = 0; panel < panels; ++panel) epilogue.prefetch(block, corners[panel].row, config.tile.n);
      const core::Vector<Register> accumulators = mainloop.multiply(block);
      epilogue.store(block, corners, [&](int corner, int column, int value) {
        return mainloop.run_of(accumulators[corner % panels],
                               corner / panels * slab.columns / gemm.instruction->n + column, value);
      });
    });
  });
  return kernel.finish();
}

/// The config must be for the GEMM's kind of instruction.
inline Launch write_kernel(const Gemm& gemm, const Target& target, const Config& config) {
  if (const auto* wgmma = std::get_if<WgmmaConfig>(&config)) return write_persistent_kernel(gemm, target, *wgmma);
  Evaluator evaluator(gemm.kernel, target);
  multiply_and_store(evaluator, gemm, config, BlockTile(evaluator.builder, gemm, tile_of(config)));
  Launch launch = evaluator.finish(describe(gemm, config));
  launch.function.takes_all_registers |= needs_all_registers(gemm, config);
  return launch;
}

}  // namespace smelt::schedule::gpu
