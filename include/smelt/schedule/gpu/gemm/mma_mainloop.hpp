// A contraction as an implicit GEMM on tensor cores. One block:
//
//   start copying the first few tiles of depth into a ring of stages in shared memory
//   for each tile, and each step of 32 bytes of depth in it:
//     load the next step's fragments while multiplying this step's
//     before the last step, wait for the next tile; the stage just read is then free, so start to refill it
//   pass the sums through shared memory to get whole vectors, and run the epilogue on those
#pragma once

#include <algorithm>
#include <numbers>

#include "smelt/schedule/gpu/gemm/mma_loader.hpp"
#include "smelt/schedule/gpu/gemm/pooling_epilogue.hpp"
#include "smelt/schedule/gpu/gemm/resources.hpp"
#include "smelt/schedule/gpu/gemm/staged_epilogue.hpp"

namespace smelt::schedule::gpu {

class MmaWriter {
 public:
  MmaWriter(const Gemm& gemm, const Target& target, const Tiling& tiling)
      : evaluator_(gemm.kernel, target), gemm_(gemm), tiling_(tiling) {}

  Launch write() {
    sums_ = builder_.zeroed_locals(2 * row_fragments_ * column_fragments_, {DType::f32, 4});
    for (std::int64_t tile = 0; tile < stages_; ++tile) refill(tile, tile, fetch(tile));
    builder_.cp_async_wait(stages_ - 1);
    builder_.barrier();
    for (const Register fragment : load_fragments(0, 0)) ahead_.push_back(builder_.local(fragment));

    // In two loops, so that the first, which refills, has no branch.
    const std::int64_t refills = tiles_ - stages_;
    stage_ = builder_.local(zero(builder_, {DType::i32}));
    builder_.loop(refills, [&](const Index& tile) { multiply_tile(tile, true); }, Builder::Unrolling::never);
    builder_.loop(stages_, [&](const Index& tile) { multiply_tile(tile + refills, false); }, Builder::Unrolling::never);
    gemm_.pooling ? pool_results() : store_epilogue();
    Launch launch = evaluator_.finish(
        core::format("{}x{}x{} on tensor cores in {}, {} stages, {}x{} for each warp, blocks of {}", tiling_.tile_rows,
                     tiling_.tile_columns, tiling_.tile_depth, dtype_ == DType::f32 ? "TF32" : to_string(dtype_),
                     stages_, warp_rows_, warp_columns_, warps_ * warp_size));
    launch.function.takes_all_registers = true;
    return launch;
  }

 private:
  struct Fetched {
    core::Vector<Register> rows;
    core::Vector<Register> columns;
  };

  Fetched fetch(const Index& tile) { return {rows_.fetch(tile, thread_), columns_.fetch(tile, thread_)}; }

  void refill(const Index& stage, const Index& tile, const Fetched& fetched) {
    rows_.fill(stage, tile, thread_, fetched.rows);
    columns_.fill(stage, tile, thread_, fetched.columns);
    builder_.cp_async_commit();
  }

  /// The rows' fragments, then the columns'.
  core::Vector<Register> load_fragments(const Index& stage, int step) {
    core::Vector<Register> fragments;
    fragments.reserve(row_fragments_ + column_fragments_);
    for (int which = 0; which < row_fragments_; ++which) {
      fragments.push_back(rows_.fragment(stage, first_row_ + which * fragment_side, step, seat_));
    }
    for (int which = 0; which < column_fragments_; ++which) {
      fragments.push_back(columns_.fragment(stage, first_column_ + which * fragment_side, step, seat_));
    }
    return fragments;
  }

  void multiply_tile(const Index& tile, bool refills) {
    const int steps = tiling_.tile_depth / static_cast<int>(2 * gemm_.chunk);
    const Fetched fetched = refills ? fetch(tile + stages_) : Fetched();
    // A counter of its own: LLVM would rewrite the tile's remainder into a subtraction for each address.
    const Register counter = stage_.get();
    const Register following = select(equal(counter, stages_ - 1), 0, counter + 1);
    stage_.set(following);
    const Index current = builder_.name(counter, stages_);
    const auto load_ahead = [&](const Index& stage, int step) {
      const core::Vector<Register> fragments = load_fragments(stage, step);
      for (std::size_t i = 0; i < fragments.size(); ++i) ahead_[i].set(fragments[i]);
    };
    for (int step = 0; step < steps; ++step) {
      core::Vector<Register> fragments(ahead_.size());
      for (std::size_t i = 0; i < fragments.size(); ++i) fragments[i] = ahead_[i].get();
      if (step + 1 < steps) {
        load_ahead(current, step + 1);
      } else {
        builder_.when(Mask().require_within(tile + 1, tiles_), [&] {
          builder_.cp_async_wait(stages_ - 2);
          builder_.barrier();
          load_ahead(builder_.name(following, stages_), 0);
          // An empty group keeps the count of unfinished ones the same to the end.
          refills ? refill(current, tile + stages_, fetched) : builder_.cp_async_commit();
        });
      }
      multiply_fragments(fragments);
    }
  }

  void multiply_fragments(core::Vector<Register>& fragments) {
    // A tensor core truncates to TF32, which would shrink every product. Adding what is on average half of the last
    // place makes that a rounding, within 0.7 of a place. It is one instruction where rounding to nearest is three.
    constexpr double nudge = 1 + std::numbers::ln2 * 0x1p-11;
    for (Register& fragment : fragments) {
      if (dtype_ == DType::f32) fragment = bitcast(bitcast(fragment, DType::f32) * nudge, DType::i32);
    }
    for (int column = 0; column < 2 * column_fragments_; ++column) {
      const Register right = half_of(fragments[row_fragments_ + column / 2], column % 2);
      for (int turn = 0; turn < row_fragments_; ++turn) {
        // Back and forth, so that each mma shares an operand with the one before.
        const int row = column % 2 == 0 ? turn : row_fragments_ - 1 - turn;
        const Local& sum = sum_at(row, column);
        sum.set(builder_.multiply_accumulate(
            *builder_.target().matrix_instruction(MatrixInstruction::Kind::mma_sync, dtype_), fragments[row], right,
            sum.get()));
      }
    }
  }

  /// 16 rows by 8 columns. A thread holds a pair of columns in row `seat / 4`, and the same pair eight rows on.
  const Local& sum_at(int row, int column) const { return sums_[row * 2 * column_fragments_ + column]; }

  void pool_results() {
    PoolWriter writer(evaluator_, gemm_, tiling_, block_);
    for (int column = 0; column < 2 * column_fragments_; ++column) {
      for (int half = 0; half < 2 * row_fragments_; ++half) {
        writer.keep(first_row_ + seat_ / 4 + 8 * half, first_column_ + seat_ % 4 * 2 + 8 * column + lane(2),
                    half_of(sum_at(half / 2, column).get(), half % 2));
      }
    }
    writer.pool(thread_);
  }

  void store_epilogue() {
    builder_.barrier();
    builder_.recycle_scratch();
    Epilogue epilogue(evaluator_, gemm_, {.columns = warp_columns_}, warps_, thread_);
    core::Vector<Epilogue::Corner> corners(row_fragments_);
    for (int row = 0; row < row_fragments_; ++row) corners[row] = {first_row_ + row * fragment_side, first_column_};
    epilogue.store(block_, corners,
                   [&](int row, int group, int half) { return half_of(sum_at(row, group).get(), half); });
  }

  Evaluator evaluator_;
  Builder& builder_ = evaluator_.builder;
  const Gemm& gemm_;
  const Tiling& tiling_;
  const DType dtype_ = *gemm_.matrix_type;
  const int warp_rows_ = 8 * tiling_.register_rows;
  const int warp_columns_ = 8 * tiling_.register_columns;
  const int row_fragments_ = warp_rows_ / fragment_side;
  const int column_fragments_ = warp_columns_ / fragment_side;
  const int warps_across_ = tiling_.tile_columns / warp_columns_;
  const int warps_ = tiling_.tile_rows / warp_rows_ * warps_across_;
  const std::int64_t tiles_ = gemm_.depth_tiles(tiling_);
  const int stages_ = mma_stages(gemm_, tiling_);

  const BlockTile block_{builder_, gemm_, tiling_};
  const Index thread_ = builder_.thread(warps_ * warp_size);
  const Index seat_ = thread_ % warp_size;
  // Of the warp's tile, within the block's.
  const Index first_row_ = thread_ / warp_size / warps_across_ * warp_rows_;
  const Index first_column_ = thread_ / warp_size % warps_across_ * warp_columns_;
  Feed rows_{evaluator_, gemm_, tiling_, block_, Feed::Side::rows, stages_};
  Feed columns_{evaluator_, gemm_, tiling_, block_, Feed::Side::columns, stages_};
  Local stage_;
  core::Vector<Local> sums_;
  core::Vector<Local> ahead_;  // the next step's fragments
};

}  // namespace smelt::schedule::gpu
