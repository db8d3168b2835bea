#pragma once

#include <algorithm>

#include "smelt/ops/centre.hpp"
#include "smelt/ops/formulas.hpp"
#include "smelt/ops/reduction.hpp"

namespace smelt::ops {

inline Value variance(Value x, const core::Vector<int>& axes, double correction) {
  double count = 1;
  for (const int axis : axes) count *= static_cast<double>(x.shape()[axis]);
  const Value deviation = x - centre_of(x, axes);
  return graph::sum(deviation * deviation, axes) / std::max(count - correction, 0.0);
}

inline Value extreme(MapOp op, Value x, const core::Vector<int>& axes) {
  for (const int axis : axes) {
    if (x.shape()[axis] == 0) {
      core::fail("{}: axis {} of {} has no elements to choose from", x.caller(), axis, x.shape());
    }
  }
  return reduce(op, x, axes);
}

inline Value reduce_keeping_axes(Summary summary, Value x, const core::Vector<int>& axes, double correction) {
  const DType total = core::is_float(x.dtype()) ? x.dtype() : DType::i64;
  switch (summary) {
    case Summary::sum: return graph::sum(graph::cast(x, total), axes);
    case Summary::prod: return reduce(MapOp::multiply, graph::cast(x, total), axes);
    case Summary::mean: return graph::carried_as(graph::mean(widen(x), axes), x.dtype());
    case Summary::max: return extreme(MapOp::maximum, x, axes);
    case Summary::min: return extreme(MapOp::minimum, x, axes);
    case Summary::any: return reduce(MapOp::maximum, x, axes);
    case Summary::all: return reduce(MapOp::minimum, x, axes);
    case Summary::var: return graph::carried_as(variance(widen(x), axes, correction), x.dtype());
    case Summary::stddev: break;
  }
  return graph::carried_as(power_of(variance(widen(x), axes, correction), 0.5), x.dtype());
}

SMELT_INLINE Value lower_reduction(Summary summary, Value x, const std::optional<Axes>& axes,
                                   const VarianceOptions& options) {
  const core::Vector<int> reduced = axes ? core::normalize_axes(x.caller(), *axes, x.rank()) : axes_from(x, 0);
  const Value kept = reduce_keeping_axes(summary, x, reduced, options.correction);
  return options.keepdim ? kept : without_axes(kept, reduced);
}

SMELT_INLINE Value Logsumexp::lower(Value input) const {
  const core::Vector<int> reduced = core::normalize_axes(name, axes, input.rank());
  const Value x = widen(input);
  const Value top = reduce(MapOp::maximum, x, reduced);
  // An infinite maximum less itself would be NaN.
  const Value shift = graph::stop_gradient(graph::where(map(MapOp::abs, top) < __builtin_inf(), top, 0));
  const Value total = map(MapOp::log1p, excess_of_exponentials(x - shift, reduced)) + shift;
  // Where all is masked, nothing has a gradient.
  const Value is_masked = map(MapOp::equal, top, -__builtin_inf());
  const Value result = graph::carried_as(differentiated_as(total, graph::where(is_masked, 0, total)), input.dtype());
  return keepdim ? result : without_axes(result, reduced);
}

}  // namespace smelt::ops
