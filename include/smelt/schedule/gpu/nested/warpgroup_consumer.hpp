// What a consumer warpgroup of a nested kernel does with its 64 rows. Where registers allow, tensor cores multiply one
// tile's weights while the thread computes the next one's:
//
//   dots of tile 0;  weights
//   for each later tile:   start its dots, and the products of the one before;  await the dots;  weights;
//                          await the products;  rescale
//   products of the last tile
//
// Otherwise each tile takes dots, weights and products in turn, and only another consumer fills the gaps.
#pragma once

#include "smelt/ir/math.hpp"
#include "smelt/schedule/gpu/nested/row_folds.hpp"
#include "smelt/schedule/gpu/nested/visibility.hpp"
#include "smelt/schedule/gpu/nested/warpgroup_products.hpp"

namespace smelt::schedule::gpu {

/// What the warpgroups of a block have in common.
struct WarpgroupShared {
  Evaluator& evaluator;
  const fuse::NestRoles& roles;
  const WarpgroupPlan& plan;
  WarpgroupBlock block;
  Visibility visibility;
  Index thread = evaluator.builder.thread((block.consumers + 1) * warpgroup_size);
  Index warp = evaluator.builder.uniform(thread / warp_size);
  int rows = block.consumers * plan.instruction->m;
  core::Vector<PanelTile> row_tiles = OperandRing::tiles_for(evaluator, plan, plan.of_rows, rows, 1);
  core::Vector<PanelTile> column_tiles =
      OperandRing::tiles_for(evaluator, plan, plan.of_columns, block.columns, block.stages);
  OperandRing row_ring{evaluator, row_tiles, roles.rows, {}, rows, 1};
  OperandRing column_ring{evaluator, column_tiles, roles.columns, plan.by_column, block.columns, block.stages};
  Turns turns{evaluator.builder, block.overlaps ? block.consumers : 1};
};

class WarpgroupConsumer {
 public:
  WarpgroupConsumer(const WarpgroupShared& shared, const TileLines& rows, Visibility::Blocks blocks)
      : shared_(shared), rows_(rows), blocks_(std::move(blocks)) {
    for (Point& row : folds_.rows) {
      for (const fuse::TermId id : shared.plan.by_row) row.known.emplace_back(id, shared.evaluator.value(id, row));
    }
  }

  void run() const {
    const Pipeline& rows = shared_.row_ring.pipeline;
    rows.take_stage([&](const Pipeline::State& state) { rows.await_full(state); });
    const Mask sees_any = Mask().require_nonnegative(blocks_.count - 1);
    if (shared_.block.overlaps) {
      builder_.when(sees_any, [&] { run_overlapped(); });
    } else {
      builder_.loop(blocks_.count, [&](const Index& turn) { run_tile(turn); }, Builder::Unrolling::never);
    }
    shared_.row_ring.release_previous_stage(warp_.lane_id());
    if (shared_.block.overlaps) builder_.when(sees_any, [&] { finish_previous_tile(); });
    folds_.store([&](int product) { return products_.results(product); });
  }

 private:
  using Scores = core::Vector<ThreadTile<Register>>;  // of each dot

  void take_tile(core::FunctionRef<void(const Index& stage)> body) const {
    ring_.pipeline.take_stage([&](const Pipeline::State& state) {
      ring_.pipeline.await_full(state);
      body(state.stage);
    });
  }

  Scores dots_alone(const Index& stage) const {
    products_.fence();
    return products_.await_dots(products_.start_dots(stage), false);
  }

  void run_tile(const Index& turn) const {
    take_tile([&](const Index& stage) { weigh(dots_alone(stage), stage, turn); });
    take_weights();
    finish_previous_tile();
  }

  void run_overlapped() const {
    take_tile([&](const Index& stage) { weigh_at(dots_alone(stage), stage, first_column(0), false); });
    products_.take_weights();
    const auto take_turn = [&](const Index& before) {
      take_tile([&](const Index& stage) {
        core::Vector<Register> dots;
        shared_.turns.take(warpgroup_, warp_.lane_id(), [&] {
          products_.fence_products();
          dots = products_.start_dots(stage);
          products_.start_products(ring_.pipeline.previous_stage());
        });
        weigh(products_.await_dots(dots, true), stage, before + 1);
        products_.await_products();
        ring_.release_previous_stage(warp_.lane_id());
        take_weights();
      });
    };
    builder_.loop(blocks_.count - 1, take_turn, Builder::Unrolling::never);
  }

  void finish_previous_tile() const {
    if (!roles_.products.empty()) {
      products_.fence_products();
      products_.start_products(ring_.pipeline.previous_stage());
      products_.await_products();
    }
    ring_.release_previous_stage(warp_.lane_id());
  }

  void take_weights() const {
    if (roles_.maximum >= 0) products_.rescale(factors_);
    products_.take_weights();
  }

  Index first_column(const Index& turn) const { return shared_.visibility.first_column(blocks_.first + turn); }

  /// Only the tiles at a mask's edge, or at the end, test each score.
  void weigh(const Scores& scores, const Index& stage, const Index& turn) const {
    const Index first = first_column(turn);
    if (!shared_.visibility.has_edges()) return weigh_at(scores, stage, first, false);
    const Index is_interior =
        builder_.uniform(builder_.name(cast(shared_.visibility.is_interior(rows_, first), DType::i32), 2));
    builder_.when(
        Mask().require_nonnegative(is_interior - 1), [&] { weigh_at(scores, stage, first, true); },
        [&] { weigh_at(scores, stage, first, false); });
  }

  void weigh_at(const Scores& scores, const Index& stage, const Index& first, bool is_interior) const {
    ThreadTile<Point> points = folds_.points_from(first);
    for (std::size_t which = 0; which < scores.size(); ++which)
      RowFolds::add_scores(points, roles_.dots[which], scores[which]);
    for (int row = 0; row < warp_.thread_rows(); ++row) {
      for (int run = 0; run < warp_.runs(); ++run) {
        Point& point = points[row][run];
        point = ring_.with_terms(point, stage, warp_.start(run, WarpShare::run) + lane(WarpShare::run));
        if (is_interior) point = shared_.visibility.in_interior(point);
      }
      if (roles_.maximum >= 0) {
        // The sums and the products get the same factor, so its error is that of a weight.
        const auto [before, after] = folds_.raise_maximum(row, points[row]);
        const Register gap = shift_of(before) - shift_of(after);
        factors_[row].set(roles_.products.empty() ? rescaling(before, after)
                                                  : ir::approximate(MapOp::exp, Slack::absolute, gap, gap));
        folds_.rescale_sums(row, factors_[row].get());
      }
      folds_.add_to_sums(row, points[row]);
    }
    for (std::size_t which = 0; which < roles_.products.size(); ++which)
      products_.keep_weights(which, folds_.weights(roles_.products[which], points));
  }

  const WarpgroupShared& shared_;
  Builder& builder_ = shared_.evaluator.builder;
  const fuse::NestRoles& roles_ = shared_.roles;
  const OperandRing& ring_ = shared_.column_ring;
  const TileLines& rows_;
  const Visibility::Blocks blocks_;
  const int warpgroup_rows_ = shared_.plan.instruction->m;
  const Index warpgroup_ = builder_.let(shared_.warp / 4, shared_.block.consumers);
  const WarpShare warp_{builder_.let(shared_.thread, std::int64_t{shared_.block.consumers} * warpgroup_size),
                        warpgroup_rows_ / 4, shared_.block.columns};
  RowFolds folds_{shared_.evaluator, roles_, shared_.plan.instruction, warp_, rows_};
  const WarpgroupProducts products_{builder_,
                                    shared_.plan,
                                    roles_,
                                    shared_.row_tiles,
                                    shared_.column_tiles,
                                    warpgroup_* warpgroup_rows_,
                                    shared_.block.columns};
  const core::Vector<Local> factors_ = builder_.zeroed_locals(warp_.thread_rows(), {DType::f32});
};

}  // namespace smelt::schedule::gpu
