// Hopper's GEMM. A persistent block takes one tile of the result after another. While its consumers run the epilogue,
// its producer fills the ring for the next tile.
#pragma once

#include "smelt/schedule/gpu/gemm/resources.hpp"
#include "smelt/schedule/gpu/gemm/wgmma_mainloop.hpp"

namespace smelt::schedule::gpu {

class PersistentKernel {
 public:
  using Locator = core::FunctionRef<BlockTile(const Index& number)>;
  using TileBody = core::FunctionRef<void(const Index& number, const BlockTile& block)>;

  /// It takes so many `tiles`, and its epilogue so many bytes of shared memory.
  PersistentKernel(Evaluator& evaluator, const Gemm& gemm, const WgmmaConfig& config, std::int64_t tiles,
                   std::int64_t epilogue_bytes)
      : evaluator_(evaluator),
        gemm_(gemm),
        config_(config),
        tiles_(tiles),
        stages_(wgmma_stages(gemm, config, epilogue_bytes, builder_.target())) {}

  /// The consumers run `consume`, which calls `for_each_tile` with the same `locate`, and in that `mainloop.multiply`.
  void run(Locator locate, Builder::Body consume) {
    builder_.when(Mask().require_within(thread, 1), [&] { mainloop.set_up(); });
    builder_.barrier();
    scheduler_.emplace(builder_, tiles_, blocks_);
    specialize_warps(builder_, Mask().require_within(warp_ / 4, config_.consumers),
                     share_registers(config_, mainloop.gathers()), consume, [&] { produce(locate); });
  }

  void for_each_tile(Locator locate, TileBody body) {
    pipeline_.start();
    scheduler_->for_each_task([&](const Index& number) { body(number, locate(number)); });
  }

  Launch finish(const std::string& rest_of_summary = "") {
    Launch launch = evaluator_.finish(core::format(
        "{}x{}x{} on tensor cores in {} by wgmma, {} stages by {} and {}, {} consumers, {} blocks{}", tile_.m, tile_.n,
        tile_.k, gemm_.dtype_name(), stages_, a_.name(), b_.name(), config_.consumers, blocks_, rest_of_summary));
    launch.function.takes_all_registers = true;
    launch.function.resident_blocks = config_.residents;
    return launch;
  }

 private:
  void produce(Locator locate) {
    mainloop.as_producer(
        [&] { for_each_tile(locate, [&](const Index&, const BlockTile& block) { mainloop.load(block); }); });
  }

  Evaluator& evaluator_;
  Builder& builder_ = evaluator_.builder;
  const Gemm& gemm_;
  const WgmmaConfig config_;
  const TileShape tile_ = config_.tile;
  const std::int64_t tiles_;
  const std::int64_t blocks_ = std::min(tiles_, std::int64_t{builder_.target().processors} * config_.residents);
  const int stages_;

 public:
  const Index thread = builder_.thread((config_.consumers + 1) * warpgroup_size);

 private:
  const Index warp_ = builder_.uniform(thread / warp_size);
  // The rings come first in shared memory, where they are aligned as the swizzle needs.
  const WgmmaLoader a_{evaluator_, gemm_, tile_, fuse::Operand::a, stages_};
  const WgmmaLoader b_{evaluator_, gemm_, tile_, fuse::Operand::b, stages_};
  Pipeline pipeline_{builder_, stages_};
  std::optional<TileScheduler> scheduler_;

 public:
  const WgmmaMainloop mainloop{builder_, gemm_, config_, a_, b_, pipeline_, thread, warp_};
};

}  // namespace smelt::schedule::gpu
