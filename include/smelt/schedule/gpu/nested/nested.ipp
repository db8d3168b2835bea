// A nested kernel on a GPU. A block has some rows, and goes through the columns that any of them can see:
//
//   start copying the rows' operands, and those of the first columns
//   for each block of columns:   wait for it, and start copying the next;   dots -> maximum -> weights -> products
//
// Folds along the two sides take a launch each, so no sum needs atomics, and results are the same in every run.
#pragma once

#include "smelt/schedule/gpu/nested/block_shape.hpp"
#include "smelt/schedule/gpu/schedules.hpp"
#include "smelt/schedule/spans.hpp"

namespace smelt::schedule::gpu {

class NestedBlockWriter {
 public:
  NestedBlockWriter(fuse::Kernel kernel, const Target& target)
      : kernel_(std::move(kernel)), evaluator_(kernel_, target) {}

  Launch write() {
    start_task();
    allocate();
    const auto [first, count] = visible_blocks();
    for (const int dot : roles_.dots) own_[dot].of_rows->fill(rows_, warp_.thread);
    const auto columns_at = [&](const Index& turn) {
      const Index block = builder_.place(first + turn, core::ceil_div(roles_.columns.extent, block_.columns));
      return TileLines{rows_.task, block * block_.columns, turn % NestedBlock::copies};
    };
    const auto fetch = [&](const Index& turn) {
      builder_.when(Mask().require_nonnegative(count - 1 - turn), [&] { fill(columns_at(turn)); });
      if (copies_asynchronously()) builder_.cp_async_commit();
    };
    const auto take_turn = [&](const Index& turn) {
      if (copies_asynchronously()) builder_.cp_async_wait(0);
      builder_.barrier();
      fetch(turn + 1);
      run_tile(columns_at(turn));
    };
    fetch(0);
    builder_.loop(count, take_turn, Builder::Unrolling::never);
    if (copies_asynchronously()) builder_.cp_async_wait(0);
    store();
    Launch launch =
        evaluator_.finish(core::format("{}x{} scores in registers, {} warps{}", block_.rows(), block_.columns,
                                       block_.warps, block_.tensor_cores != nullptr ? ", tensor cores" : ""));
    launch.function.takes_all_registers = true;
    return launch;
  }

 private:
  struct Tiles {
    std::optional<OperandTile> of_rows;
    std::optional<OperandTile> of_columns;
    ThreadTile<Local> totals;  // the threads that share a row each have a part of its sums
  };

  const fuse::Stage& stage(int position) const { return kernel_.stages[position]; }
  bool copies_asynchronously() const { return builder_.target().has(Feature::cp_async); }

  /// Under a causal mask the last rows take longest, so they start first.
  void start_task() {
    const Variable tile{kernel_.variable_count, core::ceil_div(roles_.rows.extent, block_.rows())};
    Variables axes = kernel_.outer;
    axes.push_back(tile);
    rows_.task = task_in_tile(evaluator_, axes);
    const Index position = *rows_.task.positions.find(tile);
    const bool goes_back = !hidings_.empty() && roles_.rows == stage(0).tile[0];
    rows_.first =
        (goes_back ? builder_.place(builder_.size(tile.extent) - 1 - position, tile.extent) : position) * block_.rows();
    warp_ = {builder_.thread(block_.warps * warp_size), block_.warp_rows, block_.columns};
  }

  void allocate() {
    const auto of_columns = [&](int which, fuse::TermId term, Variable along) {
      own_[which].of_columns.emplace(evaluator_, block_.format, term, roles_.columns, along, block_.columns,
                                     NestedBlock::copies);
    };
    for (const int dot : roles_.dots) {
      own_[dot].of_rows.emplace(evaluator_, block_.format, operand_along(kernel_, stage(dot), roles_.rows), roles_.rows,
                                stage(dot).axes[0], block_.rows(), 1);
      of_columns(dot, operand_along(kernel_, stage(dot), roles_.columns), stage(dot).axes[0]);
    }
    for (const int product : roles_.products)
      of_columns(product, factor_of(kernel_, stage(product)), stage(product).tile[1]);
    for (const int fold : roles_.folds) {
      const std::optional<OperandTile>& factor = own_[fold].of_columns;
      const Register start =
          literal(builder_, {dtype_, factor ? block_.lanes() : 1}, identity_of(stage(fold).op, dtype_));
      own_[fold].totals = locals(warp_, factor ? factor->length / WarpShare::sharers / block_.lanes() : 1, start);
    }
    if (block_.tensor_cores != nullptr) {
      tensor_cores_.emplace(builder_, *block_.tensor_cores, warp_);
    } else {
      fmas_.emplace(builder_, dtype_, warp_);
    }
  }

  void fill(const TileLines& columns) const {
    for (const Tiles& own : own_) {
      if (own.of_columns) own.of_columns->fill(columns, warp_.thread);
    }
  }

  /// The first block of columns that is not hidden, and how many lead up to the last. A warp's lanes share the search.
  std::pair<Index, Index> visible_blocks() {
    const std::int64_t blocks = core::ceil_div(roles_.columns.extent, block_.columns);
    const Index all = builder_.size(blocks);
    if (hidings_.empty()) return {0, all};
    const Local first = builder_.local(builder_.value_of(all, DType::i32));
    const Local end = builder_.local(zero(builder_, {DType::i32}));
    builder_.loop((all + (warp_size - 1)) / warp_size, [&](const Index& turn) {
      const Index block = turn * warp_size + warp_.lane_id();
      builder_.when(Mask().require_nonnegative(all - 1 - block), [&] {
        const Register is_seen = !is_hidden(
            stretch_from(builder_, roles_.columns, builder_.place(block, blocks) * block_.columns, block_.columns));
        const Register number = builder_.value_of(block, DType::i32);
        first.set(select(is_seen, apply(MapOp::minimum, first.get(), number), first.get()));
        end.set(select(is_seen, number + 1, end.get()));
      });
    });
    const Register from = fold_threads(MapOp::minimum, first.get(), warp_size);
    const Register count = apply(MapOp::maximum, fold_threads(MapOp::maximum, end.get(), warp_size) - from, 0);
    return {builder_.place(from, blocks + 1), builder_.place(count, blocks + 1)};
  }

  /// A mask of data is searched only if it is the same along one side, as one of lengths is.
  Register is_hidden(const Stretch& columns) {
    const Stretch rows = stretch_from(builder_, roles_.rows, rows_.first, block_.rows());
    Register found = !builder_.holds({});
    for (const Hiding& hiding : hidings_) {
      if (hiding.is_half_plane) {
        found = found | holds_in_corners(evaluator_, hiding.condition, rows_.task, rows, columns);
        continue;
      }
      const bool is_by_row = varies_along(kernel_, hiding.condition, rows.axis);
      if (is_by_row && varies_along(kernel_, hiding.condition, columns.axis)) continue;
      const Stretch& side = is_by_row ? rows : columns;
      const Local all = builder_.local(builder_.holds({}));
      builder_.loop(side.count, [&](const Index& step) {
        const Point point = rows_.task.at(side.axis, builder_.place(side.first + step, side.axis.extent), 0);
        all.set(all.get() & evaluator_.value(hiding.condition, point));
      });
      found = found | all.get();
    }
    return found;
  }

  static Register fold_threads(MapOp op, Register x, int threads) {
    for (int step = 1; step < threads; step *= 2) x = apply(op, x, shuffle_xor(x, step));
    return x;
  }

  Point at_row(int row) const { return rows_.task.at(roles_.rows, rows_.first + warp_.row(row)); }

  void run_tile(const TileLines& columns) {
    ThreadTile<Point> points(warp_.thread_rows());
    for (int row = 0; row < warp_.thread_rows(); ++row) {
      for (int pair = 0; pair < block_.columns / (WarpShare::sharers * WarpShare::run); ++pair) {
        const Index column = columns.first + warp_.start(pair, WarpShare::run) + lane(WarpShare::run);
        points[row].push_back(at_row(row).at(roles_.columns, column));
      }
    }
    for (const int dot : roles_.dots) {
      const Lines left{*own_[dot].of_rows, rows_};
      const Lines right{*own_[dot].of_columns, columns};
      const ThreadTile<Register> sums = tensor_cores_ ? tensor_cores_->dot(left, right) : fmas_->dot(left, right);
      for (std::size_t row = 0; row < points.size(); ++row) {
        for (std::size_t pair = 0; pair < points[row].size(); ++pair) {
          points[row][pair] = with_result(points[row][pair], dot, sums[row][pair]);
        }
      }
    }
    for (int row = 0; row < warp_.thread_rows(); ++row) {
      if (roles_.maximum >= 0) raise_maximum(row, points[row]);
      for (const int sum : roles_.sums) {
        const Local& total = own_[sum].totals[row][0];
        total.set(apply(stage(sum).op, total.get(), fold_row(sum, points[row])));
      }
    }
    for (const int product : roles_.products) add_product(product, points, columns);
  }

  /// A fold's weights, which change nothing past the last column. Tensor cores round them as they take them.
  Register weight_at(int fold, const Point& point) {
    fuse::TermId term = weight_of(kernel_, stage(fold));
    if (tensor_cores_ && stage(fold).tile.size() > 1) term = before_rounding(kernel_, term, block_.format.dtype);
    const double idle = identity_of(stage(fold).op, dtype_).real;
    return broadcast(or_else(point.within({roles_.columns}), evaluator_.value(term, point), idle), WarpShare::run);
  }

  Register fold_row(int fold, const core::Vector<Point>& points) {
    Register folded = weight_at(fold, points[0]);
    for (std::size_t pair = 1; pair < points.size(); ++pair)
      folded = apply(stage(fold).op, folded, weight_at(fold, points[pair]));
    return fold_lanes(stage(fold).op, folded);
  }

  void raise_maximum(int row, core::Vector<Point>& points) {
    const Local& maximum = own_[roles_.maximum].totals[row][0];
    const Register before = maximum.get();
    const Register highest = fold_threads(MapOp::maximum, fold_row(roles_.maximum, points), WarpShare::sharers);
    const Register after = apply(MapOp::maximum, before, highest);
    maximum.set(after);
    for (Point& point : points) point = with_result(point, roles_.maximum, after);
    // After the first few blocks a maximum seldom grows.
    builder_.when(not_equal(after, before), [&] {
      const Register factor = rescaling(before, after);
      for (const int fold : roles_.folds) {
        if (stage(fold).op != MapOp::add) continue;
        for (const Local& total : own_[fold].totals[row]) total.set(total.get() * factor);
      }
    });
  }

  void add_product(int product, const ThreadTile<Point>& points, const TileLines& columns) {
    const ThreadTile<Local>& totals = own_[product].totals;
    ThreadTile<Register> weights(points.size());
    ThreadTile<Register> sums = values_of(totals);
    for (std::size_t row = 0; row < points.size(); ++row) {
      for (const Point& point : points[row]) weights[row].push_back(weight_at(product, point));
    }
    const Lines factor{*own_[product].of_columns, columns};
    tensor_cores_ ? tensor_cores_->add_product(weights, factor, sums) : fmas_->add_product(weights, factor, sums);
    assign(totals, sums);
  }

  void store() {
    for (int row = 0; row < warp_.thread_rows(); ++row) {
      Point point = at_row(row);
      core::Vector<int> statistics = roles_.sums;
      for (const int sum : roles_.sums) {
        point =
            with_result(point, sum, fold_threads(stage(sum).op, own_[sum].totals[row][0].get(), WarpShare::sharers));
      }
      if (roles_.maximum >= 0) {
        point = with_result(point, roles_.maximum, own_[roles_.maximum].totals[row][0].get());
        statistics.push_back(roles_.maximum);
      }
      builder_.when(Mask().require_within(warp_.thread % WarpShare::sharers, 1), [&] {
        for (const int fold : statistics) store_results(evaluator_, fold, point);
      });
      for (const int product : roles_.products) {
        const core::Vector<Local>& totals = own_[product].totals[row];
        for (int which = 0; which < std::ssize(totals); ++which) {
          const Point place =
              point.at(stage(product).tile[1], warp_.start(which, block_.lanes()) + lane(block_.lanes()));
          store_results(evaluator_, product, with_result(place, product, totals[which].get()));
        }
      }
    }
  }

  fuse::Kernel kernel_;
  const fuse::NestRoles roles_{kernel_};
  const core::Vector<Hiding> hidings_ = HidingFinder(kernel_, roles_).run();
  Evaluator evaluator_;
  Builder& builder_ = evaluator_.builder;
  const DType dtype_ = computed_as(kernel_, kernel_.stages[0].value);
  const NestedBlock block_ = NestedBlockChooser(kernel_, roles_, builder_.target()).choose();
  core::Vector<Tiles> own_ = core::Vector<Tiles>(kernel_.stages.size());
  TileLines rows_;
  WarpShare warp_;
  std::optional<TensorCoreProducts> tensor_cores_;
  std::optional<FmaProducts> fmas_;
};

/// Gives each task a slice of a product that is too wide for the registers. The first stores the rows' statistics.
inline void slice_product(fuse::Kernel& kernel, int product, std::int64_t slices) {
  const Variable whole = kernel.stages[product].tile[1];
  const std::int64_t width = core::round_up(core::ceil_div(whole.extent, slices), FragmentQuad::side);
  const Variable slice = kernel.new_variable(core::ceil_div(whole.extent, width));
  const Variable across = kernel.new_variable(width);
  kernel.outer.push_back(slice);
  kernel.stages[product].tile[1] = across;
  kernel.substitute_guarded(whole, slice * width + across);
  for (fuse::Store& store : kernel.stages.back().stores) {
    const bool is_sliced = stage_stored_by(kernel, store) == product;
    store.mask.require_within(is_sliced ? slice * width + across : slice, is_sliced ? whole.extent : 1);
  }
}

/// What would not fit in the registers together takes launches or tasks of its own, which compute the scores again.
SMELT_INLINE core::Vector<Launch> schedule_nested(const fuse::Kernel& kernel, const Target& target) {
  const auto slices_of = [&](const fuse::Kernel& part) {
    const fuse::NestRoles roles(part);
    const NestedBlockChooser chooser(part, roles, target);
    return core::ceil_div(chooser.accumulators(FragmentQuad::side), chooser.most_totals());
  };
  core::Vector<Launch> launches;
  for (const fuse::Kernel& side : split_by_side(kernel)) {
    const core::Vector<int> crowded = slices_of(side) > 1 ? fuse::NestRoles(side).products : core::Vector<int>();
    const auto part_of = [&](int fold) {
      return crowded.empty() ? 0 : std::ranges::count(crowded, fold) > 0 ? fold : crowded[0];
    };
    for (fuse::Kernel& part : split_stores(side, part_of)) {
      if (const std::int64_t slices = slices_of(part); slices > 1)
        slice_product(part, fuse::NestRoles(part).products[0], slices);
      launches.push_back(NestedBlockWriter(std::move(part), target).write());
    }
  }
  return launches;
}

SMELT_INLINE const MatrixInstruction* nested_instruction(const fuse::Kernel& kernel, const Target& target) {
  const fuse::Kernel first = split_by_side(kernel)[0];
  return NestedBlockChooser(first, fuse::NestRoles(first), target).choose().tensor_cores;
}

}  // namespace smelt::schedule::gpu
