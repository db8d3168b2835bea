// How a CPU cuts a contraction's lines into register tiles, and feeds those.
#pragma once

#include "smelt/schedule/cpu/gemm/tile_sizes.hpp"
#include "smelt/schedule/register_tile.hpp"
#include "smelt/schedule/spans.hpp"

namespace smelt::schedule::cpu {

/// A line of rows, cut into register tiles whose heights differ by one at most.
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

  /// Calls `multiply` for each height that a tile may have, and `then` once.
  void for_each_tile(core::FunctionRef<void(const Index& first_row, std::int64_t height)> multiply,
                     core::FunctionRef<void(const Index& first_row, const Index& height)> then) const {
    const Local next_row = builder_.local(zero(builder_, {DType::i64}));
    builder_.loop(tiles_, [&](const Index& tile) {
      const Index first_row = builder_.place(next_row.get(), longest_);
      const Index height = low_ + graph::min(graph::max(taller_ - tile, 0), 1);
      const Index named = builder_.place(height, tallest_ + 1);
      choose(named, 0, heights_.size(), [&](std::int64_t known) { multiply(first_row, known); });
      then(first_row, named);
      next_row.set(builder_.value_of(first_row + named, DType::i64));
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

  void choose(const Index& height, std::size_t first, std::size_t end,
              core::FunctionRef<void(std::int64_t)> visit) const {
    if (end - first == 1) return visit(heights_[first]);
    const std::size_t middle = (first + end) / 2;
    builder_.when(
        Mask().require_nonnegative(height - heights_[middle]), [&] { choose(height, middle, end, visit); },
        [&] { choose(height, first, middle, visit); });
  }

  Builder& builder_;
  std::int64_t longest_;
  std::int64_t tallest_;
  Index tiles_;
  Index low_;
  Index taller_;
  core::Vector<std::int64_t> heights_;
};

/// The conditions that are the same all `along` a register tile, and are first known inside so many of the `loops`.
inline Mask decided_at(const Mask& mask, const Variables& loops, std::size_t level, Variable along) {
  Mask decided;
  for (const Index& condition : mask.conditions()) {
    std::size_t needs = 0;
    for (std::size_t loop = 0; loop < loops.size(); ++loop)
      needs = condition.depends_on(loops[loop]) ? loop + 1 : needs;
    if (needs == level && !condition.depends_on(along)) decided.require_nonnegative(condition);
  }
  return decided;
}

/// A register tile's vectors of one factor, which start at `offset` in `memory`.
inline core::Vector<Register> load_vectors(Builder& builder, const RegisterTile& registers, int memory,
                                           const Index& offset) {
  core::Vector<Register> vectors(registers.vectors);
  for (std::int64_t vector = 0; vector < registers.vectors; ++vector) {
    vectors[vector] = builder.load(memory, offset + vector * registers.lanes + lane(registers.lanes));
  }
  return vectors;
}

/// Lets the block of the right factor that follows this one stream in at an even rate: each of the `rows` that use this
/// one fetches a slice of it. `offset` is that of `step` in this block.
inline void prefetch_next_block(Builder& builder, int memory, const Index& offset, const RegisterTile& registers,
                                std::int64_t steps, const Index& step, std::int64_t rows, const Index& rows_done) {
  constexpr std::int64_t elements_in_a_line = 16;
  const std::int64_t columns = registers.columns();
  const std::int64_t rate = std::min(core::ceil_div(columns * registers.rows, rows), columns);
  const Index next =
      offset + (steps - step) * columns + rows_done * core::ceil_div(steps * columns, rows) + step * rate;
  const std::int64_t fetched = builder.target().is_dynamic ? 1 : rate;
  for (std::int64_t ahead = 0; ahead < fetched; ahead += elements_in_a_line) builder.prefetch(memory, next + ahead);
}

}  // namespace smelt::schedule::cpu
