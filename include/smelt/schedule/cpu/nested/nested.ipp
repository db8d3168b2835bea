// A nested kernel on a CPU. The lanes run along the rows, so a row's maximum and sums never cross them, and what
// belongs to the columns is broadcast as it lies.
//
//   for each block of columns:   stage its operands
//     for each panel of rows:    dots -> scores -> maximum -> weights -> products, unless a mask hides them all
//
// Products along the rows, as the gradient of the queries is beside those of the keys and the values, are summed from
// the same weights. One task then takes all the rows, so that no two add to one element.
#pragma once

#include "smelt/schedule/cpu/gemm/interleaving.hpp"
#include "smelt/schedule/cpu/nested/staged_terms.hpp"
#include "smelt/schedule/cpu/schedules.hpp"

namespace smelt::schedule::cpu {

class NestedWriter {
 public:
  NestedWriter(const fuse::Kernel& kernel, const Target& target) : terms_(kernel), evaluator_(terms_.kernel, target) {}

  Launch write() {
    allocate();
    const Variable group{kernel_.variable_count, core::ceil_div(roles_.rows.extent, panels_ * height_)};
    Variables axes = kernel_.outer;
    if (roles_.crossing.empty()) axes.push_back(group);
    if (axes.empty()) axes.push_back({group.id, 1});
    task_ = task_in_tile(evaluator_, axes);
    if (roles_.crossing.empty()) {
      run_rows(balanced_order(*task_.positions.find(group), group.extent));
    } else {
      for (const int stage : roles_.crossing) tiles_.fill(own_[stage].totals, {});
      builder_.loop(builder_.size(group.extent), [&](const Index& which) { run_rows(which); });
      const Stretch columns{roles_.columns, 0, builder_.size(roles_.columns.extent)};
      for (const int stage : roles_.crossing) store_lines(stage, columns, own_[stage].totals, nullptr);
    }
    return evaluator_.finish(core::format("{}x{} scores in scratch, {} panels{}", height_, length_, panels_,
                                          std::ranges::any_of(own_, &Tiles::is_in_words) ? ", bf16 dot products" : ""));
  }

 private:
  using Sums = core::Vector<Register>;

  /// A stage's tiles. Those of the rows have a part for each panel.
  struct Tiles {
    ScratchTile scores;      // [column, row]: its results, or a product's weights
    ScratchTile of_rows;     // a dot's [depth, row], or a crossing product's [row, across]
    ScratchTile of_columns;  // [column, depth or across]
    ScratchTile totals;      // [row], [across, row], or a crossing product's [column, across]
    // Those that are multiplied in words of bf16, paired along the sum.
    ScratchTile weight_words = {};
    ScratchTile row_words = {};
    ScratchTile column_words = {};

    bool is_in_words() const { return column_words.holds_words; }
  };

  const fuse::Stage& stage(int position) const { return kernel_.stages[position]; }
  fuse::TermId weight(int fold) const { return weight_of(kernel_, stage(fold)); }
  static Stretch whole(Variable axis) { return {axis, 0, axis.extent}; }

  /// How many positions of a side a tile has: about 64, and a few more rather than a tile for those alone. It goes by
  /// the side's extent, so a sum has one order whichever are the rows.
  std::int64_t tile_side(Variable side) const {
    constexpr std::int64_t unit = 16;
    constexpr std::int64_t usual = 4;
    const std::int64_t units = core::ceil_div(side.extent, unit);
    const std::int64_t tiles =
        units <= 3 * (usual + 1) ? core::ceil_div(units, usual + 1) : core::ceil_div(units, usual);
    return unit * (is_dynamic_ ? usual : core::ceil_div(units, tiles));
  }

  /// More panels share each staged block, but leave fewer tasks.
  std::int64_t choose_panels() const {
    constexpr std::int64_t most = 8;
    constexpr std::int64_t tasks_a_thread = 4;
    if (is_dynamic_) return 2;
    const std::int64_t all = core::ceil_div(roles_.rows.extent, height_);
    const std::int64_t groups = core::ceil_div(tasks_a_thread * builder_.target().processors, volume(kernel_.outer));
    return balanced(all, std::clamp<std::int64_t>(roles_.crossing.empty() ? all / groups : all, 1, most));
  }

  /// Under a causal mask the last rows take longest, so they alternate with the first.
  Index balanced_order(const Index& task, std::int64_t groups) {
    if (terms_.hidings.empty()) return task;
    const Register half = builder_.value_of(task / 2, DType::i64);
    const Register from_end = builder_.value_of(builder_.size(groups) - 1, DType::i64) - half;
    return builder_.place(select(equal(builder_.value_of(task % 2, DType::i64), 0), from_end, half), groups);
  }

  ScratchTile allocate_scores() { return tiles_.allocate(length_, height_); }

  bool takes_words(int position) const {
    return instruction_for_words(kernel_, stage(position), builder_.target()) != nullptr;
  }

  void allocate() {
    for (const int dot : roles_.dots) {
      const std::int64_t depth = stage(dot).axes[0].extent;
      own_[dot] = {allocate_scores(), tiles_.allocate(depth, height_, panels_), tiles_.allocate(length_, depth), {}};
      if (!takes_words(dot) || depth % 2 != 0) continue;
      own_[dot].row_words = tiles_.allocate_words(depth / 2, height_, panels_);
      own_[dot].column_words = tiles_.allocate_words(own_[dot].of_columns.lines, core::round_up(depth, lanes()) / 2);
    }
    for (const int each : terms_.transposed) own_[each].scores = allocate_scores();
    core::Vector<fuse::TermId> weights;
    for (const int fold : roles_.folds) {
      weights.push_back(weight(fold));
      if (stage(fold).tile.size() == 1) own_[fold].totals = tiles_.allocate_line(height_, panels_);
      if (stage(fold).tile.size() > 1) allocate_product(fold);
    }
    if (roles_.maximum < 0) return;
    const bool keeps_dots = std::ranges::count(stages_read_by(kernel_, weights), roles_.dots.back()) > 0;
    own_[terms_.scores].scores = keeps_dots ? allocate_scores() : own_[roles_.dots.back()].scores;
    factors_ = tiles_.allocate_line(height_);
  }

  /// A score's weights are all found before any is stored, so they can take the place of the dots.
  void allocate_product(int product) {
    Tiles& own = own_[product];
    const auto same = std::ranges::find_if(weighted_, [&](int other) { return weight(other) == weight(product); });
    if (same != weighted_.end()) {
      own.scores = own_[*same].scores;
    } else {
      own.scores =
          weighted_.size() < roles_.dots.size() ? own_[roles_.dots[weighted_.size()]].scores : allocate_scores();
      weighted_.push_back(product);
    }
    const std::int64_t across = stage(product).tile[1].extent;
    if (stage(product).axes[0] == roles_.rows) {
      own.of_rows = tiles_.allocate(height_, across, panels_);
      own.totals = tiles_.allocate(core::round_up(roles_.columns.extent, length_), across);
    } else {
      // At the end it holds a panel's results, with a line for each row.
      own.of_columns = tiles_.allocate(std::max(length_, height_), across);
      own.totals = tiles_.allocate(across, height_, panels_);
      if (!takes_words(product)) return;
      own.weight_words = tiles_.allocate_words(core::ceil_div(length_, 2), height_);
      own.column_words = tiles_.allocate_words(core::ceil_div(length_, 2), across);
    }
  }

  void for_each_panel(const Index& group, core::FunctionRef<void(const Index& panel, const Stretch& rows)> visit) {
    const std::int64_t all = core::ceil_div(roles_.rows.extent, height_);
    const auto take = [&](const Index& panel) {
      visit(panel,
            stretch_from(builder_, roles_.rows, builder_.place(group * panels_ + panel, all) * height_, height_));
    };
    builder_.loop(graph::min(panels_, builder_.size(all) - group * panels_), take, Builder::Unrolling::never);
  }

  void run_rows(const Index& group) {
    for_each_panel(group, [&](const Index& panel, const Stretch& rows) { start_panel(panel, rows); });
    const auto run_block = [&](const Index& block) {
      const Stretch columns = stretch_from(builder_, roles_.columns, block * length_, length_);
      const Local is_staged = builder_.local(builder_.holds(never()));
      for_each_panel(group, [&](const Index& panel, const Stretch& rows) {
        builder_.when(!is_hidden(rows, columns), [&] {
          builder_.when(!is_staged.get(), [&] { stage_block(columns); });
          is_staged.set(builder_.holds({}));
          run_tile(panel, rows, columns);
        });
      });
    };
    builder_.loop(builder_.size(core::ceil_div(roles_.columns.extent, length_)), run_block, Builder::Unrolling::never);
    for_each_panel(group, [&](const Index& panel, const Stretch& rows) { finish_panel(panel, rows); });
  }

  static Mask never() { return Mask().require_nonnegative(-1); }

  /// What a multiplication reads past the end of a side is cleared, since a subnormal there would slow it down.
  void start_panel(const Index& panel, const Stretch& rows) {
    for (const int dot : roles_.dots) {
      const ScratchTile tile = own_[dot].of_rows.part(panel);
      if (is_dynamic_)
        builder_.when(Mask().require_nonnegative(height_ - lanes() - rows.count), [&] { tiles_.fill(tile, {}); });
      tiles_.stage(operand_along(kernel_, stage(dot), rows.axis), task_, whole(stage(dot).axes[0]), rows, tile);
      if (own_[dot].is_in_words())
        tiles_.pair_lines(tile, stage(dot).axes[0].extent, height_, own_[dot].row_words.part(panel));
    }
    for (const int fold : roles_.folds) {
      if (stage(fold).axes[0] == roles_.columns) {
        tiles_.fill(own_[fold].totals.part(panel), identity_of(stage(fold).op, dtype_));
      } else {
        const Stretch across = whole(stage(fold).tile[1]);
        tiles_.stage(factor_of(kernel_, stage(fold)), task_, rows, across, own_[fold].of_rows.part(panel));
      }
    }
  }

  void stage_block(const Stretch& columns) {
    for (const int dot : roles_.dots) {
      // Otherwise the lines past the end have an earlier block's values.
      if (is_dynamic_ || !terms_.hidings.empty())
        builder_.when(Mask().require_nonnegative(length_ - 1 - columns.count),
                      [&] { tiles_.fill(own_[dot].of_columns, {}); });
      tiles_.stage(operand_along(kernel_, stage(dot), columns.axis), task_, columns, whole(stage(dot).axes[0]),
                   own_[dot].of_columns);
      if (own_[dot].is_in_words())
        tiles_.pair_positions(own_[dot].of_columns, length_, stage(dot).axes[0].extent, own_[dot].column_words);
    }
    for (const int product : roles_.products) {
      tiles_.stage(factor_of(kernel_, stage(product)), task_, columns, whole(stage(product).tile[1]),
                   own_[product].of_columns);
      const Tiles& own = own_[product];
      if (own.is_in_words())
        tiles_.pair_lines(own.of_columns, columns.count, stage(product).tile[1].extent, own.column_words);
    }
  }

  /// The corners settle most tiles. Where data hides them all, each score is looked at.
  Register is_hidden(const Stretch& rows, const Stretch& columns) {
    const Local found = builder_.local(builder_.holds(never()));
    for (const Hiding& hiding : terms_.hidings) {
      builder_.when((!found.get()) & holds_in_corners(evaluator_, hiding.condition, task_, rows, columns), [&] {
        found.set(hiding.is_half_plane ? builder_.holds({}) : holds_everywhere(hiding.condition, rows, columns));
      });
    }
    return found.get();
  }

  Register holds_everywhere(fuse::TermId condition, Stretch down, Stretch across) {
    if (!varies_along(kernel_, condition, across.axis) || runs_along(kernel_, condition, down.axis, across.axis)) {
      std::swap(down, across);
    }
    const Local all = builder_.local(broadcast(builder_.holds({}), lanes()));
    builder_.loop(varies_along(kernel_, condition, down.axis) ? down.count : 1, [&](const Index& line) {
      tiles_.for_each_vector(across.count, [&](const Index& position) {
        const Point point = tiles_.at(tiles_.at(task_, down, line), across, position);
        all.set(all.get() & (evaluator_.value(condition, point) | !builder_.holds(point.within({across.axis}))));
      });
    });
    return fold_lanes(MapOp::logical_and, all.get());
  }

  void run_tile(const Index& panel, const Stretch& rows, const Stretch& columns) {
    for (const int each : terms_.transposed) tiles_.stage(stage(each).value, task_, columns, rows, own_[each].scores);
    if (roles_.maximum >= 0) tiles_.fill(factors_, core::Number::lowest(dtype_));
    for (const int dot : roles_.dots) run_dot(dot, panel, rows, columns);
    tiles_.for_each_vector(rows.count, [&](const Index& row) {
      const Point point = tiles_.at(task_, rows, row);
      find_weights(roles_.maximum >= 0 ? raise_maximum(point, panel, row) : point, panel, row, columns);
    });
    for (const int product : roles_.products) {
      const Tiles& own = own_[product];
      const ScratchTile& factors = own.is_in_words() ? own.column_words : own.of_columns;
      const ScratchTile& weights = own.is_in_words() ? own.weight_words : own.scores;
      tiles_.multiply(
          whole(stage(product).tile[1]), rows, columns.count, own.is_in_words(),
          [&](const Index& line, const Index& column) { return tiles_.load(factors, column, line); },
          [&](const Index& row, const Index& column) { return tiles_.load(weights, column, row); },
          [&](const Index& line, const Index& row, const Sums& sums) {
            add_to(own.totals.part(panel), line, row, sums);
          });
    }
    for (const int product : roles_.crossing) {
      const Tiles& own = own_[product];
      tiles_.multiply(
          columns, whole(stage(product).tile[1]), rows.count, false,
          [&](const Index& column, const Index& row) { return tiles_.load(own.scores, column, row); },
          [&](const Index& across, const Index& row) { return tiles_.load(own.of_rows.part(panel), row, across); },
          [&](const Index& column, const Index& across, const Sums& sums) {
            add_to(own.totals, columns.first + column, across, sums);
          });
    }
  }

  /// The last dot goes on to the scores while it has its sums in registers.
  void run_dot(int dot, const Index& panel, const Stretch& rows, const Stretch& columns) {
    const Tiles& own = own_[dot];
    const bool finds_scores = roles_.maximum >= 0 && dot == roles_.dots.back();
    const auto finish = [&](const Index& first, const Index& row, const Sums& sums) {
      const bool is_replaced = finds_scores && own_[terms_.scores].scores.memory == own.scores.memory;
      for (int line = 0; line < std::ssize(sums) && !is_replaced; ++line)
        tiles_.store(own.scores, first + line, row, sums[line]);
      if (!finds_scores) return;
      builder_.when(Mask().require_nonnegative(rows.count - 1 - (row - lane(lanes()))),
                    [&] { find_scores(tiles_.at(task_, rows, row), row, columns, first, sums); });
    };
    const ScratchTile& of_columns = own.is_in_words() ? own.column_words : own.of_columns;
    const ScratchTile of_rows = (own.is_in_words() ? own.row_words : own.of_rows).part(panel);
    tiles_.multiply(
        columns, rows, stage(dot).axes[0].extent, own.is_in_words(),
        [&](const Index& column, const Index& step) { return tiles_.load(of_columns, column, step); },
        [&](const Index& row, const Index& step) { return tiles_.load(of_rows, step, row); }, finish);
  }

  /// Leaves in `factors_` the highest of the tile's scores so far.
  void find_scores(const Point& on_rows, const Index& row, const Stretch& columns, const Index& first,
                   const Sums& dots) {
    Register highest = tiles_.load(factors_, 0, row);
    for (int line = 0; line < std::ssize(dots); ++line) {
      const Point point = at_score(on_rows, row, columns, graph::min(first + line, columns.count - 1));
      const Register score =
          evaluator_.value(stage(terms_.scores).value, with_result(point, roles_.dots.back(), dots[line]));
      tiles_.store(own_[terms_.scores].scores, first + line, row, score);
      highest = higher(highest,
                       or_else(Mask().require_nonnegative(columns.count - 1 - first - line), score, -__builtin_inf()));
    }
    tiles_.store(factors_, 0, row, highest);
  }

  /// A NaN score makes every sum NaN by its weight. So the maximum need keep it only where it is stored itself, or a
  /// selection may drop that weight.
  Register higher(Register highest, Register score) const {
    return keeps_nans_ ? apply(MapOp::maximum, highest, score) : select(score > highest, score, highest);
  }

  /// The point of a vector of rows in one column, with what the tiles hold for it.
  Point at_score(const Point& on_rows, const Index& row, const Stretch& columns, const Index& column) {
    Point point = tiles_.at(on_rows, columns, column);
    for (int each = 0; each < kernel_.reductions(); ++each) {
      if (own_[each].scores.memory < 0 || std::ranges::count(roles_.folds, each) > 0) continue;
      const Register value = tiles_.load(own_[each].scores, column, row);
      point = with_result(point, each, cast(value, computed_as(kernel_, stage(each).value)));
    }
    return point;
  }

  /// Gives the point with the new maximum, and leaves in `factors_` what the sums must be scaled by.
  Point raise_maximum(const Point& point, const Index& panel, const Index& row) {
    const ScratchTile totals = own_[roles_.maximum].totals.part(panel);
    const Register before = tiles_.load(totals, 0, row);
    const Register after = higher(before, tiles_.load(factors_, 0, row));
    tiles_.store(totals, 0, row, after);
    tiles_.store(factors_, 0, row, rescaling(before, after));
    return with_result(point, roles_.maximum, after);
  }

  /// Whether any product takes these weights in fused multiply-adds.
  bool needs_floats(int product) const {
    return std::ranges::any_of(roles_.folds, [&](int fold) {
      return stage(fold).tile.size() > 1 && weight(fold) == weight(product) && !own_[fold].is_in_words();
    });
  }

  void find_weights(const Point& on_rows, const Index& panel, const Index& row, const Stretch& columns) {
    core::Vector<Local> sums;
    for (const int sum : roles_.sums) {
      sums.push_back(builder_.local(literal(builder_, {dtype_, lanes()}, identity_of(stage(sum).op, dtype_))));
    }
    core::Vector<int> in_words = roles_.products;
    core::erase_if(in_words, [&](int product) { return !own_[product].is_in_words(); });
    // It gives the weights of the products in words.
    const auto weigh = [&](const Index& column) {
      const Point point = at_score(on_rows, row, columns, column);
      for (std::size_t which = 0; which < sums.size(); ++which) {
        const int sum = roles_.sums[which];
        sums[which].set(apply(stage(sum).op, sums[which].get(), evaluator_.value(weight(sum), point)));
      }
      Sums narrow;
      for (const int product : in_words) narrow.push_back(evaluator_.value(weight(product), point));
      for (const int product : weighted_) {
        if (needs_floats(product))
          tiles_.store(own_[product].scores, column, row, evaluator_.value(weight(product), point));
      }
      return narrow;
    };
    const auto weigh_pair = [&](const Index& pair, bool has_both) {
      const Sums low = weigh(pair * 2);
      const Sums high = has_both ? weigh(pair * 2 + 1) : Sums(low.size(), zero(builder_, {dtype_, lanes()}));
      for (std::size_t which = 0; which < low.size(); ++which)
        tiles_.store_pair(own_[in_words[which]].weight_words, pair, row, low[which], high[which]);
    };
    if (in_words.empty()) {
      builder_.loop(columns.count, [&](const Index& column) { weigh(column); });
    } else {
      builder_.loop(columns.count / 2, [&](const Index& pair) { weigh_pair(pair, true); });
      builder_.when(Mask().require_nonnegative(columns.count % 2 - 1), [&] { weigh_pair(columns.count / 2, false); });
    }
    for (std::size_t which = 0; which < sums.size(); ++which) {
      const ScratchTile totals = own_[roles_.sums[which]].totals.part(panel);
      if (stage(roles_.sums[which]).op == MapOp::add) {
        add_to(totals, 0, row, {sums[which].get()});
      } else {
        tiles_.store(totals, 0, row, apply(MapOp::minimum, tiles_.load(totals, 0, row), sums[which].get()));
      }
    }
  }

  void add_to(const ScratchTile& totals, const Index& first, const Index& position, const Sums& sums) {
    const Register factor = roles_.maximum >= 0 ? tiles_.load(factors_, 0, position) : Register();
    for (int line = 0; line < std::ssize(sums); ++line) {
      const Register before = tiles_.load(totals, first + line, position);
      tiles_.store(totals, first + line, position,
                   roles_.maximum >= 0 ? fma(before, factor, sums[line]) : before + sums[line]);
    }
  }

  Point with_statistics(Point point, const Index& panel, const Index& row) {
    for (const int fold : roles_.folds) {
      if (stage(fold).tile.size() > 1) continue;
      point = with_result(point, fold, tiles_.load(own_[fold].totals.part(panel), 0, row));
    }
    return point;
  }

  /// Stores a product whose tile has a line for each position of `side`.
  void store_lines(int product, const Stretch& side, const ScratchTile& tile, const Index* panel) {
    const Stretch across = whole(stage(product).tile[1]);
    builder_.loop(side.count, [&](const Index& line) {
      const Point on_line = tiles_.at(panel != nullptr ? with_statistics(task_, *panel, line) : task_, side, line);
      tiles_.for_each_vector(across.count, [&](const Index& position) {
        const Point point = tiles_.at(on_line, across, position);
        store_results(evaluator_, product, with_result(point, product, tiles_.load(tile, line, position)));
      });
    });
  }

  void finish_panel(const Index& panel, const Stretch& rows) {
    tiles_.for_each_vector(rows.count, [&](const Index& row) {
      const Point point = with_statistics(tiles_.at(task_, rows, row), panel, row);
      for (const int fold : roles_.folds) {
        if (stage(fold).tile.size() == 1) store_results(evaluator_, fold, point);
      }
    });
    for (const int product : roles_.products) {
      const Tiles& own = own_[product];
      tiles_.transpose(own.totals.part(panel), stage(product).tile[1].extent, rows.count, own.of_columns);
      store_lines(product, rows, own.of_columns, &panel);
    }
  }

  int lanes() const { return tiles_.lanes(); }

  const StagedTerms terms_;
  const fuse::Kernel& kernel_ = terms_.kernel;
  const fuse::NestRoles& roles_ = terms_.roles;
  Evaluator evaluator_;
  Builder& builder_ = evaluator_.builder;
  const DType dtype_ = computed_as(kernel_, kernel_.stages[0].value);
  TileWriter tiles_{evaluator_, {dtype_, builder_.target().lanes(dtype_)}};
  const bool is_dynamic_ = builder_.target().is_dynamic;
  const std::int64_t height_ = is_dynamic_
                                   ? tile_side(roles_.rows)
                                   : std::min(tile_side(roles_.rows), core::round_up(roles_.rows.extent, lanes()));
  const std::int64_t length_ =
      is_dynamic_ ? tile_side(roles_.columns) : std::min(tile_side(roles_.columns), roles_.columns.extent);
  const std::int64_t panels_ = choose_panels();
  const bool keeps_nans_ =
      std::ranges::any_of(kernel_.stages, [](const fuse::Stage& each) { return each.op == MapOp::minimum; }) ||
      std::ranges::any_of(kernel_.stages.back().stores,
                          [&](const fuse::Store& store) { return stage_stored_by(kernel_, store) == roles_.maximum; });
  core::Vector<Tiles> own_ = core::Vector<Tiles>(kernel_.stages.size());
  core::Vector<int> weighted_;  // the products that are the first with their weights
  ScratchTile factors_;
  Point task_;
};

/// Folds along both sides take one task for each point of the batch, unless that leaves threads idle for longer than
/// it takes to compute the scores twice.
inline bool folds_both_ways(const fuse::Kernel& kernel, const fuse::NestRoles& roles, const Target& target) {
  constexpr double twice = 1.4;
  const auto is_product = [&](int stage) { return kernel.stages[stage].tile.size() > 1; };
  const std::int64_t tasks = volume(kernel.outer);
  const auto busy = static_cast<double>(core::round_up(tasks, target.processors));
  return std::ranges::all_of(roles.crossing, is_product) && busy < twice * static_cast<double>(tasks);
}

SMELT_INLINE core::Vector<Launch> schedule_nested(const fuse::Kernel& kernel, const Target& target) {
  core::Vector<Launch> launches;
  const bool is_whole = folds_both_ways(kernel, fuse::NestRoles(kernel), target);
  for (const fuse::Kernel& part : is_whole ? core::Vector<fuse::Kernel>{kernel} : split_by_side(kernel)) {
    launches.push_back(NestedWriter(part, target).write());
  }
  return launches;
}

}  // namespace smelt::schedule::cpu
