// Paddle's three clips, for what `Optimizer::gradients` gives. An undefined gradient stays so. PyTorch's, which also
// gives the norm, is `clip_grad_norm`.
#pragma once

#include "smelt/ops/vector_norms.hpp"

namespace smelt::nn {

/// Brings each element into [min, max].
template <FloatElement T>
std::vector<Lazy<T>> clip_grad_by_value(std::vector<Lazy<T>> gradients, double min, double max) {
  if (!(min <= max)) core::fail("clip_grad_by_value: the range [{}, {}] is empty", min, max);
  for (Lazy<T>& gradient : gradients) {
    if (gradient.defined()) gradient = clamp(gradient, min, max);
  }
  return gradients;
}

/// Brings each element into [-limit, limit].
template <FloatElement T>
std::vector<Lazy<T>> clip_grad_by_value(std::vector<Lazy<T>> gradients, double limit) {
  return clip_grad_by_value(std::move(gradients), -limit, limit);
}

/// Scales all by one factor, so that their 2-norm as a single vector is at most `max_norm`.
template <FloatElement T>
std::vector<Lazy<T>> clip_grad_by_global_norm(std::vector<Lazy<T>> gradients, double max_norm) {
  ops::not_negative("clip_grad_by_global_norm", "max_norm", max_norm);
  return clip_grad_norm(std::move(gradients), max_norm, {.eps = 0}).gradients;
}

/// Scales each by a factor of its own, so that its 2-norm is at most `max_norm`.
template <FloatElement T>
std::vector<Lazy<T>> clip_grad_by_norm(std::vector<Lazy<T>> gradients, double max_norm) {
  ops::not_negative("clip_grad_by_norm", "max_norm", max_norm);
  for (Lazy<T>& gradient : gradients) gradient = clip_grad_by_global_norm<T>({gradient}, max_norm)[0];
  return gradients;
}

}  // namespace smelt::nn
