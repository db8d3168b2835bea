// Steps that are several layers of a network, as a chain's kernels are.
#pragma once

#include "generated/steps/pointwise.hpp"
#include "generated/steps/reductions.hpp"
#include "generated/steps/windows.hpp"

namespace generated {

inline Term perhaps_activated(Program& program, const Term& x) { return program.coin() ? activation(program, x) : x; }

inline Term with_residual(Program& program, const Term& x, const Term& y) {
  return x.shape() == y.shape() && !program.one_in(4) ? CALL((x, y), x + y) : y;
}

inline Term pointwise_convolution(Program& program, const Term& x, std::int64_t channels) {
  const Term w = program.leaf(program.dtype(x), {channels, x.shape()[1], 1, 1});
  return CALL((x, w), sm::conv2d(x, w));
}

/// It widens the channels, slides a window over each, and narrows them again.
inline Term inverted_residual(Program& program, const Term& x) {
  Term y = perhaps_activated(program, pointwise_convolution(program, x, program.pick({16, 24, 32, 35, 40})));
  const std::int64_t groups = y.shape()[1];
  const std::size_t kind = program.weighted({2, 1, 1});
  if (kind == 0) {
    const Term w = program.leaf(program.dtype(y), {groups, 1, 3, 3});
    y = CALL((y, w, groups), sm::conv2d(y, w, {.padding = 1, .groups = groups}));
  } else {
    y = kind == 1 ? depthwise(program, y) : pooling(program, y);
  }
  y = perhaps_activated(program, program.as_floats(y));
  return with_residual(program, x, pointwise_convolution(program, y, program.pick({x.shape()[1], x.shape()[1], 17})));
}

/// Two products along the last axis, with a norm between them or an activation. They may be a loop's body.
inline Term feed_forward(Program& program, const Term& x) {
  const std::int64_t width = program.pick({16, 24, 33});
  const Term up = program.leaf(program.dtype(x), {width, x.shape()[-1]});
  const Term down = program.leaf(program.dtype(x), {x.shape()[-1], width});
  const std::size_t kind = program.weighted({2, 1, 1, 2});
  if (kind == 3) {
    const Term gains = program.leaf(program.dtype(x), {2, width});
    return CALL((x, up, down, gains), sm::scan(
                                          [=](const auto& h, const auto& gain) {
                                            return std::pair(sm::linear(sm::relu(sm::linear(h, up) * gain), down),
                                                             gain);
                                          },
                                          x, gains)
                                          .state);
  }
  Term y = CALL((x, up), sm::linear(x, up));
  y = kind == 0   ? CALL((y, width), sm::layer_norm(y, {width}))
      : kind == 1 ? CALL((y), sm::softmax(y, -1))
                  : activation(program, y);
  return with_residual(program, x, CALL((y, down), sm::linear(y, down)));
}

/// A norm whose statistics the convolution's epilogue may take.
inline Term normalized_convolution(Program& program, const Term& operand) {
  const Term x = program.as_floats(operand);
  if (spatial_axes(x) != 2) reject();
  const Term product = program.one_in(3) ? dense_filter(program, x)
                                         : pointwise_convolution(program, x, program.pick({8, 16, 17, 24, 40}));
  const Term y = program.coin() ? product : with_residual(program, x, perhaps_activated(program, product));
  const std::int64_t channels = y.shape()[1];
  const std::size_t kind = program.weighted({2, 2, 1});
  if (kind == 0) {
    const Term running = program.leaf(program.dtype(y), {channels});
    return CALL((y, running), sm::batch_norm_training(y, running, running, {.eps = 0.125}).output);
  }
  const std::int64_t groups = program.pick({2, 4, channels});
  if (kind == 1) return CALL((y, groups), sm::group_norm(y, groups, {.eps = 0.125}));
  return own_statistic(program, y, program.coin() ? Extents{0, 2, 3} : Extents{2, 3});
}

inline Term block(Program& program, const Term& operand) {
  const Term x = program.as_floats(operand);
  if (spatial_axes(x) != 2) reject();
  return program.coin() ? inverted_residual(program, x) : feed_forward(program, x);
}

}  // namespace generated
