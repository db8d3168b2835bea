// What a GEMV's main loops share: A's rows in scratch memory, and the sums of one panel of columns.
#pragma once

#include "smelt/schedule/cpu/gemv/products.hpp"
#include "smelt/schedule/cpu/scratch.hpp"
#include "smelt/schedule/spans.hpp"

namespace smelt::schedule::cpu {

/// A panel's width, in vectors.
inline constexpr int panel_vectors = 2;

/// One product in a task.
class PanelProduct {
 public:
  PanelProduct(Evaluator& task, const Gemv& whole, const Product& own) : evaluator(task), gemv(whole), product(own) {}

  /// Computes A, with its prologue, and with zeros up to the end of the last group or vector.
  void stage_a() const {
    builder.loop(builder.size(gemv.m.extent), [&](const Index& row) {
      for (std::int64_t at = product.k.extent / lanes * lanes; product.expansion && at < padded_k_; at += lanes)
        builder.store(staged_, row * pitch_ + at + lane(lanes), zero(builder, {DType::f32, lanes}));
      for_each_vector(builder, builder.size(product.k.extent), lanes, [&](const Index& k, const Index& room) {
        const Register value = evaluator.value(product.a, Point().at(gemv.m, row, 0).at(product.k, k, room));
        builder.store(staged_, row * pitch_ + k, or_else(Mask().require_nonnegative(room), broadcast(value, lanes), 0));
      });
    });
  }

  /// Visits the first row of each run of `rows`.
  void for_each_pass(Builder::LoopBody visit) const {
    builder.loop(builder.size(passes_), [&](const Index& pass) { visit(pass * rows); });
  }

  /// A last pass that has rows to spare takes the last row again.
  Register a(const Index& row, const Index& k) const {
    return builder.load(staged_, graph::min(row, builder.size(gemv.m.extent) - 1) * pitch_ + k);
  }

  void set_sums(const Index& row, const Index& column, Register value) const {
    builder.store(sums_, row * columns + column, value);
  }

  Register sums(const Index& row, const Index& column) const { return builder.load(sums_, row * columns + column); }

  /// The point of one of a panel's vectors.
  Point along_n(const Index& panel, const Index& vector) const {
    const Index n = panel * columns + vector * lanes + lane(lanes);
    return Point().at(gemv.n, n, builder.size(gemv.n.extent) - 1 - n);
  }

  /// An accumulator for each of a pass's rows, so many times.
  Accumulators start_totals(std::int64_t each) const {
    Accumulators totals(builder, contraction_block);
    for (std::int64_t left = rows * each; left > 0; --left) totals.add(MapOp::add, {DType::f32, lanes});
    return totals;
  }

  /// From accumulators that have a panel's vectors for each row.
  void set_sums(const Index& first_row, const Accumulators& totals) const {
    for (std::int64_t which = 0; which < rows * panel_vectors; ++which) {
      set_sums(first_row + which / panel_vectors, which % panel_vectors * lanes + lane(lanes), totals.result(which));
    }
  }

  Evaluator& evaluator;
  const Gemv& gemv;
  const Product& product;
  Builder& builder = evaluator.builder;
  const int lanes = builder.target().lanes(DType::f32);
  const std::int64_t columns = panel_vectors * lanes;
  const bool has_lanes_along_k = !product.expansion && runs_along(gemv.kernel, product, product.k);
  const std::int64_t rows = rows_of_a_pass();

 private:
  /// Their accumulators take up to half the registers. Along K, whole vectors of A are loaded, and fewer rows leave
  /// room for more columns to share each. With dynamic shapes, all numbers of rows that take several passes share their
  /// code.
  std::int64_t rows_of_a_pass() const {
    const std::int64_t most = has_lanes_along_k ? 4 : builder.target().vector_registers / 2 / panel_vectors;
    return builder.target().is_dynamic ? std::min(gemv.m.extent, most) : balanced(gemv.m.extent, most);
  }

  const std::int64_t passes_ = core::ceil_div(gemv.m.extent, rows);
  const std::int64_t held_rows_ = core::round_up_to_power_of_two(passes_) * rows;
  const std::int64_t padded_k_ = product.expansion ? core::round_up(product.k.extent, product.expansion->group)
                                                   : core::round_up_to_power_of_two(product.k.extent);
  const std::int64_t pitch_ = uncrowded(core::round_up(padded_k_, lanes), lanes, *builder.target().cpu_costs);
  const int staged_ = builder.scratch(DType::f32, held_rows_* pitch_);
  const int sums_ = builder.scratch(DType::f32, held_rows_* columns);
};

}  // namespace smelt::schedule::cpu
