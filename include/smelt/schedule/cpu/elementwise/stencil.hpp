// Folds the windows of several neighbouring results at once. They share most of their loads, and their sums do not wait
// for each other.
//
//   for each tap of the other axes:
//     for each tap along the block, unrolled:   for each result of the block, unrolled:   fold
//
// A condition that is the same for the whole block, as that on a row of padding is, is tested once for it. Where
// padding adds nothing, its taps are skipped.
#pragma once

#include "smelt/fuse/family.hpp"
#include "smelt/fuse/padding.hpp"
#include "smelt/schedule/cpu/elementwise/vectors.hpp"
#include "smelt/schedule/sliding.hpp"
#include "smelt/schedule/spans.hpp"

namespace smelt::schedule::cpu {

/// The first stage's largest load but for its filters, which may be larger than a small image.
inline const fuse::Term* window_source(const fuse::Kernel& kernel) {
  core::Vector<fuse::TermId> needed = kernel.needed_by(kernel.stages[0]);
  core::erase_if(needed, [&](fuse::TermId id) { return is_filter(kernel, kernel.stages[0], kernel.terms[id]); });
  return kernel.largest_load(needed);
}

class Stencil {
 public:
  /// Empty unless a window slides along some outer axis of the kernel.
  static std::optional<Stencil> of(const fuse::Kernel& kernel, const Target& target) {
    if (kernel.reductions() != 1 || !kernel.stages[1].axes.empty() || kernel.outer.size() < 2) return std::nullopt;
    const fuse::Stage& stage = kernel.stages[0];
    const fuse::Term* source = window_source(kernel);
    if (source == nullptr || stage.carries_tuple()) return std::nullopt;
    std::optional<Stencil> found;
    for (const Sliding& window : windows_in(kernel, id_of(kernel, *source), kernel.outer, stage.axes)) {
      if (window.row != kernel.outer.back()) found = Stencil(kernel, target, window.row, window.tap);
      if (!found) found = Stencil(kernel, target, kernel.outer.end()[-2], window.tap);
    }
    if (!found && kernel.family == fuse::Family::window) {
      found = Stencil(kernel, target, kernel.outer.end()[-2], stage.axes.back());
    }
    return found;
  }

  /// Gives the points, each with its result. They differ only along `axis`.
  core::Vector<Point> fold(Evaluator& evaluator, core::Vector<Point> points, int lanes) const {
    evaluator.reduce(evaluator.kernel.stages[0], points, lanes, [&](Accumulators& totals) {
      totals.loop_over(looped_, unrolled_.extent,
                       [&](const Bindings& taps) { fold_line(evaluator, points, taps, totals); });
    });
    return points;
  }

  Variable axis;
  std::int64_t block = 1;  // results along it

 private:
  Stencil(const fuse::Kernel& kernel, const Target& target, Variable row, Variable tap)
      : axis(row), looped_(kernel.stages[0].axes), counts_(where_it_counts(kernel, kernel.stages[0])) {
    constexpr std::int64_t most_terms = 1024;
    constexpr std::int64_t most_results = 8;
    const core::Vector<fuse::TermId> needed = kernel.needed_by(kernel.stages[0]);
    const std::int64_t by_lane = count_loads_by_lane(kernel, needed, kernel.outer.back(), target);
    const std::int64_t cost =
        kernel.cost_of(needed) + by_lane * target::instructions::load_of_a_lane * target.lanes(DType::f32);
    if (tap.extent * cost * 2 <= most_terms) {
      unrolled_ = tap;
      core::erase(looped_, tap);
    }
    const std::int64_t each = unrolled_.extent * cost + cost_of(kernel, kernel.stages[1]);
    const std::int64_t most = std::clamp<std::int64_t>(most_terms / each, 1, most_results);
    block = target.is_dynamic ? std::min<std::int64_t>(most, 4) : balanced(row.extent, most);
    for (const fuse::TermId id : needed) {
      for (const Index& condition : kernel.terms[id].mask.conditions()) {
        if (!condition.depends_on(axis) && !condition.depends_on(unrolled_)) conditions_.push_back(condition);
      }
    }
  }

  /// Folds the unrolled taps at one position of the others.
  void fold_line(Evaluator& evaluator, const core::Vector<Point>& points, const Bindings& taps,
                 const Accumulators& totals) const {
    const auto fold_assuming = [&](const graph::Indices& assumed) {
      for (std::int64_t tap = 0; tap < unrolled_.extent; ++tap) {
        for (std::size_t i = 0; i < points.size(); ++i) {
          Point point = points[i].with(looped_, taps).at(unrolled_, tap, 0);
          point.assumed = assumed;
          evaluator.accumulate(evaluator.kernel.stages[0], point, totals[i]);
        }
      }
    };
    Mask counts;
    Mask is_inside;
    graph::Indices known;
    graph::Indices assumed;
    for (const Index& condition : conditions_) {
      const Index here = condition.substitute(points[0].with(looped_, taps).positions);
      if (here.depends_on(lane(1))) continue;
      const bool skips = std::count(counts_.conditions().begin(), counts_.conditions().end(), condition) > 0;
      (skips ? counts : is_inside).require_nonnegative(here);
      if (skips) known.push_back(condition);
      assumed.push_back(condition);
    }
    Builder& builder = evaluator.builder;
    builder.when(counts,
                 [&] { builder.when(is_inside, [&] { fold_assuming(assumed); }, [&] { fold_assuming(known); }); });
  }

  Variable unrolled_ = {-1, 1};
  Variables looped_;
  Mask counts_;
  graph::Indices conditions_;  // that neither a result's place in the block nor an unrolled tap changes
};

}  // namespace smelt::schedule::cpu
