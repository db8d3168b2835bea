// The end of a contraction on tensor cores. A warp passes a slab of its accumulators through shared memory, so that
// each thread has whole vectors, and runs the kernel's last stage on those.
#pragma once

#include "smelt/schedule/gpu/block_tile.hpp"
#include "smelt/schedule/gpu/shared_tile.hpp"

namespace smelt::schedule::gpu {

class Epilogue {
 public:
  /// The rows of a warp's accumulators.
  static constexpr int warp_rows = 16;

  /// The part of those that passes through shared memory at once: all the rows, or half of them.
  struct Slab {
    int rows = warp_rows;
    int columns = 0;

    std::int64_t bytes() const { return std::int64_t{rows} * columns * size_of(DType::f32); }
  };

  /// The pair of accumulators that a thread holds in a group of eight columns, in row `lane id / 4 + 8 * half`.
  using Pairs = core::FunctionRef<Register(int group, int half)>;

  /// `thread` counts from the first warp that takes part.
  Epilogue(Evaluator& evaluator, const Gemm& gemm, Slab slab, int warps, const Index& thread)
      : evaluator_(evaluator),
        gemm_(gemm),
        slab_(slab),
        thread_(thread),
        tile_(builder_, DType::f32, planes_ * slab.rows, slab.columns / planes_, planes_ == 1 ? 2 : 1, warps) {}

  /// Finishes a warp's rows in a slab's columns, from a row and a column of the block's tile.
  void store(const BlockTile& block, const Index& row, const Index& column, Pairs pairs) {
    for (int first = 0; first < warp_rows; first += slab_.rows) {
      builder_.warp_barrier();
      for (int group = 0; group < slab_.columns / 8; ++group) {
        for (int line = 0; line < slab_.rows; line += 8) {
          builder_.store(tile_.memory, place(lane_id_ / 4 + line, lane_id_ % 4 * 2 + 8 * group) + lane(2),
                         pairs(group, (first + line) / 8));
        }
      }
      builder_.warp_barrier();
      store_slab(block, row + first, column);
    }
  }

  /// Starts bringing into L2 what the last stage will read for each of a warp's results, such as a residual. What all
  /// rows share is left out: L2 serves one line's prefetches in turn, at about 2 ns each.
  void prefetch(const BlockTile& block, const Index& row, int columns) {
    constexpr std::int64_t cache_line_bytes = 128;
    const fuse::Kernel& kernel = gemm_.kernel;
    for (const fuse::Term* load : kernel.loads_of(kernel.needed_by(kernel.stages.back()))) {
      const bool varies_by_row = load->index.depends_on(gemm_.contraction.rows.back());
      if (!varies_by_row || load->index.stride(gemm_.contraction.columns.back()) != 1) continue;
      const std::int64_t a_line = cache_line_bytes / size_of(load->dtype);
      for (std::int64_t column = 0; column < columns; column += a_line * warp_size / warp_rows) {
        const Index own = lane_id_ / warp_rows * a_line + column;
        Request request = evaluator_.locate(*load, point_at(block, row + lane_id_ % warp_rows, own));
        builder_.when(request.mask.require_within(own, columns),
                      [&] { builder_.prefetch(evaluator_.memory_of(load->slot), request.offset); });
      }
    }
  }

 private:
  /// A few vectors a thread at a time.
  void store_slab(const BlockTile& block, const Index& first_row, const Index& first_column) {
    const int turns = slab_.rows * slab_.columns / lanes_ / warp_size;
    const int at_once = std::min(turns, 4);
    builder_.loop(turns / at_once, [&](const Index& round) {
      core::Vector<Point> points;
      for (int turn = 0; turn < at_once; ++turn) {
        const Index element = ((round * at_once + turn) * warp_size + lane_id_) * lanes_;
        const Index row = element / slab_.columns;
        const Index column = element % slab_.columns;
        points.push_back(point_at(block, first_row + row, first_column + column + lane(lanes_)));
        points.back().results.push_back(read(row, column));
      }
      evaluator_.store(points);
    });
  }

  Point point_at(const BlockTile& block, const Index& row, const Index& column) const {
    return block.batch.at(gemm_.contraction.rows, block.row + row).at(gemm_.contraction.columns, block.column + column);
  }

  /// The halves of a vector of eight lie four lines apart, so that neighbouring threads read neighbouring chunks.
  Index place(const Index& row, const Index& column) const {
    return tile_.offset((row / 4 * planes_ + column / 4 % planes_) * 4 + row % 4,
                        column / (4 * planes_) * 4 + column % 4, thread_ / warp_size);
  }

  Register read(const Index& row, const Index& column) const {
    const Register low = builder_.load(tile_.memory, place(row, column) + lane(std::min(lanes_, 4)));
    return planes_ == 1 ? low : join_lanes(low, builder_.load(tile_.memory, place(row, column + 4) + lane(4)));
  }

  Evaluator& evaluator_;
  Builder& builder_ = evaluator_.builder;
  const Gemm& gemm_;
  const Slab slab_;
  const Index thread_;
  const Index lane_id_ = thread_ % warp_size;
  const int lanes_ = lanes_dividing(gemm_.contraction.columns, size_of(gemm_.kernel.result().dtype) < 4 ? 8 : 4);
  const int planes_ = lanes_ > 4 ? 2 : 1;
  const SharedTile tile_;
};

}  // namespace smelt::schedule::gpu
