// Steps that slide a window over one to three axes, or multiply matrices.
#pragma once

#include "generated/program.hpp"

namespace generated {

/// Of a tensor [batch, channels, ...].
inline int spatial_axes(const Term& x) {
  const int axes = x.shape().rank() - 2;
  if (axes < 1 || axes > 3) reject();
  return axes;
}

inline sm::Padding some_padding(Program& program, const Extents& kernel, bool is_within_half = false) {
  const std::size_t kind = program.weighted({2, 3, 2});
  std::vector<sm::Padding::Sides> sides;
  for (const std::int64_t taps : kernel) {
    const std::int64_t most = is_within_half ? taps / 2 : 2;
    const std::int64_t before = kind == 2 ? program.between(0, most) : kind == 1 ? taps / 2 : 0;
    sides.emplace_back(before, kind == 2 ? program.between(0, most) : before);
  }
  return sides;
}

/// The same along every axis, more often than chance would have it.
inline Extents for_each_axis(Program& program, int axes, const Extents& options) {
  return program.one_in(3) ? program.several(axes, options) : Extents(axes, program.pick(options));
}

inline Term pooling(Program& program, const Term& operand) {
  const std::int64_t kind = program.between(0, 6);
  const Term x = kind < 3 ? program.as_numbers(operand) : program.as_floats(operand);
  const int axes = spatial_axes(x);
  const Extents kernel = for_each_axis(program, axes, {2, 3, 3, 1, 4, 5});
  const Extents stride = for_each_axis(program, axes, {1, 2, 2, 3});
  const sm::Padding padding = some_padding(program, kernel, kind < 3);
  const bool ceil_mode = program.one_in(4);
  if (kind >= 3) {
    const bool counts = program.coin();
    if (axes == 1)
      return CALL((x, kernel, stride, padding, ceil_mode, counts),
                  sm::avg_pool1d(x, {kernel, stride, padding, ceil_mode, counts}));
    if (axes == 2)
      return CALL((x, kernel, stride, padding, ceil_mode, counts),
                  sm::avg_pool2d(x, {kernel, stride, padding, ceil_mode, counts}));
    return CALL((x, kernel, stride, padding, ceil_mode, counts),
                sm::avg_pool3d(x, {kernel, stride, padding, ceil_mode, counts}));
  }
  const Extents dilation = for_each_axis(program, axes, {1, 1, 1, 2});
  if (axes == 1)
    return CALL((x, kernel, stride, padding, dilation, ceil_mode),
                sm::max_pool1d(x, {kernel, stride, padding, dilation, ceil_mode}));
  if (axes == 3)
    return CALL((x, kernel, stride, padding, dilation, ceil_mode),
                sm::max_pool3d(x, {kernel, stride, padding, dilation, ceil_mode}));
  if (kind == 2 && program.coin())
    return CALL((x, kernel, stride, padding), sm::max_pool2d_with_indices(x, {kernel, stride, padding}).indices);
  return CALL((x, kernel, stride, padding, dilation, ceil_mode),
              sm::max_pool2d(x, {kernel, stride, padding, dilation, ceil_mode}));
}

inline Term resizing(Program& program, const Term& operand) {
  const Term x = program.as_floats(operand);
  const int axes = spatial_axes(x);
  Extents size;
  for (int axis = 2; axis < 2 + axes; ++axis) size.push_back(program.extent(2 * x.shape()[axis] + 1));
  const std::int64_t kind = program.between(0, axes == 2 ? 5 : 2);
  if (kind <= 2) {
    const std::int64_t mode = program.pick({0, 1, 2, 2, 6});
    return CALL((x, size, mode), sm::interpolate(x, {.size = size, .mode = static_cast<sm::InterpolateMode>(mode)}));
  }
  if (kind == 3) return CALL((x, size), sm::adaptive_avg_pool2d(x, size));
  if (kind == 4) return CALL((x, size), sm::adaptive_max_pool2d(x, size));
  const Extents kernel = program.several(2, {1, 2, 3});
  const sm::Padding padding = some_padding(program, kernel);
  return CALL((x, kernel, padding), sm::unfold(x, {.kernel = kernel, .padding = padding}));
}

inline Term plain_weight(Program& program, sm::DType type, const Extents& extents) {
  return program.leaf(type, extents);
}

inline Term convolve(Program& program, const Term& x, std::int64_t groups, std::int64_t outputs_in_group,
                     decltype(&plain_weight) make_weight = plain_weight) {
  const int axes = spatial_axes(x);
  const Extents kernel = for_each_axis(program, axes, {1, 3, 3, 3, 2, 4, 5});
  const Extents stride = for_each_axis(program, axes, {1, 1, 1, 2, 2, 3});
  const Extents dilation = for_each_axis(program, axes, {1, 1, 1, 1, 1, 2, 3});
  const sm::Padding padding = some_padding(program, kernel);
  const bool is_transposed = program.one_in(5) && axes < 3;
  Extents extents = is_transposed ? Extents{x.shape()[1], outputs_in_group}
                                  : Extents{groups * outputs_in_group, x.shape()[1] / groups};
  extents.insert(extents.end(), kernel.begin(), kernel.end());
  const Term w = make_weight(program, program.dtype(x), extents);
  if (is_transposed) {
    const std::int64_t extra = program.between(0, *std::min_element(stride.begin(), stride.end()) - 1);
    if (axes == 1)
      return CALL((x, w, stride, padding, extra, groups, dilation),
                  sm::conv_transpose1d(x, w, {stride, padding, extra, groups, dilation}));
    return CALL((x, w, stride, padding, extra, groups, dilation),
                sm::conv_transpose2d(x, w, {stride, padding, extra, groups, dilation}));
  }
  if (axes == 1)
    return CALL((x, w, stride, padding, dilation, groups), sm::conv1d(x, w, {stride, padding, dilation, groups}));
  if (axes == 3)
    return CALL((x, w, stride, padding, dilation, groups), sm::conv3d(x, w, {stride, padding, dilation, groups}));
  const std::int64_t mode = program.one_in(6) ? program.between(1, 3) : 0;
  return CALL((x, w, stride, padding, dilation, groups, mode),
              sm::conv2d(x, w, {stride, padding, dilation, groups, static_cast<sm::PadMode>(mode)}));
}

inline Term depthwise(Program& program, const Term& operand) {
  const Term x = program.as_floats(operand);
  if (x.shape().numel() == 0) reject();
  return convolve(program, x, x.shape()[1], 1);
}

inline Term convolution(Program& program, const Term& operand) {
  const Term x = program.as_floats(operand);
  const std::int64_t groups = program.pick({1, 1, 1, 1, 2, 3});
  return convolve(program, x, groups, program.pick({2, 3, 4, 8, 16, 16, 17, 24, 32, 33, 65}));
}

/// What Winograd's algorithm suits.
inline Term dense_filter(Program& program, const Term& operand) {
  const Term x = program.as_floats(operand);
  if (spatial_axes(x) != 2) reject();
  const Extents kernel = for_each_axis(program, 2, {3, 3, 3, 2, 4, 5, 1});
  const sm::Padding padding = some_padding(program, kernel);
  const Term w =
      program.leaf(program.dtype(x), {program.pick({8, 16, 17, 24, 33}), x.shape()[1], kernel[0], kernel[1]});
  return CALL((x, w, padding), sm::conv2d(x, w, {.padding = padding}));
}

/// What a CPU may cut into a chain's tiles, and a GPU may run as one launch.
inline Term pooled_convolution(Program& program, const Term& operand) {
  Term x = convolve(program, program.as_floats(operand), 1, program.pick({8, 16, 16, 20, 32, 64}));
  if (program.coin()) x = activation(program, x);
  return program.one_in(4) ? depthwise(program, x) : pooling(program, x);
}

inline Term product(Program& program, const Term& operand) {
  const Term x = program.as_numbers(operand);
  const sm::Shape shape = x.shape();
  const std::int64_t count = program.extent(160);
  const std::int64_t kind = program.between(0, program.is_float(x) ? 7 : 5);
  if (kind == 0) return CALL((x), sm::matmul(x, sm::transpose(x, -1, -2)));
  if (kind == 1) {
    const Term w = program.leaf(program.dtype(x), {count, shape[-2]});
    return CALL((w, x), sm::matmul(w, x));
  }
  if (kind == 6) {
    const Term w = program.leaf(sm::DType::i8, {count, shape[-1]});
    const Term scale = program.leaf(program.dtype(x), {count});
    const auto bytes = as<std::int8_t>(w);
    return CALL((x, bytes, scale), sm::weight_only_linear(x, bytes, scale));
  }
  Extents extents = kind == 2 || kind == 7 ? shape.extents() : Extents{count, shape[-1]};
  if (extents.size() < 2) reject();
  extents.end()[-2] = count;
  const Term w = program.leaf(program.dtype(x), extents);
  if (kind == 2) return CALL((x, w), sm::matmul(x, sm::transpose(w, -1, -2)));
  if (kind != 7) return CALL((x, w), sm::linear(x, w));
  const bool is_causal = program.coin();
  return CALL((x, w, is_causal), sm::scaled_dot_product_attention(x, w, w, {.is_causal = is_causal, .query_block = 8}));
}

/// Operators in index notation, whose indices no built-in one has.
inline Term own_operator(Program& program, const Term& operand) {
  const Term numbers = program.as_numbers(operand);
  if (numbers.shape().numel() == 0) reject();
  const std::int64_t width = numbers.shape()[-1];
  const std::int64_t height = numbers.shape().numel() / width;
  const Term x = CALL((numbers, width), sm::reshape(numbers, {-1, width}));
  const std::int64_t count = program.extent(129);
  const std::int64_t step = program.pick({1, 2, 3, 5, -1});
  const std::int64_t taps = program.extent(9);
  switch (program.between(0, 2)) {
    case 0:
      return CALL((x, height, count, step, taps, width), sm::compute({height, count}, [=](sm::Index i, sm::Index j) {
                    return x(i, (j * step + i / taps) % width);
                  }));
    case 1:
      return CALL((x, height, count, step, taps, width), sm::compute({height, count}, [=](sm::Index i, sm::Index j) {
                    return sm::max_over(taps, [=](sm::Index k) { return x(i, (j + k * step).clamp(0, width - 1)); });
                  }));
    default:
      return CALL((x, height, count, taps, width), sm::compute({count, width}, [=](sm::Index i, sm::Index j) {
                    return sm::sum_over(
                        taps, [=](sm::Index k) { return sm::abs(x((i + k) % height, j) - x(k % height, j / 2)); });
                  }));
  }
}

}  // namespace generated
