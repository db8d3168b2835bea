// Multiplies by a weight that is read where it lies, as one must be that may change between runs.
#pragma once

#include "smelt/schedule/cpu/gemv/panel.hpp"

namespace smelt::schedule::cpu {

/// Hints at what later columns will read at a step of K, for B's loads in so many columns from `first_n` on.
inline void fetch_later_columns(const PanelProduct& task, const Index& first_n, std::int64_t count, const Index& k) {
  const target::CpuCosts& costs = *task.builder.target().cpu_costs;
  const fuse::Kernel& kernel = task.gemv.kernel;
  for (const fuse::Term* load : kernel.loads_of(kernel.needed_by({task.product.b}))) {
    const auto offset_at = [&](const Index& n, const Index& step) {
      return load->index.substitute(Bindings(task.gemv.n, n).bind(task.product.k, step));
    };
    const Index pitch = offset_at(task.columns, 0) - offset_at(0, 0);
    if (pitch.constant() <= 0) continue;
    // Where neighbouring columns share cache lines, the next panel's are fetched.
    const std::int64_t bytes = pitch.constant() * size_of(load->dtype) / task.columns;
    const bool is_along_n = load->index.stride(task.gemv.n) == 1;
    const std::int64_t ahead =
        is_along_n ? task.columns
                   : core::round_up(core::ceil_div(costs.prefetched_bytes, std::max<std::int64_t>(bytes, 1)), count);
    const Index distance = task.builder.size(pitch.constant() * ahead / task.columns);
    Index previous = -1;
    for (std::int64_t column = 0; column < count; column += is_along_n ? costs.cache_line_bytes / bytes : 1) {
      const Index offset = offset_at(first_n + column, k.substitute({lane(1), 0}));
      if (std::exchange(previous, offset) != offset)
        task.builder.prefetch(task.evaluator.memory_of(load->parameter), offset + distance);
    }
  }
}

/// With the lanes along K, for a `block` of a panel's columns. Each sum's lanes are folded at the end.
inline void multiply_block(const PanelProduct& task, const Index& panel, const Index& first_column, std::int64_t block,
                           const Index& first_row) {
  Builder& builder = task.builder;
  const int lanes = task.lanes;
  const Variable n = task.gemv.n;
  const Variable k = task.product.k;
  const Index last = builder.size(n.extent) - 1;
  const Index first_n = panel * task.columns + first_column;
  Accumulators totals = task.start_totals(block);
  const auto multiply = [&](const Index& position, const Index& room) {
    fetch_later_columns(task, first_n, block, position);
    core::Vector<Register> as;
    for (std::int64_t row = 0; row < task.rows; ++row) as.push_back(task.a(first_row + row, position));
    for (std::int64_t column = 0; column < block; ++column) {
      const Index own = n.extent % block == 0 ? first_n + column : graph::min(first_n + column, last);
      const Register value = task.evaluator.value(task.product.b, Point().at(n, own, 0).at(k, position, room));
      const Register b = or_else(Mask().require_nonnegative(room), value, 0);
      for (std::int64_t row = 0; row < task.rows; ++row) {
        const Local& total = totals[row * block + column];
        total.set(fma(as[row], b, total.get()));
      }
    }
  };
  const Index extent = builder.size(k.extent);
  totals.loop({extent / lanes, k.extent / lanes},
              [&](const Index& vector) { multiply(vector * lanes + lane(lanes), 0); });
  for_last_lanes(builder, extent, lanes, multiply);
  for (std::int64_t each = 0; each < task.rows * block; ++each) {
    task.set_sums(first_row + each / block, first_column + each % block, fold_lanes(MapOp::add, totals.result(each)));
  }
}

inline void multiply_along_k(const PanelProduct& task, const Index& panel) {
  constexpr std::int64_t most_columns = 4;
  Builder& builder = task.builder;
  const std::int64_t block = std::min<std::int64_t>(
      builder.target().vector_registers / 2 / core::round_up_to_power_of_two(task.rows), most_columns);
  const Index columns = graph::min(task.columns, builder.size(task.gemv.n.extent) - panel * task.columns);
  builder.loop((columns + (block - 1)) / block, [&](const Index& which) {
    task.for_each_pass([&](const Index& first_row) { multiply_block(task, panel, which * block, block, first_row); });
  });
}

/// With the lanes along N.
inline void multiply_along_n(const PanelProduct& task, const Index& panel) {
  task.for_each_pass([&](const Index& first_row) {
    const Variable k = task.product.k;
    Accumulators totals = task.start_totals(panel_vectors);
    totals.loop({task.builder.size(k.extent), k.extent}, [&](const Index& step) {
      fetch_later_columns(task, panel * task.columns, task.columns, step);
      for (int vector = 0; vector < panel_vectors; ++vector) {
        const Register b = task.evaluator.value(task.product.b, task.along_n(panel, vector).at(k, step, 0));
        for (std::int64_t row = 0; row < task.rows; ++row) {
          const Local& total = totals[row * panel_vectors + vector];
          total.set(fma(task.a(first_row + row, step), b, total.get()));
        }
      }
    });
    task.set_sums(first_row, totals);
  });
}

}  // namespace smelt::schedule::cpu
