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
      for_each_tile(0, [&](const Tile& tile) { run_tile(tile); });
    }
    shared_.row_ring.release_previous_stage(warp_.lane_id());
    if (shared_.block.overlaps) builder_.when(sees_any, [&] { finish_previous_tile(); });
    folds_.store([&](int product) { return products_.results(product); });
  }

 private:
  using Scores = core::Vector<ThreadTile<Register>>;  // of each dot

  struct Tile {
    Index turn;  // among the visible ones
    bool is_interior = false;
  };

  struct Weights {
    core::Vector<Register> factors;  // by which each row's products so far are rescaled, if there is a maximum
    core::Vector<ThreadTile<Register>> of_products;
  };

  /// Only the tiles at a mask's edges, and at the end, test each score. So there is a loop for those and one for the
  /// interior, and a second round for those that follow it.
  void for_each_tile(std::int64_t from, core::FunctionRef<void(const Tile&)> body) const {
    const std::int64_t bound = blocks_.count.range().high + 1;
    const auto run_between = [&](Register first, Register end, bool is_interior) {
      const Index start = builder_.name(first, bound);
      builder_.loop(
          builder_.name(end - first, bound), [&](const Index& step) { body({start + step, is_interior}); },
          Builder::Unrolling::never);
    };
    const Register start = literal(builder_, {DType::i32}, {0, from});
    const Register end = builder_.value_of(blocks_.count, DType::i32);
    if (!shared_.visibility.has_edges()) {
      return builder_.loop(
          blocks_.count - from, [&](const Index& step) { body({step + from}); }, Builder::Unrolling::never);
    }
    const auto turn_of = [&](const Index& block, Register least) {
      return apply(MapOp::minimum, apply(MapOp::maximum, builder_.value_of(block - blocks_.first, DType::i32), least),
                   end);
    };
    const Visibility::Blocks interior = shared_.visibility.interior_blocks(rows_, warp_.lane_id());
    const Register enters = turn_of(interior.first, start);
    const Register leaves = turn_of(interior.first + interior.count, enters);
    const auto take_round = [&](const Index& round) {
      const Register is_first = builder_.holds(Mask().require_within(round, 1));
      run_between(select(is_first, start, leaves), select(is_first, enters, end), false);
      run_between(enters, select(is_first, leaves, enters), true);
    };
    builder_.loop(2, take_round, Builder::Unrolling::never);
  }

  /// Takes the next stage, while no products run.
  Weights weigh_alone(const Tile& tile) const {
    Weights weights;
    ring_.pipeline.take_stage([&](const Pipeline::State& state) {
      ring_.pipeline.await_full(state);
      products_.fence();
      weights = weigh(products_.await_dots(products_.start_dots(state.stage), false), state.stage, tile);
    });
    return weights;
  }

  void run_tile(const Tile& tile) const {
    take_weights(weigh_alone(tile));
    finish_previous_tile();
  }

  void run_overlapped() const {
    products_.take_weights(weigh_alone({0}).of_products);
    for_each_tile(1, [&](const Tile& tile) {
      ring_.pipeline.take_stage([&](const Pipeline::State& state) {
        ring_.pipeline.await_full(state);
        core::Vector<Register> dots;
        shared_.turns.take(warpgroup_, warp_.lane_id(), [&] {
          products_.fence_products();
          dots = products_.start_dots(state.stage);
          products_.start_products(ring_.pipeline.previous_stage());
        });
        const Weights weights = weigh(products_.await_dots(dots, true), state.stage, tile);
        // This wait has ended before. But it is a branch, past which ptxas does not move the next one up into the
        // weights.
        ring_.pipeline.await_full(state);
        products_.await_products();
        ring_.release_previous_stage(warp_.lane_id());
        take_weights(weights);
      });
    });
  }

  void finish_previous_tile() const {
    if (!roles_.products.empty()) {
      products_.fence_products();
      products_.start_products(ring_.pipeline.previous_stage());
      products_.await_products();
    }
    ring_.release_previous_stage(warp_.lane_id());
  }

  void take_weights(const Weights& weights) const {
    if (roles_.maximum >= 0) products_.rescale(weights.factors);
    products_.take_weights(weights.of_products);
  }

  Weights weigh(const Scores& scores, const Index& stage, const Tile& tile) const {
    Weights weights;
    ThreadTile<Point> points = folds_.points_from(shared_.visibility.first_column(blocks_.first + tile.turn));
    for (std::size_t which = 0; which < scores.size(); ++which)
      RowFolds::add_scores(points, roles_.dots[which], scores[which]);
    for (int row = 0; row < warp_.thread_rows(); ++row) {
      for (int run = 0; run < warp_.runs(); ++run) {
        Point& point = points[row][run];
        point = ring_.with_terms(point, stage, warp_.start(run, WarpShare::run) + lane(WarpShare::run));
        if (tile.is_interior) point = shared_.visibility.in_interior(point);
      }
      if (roles_.maximum >= 0) {
        // The sums and the products get the same factor, so its error is that of a weight.
        const auto [before, after] = folds_.raise_maximum(row, points[row]);
        weights.factors.push_back(rescaling(before, after, roles_.products.empty() ? Slack::none : Slack::absolute));
        folds_.rescale_sums(row, weights.factors.back());
      }
      folds_.add_to_sums(row, points[row]);
    }
    for (const int product : roles_.products) weights.of_products.push_back(folds_.weights(product, points));
    return weights;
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
};

}  // namespace smelt::schedule::gpu
