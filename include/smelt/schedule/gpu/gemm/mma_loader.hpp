// One factor's way to the tensor cores: from global memory into a ring of shared tiles, and from those into fragments.
#pragma once

#include "smelt/schedule/gpu/gemm/operand.hpp"
#include "smelt/schedule/gpu/gemm/swizzled_tile.hpp"

namespace smelt::schedule::gpu {

/// A fragment is four registers in each thread of a warp: 16 rows or columns by two chunks of depth.
inline constexpr int fragment_side = 16;

class Feed {
 public:
  using Side = GemmOperand::Side;

  Feed(Evaluator& evaluator, const Gemm& gemm, const Tiling& tiling, const BlockTile& block, Side side, int stages)
      : evaluator_(evaluator),
        gemm_(gemm),
        block_(block),
        operand_(gemm, tiling, side),
        tile_(builder_, *gemm.matrix_type, route_.is_along_depth ? operand_.extent : operand_.depth,
              route_.is_along_depth ? operand_.depth : operand_.extent, reads_words() ? 2 : 1, stages) {}

  /// Starts to compute a tile of depth in registers, if the factor is not copied. The result is for `fill`.
  core::Vector<Register> fetch(const Index& tile, const Index& thread) {
    core::Vector<Register> vectors;
    if (route_.load) return vectors;
    for_each_chunk(tile, 0, thread, [&](const Point& point, const Index&, const Mask&) {
      vectors.push_back(cast(factor_at(evaluator_, gemm_, operand_.factor, point), *gemm_.matrix_type));
    });
    return vectors;
  }

  /// Fills a stage of the ring with a tile of depth, or starts the copies that will.
  void fill(const Index& stage, const Index& tile, const Index& thread, const core::Vector<Register>& fetched) {
    auto vector = fetched.begin();
    for_each_chunk(tile, stage, thread, [&](const Point& point, const Index& place, const Mask& is_mine) {
      if (!route_.load) return builder_.store(tile_.memory, place + lane(chunk_), *vector++, is_mine);
      builder_.when(is_mine, [&] { operand_.copy_chunk(evaluator_, point, tile_.memory, place); });
    });
  }

  /// The fragment from `position` of the tile on, at a step of depth, for thread `seat` of the warp.
  Register fragment(const Index& stage, const Index& position, int step, const Index& seat) {
    // Each register is an 8x8 matrix. mma takes the rows' along the side first, and the columns' along the depth.
    const auto along_side = [&](const Index& matrix) {
      return position + (operand_.is_rows ? matrix % 2 : matrix / 2) * 8;
    };
    const auto along_depth = [&](const Index& matrix) {
      return ((operand_.is_rows ? matrix / 2 : matrix % 2) + 2 * step) * chunk_;
    };
    if (reads_words()) {
      core::Vector<Register> words(4);
      for (int matrix = 0; matrix < 4; ++matrix) {
        words[matrix] = builder_.load(
            tile_.memory, tile_.offset(along_depth(matrix) + seat % 4, along_side(matrix) + seat / 4, stage));
      }
      return bitcast(make_vector(words), DType::i32);
    }
    const Index side = along_side(seat / 8);
    const Index depth = along_depth(seat / 8);
    const Index line = route_.is_along_depth ? tile_.offset(side + seat % 8, depth, stage)
                                             : tile_.offset(depth + seat % 8, side, stage);
    return builder_.ldmatrix(tile_.memory, line, !route_.is_along_depth);
  }

 private:
  /// ldmatrix transposes 16-bit elements only.
  bool reads_words() const { return gemm_.matrix_type == DType::f32 && !route_.is_along_depth; }

  /// Deals the tile's chunks to the threads. Each is a point with lanes, a place in the stage, and whether the thread
  /// has one in this turn.
  void for_each_chunk(const Index& tile, const Index& stage, const Index& thread,
                      core::FunctionRef<void(const Point&, const Index&, const Mask&)> visit) const {
    const std::int64_t chunks_a_line = tile_.length() / chunk_;
    const std::int64_t chunks = tile_.lines() * chunks_a_line;
    for (std::int64_t dealt = 0; dealt < chunks; dealt += thread.range().size()) {
      const Index line = (thread + dealt) / chunks_a_line;
      const Index element = (thread + dealt) % chunks_a_line * chunk_;
      visit(operand_.chunk_at(builder_, block_, tile, line, element), tile_.offset(line, element, stage),
            Mask().require_within(thread + dealt, chunks));
    }
  }

  Evaluator& evaluator_;
  Builder& builder_ = evaluator_.builder;
  const Gemm& gemm_;
  const BlockTile& block_;
  const GemmOperand operand_;
  const Route& route_ = operand_.route;
  const int chunk_ = operand_.chunk;
  const SharedTile tile_;
};

}  // namespace smelt::schedule::gpu
