// Finds the blocks of columns that a mask hides from a task's rows, and those that it leaves whole.
#pragma once

#include "smelt/schedule/gpu/nested/thread_tile.hpp"
#include "smelt/schedule/nested.hpp"

namespace smelt::schedule::gpu {

class Visibility {
 public:
  /// Some blocks of columns.
  struct Blocks {
    Index first;
    Index count;
  };

  /// A tile has so many rows and columns.
  Visibility(Evaluator& evaluator, const fuse::NestRoles& roles, core::Vector<Hiding> hidings, int rows, int columns)
      : evaluator_(evaluator), roles_(roles), hidings_(std::move(hidings)), rows_(rows), columns_(columns) {}

  bool may_hide() const { return !hidings_.empty(); }

  /// The first row of the tile that starts in some turn. Under a causal mask the last rows take longest, so they start
  /// first.
  Index first_row(const Index& turn) const {
    const std::int64_t tiles = core::ceil_div(roles_.rows.extent, rows_);
    const bool goes_back = may_hide() && roles_.rows == kernel_.stages[0].tile[0];
    return (goes_back ? builder_.place(builder_.size(tiles) - 1 - turn, tiles) : turn) * rows_;
  }

  Index first_column(const Index& block) const { return builder_.place(block, blocks_) * columns_; }

  /// From the first that is not hidden to the last.
  Blocks visible_blocks(const TileLines& rows, const Index& lane_id) const {
    if (!may_hide()) return {0, builder_.size(blocks_)};
    return search(lane_id, [&](const Index& first) { return !is_hidden(rows, columns_from(first)); });
  }

  /// Whether some tiles need tests for each score that others do not.
  bool has_edges() const {
    return builder_.target().is_dynamic || roles_.columns.extent % columns_ != 0 ||
           std::ranges::any_of(hidings_, &Hiding::is_half_plane);
  }

  /// Those that have all their columns, and in which no comparison of positions hides any score. They are consecutive,
  /// since each comparison cuts the plane in two.
  Blocks interior_blocks(const TileLines& rows, const Index& lane_id) const {
    const std::int64_t whole = roles_.columns.extent / columns_;
    if (std::ranges::none_of(hidings_, &Hiding::is_half_plane)) return {0, builder_.size(whole)};
    return search(lane_id, [&](const Index& first) {
      Register all =
          builder_.holds(Mask().require_nonnegative(builder_.size(roles_.columns.extent) - columns_ - first));
      for (const Hiding& hiding : hidings_) {
        if (!hiding.is_half_plane) continue;
        for (const Point& corner : corners_of(builder_, rows.task, rows_from(rows.first), columns_from(first)))
          all = all & !evaluator_.value(comparison_in(hiding), corner);
      }
      return all;
    });
  }

  /// The point with what is known within those.
  Point in_interior(Point point) const {
    core::erase_if(point.guards, [&](const Point::Guard& guard) { return guard.axis == roles_.columns; });
    for (const Hiding& hiding : hidings_) {
      if (!hiding.is_half_plane) continue;
      const fuse::TermId id = comparison_in(hiding);
      const fuse::Term& term = kernel_.terms[id];
      if (term.kind == fuse::Term::Kind::test && term.mask.conditions().size() == 1)
        point.assumed.push_back(Index(-1) - term.mask.conditions()[0]);
      const bool is_negation = is_map(term, MapOp::logical_not);
      point.known.emplace_back(is_negation ? term.operands[0] : id,
                               literal(builder_, {DType::boolean}, {0, is_negation ? 1 : 0}));
    }
    return point;
  }

 private:
  /// From the first block that passes a test of its first column to the last. A warp's lanes share the search.
  Blocks search(const Index& lane_id, core::FunctionRef<Register(const Index& first_column)> test) const {
    const Index all = builder_.size(blocks_);
    const Local first = builder_.local(builder_.value_of(all, DType::i32));
    const Local end = builder_.local(zero(builder_, {DType::i32}));
    const auto take_turn = [&](const Index& turn) {
      const Index block = turn * warp_size + lane_id;
      builder_.when(Mask().require_nonnegative(all - 1 - block), [&] {
        const Register passes = test(first_column(block));
        const Register number = builder_.value_of(block, DType::i32);
        first.set(select(passes, apply(MapOp::minimum, first.get(), number), first.get()));
        end.set(select(passes, number + 1, end.get()));
      });
    };
    builder_.loop((all + (warp_size - 1)) / warp_size, take_turn, Builder::Unrolling::never);
    const Register from = fold_threads(MapOp::minimum, first.get(), warp_size);
    const Register count = apply(MapOp::maximum, fold_threads(MapOp::maximum, end.get(), warp_size) - from, 0);
    return {builder_.uniform(builder_.place(from, blocks_ + 1)), builder_.uniform(builder_.place(count, blocks_ + 1))};
  }

  Stretch rows_from(const Index& first) const { return stretch_from(builder_, roles_.rows, first, rows_); }
  Stretch columns_from(const Index& first) const { return stretch_from(builder_, roles_.columns, first, columns_); }

  /// A half-plane may also ask whether a number that the user gives is minus infinity.
  fuse::TermId comparison_in(const Hiding& hiding) const {
    const fuse::Term& term = kernel_.terms[hiding.condition];
    return is_map(term, MapOp::logical_and) ? term.operands[0] : hiding.condition;
  }

  /// A mask of data is searched only if it is the same along one side, as one of lengths is.
  Register is_hidden(const TileLines& lines, const Stretch& columns) const {
    const Stretch rows = rows_from(lines.first);
    Register found = !builder_.holds({});
    for (const Hiding& hiding : hidings_) {
      if (hiding.is_half_plane) {
        found = found | holds_in_corners(evaluator_, hiding.condition, lines.task, rows, columns);
        continue;
      }
      const bool is_by_row = varies_along(kernel_, hiding.condition, rows.axis);
      if (is_by_row && varies_along(kernel_, hiding.condition, columns.axis)) continue;
      const Stretch& side = is_by_row ? rows : columns;
      const Local all = builder_.local(builder_.holds({}));
      builder_.loop(side.count, [&](const Index& step) {
        const Point point = lines.task.at(side.axis, builder_.place(side.first + step, side.axis.extent), 0);
        all.set(all.get() & evaluator_.value(hiding.condition, point));
      });
      found = found | all.get();
    }
    return found;
  }

  Evaluator& evaluator_;
  Builder& builder_ = evaluator_.builder;
  const fuse::Kernel& kernel_ = evaluator_.kernel;
  const fuse::NestRoles& roles_;
  const core::Vector<Hiding> hidings_;
  const int rows_;
  const int columns_;
  const std::int64_t blocks_ = core::ceil_div(roles_.columns.extent, columns_);
};

}  // namespace smelt::schedule::gpu
