// Long sums in blocks. A chain of n additions loses up to n roundings, so no schedule adds many terms in one chain:
//
//   for each block of terms:   recent += each term;   earlier += recent, which keeps what that addition lost
#pragma once

#include <algorithm>

#include "smelt/schedule/language.hpp"
#include "smelt/schedule/nests.hpp"

namespace smelt::schedule {

/// The most terms in a block: of a reduction, of a window that neighbours share, and of a contraction. Ending a block
/// takes a few instructions for each accumulator, which matters more where a term is a single multiply-add.
inline constexpr std::int64_t reduction_block = 16;
inline constexpr std::int64_t window_block = 128;
inline constexpr std::int64_t contraction_block = 256;

/// One loop of a nest that sums.
struct SummingLoop {
  Index count;
  std::int64_t extent = 1;      // the greatest count
  std::int64_t terms_each = 1;  // that one turn adds to an accumulator
};

/// Runs a loop, with `end_block` after each `block` terms or fewer. In a nest that falls to the innermost loop that
/// has more terms than that, so this may be used for every level.
inline void loop_in_blocks(Builder& builder, const SummingLoop& loop, std::int64_t block, Builder::LoopBody body,
                           Builder::Body end_block) {
  if (loop.terms_each > block || loop.extent * loop.terms_each <= block) return builder.loop(loop.count, body);
  const std::int64_t turns = block / loop.terms_each;
  builder.loop((loop.count + (turns - 1)) / turns, [&](const Index& which) {
    builder.loop(graph::min(turns, loop.count - which * turns),
                 [&](const Index& turn) { body(builder.let(which * turns + turn, loop.count.range().high)); });
    end_block();
  });
}

/// The running results of reductions that share their loops.
class Accumulators {
 public:
  explicit Accumulators(Builder& builder, std::int64_t block = reduction_block) : builder_(builder), block_(block) {}

  /// Adds one that folds with `op`.
  void add(MapOp op, Type type) {
    recent_.push_back(builder_.local(literal(builder_, type, identity_of(op, type.dtype))));
    const bool rounds = op == MapOp::add && core::is_float(type.dtype);
    earlier_.push_back(rounds ? std::optional(builder_.local(zero(builder_, type))) : std::nullopt);
  }

  /// Where terms are folded.
  const Local& operator[](std::size_t which) const { return recent_[which]; }

  void loop(const SummingLoop& loop, Builder::LoopBody body) {
    if (std::ranges::none_of(earlier_, [](const auto& sum) { return sum.has_value(); }))
      return builder_.loop(loop.count, body);
    loop_in_blocks(builder_, loop, block_, body, [&] { end_block(); });
  }

  /// Visits every point of `axes`, at each of which so many terms are folded.
  void loop_over(const Variables& axes, std::int64_t terms_each, BindingsVisitor visit) {
    const auto walk = [&](std::size_t level, const Bindings&, Builder::LoopBody take) {
      const std::int64_t inner = volume_after(axes, level) * std::min(terms_each, block_);
      loop({axes[level].extent, axes[level].extent, inner}, take);
    };
    walk_nest(axes, {}, walk, visit);
  }

  /// Whether any loop was long enough to end a block.
  bool has_blocks() const { return has_blocks_; }

  Register result(std::size_t which) const {
    const std::optional<Local>& earlier = earlier_[which];
    return has_blocks_ && earlier ? earlier->get() + recent_[which].get() : recent_[which].get();
  }

 private:
  /// Kahan's summation of the blocks, so that their number does not matter either.
  void end_block() {
    has_blocks_ = true;
    for (std::size_t which = 0; which < recent_.size(); ++which) {
      const std::optional<Local>& earlier = earlier_[which];
      if (!earlier) continue;
      const Register before = earlier->get();
      const Register block = recent_[which].get();
      const Register after = before + block;
      earlier->set(after);
      recent_[which].set(select(apply(MapOp::abs, after) < __builtin_inf(), block - (after - before), 0));
    }
  }

  Builder& builder_;
  std::int64_t block_;
  core::Vector<Local> recent_;
  core::Vector<std::optional<Local>> earlier_;

  bool has_blocks_ = false;
};

}  // namespace smelt::schedule
