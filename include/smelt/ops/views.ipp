#pragma once

#include "smelt/ops/views.hpp"

namespace smelt::ops {

SMELT_INLINE Value Flatten::lower(Value x) const {
  if (x.rank() == 0) x = graph::unsqueeze(x, 0);
  const int from = core::normalize_axis(name, first, x.rank());
  const int to = core::normalize_axis(name, last, x.rank());
  if (from > to) core::fail("flatten: the first axis {} of {} comes after the last, {}", first, x.shape(), last);
  std::vector<std::int64_t> extents;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis <= from || axis > to) extents.push_back(1);
    extents.back() *= x.shape()[axis];
  }
  return graph::reshape(x, extents);
}

}  // namespace smelt::ops
