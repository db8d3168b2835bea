// A nested kernel on `mma.sync` or in fused multiply-adds. A block has some rows, and goes through the columns that any
// of them can see:
//
//   start copying the rows' operands, and those of the first columns
//   for each block of columns:   wait for it, and start copying the next;   dots -> maximum -> weights -> products
#pragma once

#include "smelt/schedule/gpu/nested/block_shape.hpp"
#include "smelt/schedule/gpu/nested/row_folds.hpp"
#include "smelt/schedule/gpu/nested/visibility.hpp"
#include "smelt/schedule/spans.hpp"

namespace smelt::schedule::gpu {

class NestedWarpKernel {
 public:
  NestedWarpKernel(fuse::Kernel kernel, const Target& target)
      : kernel_(std::move(kernel)), evaluator_(kernel_, target) {}

  Launch write() {
    start_task();
    allocate();
    const RowFolds folds(evaluator_, roles_, block_.tensor_cores, warp_, rows_);
    const Visibility::Blocks blocks = visibility_.visible_blocks(rows_, warp_.lane_id());
    for (const int dot : roles_.dots) own_[dot].of_rows->fill(rows_, warp_.thread);
    const auto columns_at = [&](const Index& turn) {
      return TileLines{rows_.task, visibility_.first_column(blocks.first + turn), turn % NestedBlock::copies};
    };
    const auto fetch = [&](const Index& turn) {
      builder_.when(Mask().require_nonnegative(blocks.count - 1 - turn), [&] { fill(columns_at(turn)); });
      if (copies_asynchronously()) builder_.cp_async_commit();
    };
    const auto take_turn = [&](const Index& turn) {
      if (copies_asynchronously()) builder_.cp_async_wait(0);
      builder_.barrier();
      fetch(turn + 1);
      run_tile(folds, columns_at(turn));
    };
    fetch(0);
    builder_.loop(blocks.count, take_turn, Builder::Unrolling::never);
    if (copies_asynchronously()) builder_.cp_async_wait(0);
    folds.store([&](int product) { return values_of(own_[product].totals); });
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
    ThreadTile<Local> totals;  // of a product
  };

  bool copies_asynchronously() const { return builder_.target().has(Feature::cp_async); }

  void start_task() {
    const Variable tile{kernel_.variable_count, core::ceil_div(roles_.rows.extent, block_.rows())};
    Variables axes = kernel_.outer;
    axes.push_back(tile);
    rows_.task = task_in_tile(evaluator_, axes);
    rows_.first = visibility_.first_row(*rows_.task.positions.find(tile));
    warp_ = {builder_.thread(block_.warps * warp_size), block_.warp_rows, block_.columns};
  }

  void allocate() {
    const auto of_columns = [&](int which, const NestOperand& operand) {
      own_[which].of_columns.emplace(evaluator_, block_.format, operand, block_.columns, NestedBlock::copies);
    };
    for (const int dot : roles_.dots) {
      own_[dot].of_rows.emplace(evaluator_, block_.format, NestOperand::of_dot(kernel_, dot, roles_.rows),
                                block_.rows(), 1);
      of_columns(dot, NestOperand::of_dot(kernel_, dot, roles_.columns));
    }
    for (const int product : roles_.products) {
      of_columns(product, NestOperand::of_product(kernel_, product));
      const std::int64_t vectors = own_[product].of_columns->length / WarpShare::sharers / block_.lanes();
      own_[product].totals = locals(warp_, vectors, zero(builder_, {dtype_, block_.lanes()}));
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

  void run_tile(const RowFolds& folds, const TileLines& columns) {
    ThreadTile<Point> points = folds.points_from(columns.first);
    for (const int dot : roles_.dots) {
      const Lines left{*own_[dot].of_rows, rows_};
      const Lines right{*own_[dot].of_columns, columns};
      RowFolds::add_scores(points, dot, tensor_cores_ ? tensor_cores_->dot(left, right) : fmas_->dot(left, right));
    }
    for (int row = 0; row < warp_.thread_rows(); ++row) {
      if (roles_.maximum >= 0) rescale(folds, row, folds.raise_maximum(row, points[row]));
      folds.add_to_sums(row, points[row]);
    }
    for (const int product : roles_.products) {
      ThreadTile<Register> sums = values_of(own_[product].totals);
      const ThreadTile<Register> weights = folds.weights(product, points);
      const Lines factor{*own_[product].of_columns, columns};
      tensor_cores_ ? tensor_cores_->add_product(weights, factor, sums) : fmas_->add_product(weights, factor, sums);
      assign(own_[product].totals, sums);
    }
  }

  /// After the first few blocks a maximum seldom grows.
  void rescale(const RowFolds& folds, int row, const RowFolds::Growth& maximum) const {
    builder_.when(not_equal(maximum.after, maximum.before), [&] {
      const Register factor = rescaling(maximum.before, maximum.after);
      folds.rescale_sums(row, factor);
      for (const int product : roles_.products) {
        for (const Local& total : own_[product].totals[row]) total.set(total.get() * factor);
      }
    });
  }

  fuse::Kernel kernel_;
  const fuse::NestRoles roles_{kernel_};
  const core::Vector<Hiding> hidings_ = HidingFinder(kernel_, roles_).run();
  Evaluator evaluator_;
  Builder& builder_ = evaluator_.builder;
  const DType dtype_ = computed_as(kernel_, kernel_.stages[0].value);
  const NestedBlock block_ = NestedBlockChooser(kernel_, roles_, builder_.target()).choose();
  const Visibility visibility_{evaluator_, roles_, hidings_, block_.rows(), block_.columns};
  core::Vector<Tiles> own_ = core::Vector<Tiles>(kernel_.stages.size());
  TileLines rows_;
  WarpShare warp_;
  std::optional<TensorCoreProducts> tensor_cores_;
  std::optional<FmaProducts> fmas_;
};

}  // namespace smelt::schedule::gpu
