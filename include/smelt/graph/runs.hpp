// Views that cut one axis into runs, from which scans and sorts are built.
#pragma once

#include "smelt/graph/reindex.hpp"

namespace smelt::graph {

/// `x` read at `index` along `axis`, for `extent` values of variable `axis`. It holds `fill` outside `x`.
inline Value read_along(Value x, int axis, std::int64_t extent, const Index& index, core::Number fill = {}) {
  Indices indices = own_axes(x.shape());
  indices[axis] = index;
  return reindex(x, with_extent(x.shape(), axis, extent), indices, fill);
}

/// The same with a new last axis of `run` elements, whose variable `index` and `mask` may use too.
inline Value read_runs(Value x, int axis, std::int64_t extent, std::int64_t run, const Index& index, core::Number fill,
                       const Mask& mask = {}) {
  Indices indices = own_axes(x.shape());
  indices[axis] = index;
  std::vector<std::int64_t> extents = with_extent(x.shape(), axis, extent).extents();
  extents.push_back(run);
  return reindex(x, extents, indices, fill, mask);
}

/// Folds the last axis away.
inline Value fold_runs(MapOp op, Value runs) { return squeeze(reduce(op, runs, {runs.rank() - 1}), -1); }

}  // namespace smelt::graph
