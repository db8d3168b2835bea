// The part of a GEMM's epilogue that takes a norm's statistics, as fuse/statistics.hpp offers them.
#pragma once

#include "smelt/fuse/statistics.hpp"
#include "smelt/schedule/evaluator.hpp"
#include "smelt/schedule/extents.hpp"

namespace smelt::schedule {

class RunStatistics {
 public:
  /// `rows` are the contraction's M, whole or merged, and a run is a `tile` of them. Empty if none are offered, or they
  /// do not suit the result's layout or these runs.
  static std::optional<RunStatistics> of(Evaluator& evaluator, const Variables& rows, const Variables& tile) {
    // Shorter runs would save little of the traffic.
    constexpr std::int64_t shortest_run = 32;
    const fuse::Kernel& kernel = evaluator.kernel;
    if (!kernel.statistics || evaluator.builder.target().is_dynamic || volume(tile) < shortest_run) return std::nullopt;
    const fuse::Statistics& offer = *kernel.statistics;
    const fuse::Contraction& contraction = *kernel.contraction;
    const std::int64_t runs = volume(in_tiles(rows, tile));
    if (runs < 2 * offer.segments() || !keeps_within(rows, tile, offer.rows.extent)) return std::nullopt;
    for (const fuse::Store& store : kernel.stages.back().stores) {
      const bool is_matrix = contraction.n.size() == 1 && contraction.n[0].extent == offer.columns() &&
                             store.offset == flatten(contraction.m) * offer.columns() + contraction.n[0];
      const bool is_whole = volume(rows) == offer.segments() * offer.rows.extent && contraction.batch.empty();
      if (kernel.parameters[store.parameter].buffer == offer.result && is_matrix && is_whole)
        return RunStatistics(evaluator, store, runs);
    }
    return std::nullopt;
  }

  /// The totals of one run in some neighbouring columns.
  Accumulators start(int lanes) const {
    Accumulators totals(evaluator_.builder);
    for (const fuse::Member& member : members()) totals.add(member.op, {offer_.dtype(), lanes}, member.combiner);
    return totals;
  }

  /// `x` is the element as it is in memory. It `counts` where its row exists.
  void add(Accumulators& totals, Register x, const Mask& counts = {}) const {
    const std::optional<Register> exists =
        counts.always() ? std::nullopt : std::optional(evaluator_.builder.holds(counts));
    totals.add_element(0, x, exists);
    const Local& sum = totals[static_cast<int>(fuse::RunStatistic::sum)];
    sum.set(sum.get() + (exists ? select(*exists, x, 0) : x));
  }

  /// Runs are numbered in row-major order. Those past the last are not stored, nor are such columns.
  void store(const Tuple& totals, const Index& run, const Index& column, Mask mask = {}) const {
    mask.require_within(run, runs_).require_within(column, offer_.columns());
    for (int which = 0; which < fuse::run_statistics; ++which)
      evaluator_.builder.store(memory_, (run + which * runs_) * offer_.columns() + column, totals[which], mask);
  }

  static fuse::Members members() {
    fuse::Members all(fuse::run_statistics);
    all[0].combiner = fuse::Combiner::moments;
    return all;
  }

  /// Of the result.
  const fuse::Store& source;

 private:
  RunStatistics(Evaluator& evaluator, const fuse::Store& store, std::int64_t runs)
      : source(store),
        evaluator_(evaluator),
        runs_(runs),
        memory_(evaluator.feed(fuse::reader_of_runs(offer_, runs / offer_.segments()))) {}

  /// Whether each tile lies within one of the segments of so many consecutive rows.
  static bool keeps_within(const Variables& rows, const Variables& tile, std::int64_t segment) {
    for (std::size_t axis = rows.size(); axis-- > 0;) {
      const bool is_spanned = segment % rows[axis].extent == 0;
      if (!is_spanned && (rows[axis].extent % segment != 0 || segment % tile[axis].extent != 0)) return false;
      segment = is_spanned ? segment / rows[axis].extent : 1;
    }
    return true;
  }

  Evaluator& evaluator_;
  const fuse::Statistics& offer_ = *evaluator_.kernel.statistics;
  std::int64_t runs_;
  int memory_;
};

}  // namespace smelt::schedule
