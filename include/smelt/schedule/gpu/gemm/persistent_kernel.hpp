// Hopper's GEMM. A persistent block takes one tile of the result after another. While its consumers run the epilogue,
// its producer fills the ring for the next tile.
#pragma once

#include "smelt/schedule/gpu/gemm/resources.hpp"
#include "smelt/schedule/gpu/gemm/staged_epilogue.hpp"
#include "smelt/schedule/gpu/gemm/wgmma_mainloop.hpp"

namespace smelt::schedule::gpu {

class PersistentKernel {
 public:
  PersistentKernel(const Gemm& gemm, const Target& target, const WgmmaConfig& config)
      : evaluator_(gemm.kernel, target), gemm_(gemm), config_(config) {}

  Launch write() {
    builder_.when(Mask().require_within(thread_, 1), [&] { mainloop_.set_up(); });
    builder_.barrier();
    block_ = builder_.task(blocks_);
    builder_.when(Mask().require_within(warpgroup_, config_.consumers), [&] { consume(); }, [&] { produce(); });

    Launch launch = evaluator_.finish(core::format(
        "{}x{}x{} on tensor cores in {} by wgmma, {} stages by {} and {}, {} consumers, {} blocks", tile_.m, tile_.n,
        tile_.k, gemm_.dtype(), stages_, a_.name(), b_.name(), config_.consumers, blocks_));
    launch.function.takes_all_registers = true;
    launch.function.resident_blocks = config_.residents;
    return launch;
  }

 private:
  /// The tile scheduler.
  void for_each_result_tile(core::FunctionRef<void(const BlockTile&)> body) {
    pipeline_.start();
    const Index turns = builder_.divide(builder_.size(tiles_ + blocks_ - 1) - block_, blocks_).first;
    const auto take_tile = [&](const Index& turn) {
      const Register number =
          builder_.value_of(turn, DType::i32) * builder_.value_of(builder_.size(blocks_), DType::i32) +
          builder_.value_of(block_, DType::i32);
      body(BlockTile(builder_, gemm_, tile_, builder_.place(number, tiles_)));
    };
    builder_.loop(turns, take_tile, Builder::Unrolling::never);
  }

  void produce() {
    if (registers_) builder_.emit({.opcode = Opcode::shrink_registers, .registers = registers_->producer});
    mainloop_.as_producer([&] { for_each_result_tile([&](const BlockTile& block) { mainloop_.load(block); }); });
  }

  void consume() {
    if (registers_) builder_.emit({.opcode = Opcode::grow_registers, .registers = registers_->consumer});
    const MatrixInstruction& instruction = *gemm_.instruction;
    const int panels = mainloop_.panels();
    const StagedEpilogue::Slab slab = slab_of(config_);
    StagedEpilogue epilogue(evaluator_, gemm_, slab, panels, mainloop_.consumer_warps(), thread_);
    const Index first_m = builder_.let(warpgroup_, config_.consumers) * (panels * instruction.m) +
                          instruction.c.at<Index>(thread_ / warp_size * warp_size, 0).row;
    // Down the panels first, which share their columns' parameters.
    core::Vector<StagedEpilogue::Corner> corners;
    for (int column = 0; column < tile_.n; column += slab.columns) {
      for (int panel = 0; panel < panels; ++panel) corners.push_back({first_m + panel * instruction.m, column});
    }
    for_each_result_tile([&](const BlockTile& block) {
      for (int panel = 0; panel < panels; ++panel) epilogue.prefetch(block, first_m + panel * instruction.m, tile_.n);
      const core::Vector<Register> accumulators = mainloop_.multiply(block);
      epilogue.store(block, corners, [&](int corner, int column, int value) {
        const int first =
            (corner / panels * slab.columns / instruction.n + column) * instruction.c.value_count() + value;
        return map_lanes(instruction.c.run(), [&](int i) { return extract(accumulators[corner % panels], first + i); });
      });
    });
  }

  Evaluator evaluator_;
  Builder& builder_ = evaluator_.builder;
  const Gemm& gemm_;
  const WgmmaConfig config_;
  const TileShape tile_ = config_.tile;
  const std::int64_t tiles_ = gemm_.result_tiles(tile_);
  const std::int64_t blocks_ = std::min(tiles_, std::int64_t{builder_.target().processors} * config_.residents);
  const int stages_ = wgmma_stages(gemm_, config_, builder_.target());
  const Index thread_ = builder_.thread((config_.consumers + 1) * warpgroup_size);
  const Index warp_ = builder_.uniform(thread_ / warp_size);
  const Index warpgroup_ = warp_ / 4;
  // The rings come first in shared memory, where they are aligned as the swizzle needs.
  const WgmmaLoader a_{evaluator_, gemm_, tile_, fuse::Operand::a, stages_};
  const WgmmaLoader b_{evaluator_, gemm_, tile_, fuse::Operand::b, stages_};
  Pipeline pipeline_{builder_, gemm_, tile_, stages_};
  const WgmmaMainloop mainloop_{builder_, gemm_, config_, a_, b_, pipeline_, thread_, warp_};
  const std::optional<RegisterShares> registers_ = share_registers(config_, mainloop_.gathers());
  Index block_;
};

}  // namespace smelt::schedule::gpu
