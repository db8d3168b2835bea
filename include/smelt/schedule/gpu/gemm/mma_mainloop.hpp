// The multistage main loop of a GEMM on `mma.sync`:
//
//   start copying the first few tiles of K into a ring of stages in shared memory
//   for each tile, and each step of 32 bytes of K in it:
//     load the next step's fragments while multiplying this step's
//     before the last step, wait for the next tile; the stage just read is then free, so start to refill it
#pragma once

#include "smelt/schedule/gpu/gemm/mma_loader.hpp"
#include "smelt/schedule/gpu/gemm/resources.hpp"

namespace smelt::schedule::gpu {

class MmaMainloop {
 public:
  MmaMainloop(Builder& builder, const Gemm& gemm, const MmaConfig& config, const MmaLoader& a, const MmaLoader& b)
      : builder_(builder), gemm_(gemm), config_(config), a_(a), b_(b) {}

  void run() {
    accumulators_ =
        builder_.zeroed_locals(m_tiles_ * n_tiles_, {instruction_.accumulators, instruction_.c.value_count()});
    for (std::int64_t k_tile = 0; k_tile < stages_; ++k_tile) refill(k_tile, k_tile, fetch(k_tile));
    builder_.cp_async_wait(stages_ - 1);
    builder_.barrier();
    for (const Register quad : load_quads(0, 0)) ahead_.push_back(builder_.local(quad));
    // In two loops, so that the first, which refills, has no branch.
    const std::int64_t refills = k_tiles_ - stages_;
    stage_ = builder_.local(zero(builder_, {DType::i32}));
    builder_.loop(refills, [&](const Index& k_tile) { multiply_tile(k_tile, true); }, Builder::Unrolling::never);
    builder_.loop(
        stages_, [&](const Index& k_tile) { multiply_tile(k_tile + refills, false); }, Builder::Unrolling::never);
  }

  /// Where each of the warp's rows of instructions starts in the block's tile.
  core::Vector<StagedEpilogue::Corner> corners() const {
    core::Vector<StagedEpilogue::Corner> all(m_tiles_);
    for (int row = 0; row < m_tiles_; ++row) all[row] = {first_m_ + row * instruction_.m, first_n_};
    return all;
  }

  /// A run of one instruction's accumulators, from `value` on.
  Register accumulators(int row, int column, int value) const {
    return slice_lanes(accumulators_[row * n_tiles_ + column].get(), value, instruction_.c.run());
  }

  void for_each_vector(AccumulatorVisitor visit) const {
    const target::FragmentLayout& layout = instruction_.c;
    for (int column = 0; column < n_tiles_; ++column) {
      for (int row = 0; row < m_tiles_; ++row) {
        for (int value = 0; value < layout.value_count(); value += layout.run()) {
          const target::Coordinate<Index> place = layout.at<Index>(lane_id_, value);
          visit(first_m_ + row * instruction_.m + place.row,
                first_n_ + column * instruction_.n + place.column + lane(layout.run()),
                accumulators(row, column, value));
        }
      }
    }
  }

 private:
  struct Fetched {
    core::Vector<Register> a;
    core::Vector<Register> b;
  };

  Fetched fetch(const Index& k_tile) const { return {a_.fetch(k_tile, thread), b_.fetch(k_tile, thread)}; }

  void refill(const Index& stage, const Index& k_tile, const Fetched& fetched) const {
    a_.fill(stage, k_tile, thread, fetched.a);
    b_.fill(stage, k_tile, thread, fetched.b);
    builder_.cp_async_commit();
  }

  /// A's, and then B's.
  core::Vector<Register> load_quads(const Index& stage, int step) const {
    core::Vector<Register> quads;
    for (int row = 0; row < config_.warp_m; row += FragmentQuad::side) {
      quads.push_back(a_.load_quad(stage, first_m_ + row, step, lane_id_));
    }
    for (int column = 0; column < config_.warp_n; column += FragmentQuad::side) {
      quads.push_back(b_.load_quad(stage, first_n_ + column, step, lane_id_));
    }
    return quads;
  }

  void multiply_tile(const Index& k_tile, bool refills) {
    const int steps = config_.tile.k / a_.quad.k();
    const Fetched fetched = refills ? fetch(k_tile + stages_) : Fetched();
    // A counter of its own: LLVM would rewrite the tile's remainder into a subtraction for each address.
    const Register counter = stage_.get();
    const Register following = select(equal(counter, stages_ - 1), 0, counter + 1);
    stage_.set(following);
    const Index current = builder_.name(counter, stages_);
    const auto load_ahead = [&](const Index& stage, int step) {
      const core::Vector<Register> quads = load_quads(stage, step);
      for (std::size_t i = 0; i < quads.size(); ++i) ahead_[i].set(quads[i]);
    };
    for (int step = 0; step < steps; ++step) {
      core::Vector<Register> quads(ahead_.size());
      for (std::size_t i = 0; i < quads.size(); ++i) quads[i] = ahead_[i].get();
      if (step + 1 < steps) {
        load_ahead(current, step + 1);
      } else {
        builder_.when(Mask().require_within(k_tile + 1, k_tiles_), [&] {
          builder_.cp_async_wait(stages_ - 2);
          builder_.barrier();
          load_ahead(builder_.name(following, stages_), 0);
          // An empty group keeps the count of unfinished ones the same to the end.
          refills ? refill(current, k_tile + stages_, fetched) : builder_.cp_async_commit();
        });
      }
      for (Register& quad : quads) quad = gemm_.dtype() == DType::f32 ? rounded_to_tf32(quad) : quad;
      for (int k_step = 0; k_step < a_.quad.k_steps(); ++k_step) multiply_fragments(quads, k_step);
    }
  }

  void multiply_fragments(const core::Vector<Register>& quads, int k_step) const {
    const auto fragment = [&](const FragmentQuad& quad, int first, int tile) {
      return quad.slice(quads[first + tile / quad.tiles()], tile % quad.tiles(), k_step);
    };
    for (int column = 0; column < n_tiles_; ++column) {
      const Register b = fragment(b_.quad, config_.warp_m / FragmentQuad::side, column);
      for (int turn = 0; turn < m_tiles_; ++turn) {
        // Back and forth, so that each mma shares an operand with the one before.
        const int row = column % 2 == 0 ? turn : m_tiles_ - 1 - turn;
        const Register a = fragment(a_.quad, 0, row);
        const Local& c = accumulators_[row * n_tiles_ + column];
        c.set(builder_.multiply_accumulate(instruction_, a, b, c.get()));
      }
    }
  }

  Builder& builder_;
  const Gemm& gemm_;
  const MatrixInstruction& instruction_ = *gemm_.instruction;
  const MmaConfig config_;
  const MmaLoader& a_;
  const MmaLoader& b_;

 public:
  const Index thread = builder_.thread(config_.warps() * warp_size);

 private:
  const int m_tiles_ = config_.warp_m / instruction_.m;  // a warp's instructions, down and across
  const int n_tiles_ = config_.warp_n / instruction_.n;
  const int warps_across_ = config_.tile.n / config_.warp_n;
  const std::int64_t k_tiles_ = gemm_.k_tiles(config_.tile);
  const int stages_ = mma_stages(gemm_, config_);
  const Index lane_id_ = thread % warp_size;
  // Of the warp's tile, within the block's.
  const Index first_m_ = thread / warp_size / warps_across_ * config_.warp_m;
  const Index first_n_ = thread / warp_size % warps_across_ * config_.warp_n;
  Local stage_;
  core::Vector<Local> accumulators_;
  core::Vector<Local> ahead_;  // the next step's quads
};

}  // namespace smelt::schedule::gpu
