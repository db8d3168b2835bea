// Pooling. ONNX allows more than Smelt's operators do: any rank, any padding, and dilation in all kinds.
#pragma once

#include <algorithm>

#include "smelt/io/onnx/operators/convolution.hpp"

namespace smelt::io::onnx {

class Pool {
 public:
  explicit Pool(const Call& call)
      : x(call.ranked(0, 3)),
        windows(windows_of(call, extents_of(x, 2), call.integers("kernel_shape"))),
        shape_(extents_of(x, 0, 2)) {
    ops::require_pixels(x, dimensions());
    for (int axis = 0; axis < dimensions(); ++axis) {
      shape_.push_back(ops::require_fit(x, windows[axis], axis, "input", x.shape()).output());
    }
  }

  int dimensions() const { return x.rank() - 2; }

  /// Whether Smelt's own operators take these windows.
  bool is_usual(bool may_dilate) const {
    return dimensions() <= 3 && std::ranges::all_of(windows, [&](const graph::Window& window) {
             return 2 * std::max(window.pad_before, window.pad_after) <= window.span() &&
                    (may_dilate || window.dilation == 1);
           });
  }

  /// The windows of `source` over [batch, channels, positions..., taps...]. If it `is_padded`, it holds the padding.
  Value taps_of(Value source, core::Number fill, bool is_padded = false) const {
    Integers extents = joined(extents_of(source, 0, 2), Integers(shape_.begin() + 2, shape_.end()));
    for (const graph::Window& window : windows) extents.push_back(window.kernel);
    const graph::Variables axes = graph::axes_of(extents);
    graph::Indices indices{axes[0], axes[1]};
    for (int axis = 0; axis < dimensions(); ++axis) {
      const graph::Window& window = windows[axis];
      indices.push_back(window.position(axes[2 + axis], axes[x.rank() + axis]) + (is_padded ? window.pad_before : 0));
    }
    return reindex(source, extents, indices, fill);
  }

  Value without_taps(Value folded) const { return reshape(folded, extents_of(folded, 0, x.rank())); }

  Value fold(MapOp op, Value source, bool is_padded = false) const {
    const Value taps = taps_of(source, identity_of(op, source.dtype()), is_padded);
    return without_taps(reduce(op, taps, axes_from(taps, x.rank())));
  }

  const Value x;
  const Windows windows;

 private:
  Integers shape_;
};

/// ONNX counts through the whole tensor, with the spatial axes in either order.
inline Value max_pool_indices(const Pool& pool, bool is_column_major) {
  const Value x = pool.x;
  const Value places = broadcast_to(reshape(counting(x.graph(), volume_of(x, 2)), extents_of(x, 2)), x.shape());
  Value place =
      pool.without_taps(ops::place_of_largest(pool.taps_of(x, core::Number::lowest(x.dtype())),
                                              pool.taps_of(places, core::Number::highest(DType::i64)), x.rank()));
  const auto number = [&](std::int64_t value) { return literal(x.graph(), DType::i64, {0, value}); };
  if (is_column_major) {
    Value turned = number(0);
    for (int axis = x.rank() - 1; axis >= 2; --axis) {
      turned = turned * number(x.shape()[axis]) + place / number(volume_of(x, axis + 1)) % number(x.shape()[axis]);
    }
    place = turned;
  }
  return (positions(x, 0) * number(x.shape()[1]) + positions(x, 1)) * number(volume_of(x, 2)) + place;
}

inline Value max_pool_values(const Pool& pool) {
  if (!pool.is_usual(true)) return pool.fold(MapOp::maximum, pool.x);
  const ops::WindowOptions options = options_of(pool.windows);
  return ops::lower_max_pool(pool.dimensions(), pool.x,
                             {options.kernel, options.stride, options.padding, options.dilation, options.ceil_mode});
}

inline Data max_pool(const Call& call) {
  const Pool pool(call);
  if (!call.wants(1)) return {max_pool_values(pool)};
  return {max_pool_values(pool), max_pool_indices(pool, call.flag("storage_order"))};
}

inline Value average_pool(const Call& call) {
  const Pool pool(call);
  const bool counts_padding = call.flag("count_include_pad");
  if (pool.is_usual(false)) {
    const ops::WindowOptions options = options_of(pool.windows);
    return ops::lower_avg_pool(pool.dimensions(), pool.x,
                               {options.kernel, options.stride, options.padding, options.ceil_mode, counts_padding});
  }
  Integers counted_area{1, 1};
  for (const graph::Window& window : pool.windows) {
    counted_area.push_back(window.input + (counts_padding ? window.pad_before + window.pad_after : 0));
  }
  const Value x = widen(pool.x);
  const Value count = pool.fold(MapOp::add, broadcast_to(x.literal(1), counted_area), counts_padding);
  return cast(pool.fold(MapOp::add, x) / count, pool.x.dtype());
}

inline double order_of_norm(const Call& call) {
  return static_cast<double>(ops::at_least(call[0], "p", call.integer("p", 2), 1));
}

inline Value lp_pool(const Call& call) {
  const Pool pool(call);
  const Value taps = pool.taps_of(widen(pool.x), {});
  return cast(pool.without_taps(ops::p_norm(taps, order_of_norm(call), axes_from(taps, pool.x.rank()))),
              pool.x.dtype());
}

inline Value global_average_pool(const Call& call) {
  return carried_as(mean(widen(call.ranked(0, 2)), axes_from(call[0], 2)), call[0].dtype());
}

inline Value global_lp_pool(const Call& call) {
  return cast(ops::p_norm(widen(call.ranked(0, 2)), order_of_norm(call), axes_from(call[0], 2)), call[0].dtype());
}

/// The indices count through the least tensor that pools to the input. A larger output_shape pads that.
inline Value max_unpool(const Call& call) {
  const Value x = call.ranked(0, 3);
  Integers extents = extents_of(x, 0, 2);
  for (const graph::Window& window : windows_of(call, extents_of(x, 2), call.integers("kernel_shape"))) {
    const std::int64_t least = core::checked_multiply_add(window.input - 1, window.stride,
                                                          window.kernel - window.pad_before - window.pad_after);
    extents.push_back(ops::at_least(x, "output size", least, 1));
  }
  const Value zeros = broadcast_to(x.literal(0), {Shape(extents).numel()});
  const Value indices = along(ops::require_shape(call[1], "input I", x.shape()), 0, 1);
  Value y = reshape(scatter(zeros, 0, indices, along(x, 0, 1)), extents);
  const Integers wanted = call.has(2) ? counted(call.read_integers(2), "output_shape", x.rank()) : extents;
  for (int axis = 0; axis < x.rank(); ++axis) {
    y = pad_axis(y, axis, 0, ops::at_least(x, "output_shape", wanted[axis], extents[axis]) - extents[axis]);
  }
  return y;
}

inline constexpr Operator pooling_operators[] = {
    {"MaxPool", 1, Takes::numbers, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides", max_pool},
    {"AveragePool", 1, Takes::floats, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
     average_pool},
    {"LpPool", 1, Takes::floats, "auto_pad ceil_mode dilations kernel_shape p pads strides", lp_pool},
    {"GlobalAveragePool", 1, Takes::floats, "", global_average_pool},
    {"GlobalLpPool", 1, Takes::floats, "p", global_lp_pool},
    {"GlobalMaxPool", 1, Takes::floats, "",
     [](const Call& call) { return reduce(MapOp::maximum, call.ranked(0, 2), axes_from(call[0], 2)); }},
    {"MaxUnpool", 3, Takes::floats, "kernel_shape pads strides", max_unpool},
};

}  // namespace smelt::io::onnx
