// All that a thread does with its scores but the contractions: the running maximum and sums of its rows, the products'
// weights, and the stores.
#pragma once

#include "smelt/schedule/gpu/nested/thread_tile.hpp"
#include "smelt/schedule/gpu/operands.hpp"
#include "smelt/schedule/nested.hpp"

namespace smelt::schedule::gpu {

class RowFolds {
 public:
  /// Of a row's maximum.
  struct Growth {
    Register before;
    Register after;
  };

  /// `tensor_cores` is null without them.
  RowFolds(Evaluator& evaluator, const fuse::NestRoles& roles, const MatrixInstruction* tensor_cores, WarpShare warp,
           const TileLines& lines)
      : evaluator_(evaluator), roles_(roles), tensor_cores_(tensor_cores), warp_(std::move(warp)) {
    for (int row = 0; row < warp_.thread_rows(); ++row)
      rows.push_back(lines.task.at(roles.rows, lines.first + warp_.row(row)));
    for (const int fold : roles.folds) {
      if (stage(fold).tile.size() > 1) continue;
      const Register start = literal(builder_, {dtype_}, identity_of(stage(fold).op, dtype_));
      for (int row = 0; row < warp_.thread_rows(); ++row) totals_[fold].push_back(builder_.local(start));
    }
  }

  ThreadTile<Point> points_from(const Index& first_column) const {
    ThreadTile<Point> points(rows.size());
    for (std::size_t row = 0; row < rows.size(); ++row) {
      for (int run = 0; run < warp_.runs(); ++run)
        points[row].push_back(
            rows[row].at(roles_.columns, first_column + warp_.start(run, WarpShare::run) + lane(WarpShare::run)));
    }
    return points;
  }

  static void add_scores(ThreadTile<Point>& points, int dot, const ThreadTile<Register>& scores) {
    for (std::size_t row = 0; row < points.size(); ++row) {
      for (std::size_t run = 0; run < points[row].size(); ++run)
        points[row][run] = with_result(points[row][run], dot, scores[row][run]);
    }
  }

  /// Gives the points of a row its new maximum. The sums and the products so far must then be rescaled.
  Growth raise_maximum(int row, core::Vector<Point>& points) const {
    const Local& maximum = totals_[roles_.maximum][row];
    const Register before = maximum.get();
    const Register highest = fold_threads(MapOp::maximum, fold_row(roles_.maximum, points), WarpShare::sharers);
    const Register after = apply(MapOp::maximum, before, highest);
    maximum.set(after);
    for (Point& point : points) point = with_result(point, roles_.maximum, after);
    return {before, after};
  }

  void rescale_sums(int row, Register factor) const {
    for (const int sum : roles_.sums) {
      if (stage(sum).op == MapOp::add) totals_[sum][row].set(totals_[sum][row].get() * factor);
    }
  }

  void add_to_sums(int row, const core::Vector<Point>& points) const {
    for (const int sum : roles_.sums)
      totals_[sum][row].set(apply(stage(sum).op, totals_[sum][row].get(), fold_row(sum, points)));
  }

  /// Tensor cores round them as they take them.
  ThreadTile<Register> weights(int product, const ThreadTile<Point>& points) const {
    ThreadTile<Register> all(points.size());
    for (std::size_t row = 0; row < points.size(); ++row) {
      for (const Point& point : points[row]) all[row].push_back(weight_at(product, point));
    }
    return all;
  }

  void store(core::FunctionRef<ThreadTile<Register>(int product)> results_of) const {
    core::Vector<Point> points = rows;
    for (int row = 0; row < warp_.thread_rows(); ++row) {
      core::Vector<int> statistics = roles_.sums;
      for (const int sum : roles_.sums)
        points[row] =
            with_result(points[row], sum, fold_threads(stage(sum).op, totals_[sum][row].get(), WarpShare::sharers));
      if (roles_.maximum >= 0) {
        points[row] = with_result(points[row], roles_.maximum, totals_[roles_.maximum][row].get());
        statistics.push_back(roles_.maximum);
      }
      builder_.when(Mask().require_within(warp_.thread % WarpShare::sharers, 1), [&] {
        for (const int fold : statistics) store_results(evaluator_, fold, points[row]);
      });
    }
    for (const int product : roles_.products) {
      const ThreadTile<Register> results = results_of(product);
      for (int row = 0; row < warp_.thread_rows(); ++row) store_row(product, points[row], results[row]);
    }
  }

  core::Vector<Point> rows;  // the thread's

 private:
  const fuse::Stage& stage(int position) const { return kernel_.stages[position]; }

  /// They change nothing past the last column.
  Register weight_at(int fold, const Point& point) const {
    fuse::TermId term = weight_of(kernel_, stage(fold));
    if (tensor_cores_ != nullptr && stage(fold).tile.size() > 1)
      term = before_rounding(kernel_, term, tensor_cores_->operands);
    const double idle = identity_of(stage(fold).op, dtype_).real;
    return broadcast(or_else(point.within({roles_.columns}), evaluator_.value(term, point), idle), WarpShare::run);
  }

  Register fold_row(int fold, const core::Vector<Point>& points) const {
    Register folded = weight_at(fold, points[0]);
    for (std::size_t run = 1; run < points.size(); ++run)
      folded = apply(stage(fold).op, folded, weight_at(fold, points[run]));
    return fold_lanes(stage(fold).op, folded);
  }

  /// The runs of a row's four threads are half a sector of narrow floats. So neighbours first swap every other run, and
  /// have runs of twice the length.
  void store_row(int product, const Point& row, const core::Vector<Register>& results) const {
    const auto store_at = [&](const Index& start, Register values) {
      const Point place = row.at(stage(product).tile[1], start + lane(values.type.lanes));
      store_results(evaluator_, product, with_result(place, product, values));
    };
    const bool swaps = tensor_cores_ != nullptr && core::is_narrow_float(tensor_cores_->operands);
    const Index parity = warp_.thread % 2;
    for (int which = 0; which < std::ssize(results); which += swaps ? 2 : 1) {
      const Register own = results[which];
      if (!swaps) {
        store_at(warp_.start(which, own.type.lanes), own);
        continue;
      }
      const Register is_even = builder_.holds(Mask().require_within(parity, 1));
      const Register taken = shuffle_xor(select(is_even, results[which + 1], own), 1);
      store_at((parity + which) * (WarpShare::sharers * WarpShare::run) +
                   warp_.thread % WarpShare::sharers / 2 * (2 * WarpShare::run),
               join_lanes(select(is_even, own, taken), select(is_even, taken, results[which + 1])));
    }
  }

  Evaluator& evaluator_;
  Builder& builder_ = evaluator_.builder;
  const fuse::Kernel& kernel_ = evaluator_.kernel;
  const fuse::NestRoles& roles_;
  const MatrixInstruction* tensor_cores_;
  const WarpShare warp_;
  const DType dtype_ = computed_as(kernel_, kernel_.stages[0].value);
  /// For each statistic and row. The threads that share a row each have a part of its sums.
  core::Vector<core::Vector<Local>> totals_ = core::Vector<core::Vector<Local>>(kernel_.stages.size());
};

}  // namespace smelt::schedule::gpu
