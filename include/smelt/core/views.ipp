#pragma once

#include <algorithm>

#include "smelt/core/views.hpp"

namespace smelt::core {

inline View whole_view(const Shape& shape) {
  View view{{}, std::vector<std::int64_t>(shape.rank(), 0)};
  for (int axis = 0; axis < shape.rank(); ++axis) view.axes.push_back({shape[axis], axis});
  return view;
}

SMELT_INLINE View permute_view(const Shape& shape, const Axes& order) {
  if (const auto named = order.end() - order.begin(); named != shape.rank()) {
    fail("permute: the order names {} axes, but {} has {}", named, shape, shape.rank());
  }
  View view = whole_view(shape);
  view.axes.clear();
  for (const int axis : normalize_axes("permute", order, shape.rank())) view.axes.push_back({shape[axis], axis});
  return view;
}

SMELT_INLINE View transpose_view(const Shape& shape, std::int64_t first, std::int64_t second) {
  View view = whole_view(shape);
  const int a = normalize_axis("transpose", first, shape.rank());
  const int b = normalize_axis("transpose", second, shape.rank());
  std::swap(view.axes[a], view.axes[b]);
  return view;
}

SMELT_INLINE View slice_view(const Shape& shape, std::int64_t axis, const SliceOptions& range) {
  const int sliced = normalize_axis("slice", axis, shape.rank());
  if (range.step == 0) fail("slice: the step is 0");
  const std::int64_t extent = shape[sliced];
  const bool forward = range.step > 0;
  const std::int64_t lowest = forward ? 0 : -1;
  const std::int64_t highest = extent + lowest;
  const auto resolve = [&](std::int64_t bound) {
    return std::clamp(bound < 0 ? bound + extent : bound, lowest, highest);
  };
  const std::int64_t start = range.start ? resolve(*range.start) : (forward ? lowest : highest);
  const std::int64_t stop = range.stop ? resolve(*range.stop) : (forward ? highest : lowest);
  const std::int64_t step = std::clamp(range.step, -extent - 1, extent + 1);
  const std::int64_t count = forward ? ceil_div(stop - start, step) : ceil_div(start - stop, -step);

  View view = whole_view(shape);
  view.axes[sliced] = {std::max<std::int64_t>(count, 0), sliced, step};
  view.origin[sliced] = count > 0 ? start : 0;
  return view;
}

SMELT_INLINE View select_view(const Shape& shape, std::int64_t axis, std::int64_t index) {
  const int selected = normalize_axis("select", axis, shape.rank());
  if (index < -shape[selected] || index >= shape[selected]) {
    fail("select: index {} is out of range for axis {} of {}", index, axis, shape);
  }
  View view = whole_view(shape);
  view.axes.erase(view.axes.begin() + selected);
  view.origin[selected] = index < 0 ? index + shape[selected] : index;
  return view;
}

SMELT_INLINE View squeeze_view(const Shape& shape, std::int64_t axis) {
  const bool is_unit = shape[normalize_axis("squeeze", axis, shape.rank())] == 1;
  return is_unit ? select_view(shape, axis, 0) : whole_view(shape);
}

SMELT_INLINE View unsqueeze_view(const Shape& shape, std::int64_t axis) {
  View view = whole_view(shape);
  view.axes.insert(view.axes.begin() + normalize_axis("unsqueeze", axis, shape.rank() + 1), ViewAxis{});
  return view;
}

SMELT_INLINE View expand_view(const Shape& shape, const Shape& target) {
  const int added = target.rank() - shape.rank();
  if (added < 0) fail("expand: {} has more axes than {}", shape, target);
  View view = whole_view(shape);
  view.axes.insert(view.axes.begin(), added, ViewAxis{});
  for (int axis = 0; axis < target.rank(); ++axis) {
    ViewAxis& current = view.axes[axis];
    if (target[axis] == current.extent || (target[axis] == -1 && axis >= added)) continue;
    if (current.extent != 1 || target[axis] < 0) fail("expand: {} does not broadcast to {}", shape, target);
    current = {target[axis]};
  }
  return view;
}

SMELT_INLINE ArrayHandle apply_view(const Array& array, const View& view) {
  Array result = array;
  std::vector<std::int64_t> extents;
  result.strides.clear();
  for (const ViewAxis& axis : view.axes) {
    extents.push_back(axis.extent);
    result.strides.push_back(axis.source < 0 ? 0 : array.strides[axis.source] * axis.step);
  }
  result.shape = std::move(extents);
  if (result.shape.numel() > 0) {
    for (int axis = 0; axis < array.shape.rank(); ++axis) {
      result.data += view.origin[axis] * array.strides[axis] * size_of(array.dtype);
    }
  }
  return std::make_shared<const Array>(std::move(result));
}

SMELT_INLINE ArrayHandle reshape_array(const Array& array, const Shape& shape) {
  Array result = array;
  result.shape = infer_reshape("view", array.shape, shape);
  if (!is_contiguous(array)) {
    fail("view: the tensor {} with strides {} is not contiguous; smelt::reshape takes any tensor", array.shape,
         Shape(array.strides));
  }
  result.strides = contiguous_strides(result.shape);
  return std::make_shared<const Array>(std::move(result));
}

}  // namespace smelt::core
