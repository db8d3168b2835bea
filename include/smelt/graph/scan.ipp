// A scan as reductions. Each element folds those before it in its own short run, and then takes in the scan of the
// earlier runs' totals. The work is linear, every element is independent, and rounding errors grow only with the depth.
#pragma once

#include "smelt/graph/indexing.hpp"
#include "smelt/graph/runs.hpp"

namespace smelt::graph {

SMELT_INLINE Value scan(MapOp op, Value x, int axis) {
  constexpr std::int64_t usual_run = 16;
  if (core::is_narrow_float(x.dtype())) return carried_as(scan(op, widen(x), axis), x.dtype());
  const std::int64_t length = x.shape()[axis];
  if (length == 1 || x.shape().numel() == 0) return x;
  const core::Number identity = identity_of(op, x.dtype());
  const std::int64_t run = length <= 2 * usual_run ? length : usual_run;
  const Variable position{axis, length};
  const Variable step{x.rank(), run};
  const auto within_runs = [&] {
    // Runs that do not divide the axis cannot be an axis of their own, so there a window slides, and is masked.
    const bool slides = length % run != 0;
    const Index source = slides ? position - (run - 1) + step : position / run * run + step;
    const Index margin = slides ? position % run - (run - 1) + step : position % run - step;
    return fold_runs(op, read_runs(x, axis, length, run, source, identity, Mask().require_nonnegative(margin)));
  };
  if (run == length) return within_runs();

  const Variable earlier{axis, (length - 1) / run};
  const Value totals = fold_runs(op, read_runs(x, axis, earlier.extent, run, earlier * run + step, identity));
  const Value carried = read_along(scan(op, totals, axis), axis, length, position / run - 1, identity);
  return map(op, carried, within_runs());
}

}  // namespace smelt::graph
