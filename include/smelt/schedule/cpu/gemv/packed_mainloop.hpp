// Multiplies by a packed panel, with the lanes along N. A vector of levels takes three instructions: a mask, a
// subtraction that also takes off the zero point, and the multiply-add. A scale is applied to its group's sum.
#pragma once

#include "smelt/schedule/cpu/gemv/packing.hpp"
#include "smelt/schedule/cpu/gemv/panel.hpp"

namespace smelt::schedule::cpu {

class PackedMainloop {
 public:
  PackedMainloop(const PanelProduct& task, const PackedWeight& packed, Index panel)
      : task_(task), packed_(packed), panel_(std::move(panel)) {}

  /// A sum that is scaled late may overflow, or hide a zero times infinity. So one that is not finite is taken again.
  void run() const {
    task_.for_each_pass([&](const Index& first_row) {
      const bool scales_late = expansion_.scale >= 0;
      const Accumulators totals = run_pass(first_row, scales_late);
      if (!scales_late) return;
      Register probe = zero(builder_, {DType::f32, lanes_});
      for (const Register sums : totals.results(0, task_.rows * panel_vectors)) probe = fma(sums, 0, probe);
      builder_.when(fold_lanes(MapOp::logical_or, not_equal(probe, probe)), [&] { run_pass(first_row, false); });
    });
  }

 private:
  Accumulators run_pass(const Index& first_row, bool scales_late) const {
    const std::int64_t groups = core::ceil_div(k_.extent, expansion_.group);
    const std::int64_t tile = task_.rows * panel_vectors;
    // With few rows, alternate steps have their own accumulators, so that additions do not wait for each other.
    const std::int64_t chains = 2 * tile <= builder_.target().vector_registers / 2 ? 2 : 1;
    Accumulators totals = task_.start_totals(panel_vectors);
    totals.loop({groups, groups}, [&](const Index& group) {
      const core::Vector<Point> points = start_group(group);
      const core::Vector<Local> sums = builder_.zeroed_locals(chains * tile, {DType::f32, lanes_});
      builder_.loop(expansion_.group / expansion_.turn(), [&](const Index& turn) {
        const Index first_k = group * expansion_.group + turn * expansion_.turn();
        fetch_ahead(packed_.levels, first_k / expansion_.fields(), expansion_.turn() / expansion_.fields());
        for (int step = 0; step < expansion_.turn(); ++step) {
          for (int vector = 0; vector < panel_vectors; ++vector) {
            const Register b =
                factor(scales_late ? expansion_.unscaled : task_.product.b, points[vector], first_k, step, vector);
            for (std::int64_t row = 0; row < task_.rows; ++row) {
              const Local& sum = sums[step % chains * tile + row * panel_vectors + vector];
              sum.set(fma(task_.a(first_row + row, first_k + step), b, sum.get()));
            }
          }
        }
      });
      for (std::int64_t which = 0; which < tile; ++which) {
        const Register sum = chains == 1 ? sums[which].get() : sums[which].get() + sums[tile + which].get();
        const Register before = totals[which].get();
        totals[which].set(scales_late ? fma(sum, value(expansion_.scale, points[which % panel_vectors]), before)
                                      : sum + before);
      }
    });
    task_.set_sums(first_row, totals);
    return totals;
  }

  /// A point for each of the panel's vectors, at which the group's terms are known.
  core::Vector<Point> start_group(const Index& group) const {
    for (const auto& [term, panels] : packed_.group_terms) fetch_ahead(panels, group, 1);
    core::Vector<Point> points;
    for (int vector = 0; vector < panel_vectors; ++vector) {
      Point point = task_.along_n(panel_, vector).at(k_, group * expansion_.group, 0);
      for (const auto& [term, panels] : packed_.group_terms)
        point.known.emplace_back(term, load(panels, group, vector));
      for (const fuse::TermId term : expansion_.group_terms) point.known.emplace_back(term, value(term, point));
      points.push_back(std::move(point));
    }
    return points;
  }

  Register value(fuse::TermId term, const Point& point) const { return task_.evaluator.value(term, point); }

  Register load(const Panels& panels, const Index& line, int vector) const {
    return builder_.load(task_.evaluator.memory_of(panels.parameter),
                         panels.offset(panel_, line) + vector * lanes_ + lane(lanes_));
  }

  /// For so many lines from one on. All the packed parameters are fetched equally far ahead in K.
  void fetch_ahead(const Panels& panels, const Index& line, std::int64_t lines) const {
    const target::CpuCosts& costs = *builder_.target().cpu_costs;
    const std::int64_t size = size_of(task_.gemv.kernel.parameters[panels.parameter].dtype);
    const std::int64_t panel_bytes = packed_.levels.lines * panels.columns * size_of(expansion_.dtype);
    const Index ahead = panels.offset(panel_, line) +
                        core::ceil_div(costs.prefetched_bytes * panels.lines, panel_bytes) * panels.columns;
    for (std::int64_t at = 0; at < lines * panels.columns; at += costs.cache_line_bytes / size)
      builder_.prefetch(task_.evaluator.memory_of(panels.parameter), ahead + at);
  }

  /// A term of B, so many steps after `first_k`.
  Register factor(fuse::TermId term, Point point, const Index& first_k, int step, int vector) const {
    const Register packed = load(packed_.levels, (first_k + step) / expansion_.fields(), vector);
    const Register centred = expansion_.fields() == 1 ? packed : unpack(packed, step % expansion_.fields(), point);
    if (term == expansion_.centred) return centred;
    point.known.emplace_back(expansion_.centred,
                             cast(centred, computed_as(task_.evaluator.kernel, expansion_.centred)));
    // The formula need not be finite for the padding.
    return or_else(Mask().require_within(first_k + step, k_.extent), value(term, point), 0);
  }

  /// A field `place` bits up in a float's mantissa, under the exponent of 2^(23 - place), is that power plus the field.
  /// Ones above the word's half let one mask give both the field and that exponent.
  Register unpack(Register word, int field, const Point& point) const {
    constexpr int half = 16;
    constexpr int mantissa = 23;
    constexpr int exponent_of_one = 127;
    const int place = field * expansion_.bits % half;
    const Register filled = (field * expansion_.bits < half ? word : word >> half) | -(1 << half);
    const int mask = ((1 << expansion_.bits) - 1) << place | (exponent_of_one + mantissa - place) << mantissa;
    const auto power = static_cast<double>((1 << (mantissa - place)) - expansion_.lowest);
    const Register raised = bitcast(filled & mask, DType::f32);
    if (expansion_.zero_point < 0) return raised - power;
    return raised - (cast(value(expansion_.zero_point, point), DType::f32) + power);
  }

  const PanelProduct& task_;
  const PackedWeight& packed_;
  const Index panel_;
  Builder& builder_ = task_.builder;
  const Expansion& expansion_ = task_.product.expansion.value();
  const Variable k_ = task_.product.k;
  const int lanes_ = task_.lanes;
};

}  // namespace smelt::schedule::cpu
