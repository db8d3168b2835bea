// The loops over a contraction's K: blocks that stay in the first-level cache, and the steps within one.
#pragma once

#include "smelt/fuse/padding.hpp"
#include "smelt/schedule/accumulators.hpp"
#include "smelt/schedule/cpu/gemm/task_tile.hpp"

namespace smelt::schedule::cpu {

class KLoop {
 public:
  /// Takes a position in K, and its step in the block.
  using StepVisitor = core::FunctionRef<void(const Bindings& k, const Index& step)>;

  /// Parts the axes into blocks and steps. The axis on the border is in both.
  KLoop(const Task& task, std::int64_t tile_k) : task_(task), blocks_(task.contraction.k) {
    steps_ = take_innermost(blocks_, tile_k);
    cut_ = blocks_.back();
    blocks_.back().extent = core::ceil_div(cut_.extent, tile_k / volume(steps_));
    steps_.insert(steps_.begin(), {cut_.id, core::ceil_div(cut_.extent, blocks_.back().extent)});
  }

  std::int64_t blocks() const { return volume(blocks_); }
  std::int64_t steps() const { return volume(steps_); }

  /// Whether a block is too long for one chain of additions.
  bool is_deep() const { return steps() > chain_; }

  /// A loop over a few taps costs a small micro-tile much. Unrolled, they share their broadcasts, which need registers.
  void unroll_taps_if_they_fit() {
    constexpr std::int64_t most_taps = 5;
    const std::int64_t taps = steps_.back().extent;
    const std::int64_t needed = (task_.micro.mr + 1) * (task_.micro.vectors + 1) + taps;
    const Target& target = builder_.target();
    unrolls_ = steps_.size() > 1 && taps <= most_taps && needed <= target.vector_registers && !target.is_dynamic;
  }

  /// Visits a block's steps. With a `line`, it leaves out those at which all of that sees only padding. In a deep
  /// block, `end_chain` follows each run of steps.
  void for_each_step(const Index& block, const Bindings* line, Builder::Body end_chain, StepVisitor visit) const {
    const Bindings start = Bindings().bind_digits(blocks_, block);
    const Index first = *start.find(cut_) * steps_[0].extent;
    const auto walk = [&](std::size_t level, const Bindings& k, Builder::LoopBody take) {
      const std::int64_t extent = steps_[level].extent;
      const auto loop = [&](const Index& count, Builder::LoopBody body) {
        loop_in_blocks(builder_, {count, extent, volume_after(steps_, level)}, chain_, body, end_chain);
      };
      const Mask counts =
          line != nullptr ? decided_at(level).substitute(k).substitute(task_.point_at(*line).positions) : Mask();
      builder_.when(counts, [&] {
        if (level == 0) {
          return loop(graph::min(extent, cut_.extent - first), [&](const Index& step) { take(first + step); });
        }
        if (!unrolls_ || level + 1 < steps_.size()) return loop(extent, take);
        for (std::int64_t position = 0; position < extent; ++position) take(position);
      });
    };
    walk_nest(steps_, start, walk,
              [&](const Bindings& k) { visit(k, ordinal(steps_, Bindings(k).bind(cut_, *k.find(cut_) - first))); });
  }

  /// 1 if the first or the last row of a line sees only padding all through a block, and otherwise 0.
  Index is_idle(bool is_last, const Index& block, const Bindings& line) const {
    const Index row = is_last ? task_.spans[task_.micro.axis].count - 1 : 0;
    const Bindings k = Bindings().bind_digits(blocks_, block);
    const Point point = task_.point_at(Bindings(line).bind(task_.along(), row));
    Index room;
    for (const Index& condition : row_conditions()) {
      if ((condition.stride(task_.along()) < 0) == is_last)
        room = graph::min(room, condition.substitute(k).substitute(point.positions));
    }
    return graph::min(0 - room, 1);
  }

  /// Whether that ever happens.
  bool has_idle_rows() const { return !row_conditions().empty() && !builder_.target().is_dynamic; }

 private:
  /// A's conditions that change along a micro-tile, and not within a block.
  graph::Indices row_conditions() const {
    graph::Indices conditions;
    for (const Index& condition : counts_.conditions()) {
      const auto moves = [&](Variable step) { return step.extent > 1 && condition.depends_on(step); };
      if (condition.stride(task_.along()).value_or(0) != 0 && std::ranges::none_of(steps_, moves))
        conditions.push_back(condition);
    }
    return conditions;
  }

  /// A's conditions that are the same all along a micro-tile, and are first known inside so many of the loops.
  Mask decided_at(std::size_t level) const {
    Mask decided;
    for (const Index& condition : counts_.conditions()) {
      std::size_t needs = 0;
      for (std::size_t loop = 0; loop < steps_.size(); ++loop) {
        if (condition.depends_on(steps_[loop])) needs = loop + 1;
      }
      if (needs == level && !condition.depends_on(task_.along())) decided.require_nonnegative(condition);
    }
    return decided;
  }

  const Task& task_;
  Builder& builder_ = task_.builder;
  const Mask counts_ = task_.contraction.interleaving ? task_.contraction.interleaving->counts
                                                      : fuse::where_not(task_.kernel, task_.contraction.a, {});
  const std::int64_t chain_ = core::is_float(task_.dtype) ? contraction_block : INT32_MAX;  // integers do not round
  Variables blocks_;
  Variables steps_;
  Variable cut_;
  bool unrolls_ = false;
};

}  // namespace smelt::schedule::cpu
