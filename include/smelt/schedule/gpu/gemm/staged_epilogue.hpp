// The end of a contraction on tensor cores. A warp passes a slab of its accumulators through shared memory, so that
// each thread has whole vectors, and runs the kernel's last stage on those.
#pragma once

#include "smelt/schedule/gpu/gemm/slab_statistics.hpp"
#include "smelt/schedule/gpu/gemm/swizzled_tile.hpp"

namespace smelt::schedule::gpu {

class StagedEpilogue {
 public:
  /// The part of a warp's accumulators that passes through shared memory at once: an instruction's rows, or half of
  /// them.
  struct Slab {
    int rows = 0;
    int columns = 0;

    std::int64_t bytes() const { return std::int64_t{rows} * columns * size_of(DType::f32); }
  };

  /// Where a warp's rows and a slab's columns start in the block's tile.
  struct Corner {
    Index row;
    Index column;
  };

  /// A run of a thread's accumulators for one of those: from `value` on, in the instruction's tile of that number along
  /// N.
  using Runs = core::FunctionRef<Register(int corner, int column, int value)>;

  /// `thread` counts from the first warp that takes part. The corners of one column follow each other, and there are so
  /// many of them `down` it.
  StagedEpilogue(Evaluator& evaluator, const Gemm& gemm, Slab slab, int down, int warps, const Index& thread)
      : evaluator_(evaluator),
        gemm_(gemm),
        slab_(slab),
        down_(down),
        thread_(thread),
        tile_(builder_, instruction_.accumulators, planes_ * slab.rows, slab.columns / planes_, planes_ == 1 ? 2 : 1,
              warps) {}

  void store(const BlockTile& block, const core::Vector<Corner>& corners, Runs runs) {
    const int a_corner = warp_rows_ / slab_.rows;
    const int slabs = static_cast<int>(corners.size()) * a_corner;
    const auto points_of = [&](int slab, const Index& round) {
      const Corner& corner = corners[slab / a_corner];
      return points_at(block, {corner.row + slab % a_corner * slab_.rows, corner.column}, round);
    };
    // ptxas moves no load above a store, so a slab's loads are made before the stores of the one before it.
    if (loads_ahead_) preload(points_of(0, 0));
    for (int slab = 0; slab < slabs; ++slab) {
      statistics_ ? statistics_->synchronize() : builder_.warp_barrier();
      write_slab(slab / a_corner, slab % a_corner * slab_.rows, runs);
      builder_.warp_barrier();
      if (loads_ahead_ && slab + 1 < slabs) preload(points_of(slab + 1, 0));
      builder_.loop(turns_ / at_once_, [&](const Index& round) {
        core::Vector<Point> points = points_of(slab, round);
        for (int turn = 0; turn < at_once_; ++turn) points[turn].results.push_back(read(element_at(round, turn)));
        const core::Vector<Tuple> outputs = evaluator_.store(points);
        for (int turn = 0; turn < at_once_ && statistics_; ++turn) write_back(element_at(round, turn), outputs[turn]);
      });
      if (!statistics_) continue;
      const Corner& corner = corners[slab / a_corner];
      add_to_statistics(block.m + corner.row + slab % a_corner * slab_.rows);
      if ((slab + 1) % (down_ * a_corner) == 0) statistics_->store(block.m + corner.row, block.n + corner.column);
    }
  }

  /// Starts bringing into L2 what the last stage will read for each of a warp's results, such as a residual. What all
  /// rows share is left out: L2 serves one line's prefetches in turn, at about 2 ns each.
  void prefetch(const BlockTile& block, const Index& row, int columns) {
    const std::int64_t cache_line_bytes = builder_.target().gpu_costs->cache_line_bytes;
    for (const fuse::Term* load : streams_) {
      const std::int64_t a_line = cache_line_bytes / size_of(load->dtype);
      for (std::int64_t column = 0; column < columns; column += a_line * warp_size / warp_rows_) {
        const Index own = lane_id_ / warp_rows_ * a_line + column;
        Request request = evaluator_.locate(*load, point_at(block, row + lane_id_ % warp_rows_, own));
        builder_.when(request.mask.require_within(own, columns),
                      [&] { builder_.prefetch(evaluator_.memory_of(load->parameter), request.offset); });
      }
    }
  }

 private:
  void write_slab(int corner, int first_row, Runs runs) const {
    const target::FragmentLayout& layout = instruction_.c;
    for (int column = 0; column < slab_.columns / instruction_.n; ++column) {
      for (int value = 0; value < layout.value_count(); value += layout.run()) {
        if (layout.at(0, value).row / slab_.rows != first_row / slab_.rows) continue;
        const target::Coordinate<Index> own = layout.at<Index>(lane_id_, value);
        builder_.store(tile_.memory,
                       place(own.row - first_row, own.column + column * instruction_.n) + lane(layout.run()),
                       runs(corner, column, value));
      }
    }
  }

  /// Puts a thread's results, as memory will have them, in the place of its accumulators.
  void write_back(const Index& element, const Tuple& outputs) const {
    const fuse::Store& source = statistics_->source();
    const fuse::Kernel& kernel = gemm_.kernel;
    const DType dtype = kernel.parameters[source.parameter].dtype;
    if (kernel.terms[source.value].kind == fuse::Term::Kind::stage && dtype == instruction_.accumulators) return;
    const Register stored = cast(outputs[&source - kernel.stages.back().stores.data()], dtype);
    const Register result = broadcast(cast(stored, instruction_.accumulators), lanes_);
    for (int plane = 0; plane < planes_; ++plane) {
      builder_.store(tile_.memory,
                     place(element / slab_.columns, element % slab_.columns + 4 * plane) + lane(lanes_ / planes_),
                     planes_ == 1 ? result : half_of(result, plane));
    }
  }

  void add_to_statistics(const Index& first_row) {
    statistics_->synchronize();
    statistics_->add(first_row, slab_.rows, [&](const Index& warp, const Index& row, const Index& column, int lanes) {
      return builder_.load(tile_.memory, place(row, column, warp) + lane(lanes));
    });
  }

  /// Where a thread's vector is in the slab. It takes a few in each round.
  Index element_at(const Index& round, int turn) const {
    return ((round * at_once_ + turn) * warp_size + lane_id_) * lanes_;
  }

  core::Vector<Point> points_at(const BlockTile& block, const Corner& corner, const Index& round) const {
    core::Vector<Point> points(at_once_);
    for (int turn = 0; turn < at_once_; ++turn) {
      const Index element = element_at(round, turn);
      points[turn] =
          point_at(block, corner.row + element / slab_.columns, corner.column + element % slab_.columns + lane(lanes_));
    }
    return points;
  }

  /// The last stage's loads that are contiguous along N and differ between rows, as a residual does.
  core::Vector<const fuse::Term*> find_streams() const {
    const fuse::Kernel& kernel = gemm_.kernel;
    core::Vector<const fuse::Term*> loads = kernel.loads_of(kernel.needed_by(kernel.stages.back()));
    core::erase_if(loads, [&](const fuse::Term* load) {
      return !load->index.depends_on(gemm_.contraction().m.back()) ||
             load->index.stride(gemm_.contraction().n.back()) != 1;
    });
    return loads;
  }

  void preload(const core::Vector<Point>& points) {
    core::Vector<Request> requests;
    for (const Point& point : points) requests.push_back(evaluator_.locate(*streams_[0], point));
    builder_.load_together(evaluator_.memory_of(streams_[0]->parameter), requests);
  }

  Point point_at(const BlockTile& block, const Index& row, const Index& column) const {
    return block.batch.at(gemm_.contraction().m, block.m + row).at(gemm_.contraction().n, block.n + column);
  }

  /// The halves of a vector of eight lie four lines apart, so that neighbouring threads read neighbouring chunks.
  Index place(const Index& row, const Index& column, const Index& warp) const {
    return tile_.offset((row / 4 * planes_ + column / 4 % planes_) * 4 + row % 4,
                        column / (4 * planes_) * 4 + column % 4, warp);
  }

  Index place(const Index& row, const Index& column) const { return place(row, column, thread_ / warp_size); }

  Register read(const Index& element) const {
    const Index row = element / slab_.columns;
    const Index column = element % slab_.columns;
    const Register low = builder_.load(tile_.memory, place(row, column) + lane(std::min(lanes_, 4)));
    return planes_ == 1 ? low : join_lanes(low, builder_.load(tile_.memory, place(row, column + 4) + lane(4)));
  }

  Evaluator& evaluator_;
  Builder& builder_ = evaluator_.builder;
  const Gemm& gemm_;
  const MatrixInstruction& instruction_ = *gemm_.instruction;
  const int warp_rows_ = instruction_.m * warp_size / instruction_.c.thread_count();
  const Slab slab_;
  const int down_;
  const Index thread_;
  const Index lane_id_ = thread_ % warp_size;
  const int lanes_ = lanes_dividing(gemm_.contraction().n, size_of(gemm_.kernel.result().dtype) < 4 ? 8 : 4);
  const int planes_ = lanes_ > 4 ? 2 : 1;
  const int turns_ = slab_.rows * slab_.columns / lanes_ / warp_size;
  const int at_once_ = std::min(turns_, 4);
  const core::Vector<const fuse::Term*> streams_ = find_streams();
  // There are registers for one stream of narrow floats.
  const bool loads_ahead_ = builder_.target().has(Feature::dependent_launch) && turns_ == at_once_ &&
                            !streams_.empty() && size_of(streams_[0]->dtype) < 4;
  const SwizzledTile tile_;
  std::optional<SlabStatistics> statistics_ =
      SlabStatistics::of(evaluator_, gemm_, down_* instruction_.m, slab_.columns, thread_);
};

}  // namespace smelt::schedule::gpu
