// A consumer warpgroup's contractions in a nested kernel. They run in the background until they are awaited.
#pragma once

#include "smelt/schedule/gpu/nested/warpgroup_ring.hpp"

namespace smelt::schedule::gpu {

class WarpgroupProducts {
 public:
  /// `first_row` is the warpgroup's, within the block's tile.
  WarpgroupProducts(Builder& builder, const WarpgroupPlan& plan, const fuse::NestRoles& roles,
                    const core::Vector<PanelTile>& of_rows, const core::Vector<PanelTile>& of_columns, Index first_row,
                    int columns)
      : builder_(builder),
        plan_(plan),
        roles_(roles),
        of_rows_(of_rows),
        of_columns_(of_columns),
        first_row_(std::move(first_row)),
        columns_(columns) {
    for (const int product : roles.products) {
      const PanelTile& factor = of_columns[plan.uses[product].columns];
      products_.push_back(
          {&factor, {builder, {DType::f32, words(factor.length)}}, {builder, {DType::i32, words(columns) / 2}}});
    }
  }

  /// Must come before dots start.
  void fence() const { builder_.emit({.opcode = Opcode::wgmma_fence}); }

  /// The same before products, or dots and then products.
  void fence_products() const {
    for (const Product& product : products_) {
      product.totals.set(builder_.wgmma_fence(product.totals.get()));
      product.fragments.set(builder_.wgmma_fence(product.fragments.get()));
    }
  }

  /// Gives the accumulators of each.
  core::Vector<Register> start_dots(const Index& stage) const {
    core::Vector<Register> all;
    for (const int dot : roles_.dots) {
      const PanelTile& rows = of_rows_[plan_.uses[dot].rows];
      const PanelTile& columns = of_columns_[plan_.uses[dot].columns];
      Register sums;
      for (std::int64_t feature = 0; feature < rows.length; feature += WarpgroupPlan::panel_features) {
        const auto steps = static_cast<int>(
            std::min<std::int64_t>(rows.length - feature, WarpgroupPlan::panel_features) / instruction_.k);
        const ir::WgmmaOperand a = rows.for_dot(0, first_row_, feature);
        const ir::WgmmaOperand b = columns.for_dot(stage, 0, feature);
        sums = feature == 0 ? builder_.wgmma(instruction_, steps, a, b, columns_)
                            : builder_.wgmma(instruction_, steps, a, b, sums);
      }
      all.push_back(sums);
    }
    builder_.emit({.opcode = Opcode::wgmma_commit});
    return all;
  }

  core::Vector<ThreadTile<Register>> await_dots(const core::Vector<Register>& started, bool products_follow) const {
    core::Vector<ThreadTile<Register>> scores;
    for (const Register sums : started) scores.push_back(by_rows(builder_.wgmma_wait(sums, products_follow ? 1 : 0)));
    return scores;
  }

  /// For each product, once the one before has read its fragments. Those lie as the accumulators do, with each run in
  /// one register.
  void take_weights(const core::Vector<ThreadTile<Register>>& weights) const {
    for (std::size_t which = 0; which < products_.size(); ++which) {
      products_[which].fragments.set(map_lanes(words(columns_) / WarpShare::run, [&](int run) {
        return packed(weights[which][run % 2][run / 2], instruction_.operands);
      }));
    }
  }

  void start_products(const Index& stage) const {
    for (const Product& product : products_) {
      product.totals.set(builder_.wgmma(instruction_, columns_ / instruction_.k, {product.fragments.get()},
                                        product.factor->for_product(stage), product.totals.get()));
    }
    builder_.emit({.opcode = Opcode::wgmma_commit});
  }

  void await_products() const {
    for (const Product& product : products_) product.totals.set(builder_.wgmma_wait(product.totals.get()));
  }

  /// By a factor for each of the thread's rows.
  void rescale(const core::Vector<Register>& factors) const {
    for (const Product& product : products_) {
      const Register totals = product.totals.get();
      product.totals.set(map_lanes(
          totals.type.lanes, [&](int word) { return extract(totals, word) * factors[word / WarpShare::run % 2]; }));
    }
  }

  ThreadTile<Register> results(int product) const {
    return by_rows(products_[std::ranges::find(roles_.products, product) - roles_.products.begin()].totals.get());
  }

 private:
  struct Product {
    const PanelTile* factor;
    WgmmaRegisters totals;
    WgmmaRegisters fragments;
  };

  /// A thread's accumulators for so many columns.
  int words(std::int64_t columns) const { return static_cast<int>(instruction_.m * columns / warpgroup_size); }

  /// Their runs alternate between the thread's two rows.
  static ThreadTile<Register> by_rows(Register accumulators) {
    ThreadTile<Register> tile(2);
    for (int run = 0; run < accumulators.type.lanes / WarpShare::run; ++run)
      tile[run % 2].push_back(slice_lanes(accumulators, run * WarpShare::run, WarpShare::run));
    return tile;
  }

  Builder& builder_;
  const WarpgroupPlan& plan_;
  const MatrixInstruction& instruction_ = *plan_.instruction;
  const fuse::NestRoles& roles_;
  const core::Vector<PanelTile>& of_rows_;
  const core::Vector<PanelTile>& of_columns_;
  const Index first_row_;
  const int columns_;
  core::Vector<Product> products_;
};

}  // namespace smelt::schedule::gpu
