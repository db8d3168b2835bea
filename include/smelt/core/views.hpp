// Views that are a matter of strides. Tensors apply them to memory, and expressions to indices.
#pragma once

#include <optional>

#include "smelt/core/array.hpp"

namespace smelt {

/// A range along one axis, with Python's meaning: negative bounds count from the end, and bounds are clamped.
struct SliceOptions {
  std::optional<std::int64_t> start = std::nullopt;
  std::optional<std::int64_t> stop = std::nullopt;
  std::int64_t step = 1;
};

namespace core {

/// An axis of a view: it walks `source` from `start` in steps of `step`. A new axis has no source.
struct ViewAxis {
  std::int64_t extent = 1;
  int source = -1;
  std::int64_t step = 1;
};

struct View {
  Vector<ViewAxis> axes;
  std::vector<std::int64_t> origin;  // the source's index at the view's index zero
};

View permute_view(const Shape& shape, const Axes& order);
View transpose_view(const Shape& shape, std::int64_t first, std::int64_t second);
View slice_view(const Shape& shape, std::int64_t axis, const SliceOptions& range);
View select_view(const Shape& shape, std::int64_t axis, std::int64_t index);
View squeeze_view(const Shape& shape, std::int64_t axis);
View unsqueeze_view(const Shape& shape, std::int64_t axis);
View expand_view(const Shape& shape, const Shape& target);

ArrayHandle apply_view(const Array& array, const View& view);
/// The same memory under another shape. Throws unless the array is contiguous.
ArrayHandle reshape_array(const Array& array, const Shape& shape);

}  // namespace core
}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/core/views.ipp"
#endif
