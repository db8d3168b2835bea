// Kernels with few, long reductions, for the schedules in which a GPU's blocks share them.
#pragma once

#include "support/interpret.hpp"
#include "support/reference.hpp"
#include "support/scheduled.hpp"

/// An image [batch, channels, height, width] whose mean is far from zero.
template <class T>
smelt::Tensor<T> offset_image(Inputs& make, const Point& shape, bool is_channels_last) {
  if (!is_channels_last) return make.reals<T>(shape, 2, 4);
  return make.reals<T>({shape[0], shape[2], shape[3], shape[1]}, 2, 4).permute({0, 3, 1, 2});
}

/// In the order of memory, since a scheduled result is contiguous.
template <class T>
smelt::Lazy<T> in_layout(const smelt::Lazy<T>& image, bool is_channels_last) {
  return is_channels_last ? smelt::Lazy<T>(smelt::permute(image, {0, 2, 3, 1})) : image;
}

template <class T>
smelt::Lazy<T> group_norm_silu(Inputs& make, const Point& shape, std::int64_t groups, bool is_channels_last) {
  const auto x = offset_image<T>(make, shape, is_channels_last);
  const auto weight = make.reals<T>({shape[1]});
  return in_layout<T>(smelt::silu(smelt::group_norm(x, groups, weight, make.reals<T>({shape[1]}))), is_channels_last);
}

/// The gradient of a training batch norm's input: four sums, of which only the mean must come first.
template <class T>
smelt::Lazy<T> batch_norm_backward(Inputs& make, const Point& shape, bool is_channels_last) {
  const auto x = offset_image<T>(make, shape, is_channels_last);
  const auto dy = offset_image<T>(make, shape, is_channels_last);
  const auto statistic = make.reals({shape[1]});
  const auto y = smelt::batch_norm_training(x, statistic, statistic).output;
  return in_layout<T>(std::get<0>(smelt::vjp(y, dy, x)), is_channels_last);
}

/// Runs an expression under one config, for a fixed size and for a dynamic one, and gives the former's summary.
template <class T>
std::string check_config(const smelt::Lazy<T>& expression, const smelt::schedule::Config& config) {
  const Values expected = interpreted(expression);
  Scheduled<T> scheduled(expression, smelt::Device::cuda());
  for (const bool is_dynamic : {true, false}) {
    scheduled.target.is_dynamic = is_dynamic;
    const Values result = scheduled.run_with([&](const smelt::fuse::Kernel&) { return config; });
    INFO(scheduled.summary);
    CHECK(near(result, expected, {.absolute = 2e-5 + 2 * roundoff<T>, .relative = 2e-5 + 4 * roundoff<T>}));
  }
  return scheduled.summary;
}
