// Takes a norm's statistics from the slabs of a staged epilogue, once its results are back in them.
//
// The warps that share an instruction's rows share the columns out, so that no total crosses between warps. A thread
// goes down one or two columns of all their slabs. Where columns are few, each half of a warp takes half the rows.
#pragma once

#include "smelt/schedule/gpu/gemm/block_tile.hpp"
#include "smelt/schedule/run_statistics.hpp"

namespace smelt::schedule::gpu {

class SlabStatistics {
 public:
  /// Loads from the slab of a warp of the block.
  using Reader = core::FunctionRef<Register(const Index& warp, const Index& row, const Index& column, int lanes)>;

  /// Empty where none are offered for runs of so many rows.
  static std::optional<SlabStatistics> of(Evaluator& evaluator, const Gemm& gemm, int run, int columns,
                                          const Index& thread) {
    // A slab has no room for anything wider.
    if (!gemm.kernel.statistics || gemm.kernel.statistics->dtype() != gemm.instruction->accumulators)
      return std::nullopt;
    const std::optional<RunStatistics> statistics =
        RunStatistics::of(evaluator, {Variable{0, volume(gemm.contraction().m)}}, {Variable{0, run}});
    if (!statistics) return std::nullopt;
    return SlabStatistics(evaluator.builder, gemm, *statistics, run, columns, thread);
  }

  const fuse::Store& source() const { return statistics_.source; }

  /// Waits for the warps that read each other's slabs.
  void synchronize() const {
    warps_ == 1 ? builder_.warp_barrier() : builder_.warpgroup_barrier(thread_ / warpgroup_size);
  }

  /// Adds slabs of so many rows. The thread's own warp has those from `first_row` of the result on.
  void add(const Index& first_row, int rows, Reader read) {
    if (!totals_) totals_.emplace(statistics_.start(lanes_));
    const int warp_rows = gemm_.instruction->m / warps_;
    // Rows this far apart lie in other banks.
    const int apart = columns_ > 16 ? 2 : 1;
    for (int warp = 0; warp < warps_; ++warp) {
      const Index others = warp - thread_ / warp_size % warps_;
      for (int step = 0; step < rows / parts_; ++step) {
        if (terms_ > 0 && terms_ % reduction_block == 0) totals_->end_block();
        const Index row = (step / apart * parts_ + part_) * apart + step % apart;
        statistics_.add(*totals_, read(thread_ / warp_size + others, row, column_, lanes_),
                        Mask().require_within(first_row + others * warp_rows + row, volume(gemm_.contraction().m)));
        if (++terms_ == Accumulators::opening_terms) totals_->recentre();
      }
    }
  }

  /// Ends the run that has a row of the result.
  void store(const Index& row, const Index& first_column) {
    Tuple totals = totals_->results(0, fuse::run_statistics);
    if (parts_ > 1) {
      const Tuple others = map_members(totals, [](Register total) { return shuffle_xor(total, warp_size / 2); });
      totals = combine(RunStatistics::members(), totals, others);
    }
    statistics_.store(totals, row / run_, first_column + column_ + lane(lanes_), Mask().require_within(part_, 1));
    totals_.reset();
    terms_ = 0;
  }

 private:
  SlabStatistics(Builder& builder, const Gemm& gemm, RunStatistics statistics, int run, int columns, Index thread)
      : builder_(builder),
        gemm_(gemm),
        statistics_(statistics),
        run_(run),
        columns_(columns),
        thread_(std::move(thread)) {}

  Builder& builder_;
  const Gemm& gemm_;
  const RunStatistics statistics_;
  const int run_;
  const int columns_;  // of a slab
  const Index thread_;
  const int warps_ = gemm_.instruction->c.thread_count() / warp_size;
  const int lanes_ = std::max(columns_ / (warps_ * warp_size), 1);
  const int parts_ = warps_ * warp_size * lanes_ / columns_;
  const int across_ = warp_size / parts_;
  const Index part_ = thread_ % warp_size / across_;
  const Index column_ = (thread_ / warp_size % warps_ * across_ + thread_ % across_) * lanes_;
  std::optional<Accumulators> totals_;
  int terms_ = 0;
};

}  // namespace smelt::schedule::gpu
