// The tile loader of `mma.sync`: from global memory into a ring of swizzled tiles, and from those into fragments.
#pragma once

#include <numbers>

#include "smelt/schedule/gpu/gemm/operand.hpp"
#include "smelt/schedule/gpu/gemm/swizzled_tile.hpp"

namespace smelt::schedule::gpu {

/// What one `ldmatrix` gives a warp: four registers for each thread, which hold 16 rows or columns by two chunks of K.
/// Those are the fragments of one instruction, or of several smaller ones.
class FragmentQuad {
 public:
  static constexpr int side = 16;

  FragmentQuad(const MatrixInstruction& instruction, fuse::Operand operand)
      : instruction_(instruction),
        is_a_(operand == fuse::Operand::a),
        k_(32 / static_cast<int>(size_of(instruction.operands))) {}

  int k() const { return k_; }
  /// How many instructions it serves along K, and along its own side.
  int k_steps() const { return k_ / instruction_.k; }
  int tiles() const { return side / tile_side(); }

  /// Where a thread's register starts: its row along the operand's own side, and its column along K.
  target::Coordinate<Index> at(const Index& lane_id, const Index& word) const {
    const target::FragmentLayout layout = (is_a_ ? instruction_.a : instruction_.b)
                                              .repeated(target::across(k_steps(), instruction_.k))
                                              .repeated(target::down(tiles(), tile_side()));
    return layout.at(lane_id, word * instruction_.k_interleave());
  }

  /// From a copy of a tile. Each register is an 8x8 matrix, and each eight threads give the addresses of one's rows.
  Register load(Builder& builder, const SwizzledTile& tile, const Index& copy, const Index& position,
                const Index& first_k, const Index& lane_id, bool is_k_major) const {
    const auto [own, k] = at(0, lane_id / 8);
    const Index line = is_k_major ? tile.offset(position + own + lane_id % 8, first_k + k, copy)
                                  : tile.offset(first_k + k + lane_id % 8, position + own, copy);
    return builder.ldmatrix(tile.memory, line, !is_k_major);
  }

  /// The fragment for one instruction.
  Register slice(Register quad, int tile, int k_step) const {
    const int words = 4 / (tiles() * k_steps());
    return slice_lanes(quad, (tile * k_steps() + k_step) * words, words);
  }

 private:
  int tile_side() const { return is_a_ ? instruction_.m : instruction_.n; }

  const MatrixInstruction& instruction_;
  bool is_a_;
  int k_;
};

/// A tensor core truncates to TF32, which would shrink every product. Adding what is on average half of the last place
/// makes that a rounding, within 0.7 of a place. It is one instruction where rounding to nearest is three.
inline Register rounded_to_tf32(Register quad) {
  constexpr double nudge = 1 + std::numbers::ln2 * 0x1p-11;
  return bitcast(bitcast(quad, DType::f32) * nudge, DType::i32);
}

class MmaLoader {
 public:
  MmaLoader(Evaluator& evaluator, const Gemm& gemm, TileShape tile, const BlockTile& block, fuse::Operand operand,
            int stages)
      : quad(*gemm.instruction, operand),
        evaluator_(evaluator),
        block_(block),
        operand_(gemm, tile, operand),
        tile_(builder_, operand_.dtype, route_.is_k_major ? operand_.extent : operand_.tile_k,
              route_.is_k_major ? operand_.tile_k : operand_.extent, reads_words() ? 2 : 1, stages) {}

  /// Starts to compute a tile of K in registers, if the operand is not copied. The result is for `fill`.
  core::Vector<Register> fetch(const Index& k_tile, const Index& thread) const {
    core::Vector<Register> vectors;
    if (route_.load) return vectors;
    for_each_chunk(k_tile, 0, thread, [&](const Point& point, const Index&, const Mask&) {
      vectors.push_back(cast(operand_at(evaluator_, operand_.term, point), operand_.dtype));
    });
    return vectors;
  }

  /// Fills a stage of the ring with a tile of K, or starts the copies that will.
  void fill(const Index& stage, const Index& k_tile, const Index& thread, const core::Vector<Register>& fetched) const {
    auto vector = fetched.begin();
    for_each_chunk(k_tile, stage, thread, [&](const Point& point, const Index& place, const Mask& is_mine) {
      if (!route_.load) return builder_.store(tile_.memory, place + lane(operand_.chunk), *vector++, is_mine);
      builder_.when(is_mine, [&] { operand_.copy_chunk(evaluator_, point, tile_.memory, place); });
    });
  }

  /// The quad of fragments from `position` of the tile on, at a step of K.
  Register load_quad(const Index& stage, const Index& position, int step, const Index& lane_id) const {
    const int first_k = step * quad.k();
    if (reads_words()) {
      const auto load_word = [&](int word) {
        const auto [side, k] = quad.at(lane_id, word);
        return builder_.load(tile_.memory, tile_.offset(first_k + k, position + side, stage));
      };
      return bitcast(map_lanes(4, load_word), DType::i32);
    }
    return quad.load(builder_, tile_, stage, position, first_k, lane_id, route_.is_k_major);
  }

  const FragmentQuad quad;

 private:
  /// ldmatrix transposes 16-bit elements only.
  bool reads_words() const { return operand_.gemm.instruction->k_interleave() == 1 && !route_.is_k_major; }

  /// Deals the tile's chunks to the threads. Each is a point with lanes, a place in the stage, and whether the thread
  /// has one in this turn.
  void for_each_chunk(const Index& k_tile, const Index& stage, const Index& thread,
                      core::FunctionRef<void(const Point&, const Index&, const Mask&)> visit) const {
    const std::int64_t chunks_a_line = tile_.length() / operand_.chunk;
    const std::int64_t chunks = tile_.lines() * chunks_a_line;
    for (std::int64_t dealt = 0; dealt < chunks; dealt += thread.range().size()) {
      const Index line = (thread + dealt) / chunks_a_line;
      const Index element = (thread + dealt) % chunks_a_line * operand_.chunk;
      visit(operand_.chunk_at(builder_, block_, k_tile, line, element), tile_.offset(line, element, stage),
            Mask().require_within(thread + dealt, chunks));
    }
  }

  Evaluator& evaluator_;
  Builder& builder_ = evaluator_.builder;
  const BlockTile& block_;
  const GemmOperand operand_;
  const Route& route_ = operand_.route;
  const SwizzledTile tile_;
};

}  // namespace smelt::schedule::gpu
