// The end of a contraction on tensor cores. A warp passes a slab of its accumulators through shared memory, so that
// each thread has whole vectors, and runs the kernel's last stage on those.
#pragma once

#include "smelt/schedule/gpu/block_tile.hpp"
#include "smelt/schedule/gpu/shared_tile.hpp"

namespace smelt::schedule::gpu {

class Epilogue {
 public:
  static constexpr int slab_rows = 16;

  /// The pair of accumulators that a thread holds in a group of eight columns, in row `lane id / 4 + 8 * half`.
  using Pairs = core::FunctionRef<Register(int group, int half)>;

  static std::int64_t bytes_for(int slab_columns, int warps) {
    return std::int64_t{warps} * slab_rows * slab_columns * size_of(DType::f32);
  }

  /// `thread` counts from the first warp that takes part.
  Epilogue(Evaluator& evaluator, const Gemm& gemm, int slab_columns, int warps, const Index& thread)
      : evaluator_(evaluator),
        gemm_(gemm),
        columns_(slab_columns),
        thread_(thread),
        tile_(builder_, DType::f32, planes_ * slab_rows, slab_columns / planes_, planes_ == 1 ? 2 : 1, warps) {}

  /// Finishes the slab that starts at a row and a column of the block's tile.
  void store(const BlockTile& block, const Index& row, const Index& column, Pairs pairs) {
    builder_.warp_barrier();
    for (int group = 0; group < columns_ / 8; ++group) {
      for (int half = 0; half < 2; ++half) {
        builder_.store(tile_.memory, place(lane_id_ / 4 + 8 * half, lane_id_ % 4 * 2 + 8 * group) + lane(2),
                       pairs(group, half));
      }
    }
    builder_.warp_barrier();
    const int turns = slab_rows * columns_ / lanes_ / warp_size;
    const int at_once = std::min(turns, 4);
    builder_.loop(turns / at_once, [&](const Index& round) {
      core::Vector<Point> points;
      for (int turn = 0; turn < at_once; ++turn) {
        const Index element = ((round * at_once + turn) * warp_size + lane_id_) * lanes_;
        points.push_back(point_at(block, row + element / columns_, column + element % columns_ + lane(lanes_)));
        points.back().results.push_back(read(element / columns_, element % columns_));
      }
      evaluator_.store(points);
    });
  }

  /// Starts bringing into L2 what the last stage will read along a warp's rows: a residual, or a bias.
  void prefetch(const BlockTile& block, const Index& row, int columns) {
    constexpr std::int64_t cache_line_bytes = 128;
    const fuse::Kernel& kernel = gemm_.kernel;
    for (const fuse::Term* load : kernel.loads_of(kernel.needed_by(kernel.stages.back()))) {
      if (load->index.stride(gemm_.contraction.columns.back()) != 1) continue;
      const std::int64_t rows = load->index.depends_on(gemm_.contraction.rows.back()) ? slab_rows : 1;
      const std::int64_t a_line = cache_line_bytes / size_of(load->dtype);
      for (std::int64_t column = 0; column < columns; column += a_line * warp_size / rows) {
        const Index own = lane_id_ / rows * a_line + column;
        Request request = evaluator_.locate(*load, point_at(block, row + lane_id_ % rows, own));
        builder_.when(request.mask.require_within(own, columns),
                      [&] { builder_.prefetch(evaluator_.memory_of(load->slot), request.offset); });
      }
    }
  }

 private:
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
  const int columns_;
  const Index thread_;
  const Index lane_id_ = thread_ % warp_size;
  const int lanes_ = lanes_dividing(gemm_.contraction.columns, size_of(gemm_.kernel.result().dtype) < 4 ? 8 : 4);
  const int planes_ = lanes_ > 4 ? 2 : 1;
  const SharedTile tile_;
};

}  // namespace smelt::schedule::gpu
