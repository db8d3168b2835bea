#pragma once

#include "smelt/graph/indexing.hpp"
#include "smelt/ops/ordering.hpp"

namespace smelt::ops {

SMELT_INLINE Value lower_scan(MapOp op, Value x, std::int64_t axis) {
  const int along = core::normalize_axis(x.caller(), axis, x.rank());
  return graph::scan(op, core::is_float(x.dtype()) ? x : graph::cast(x, DType::i64), along);
}

SMELT_INLINE Value lower_arg_reduction(MapOp op, Value x, std::optional<std::int64_t> axis, bool keepdim) {
  if (!axis) return graph::reshape(graph::arg_reduce(op, graph::reshape(x, {x.shape().numel()}), 0), {});
  const int along = core::normalize_axis(x.caller(), *axis, x.rank());
  const Value positions = graph::arg_reduce(op, x, along);
  return keepdim ? positions : graph::squeeze(positions, along);
}

SMELT_INLINE Value lower_sort(Value x, std::int64_t axis, bool descending, std::optional<std::int64_t> count,
                              bool gives_indices) {
  const int along = core::normalize_axis(x.caller(), axis, x.rank());
  if (count && (*count < 0 || *count > x.shape()[along])) {
    core::fail("{}: k={} must be between 0 and the extent of axis {} of {}", x.caller(), *count, along, x.shape());
  }
  const Value indices = graph::argsort(x, along, descending, count);
  return gives_indices ? indices : graph::gather(x, along, indices, graph::OutOfRange::zero);
}

}  // namespace smelt::ops
