#pragma once

#include <optional>
#include <span>

#include "smelt/schedule/spans.hpp"

namespace smelt::schedule::cpu {

/// A line of rows, cut into micro-tiles whose heights differ by one at most.
class CutLine {
 public:
  /// The line has `scale` rows for each position of `span`, of which there are `whole` in all tasks but the last.
  CutLine(Builder& builder, const Span& span, std::int64_t whole, std::int64_t tallest, std::int64_t scale = 1)
      : builder_(builder), longest_(whole * scale), tallest_(tallest) {
    const std::int64_t last = (span.extent - 1) % whole + 1;
    const Mask is_whole = Mask().require_nonnegative(builder.size(span.extent - last) - 1 - span.first);
    const Cut cuts[] = {cut(longest_), cut(last * scale)};
    tiles_ = builder.either(is_whole, cuts[0].tiles, cuts[1].tiles);
    low_ = builder.either(is_whole, cuts[0].low, cuts[1].low);
    taller_ = builder.either(is_whole, cuts[0].taller, cuts[1].taller);
    for (std::int64_t height = 1; height <= tallest; ++height) {
      if (builder.target().is_dynamic || cuts[0].has(height) || cuts[1].has(height)) heights_.push_back(height);
    }
  }

  /// Whether the line's first row, and its last one, need not be multiplied: 1 or 0.
  struct IdleRows {
    Index first;
    Index last;
  };

  /// Calls `multiply` for each height that a tile may have, and `then` once. Only `multiply` leaves out `idle` rows.
  void for_each_tile(core::FunctionRef<void(const Index& first_m, std::int64_t height)> multiply,
                     core::FunctionRef<void(const Index& first_m, const Index& height)> then,
                     std::optional<IdleRows> idle = std::nullopt) const {
    core::Vector<std::int64_t> heights = heights_;
    if (heights[0] == 1) idle.reset();
    for (std::size_t which = heights.size(); idle && which-- > 0;) {
      if (which == 0 || heights[which - 1] < heights[which] - 1)
        heights.insert(heights.begin() + which, heights[which] - 1);
    }
    const Local next_row = builder_.local(zero(builder_, {DType::i64}));
    builder_.loop(tiles_, [&](const Index& tile) {
      const Index first_m = builder_.place(next_row.get(), longest_);
      const Index height = low_ + graph::min(graph::max(taller_ - tile, 0), 1);
      const Index named = builder_.place(height, tallest_ + 1);
      Index start = first_m;
      Index busy = named;
      if (idle) {
        const Index skipped = builder_.let(graph::max(idle->first - tile, 0), 2);
        start = builder_.let(first_m + skipped, longest_);
        busy = builder_.let(named - graph::max(idle->last + tile + 1 - tiles_, skipped), tallest_ + 1);
      }
      choose(busy, heights, [&](std::int64_t known) { multiply(start, known); });
      then(first_m, named);
      next_row.set(builder_.value_of(first_m + named, DType::i64));
    });
  }

 private:
  struct Cut {
    std::int64_t tiles;
    std::int64_t low;
    std::int64_t taller;  // the first so many have one more row

    bool has(std::int64_t height) const { return height == low || (height == low + 1 && taller > 0); }
  };

  Cut cut(std::int64_t length) const {
    const std::int64_t tiles = core::ceil_div(length, tallest_);
    return {tiles, length / tiles, length % tiles};
  }

  void choose(const Index& height, std::span<const std::int64_t> heights,
              core::FunctionRef<void(std::int64_t)> visit) const {
    if (heights.size() == 1) return visit(heights[0]);
    const std::size_t middle = heights.size() / 2;
    builder_.when(
        Mask().require_nonnegative(height - heights[middle]), [&] { choose(height, heights.subspan(middle), visit); },
        [&] { choose(height, heights.first(middle), visit); });
  }

  Builder& builder_;
  std::int64_t longest_;
  std::int64_t tallest_;
  Index tiles_;
  Index low_;
  Index taller_;
  core::Vector<std::int64_t> heights_;
};

}  // namespace smelt::schedule::cpu
