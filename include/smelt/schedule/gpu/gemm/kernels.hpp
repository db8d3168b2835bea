// Composes each kind of GEMM from its tile loaders, its main loop and an epilogue.
#pragma once

#include "smelt/schedule/gpu/gemm/direct_epilogue.hpp"
#include "smelt/schedule/gpu/gemm/mma_mainloop.hpp"
#include "smelt/schedule/gpu/gemm/persistent_kernel.hpp"
#include "smelt/schedule/gpu/gemm/pooling_epilogue.hpp"

namespace smelt::schedule::gpu {

inline void run_pooling_epilogue(Evaluator& evaluator, const Gemm& gemm, TileShape tile, const BlockTile& block,
                                 const auto& mainloop) {
  PoolingEpilogue epilogue(evaluator, gemm, tile, block);
  mainloop.for_each_vector(
      [&](const Index& row, const Index& columns, Register values) { epilogue.keep(row, columns, values); });
  epilogue.pool(mainloop.thread);
}

inline Launch write_simt(const Gemm& gemm, const Target& target, const SimtConfig& config) {
  const TileShape tile = config.tile;
  Evaluator evaluator(gemm.kernel, target);
  const BlockTile block(evaluator.builder, gemm, tile);
  const SimtMainloop mainloop(evaluator.builder, gemm, config);
  const SimtLoader a(evaluator, gemm, tile, block, fuse::Operand::a, mainloop.thread);
  const SimtLoader b(evaluator, gemm, tile, block, fuse::Operand::b, mainloop.thread);
  mainloop.run(a, b);
  gemm.pooling ? run_pooling_epilogue(evaluator, gemm, tile, block, mainloop)
               : run_direct_epilogue(evaluator, block, mainloop);

  const std::int64_t threads = mainloop.thread.range().size();
  Launch launch = evaluator.finish(core::format("{}x{}x{} in shared memory, {}x{} accumulators a thread, blocks of {}",
                                                tile.m, tile.n, tile.k, config.thread_m, config.thread_n, threads));
  // Left to choose, ptxas spills in a small block to fit one more.
  launch.function.takes_all_registers |= threads <= 128 || mainloop.has_blocks();
  return launch;
}

inline Launch write_mma(const Gemm& gemm, const Target& target, const MmaConfig& config) {
  const TileShape tile = config.tile;
  const int stages = mma_stages(gemm, config);
  Evaluator evaluator(gemm.kernel, target);
  Builder& builder = evaluator.builder;
  const BlockTile block(builder, gemm, tile);
  const MmaLoader a(evaluator, gemm, tile, block, fuse::Operand::a, stages);
  const MmaLoader b(evaluator, gemm, tile, block, fuse::Operand::b, stages);
  MmaMainloop mainloop(builder, gemm, config, a, b);
  mainloop.run();
  if (gemm.pooling) {
    run_pooling_epilogue(evaluator, gemm, tile, block, mainloop);
  } else {
    builder.barrier();
    builder.recycle_scratch();
    StagedEpilogue(evaluator, gemm, {gemm.instruction->m, config.warp_n}, config.warps(), mainloop.thread)
        .store(block, mainloop.corners(),
               [&](int row, int column, int value) { return mainloop.accumulators(row, column, value); });
  }

  Launch launch = evaluator.finish(
      core::format("{}x{}x{} on tensor cores in {}, {} stages, {}x{} for each warp, blocks of {}", tile.m, tile.n,
                   tile.k, gemm.dtype() == DType::f32 ? "TF32" : to_string(gemm.dtype()), stages, config.warp_m,
                   config.warp_n, config.warps() * warp_size));
  launch.function.takes_all_registers = true;
  return launch;
}

/// The config must be for the GEMM's kind of instruction.
inline Launch write_kernel(const Gemm& gemm, const Target& target, const Config& config) {
  if (const auto* wgmma = std::get_if<WgmmaConfig>(&config)) return PersistentKernel(gemm, target, *wgmma).write();
  if (const auto* mma = std::get_if<MmaConfig>(&config)) return write_mma(gemm, target, *mma);
  return write_simt(gemm, target, std::get<SimtConfig>(config));
}

}  // namespace smelt::schedule::gpu
