// Long sums in blocks. A chain of n additions loses up to n roundings, so no schedule adds many terms in one chain:
//
//   for each block of terms:   recent += each term;   earlier += recent, which keeps what that addition lost
#pragma once

#include <algorithm>

#include "smelt/schedule/combiners.hpp"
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
  /// Moments find their centre among so many terms, before any long chain of additions depends on it.
  static constexpr std::int64_t opening_terms = 4;

  explicit Accumulators(Builder& builder, std::int64_t block = reduction_block) : builder_(builder), block_(block) {}

  /// Adds one that folds with `op`. The first of several that a combiner folds together names that.
  void add(MapOp op, Type type, fuse::Combiner combiner = fuse::Combiner::plain) {
    if (combiner == fuse::Combiner::moments)
      moments_.push_back({recent_.size(), builder_.local(zero(builder_, {DType::i32}))});
    // A centre is no sum, and a count is exact.
    const bool is_exact = !moments_.empty() && recent_.size() < moments_.back().first + 2;
    recent_.push_back(builder_.local(literal(builder_, type, identity_of(op, type.dtype))));
    const bool rounds = op == MapOp::add && core::is_float(type.dtype) && !is_exact;
    earlier_.push_back(rounds ? std::optional(builder_.local(zero(builder_, type))) : std::nullopt);
  }

  /// Where terms are folded.
  const Local& operator[](std::size_t which) const { return recent_[which]; }

  /// Adds an element to the moments that start at `first`, in the lanes where `counts` holds, or else in all.
  void add_element(std::size_t first, Register x, std::optional<Register> counts) {
    const Moments before = moments(first);
    if (counts) x = select(*counts, x, before.centre);
    const Register centre = is_open_ && !counts ? before.centre : select(before.count > 0, before.centre, x);
    const Register deviation = x - centre;
    recent_[first].set(centre);
    if (counts) increase(first + 1, select(*counts, literal(builder_, x.type, {1, 0}), 0));
    if (!counts) count_of_all_lanes(first)->set(count_of_all_lanes(first)->get() + 1);
    increase(first + 2, deviation);
    recent_[first + 3].set(fma(deviation, deviation, recent_[first + 3].get()));
  }

  /// Adds the moments of other elements, which may be none.
  void add_moments(std::size_t first, const Moments& others) {
    const Register centre = moments(first).common_centre(others);
    move_centre(first, centre);
    const Moments added = others.about(centre);
    increase(first + 1, added.count);
    increase(first + 2, added.deviations);
    increase(first + 3, added.squares);
    move_centre(first, moments(first).better_centre());
  }

  /// Moves each centre towards its mean. `loop` does so by itself.
  void recentre() {
    for (const CarriedMoments& each : moments_) move_centre(each.first, moments(each.first).better_centre());
  }

  /// Kahan's summation of the blocks, so that their number does not matter either. `loop` does this too.
  void end_block() {
    has_blocks_ = true;
    recentre();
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

  void loop(const SummingLoop& loop, Builder::LoopBody body) {
    if (std::ranges::none_of(earlier_, [](const auto& sum) { return sum.has_value(); }))
      return builder_.loop(loop.count, body);
    const std::int64_t opening = core::ceil_div(opening_terms, loop.terms_each);
    if (moments_.empty() || is_open_ || loop.extent <= opening)
      return loop_in_blocks(builder_, loop, block_, body, [&] { end_block(); });
    builder_.loop(graph::min(loop.count, opening), body);
    recentre();
    is_open_ = true;
    this->loop({graph::max(loop.count - opening, 0), loop.extent - opening, loop.terms_each},
               [&](const Index& turn) { body(builder_.let(turn + opening, loop.count.range().high)); });
    is_open_ = false;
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

  Register result(std::size_t which) const { return total(which, has_blocks_); }

  /// The results from `first` on.
  Tuple results(std::size_t first, std::size_t count) const {
    Tuple tuple;
    while (tuple.size() < count) tuple.push_back(result(first + tuple.size()));
    return tuple;
  }

 private:
  struct CarriedMoments {
    std::size_t first = 0;
    Local count;  // of the elements that all lanes took, which an integer unit keeps for nothing
  };

  const Local* count_of_all_lanes(std::size_t first) const {
    const auto* const found = std::ranges::find(moments_, first, &CarriedMoments::first);
    return found == moments_.end() ? nullptr : &found->count;
  }

  Register total(std::size_t which, bool with_earlier) const {
    const std::optional<Local>& earlier = earlier_[which];
    const Register recent = recent_[which].get();
    if (const Local* count = count_of_all_lanes(which - 1)) return recent + cast(count->get(), recent.type.dtype);
    return with_earlier && earlier ? earlier->get() + recent : recent;
  }

  Moments moments(std::size_t first) const {
    return {total(first, true), total(first + 1, true), total(first + 2, true), total(first + 3, true)};
  }

  void increase(std::size_t which, Register amount) { recent_[which].set(recent_[which].get() + amount); }

  void move_centre(std::size_t first, Register centre) {
    const Moments change = moments(first).change_for(centre);
    recent_[first].set(centre);
    increase(first + 2, change.deviations);
    increase(first + 3, change.squares);
  }

  Builder& builder_;
  std::int64_t block_;
  core::Vector<Local> recent_;
  core::Vector<std::optional<Local>> earlier_;
  core::Vector<CarriedMoments> moments_;

  bool has_blocks_ = false;
  bool is_open_ = false;  // the code being written follows the opening turns of its loop, so each lane has a centre
};

}  // namespace smelt::schedule
