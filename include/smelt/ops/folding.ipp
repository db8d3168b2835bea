#pragma once

#include "smelt/graph/reindex.hpp"
#include "smelt/ops/folding.hpp"
#include "smelt/ops/phases.hpp"
#include "smelt/ops/windows.hpp"

namespace smelt::ops {

inline WindowOptions window_options(const FoldOptions& options) {
  return {options.kernel, options.stride, options.padding, options.dilation};
}

SMELT_INLINE Value Unfold::lower(Value x) const {
  const core::Vector<graph::Window> windows = windows_over(x, 2, window_options(options));
  const graph::Window& rows = windows[0];
  const graph::Window& columns = windows[1];
  std::vector<std::int64_t> extents(x.shape().begin(), x.shape().end() - 2);
  std::vector<std::int64_t> result = extents;
  extents.insert(extents.end(), {rows.kernel, columns.kernel, rows.output(), columns.output()});
  result.back() = core::checked_multiply_add(result.back(), rows.kernel * columns.kernel, 0);
  result.push_back(core::checked_multiply_add(rows.output(), columns.output(), 0));

  const graph::Variables axes = graph::axes_of(extents);
  const auto taps = axes.end() - 4;
  graph::Indices indices(axes.begin(), taps);
  indices.push_back(rows.position(taps[2], taps[0]));
  indices.push_back(columns.position(taps[3], taps[1]));
  return graph::reshape(graph::reindex(x, extents, indices), result);
}

/// Each pixel sums the taps that cover it, so no two sums meet.
SMELT_INLINE Value Fold::lower(Value x) const {
  require_spatial(x, 1);
  const Shape image{size_along(x, "output size", size, 0, 2), size_along(x, "output size", size, 1, 2)};
  const auto window = [&](int axis) {
    return require_fit(x, window_along(x, image[axis], axis, 2, window_options(options)), axis, "output", image);
  };
  const std::array windows{window(0), window(1)};
  const auto& [rows, columns] = windows;
  const std::int64_t taps = rows.kernel * columns.kernel;
  if (x.shape()[-2] % taps != 0 || x.shape()[-1] != Shape{rows.output(), columns.output()}.numel()) {
    core::fail("fold: the input {} must end in a multiple of {}x{} taps and in the {}x{} windows of the output {}",
               x.shape(), rows.kernel, columns.kernel, rows.output(), columns.output(), image);
  }
  std::vector<std::int64_t> result(x.shape().begin(), x.shape().end() - 1);
  result.back() /= taps;
  std::vector<std::int64_t> source = result;
  source.insert(source.end(), {rows.kernel, columns.kernel, rows.output(), columns.output()});
  result.insert(result.end(), image.begin(), image.end());
  std::vector<std::int64_t> extents = result;
  extents.insert(extents.end(), {Phases(rows).most_taps(), Phases(columns).most_taps()});

  const graph::Variables axes = graph::axes_of(extents);
  const int leading = x.rank() - 1;
  graph::Indices indices(axes.begin(), axes.end());
  graph::Mask mask;
  for (int axis = 0; axis < 2; ++axis) {
    const Phases::Cover cover = Phases(windows[axis]).cover(0, axes[leading + axis], axes[leading + 2 + axis]);
    indices[leading + axis] = cover.tap;
    indices[leading + 2 + axis] = cover.window;
    mask.require(cover.mask);
  }
  const Value covers = graph::reindex(graph::reshape(x, source), extents, indices, {}, mask);
  return graph::reshape(graph::sum(covers, axes_from(covers, leading + 2)), result);
}

}  // namespace smelt::ops
