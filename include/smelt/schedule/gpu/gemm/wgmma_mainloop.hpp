// The warp-specialised main loop of a GEMM on `wgmma`:
//
//   the producer, for each tile of K:   wait until the stage is empty; start the copies that fill it
//   each consumer, for each tile of K:  wait until the stage is full; start multiplying its own rows; once the tile
//                                       before is multiplied, mark that one's stage empty
#pragma once

#include "smelt/schedule/gpu/gemm/wgmma_loader.hpp"
#include "smelt/schedule/gpu/pipeline.hpp"
#include "smelt/schedule/gpu/warpgroups.hpp"

namespace smelt::schedule::gpu {

class WgmmaMainloop {
 public:
  /// `warp` is the thread's, and is known to be uniform.
  WgmmaMainloop(Builder& builder, const Gemm& gemm, const WgmmaConfig& config, const WgmmaLoader& a,
                const WgmmaLoader& b, const Pipeline& pipeline, Index thread, Index warp)
      : builder_(builder),
        gemm_(gemm),
        instruction_(*gemm.instruction),
        config_(config),
        a_(a),
        b_(b),
        pipeline_(pipeline),
        thread_(std::move(thread)),
        warp_(std::move(warp)) {}

  /// Whether the whole producer warpgroup copies, and not just a few threads through TMA.
  bool gathers() const { return a_.gathers() || b_.gathers(); }
  int consumer_warps() const { return config_.consumers * warpgroup_size / warp_size; }
  /// A consumer has so many panels of an instruction's rows.
  int panels() const { return config_.tile.m / config_.consumers / instruction_.m; }

  /// Where the running warp's rows of a panel start in the block's tile.
  Index first_row(int panel) const {
    return (builder_.let(warp_ / 4, config_.consumers) * panels() + panel) * instruction_.m +
           instruction_.c.at<Index>(thread_ / warp_size * warp_size, 0).row;
  }

  /// A run of a panel's accumulators, from `value` on in the instruction's tile of that number along N.
  Register run_of(Register panel, int column, int value) const {
    const int first = column * instruction_.c.value_count() + value;
    return map_lanes(instruction_.c.run(), [&](int i) { return extract(panel, first + i); });
  }

  void for_each_vector(const core::Vector<Register>& accumulators, AccumulatorVisitor visit) const {
    const target::FragmentLayout& layout = instruction_.c;
    for (int column = 0; column < config_.tile.n / instruction_.n; ++column) {
      for (int panel = 0; panel < panels(); ++panel) {
        for (int value = 0; value < layout.value_count(); value += layout.run()) {
          const target::Coordinate<Index> place = layout.at<Index>(thread_ % warp_size, value);
          visit(first_row(panel) + place.row, column * instruction_.n + place.column + lane(layout.run()),
                run_of(accumulators[panel], column, value));
        }
      }
    }
  }

  /// One thread does this.
  void set_up() const {
    pipeline_.initialize((copied_bytes_ > 0 ? 1 : 0) + (gathers() ? warpgroup_size : 0), consumer_warps());
    a_.prefetch_map();
    b_.prefetch_map();
  }

  /// Runs `body`, which calls `load`, in as many of the producer's threads as that needs.
  void as_producer(Builder::Body body) const {
    if (!gathers()) return in_copiers(body);
    body();
    builder_.cp_async_commit();
    builder_.cp_async_wait(0);
  }

  void load(const BlockTile& block) const {
    for_each_k_tile(block, [&](const Index& k_tile, const Pipeline::State& state) {
      pipeline_.await_empty(state);
      const auto copy = [&] {
        const Index copier = a_.copiers() > 1 ? warp_ % 4 : 0;
        const Mask is_first = Mask().require_within(copier, 1);
        builder_.when(is_first, [&] {
          builder_.on_mbarrier({.opcode = Opcode::mbarrier_arrive, .expected_bytes = copied_bytes_}, pipeline_.full,
                               state.stage);
        });
        a_.copy(block, k_tile, state.stage, pipeline_.full, copier);
        builder_.when(is_first, [&] { b_.copy(block, k_tile, state.stage, pipeline_.full); });
      };
      if (!gathers()) return copy();
      if (copied_bytes_ > 0) in_copiers(copy);
      a_.gather(block, k_tile, state.stage, thread_ % warpgroup_size);
      b_.gather(block, k_tile, state.stage, thread_ % warpgroup_size);
      builder_.on_mbarrier({.opcode = Opcode::mbarrier_arrive_after_copies}, pipeline_.full, state.stage);
    });
  }

  /// Gives the accumulators of each of the consumer's panels.
  core::Vector<Register> multiply(const BlockTile& block) const {
    const int count = config_.tile.n / instruction_.n * instruction_.c.value_count();
    core::Vector<WgmmaRegisters> sums;
    for (int panel = 0; panel < panels(); ++panel) sums.emplace_back(builder_, Type{instruction_.accumulators, count});
    const auto release = [&] { pipeline_.release_previous_stage(thread_ % warp_size); };

    for (const WgmmaRegisters& panel : sums) panel.set(builder_.wgmma_fence(panel.get()));
    for_each_k_tile(block, [&](const Index& k_tile, const Pipeline::State& state) {
      pipeline_.await_full(state);
      if (gathers()) builder_.emit({.opcode = Opcode::fence_proxy_async});
      builder_.emit({.opcode = Opcode::wgmma_fence});
      for (int panel = 0; panel < panels(); ++panel) {
        const Register c = sums[panel].get();
        const ir::WgmmaOperand b = b_.tile(state.stage, 0);
        const ir::WgmmaOperand a = a_.tile(state.stage, (warp_ / 4 * panels() + panel) * instruction_.m);
        sums[panel].set(builder_.wgmma(instruction_, config_.tile.k / instruction_.k, a, b, c));
      }
      builder_.emit({.opcode = Opcode::wgmma_commit});
      builder_.emit({.opcode = Opcode::wgmma_wait, .pending_groups = 1});
      builder_.when(Mask().require_nonnegative(k_tile - 1), release);
    });
    core::Vector<Register> results(panels());
    for (int panel = 0; panel < panels(); ++panel) results[panel] = builder_.wgmma_wait(sums[panel].get());
    release();
    return results;
  }

 private:
  /// Each tile of K takes the next stage. The last block of a split-K may have fewer.
  void for_each_k_tile(const BlockTile& block,
                       core::FunctionRef<void(const Index& k_tile, const Pipeline::State& state)> body) const {
    const TileShape tile = config_.tile;
    const Index left = builder_.size(core::ceil_div(gemm_.k(), tile.k)) - block.k / tile.k;
    const auto take_stage = [&](const Index& k_tile) {
      pipeline_.take_stage([&](const Pipeline::State& state) { body(k_tile, state); });
    };
    builder_.loop(min(builder_.size(gemm_.k_tiles(tile)), left), take_stage, Builder::Unrolling::never);
  }

  /// One thread of each of the first warps.
  void in_copiers(Builder::Body body) const {
    builder_.when(Mask().require_within(warp_ % 4, a_.copiers()), [&] { builder_.elect(body); });
  }

  Builder& builder_;
  const Gemm& gemm_;
  const MatrixInstruction& instruction_;
  const WgmmaConfig config_;
  const WgmmaLoader& a_;
  const WgmmaLoader& b_;
  const Pipeline& pipeline_;
  const Index thread_;
  const Index warp_;
  const int copied_bytes_ = a_.copied_bytes() + b_.copied_bytes();
};

}  // namespace smelt::schedule::gpu
