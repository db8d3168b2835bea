// A contraction as a persistent, warp-specialised GEMM on Hopper's warpgroup products (wgmma). A block takes one tile
// of the result after another. Its warpgroups share a ring of stages, each with a full and an empty mbarrier:
//
//   the producer, for each tile of depth:   wait until the stage is empty; start the copies that fill it
//   each consumer, for each tile of depth:  wait until the stage is full; start multiplying its own rows; once the
//                                           tile before is multiplied, mark that one's stage empty
//   each consumer, after the last:          run the epilogue, while the producer fills the ring for the next result
#pragma once

#include "smelt/schedule/gpu/gemm/resources.hpp"
#include "smelt/schedule/gpu/gemm/staged_epilogue.hpp"
#include "smelt/schedule/gpu/gemm/wgmma_loader.hpp"

namespace smelt::schedule::gpu {

class WarpgroupWriter {
 public:
  WarpgroupWriter(const Gemm& gemm, const Target& target, const Tiling& tiling)
      : evaluator_(gemm.kernel, target), gemm_(gemm), tiling_(tiling) {}

  Launch write() {
    builder_.when(Mask().require_within(thread_, 1), [&] { set_up(); });
    builder_.barrier();
    block_ = builder_.task(blocks_);
    builder_.when(Mask().require_within(warpgroup_, tiling_.consumers), [&] { consume(); }, [&] { produce(); });
    Launch launch = evaluator_.finish(
        core::format("{}x{}x{} on tensor cores in {} by wgmma, {} stages by {} and {}, {} consumers, {} blocks",
                     tiling_.tile_rows, tiling_.tile_columns, tiling_.tile_depth, to_string(*gemm_.matrix_type),
                     stages_, rows_.name(), columns_.name(), tiling_.consumers, blocks_));
    launch.function.takes_all_registers = true;
    launch.function.resident_blocks = tiling_.residents;
    return launch;
  }

 private:
  using Side = GemmOperand::Side;
  /// Takes a tile of the result.
  using TileBody = core::FunctionRef<void(const BlockTile&)>;
  /// Takes the number of a tile of depth, its stage, and the parity of the trip round the ring.
  using StageBody = core::FunctionRef<void(const Index& tile, const Index& stage, const Index& parity)>;

  void set_up() {
    const int arrivals = (copied_bytes_ > 0 ? 1 : 0) + (gathers_ ? warpgroup_size : 0);
    for (int stage = 0; stage < stages_; ++stage) {
      builder_.on_mbarrier({.opcode = Opcode::mbarrier_init, .arrivals = arrivals}, full_, stage);
      builder_.on_mbarrier({.opcode = Opcode::mbarrier_init, .arrivals = consumer_warps_}, empty_, stage);
    }
    builder_.emit({.opcode = Opcode::fence_proxy_async});
    rows_.prefetch_map();
    columns_.prefetch_map();
  }

  void for_each_result_tile(TileBody body) {
    stage_ = builder_.local(zero(builder_, {DType::i32}));
    parity_ = builder_.local(zero(builder_, {DType::i32}));
    const Index turns = builder_.divide(builder_.size(tiles_ + blocks_ - 1) - block_, blocks_).first;
    builder_.loop(
        turns,
        [&](const Index& turn) {
          const Register number =
              builder_.value_of(turn, DType::i32) * builder_.value_of(builder_.size(blocks_), DType::i32) +
              builder_.value_of(block_, DType::i32);
          body(BlockTile(builder_, gemm_, tiling_, builder_.place(number, tiles_)));
        },
        Builder::Unrolling::never);
  }

  /// The last of a split-K's parts may have fewer tiles of depth.
  void for_each_stage(const BlockTile& block, StageBody body) {
    const Index left =
        builder_.size(core::ceil_div(gemm_.depth(), tiling_.tile_depth)) - block.depth / tiling_.tile_depth;
    builder_.loop(
        min(builder_.size(gemm_.depth_tiles(tiling_)), left),
        [&](const Index& tile) {
          const Register stage = stage_.get();
          const Register parity = parity_.get();
          body(tile, builder_.name(stage, stages_), builder_.name(parity, 2));
          const Register wraps = equal(stage, stages_ - 1);
          stage_.set(select(wraps, 0, stage + 1));
          parity_.set(select(wraps, parity ^ 1, parity));
        },
        Builder::Unrolling::never);
  }

  void in_one_thread(Builder::Body body) {
    builder_.when(Mask().require_within(warp_ % 4, 1), [&] { builder_.elect(body); });
  }

  void produce() {
    if (registers_) builder_.emit({.opcode = Opcode::shrink_registers, .registers = registers_->producer});
    if (!gathers_) return in_one_thread([&] { fill_stages(); });
    fill_stages();
    builder_.cp_async_commit();
    builder_.cp_async_wait(0);
  }

  void fill_stages() {
    for_each_result_tile([&](const BlockTile& block) {
      for_each_stage(block, [&](const Index& tile, const Index& stage, const Index& parity) {
        // An mbarrier starts as if a phase of parity 1 had just ended, so the first trip does not wait.
        builder_.on_mbarrier({.opcode = Opcode::mbarrier_wait}, empty_, stage, {1 - parity});
        const auto copy = [&] {
          builder_.on_mbarrier({.opcode = Opcode::mbarrier_arrive, .expected_bytes = copied_bytes_}, full_, stage);
          rows_.copy(block, tile, stage, full_);
          columns_.copy(block, tile, stage, full_);
        };
        if (!gathers_) return copy();
        if (copied_bytes_ > 0) in_one_thread(copy);
        rows_.gather(block, tile, stage, thread_ % warpgroup_size);
        columns_.gather(block, tile, stage, thread_ % warpgroup_size);
        builder_.on_mbarrier({.opcode = Opcode::mbarrier_arrive_after_copies}, full_, stage);
      });
    });
  }

  void consume() {
    if (registers_) builder_.emit({.opcode = Opcode::grow_registers, .registers = registers_->consumer});
    Epilogue epilogue(evaluator_, gemm_, slab_, consumer_warps_, thread_);
    const Index first_row = builder_.let(warpgroup_, tiling_.consumers) * (panels_ * product_rows) +
                            thread_ / warp_size % 4 * Epilogue::warp_rows;
    // Down the panels first, which share their columns' parameters.
    core::Vector<Epilogue::Corner> corners;
    for (int column = 0; column < tiling_.tile_columns; column += slab_.columns) {
      for (int panel = 0; panel < panels_; ++panel) corners.push_back({first_row + panel * product_rows, column});
    }
    for_each_result_tile([&](const BlockTile& block) {
      for (int panel = 0; panel < panels_; ++panel) {
        epilogue.prefetch(block, first_row + panel * product_rows, tiling_.tile_columns);
      }
      const core::Vector<Register> accumulators = multiply(block);
      epilogue.store(block, corners, [&](int corner, int group, int half) {
        const Register panel = accumulators[corner % panels_];
        const int first = corner / panels_ * slab_.columns / 2 + 4 * group + 2 * half;
        return make_vector({extract(panel, first), extract(panel, first + 1)});
      });
    });
  }

  /// Gives the accumulators of each of the consumer's panels of rows.
  core::Vector<Register> multiply(const BlockTile& block) {
    const int count = tiling_.tile_columns / 2;
    // A variable for each, since LLVM would move a vector's lanes in pairs, and ptxas would then wait for each product.
    const core::Vector<Local> locals = builder_.zeroed_locals(std::int64_t{panels_} * count, {DType::f32});
    const auto accumulators = [&](int panel) {
      return map_lanes(count, [&](int i) { return locals[panel * count + i].get(); });
    };
    const auto set = [&](int panel, Register values) {
      for (int i = 0; i < count; ++i) locals[panel * count + i].set(extract(values, i));
    };
    for (int panel = 0; panel < panels_; ++panel)
      set(panel, builder_.pass_accumulators(Opcode::wgmma_fence, accumulators(panel)));
    for_each_stage(block, [&](const Index& tile, const Index& stage, const Index& parity) {
      builder_.on_mbarrier({.opcode = Opcode::mbarrier_wait}, full_, stage, {parity});
      if (gathers_) builder_.emit({.opcode = Opcode::fence_proxy_async});
      builder_.emit({.opcode = Opcode::wgmma_fence});
      for (int panel = 0; panel < panels_; ++panel) {
        const Register c = accumulators(panel);
        const ir::SharedOperand b{columns_.descriptor(stage, 0), columns_.is_transposed()};
        const Register sums = builder_.wgmma(
            *builder_.target().matrix_instruction(MatrixInstruction::Kind::wgmma, *gemm_.matrix_type),
            {rows_.descriptor(stage, (warpgroup_ * panels_ + panel) * product_rows), rows_.is_transposed()}, b, c);
        set(panel, sums);
      }
      builder_.emit({.opcode = Opcode::wgmma_commit});
      builder_.emit({.opcode = Opcode::wgmma_wait, .pending_groups = 1});
      builder_.when(Mask().require_nonnegative(tile - 1), [&] { release_previous_stage(); });
    });
    core::Vector<Register> results(panels_);
    for (int panel = 0; panel < panels_; ++panel)
      results[panel] = builder_.pass_accumulators(Opcode::wgmma_wait, accumulators(panel));
    release_previous_stage();
    return results;
  }

  void release_previous_stage() {
    const Register stage = stage_.get();
    const Index previous = builder_.name(select(equal(stage, 0), stages_ - 1, stage - 1), stages_);
    builder_.when(Mask().require_within(thread_ % warp_size, 1),
                  [&] { builder_.on_mbarrier({.opcode = Opcode::mbarrier_arrive}, empty_, previous); });
  }

  Evaluator evaluator_;
  Builder& builder_ = evaluator_.builder;
  const Gemm& gemm_;
  const Tiling& tiling_;
  const int panels_ = tiling_.tile_rows / tiling_.consumers / product_rows;  // for each consumer
  const int consumer_warps_ = 4 * tiling_.consumers;
  const Epilogue::Slab slab_ = slab_of(tiling_);
  const std::int64_t tiles_ = gemm_.result_tiles(tiling_);
  const std::int64_t blocks_ = std::min(tiles_, std::int64_t{builder_.target().processors} * tiling_.residents);
  const int stages_ = warpgroup_stages(tiling_, builder_.target());

  const Index thread_ = builder_.thread((tiling_.consumers + 1) * warpgroup_size);
  const Index warp_ = builder_.uniform(thread_ / warp_size);
  const Index warpgroup_ = warp_ / 4;
  // The rings come first in shared memory, where they are aligned as the swizzle needs.
  const SwizzledLoader rows_{evaluator_, gemm_, tiling_, Side::rows, stages_};
  const SwizzledLoader columns_{evaluator_, gemm_, tiling_, Side::columns, stages_};
  const int full_ = builder_.scratch(DType::i64, stages_);
  const int empty_ = builder_.scratch(DType::i64, stages_);
  const bool gathers_ = rows_.gathers() || columns_.gathers();
  const int copied_bytes_ = rows_.copied_bytes() + columns_.copied_bytes();
  const std::optional<RegisterShares> registers_ = share_registers(tiling_, gathers_);
  Index block_;
  Local stage_;
  Local parity_;
};

}  // namespace smelt::schedule::gpu
