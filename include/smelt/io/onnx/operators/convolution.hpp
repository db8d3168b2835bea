// Convolutions, and the windows that they share with pooling.
#pragma once

#include "smelt/io/onnx/operators/common.hpp"

namespace smelt::io::onnx {

using Windows = core::Vector<graph::Window>;

/// The windows of `kernel` over spatial axes of `extents`, whether or not they fit.
inline Windows windows_of(const Call& call, const Integers& extents, const Integers& kernel) {
  const auto dimensions = static_cast<int>(extents.size());
  if (call.has("kernel_shape") && call.integers("kernel_shape") != kernel) {
    core::fail("the kernel_shape {} is not that of the weight, {}", Shape(call.integers("kernel_shape")),
               Shape(kernel));
  }
  counted(kernel, "the kernel", dimensions);
  const Integers strides = per_axis(call, "strides", dimensions, 1);
  const Integers dilations = per_axis(call, "dilations", dimensions, 1);
  const Integers pads = per_axis(call, "pads", 2 * dimensions, 0);
  const std::string_view mode = call.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
  Windows windows;
  for (int axis = 0; axis < dimensions; ++axis) {
    graph::Window window{extents[axis], ops::at_least(call[0], "kernel", kernel[axis], 1), strides[axis],
                         dilations[axis]};
    if (mode.starts_with("SAME")) {
      const std::int64_t total = window.same_padding();
      window.pad_before = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
      window.pad_after = total - window.pad_before;
    } else if (mode != "VALID") {
      window.pad_before = pads[axis];
      window.pad_after = pads[dimensions + axis];
      window.ceil_mode = call.flag("ceil_mode");
    }
    windows.push_back(window);
  }
  return windows;
}

/// The same as Smelt's operators take them, for up to three axes.
inline ops::WindowOptions options_of(const Windows& windows) {
  Integers kernel;
  Integers strides;
  Integers dilations;
  std::vector<Padding::Sides> sides;
  for (const graph::Window& window : windows) {
    kernel.push_back(window.kernel);
    strides.push_back(window.stride);
    dilations.push_back(window.dilation);
    sides.emplace_back(window.pad_before, window.pad_after);
  }
  return {kernel, strides, sides, dilations, windows[0].ceil_mode};
}

inline Value convolve(const Call& call, Value x, Value weight, std::optional<Value> bias) {
  call.ranked(0, 3, 5);
  if (weight.rank() != x.rank())
    core::fail("the weight {} must have the rank of the input {}", weight.shape(), x.shape());
  const ops::WindowOptions options = options_of(windows_of(call, extents_of(x, 2), extents_of(weight, 2)));
  return ops::lower_convolution(x.rank() - 2, x, weight, bias,
                                {options.stride, options.padding, options.dilation, call.integer("group", 1)});
}

inline Value conv_transpose(const Call& call) {
  const Value x = call.ranked(0, 3, 5);
  const Value weight = call.ranked(1, x.rank(), x.rank());
  const int dimensions = x.rank() - 2;
  Windows windows = windows_of(call, extents_of(x, 2), extents_of(weight, 2));
  const Integers output_padding = per_axis(call, "output_padding", dimensions, 0);
  const std::string mode = call.has("auto_pad") ? call.text("auto_pad") : "";
  Integers sizes = call.integers("output_shape");
  if (std::ssize(sizes) == x.rank()) sizes.erase(sizes.begin(), sizes.begin() + 2);
  if (!sizes.empty()) counted(sizes, "output_shape", dimensions);

  // What the result has past the last window.
  Integers extra;
  bool is_usual = true;
  for (int axis = 0; axis < dimensions; ++axis) {
    graph::Window& window = windows[axis];
    if (!sizes.empty() || mode.starts_with("SAME")) {
      const std::int64_t size = sizes.empty() ? core::checked_multiply_add(window.input, window.stride, 0)
                                              : ops::at_least(x, "output_shape", sizes[axis], 1);
      const std::int64_t total =
          core::checked_multiply_add(window.input - 1, window.stride, window.span() + output_padding[axis] - size);
      window.pad_before = std::max<std::int64_t>(mode == "SAME_UPPER" ? total / 2 : total - total / 2, 0);
      window.pad_after = total - window.pad_before;
    }
    extra.push_back(output_padding[axis] - std::min<std::int64_t>(window.pad_after, 0));
    window.pad_after = std::max<std::int64_t>(window.pad_after, 0);
    if (extra.back() >= std::max(window.stride, window.dilation)) is_usual = false;
  }
  const auto apply = [&](std::optional<Value> bias, const PerAxis& added) {
    const ops::WindowOptions options = options_of(windows);
    return ops::lower_transposed_convolution(
        dimensions, x, weight, bias,
        {options.stride, options.padding, added, call.integer("group", 1), options.dilation});
  };
  if (is_usual) return apply(call.optional(2), extra);

  // Smelt's operator adds less than a stride, so the rest is padded here.
  for (int axis = 0; axis < dimensions; ++axis) extra[axis] -= std::exchange(windows[axis].pad_after, 0);
  Value y = apply({}, 0);
  for (int axis = 0; axis < dimensions; ++axis) y = pad_axis(y, 2 + axis, 0, extra[axis]);
  return call.has(2) ? y + ops::per_channel(call[2], "bias", y.shape()[1], dimensions) : y;
}

/// A depthwise convolution over the samples of the state and then the new ones.
inline Data causal_conv_with_state(const Call& call) {
  const Value x = call.ranked(0, 3, 3);
  const std::int64_t length = x.shape()[2];
  const std::int64_t dilation = ops::at_least(x, "dilation", call.integer("dilation", 1), 1);
  const std::int64_t history = (ops::at_least(x, "kernel", call.ranked(1, 3, 3).shape()[2], 1) - 1) * dilation;
  const Value samples =
      call.has(3) ? concat({ops::require_shape(call[3], "past_state", graph::with_extent(x.shape(), 2, history)), x}, 2)
                  : pad_axis(x, 2, history, 0);
  const Value state = slice(samples, 2, length, length + history);
  if (x.shape().numel() == 0) return {x, state};
  ops::require_shape(call[1], "weight", {x.shape()[1], 1, call[1].shape()[2]});
  const Value y =
      ops::lower_convolution(1, samples, call[1], call.optional(2), {.dilation = dilation, .groups = x.shape()[1]});
  return {call.choice("activation", {"none", "silu", "swish"}) == "none" ? y : ops::Silu::lower(y), state};
}

/// Smelt's `fold` is for images. Other ranks are folded an axis at a time, each as an image of one row.
inline Value columns_to_image(const Call& call) {
  Value x = call.ranked(0, 3, 3);
  const Integers image = call.read_integers(1);
  const auto dimensions = static_cast<int>(image.size());
  if (dimensions < 1 || dimensions > 8) core::fail("the image has {} axes, but must have from 1 to 8", dimensions);
  for (const std::int64_t extent : image) ops::at_least(x, "image_shape", extent, 1);
  const Windows windows = windows_of(call, image, call.read_integers(2));
  const auto fold = [](Value columns, const Integers& size, const Windows& both) {
    const ops::WindowOptions options = options_of(both);
    return ops::Fold{size, {options.kernel, options.dilation, options.padding, options.stride}}.lower(columns);
  };
  if (dimensions == 2) return fold(x, image, windows);

  Integers taps;
  Integers places;
  for (const graph::Window& window : windows) {
    taps.push_back(window.kernel);
    places.push_back(ops::require_fit(x, window, static_cast<int>(places.size()), "image", image).output());
  }
  const std::int64_t channels = x.shape()[1] / Shape(taps).numel();
  ops::require_shape(x, "input", {x.shape()[0], channels * Shape(taps).numel(), Shape(places).numel()});
  x = reshape(x, joined(joined({x.shape()[0], channels}, taps), places));
  for (int axis = 0; axis < dimensions; ++axis) {
    // This axis's taps and windows go last, where its pixels then stay.
    x = move_axis(move_axis(x, 2, x.rank() - 1), 1 + dimensions - axis, x.rank() - 1);
    const Integers others = extents_of(x, 0, x.rank() - 2);
    const Value lines = reshape(x, {Shape(others).numel(), taps[axis], places[axis]});
    x = reshape(fold(lines, {1, image[axis]}, {graph::Window{}, windows[axis]}), joined(others, {image[axis]}));
  }
  return x;
}

inline constexpr std::string_view convolution_attributes = "auto_pad dilations group kernel_shape pads strides";

inline constexpr Operator convolution_operators[] = {
    {"Conv", 3, Takes::floats, convolution_attributes,
     [](const Call& call) { return convolve(call, call[0], call[1], call.optional(2)); }},
    {"ConvTranspose", 3, Takes::floats,
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides", conv_transpose},
    {"CausalConvWithState", 4, Takes::floats, "activation dilation", causal_conv_with_state},
    {"Col2Im", 3, Takes::numbers, "dilations pads strides", columns_to_image},
};

}  // namespace smelt::io::onnx
