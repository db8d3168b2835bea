#pragma once

#include "smelt/ops/checks.hpp"
#include "smelt/ops/planes.hpp"
#include "smelt/ops/unpooling.hpp"
#include "smelt/ops/windows.hpp"

namespace smelt::ops {

inline std::int64_t unpooled_extent(Value x, int axis, int dimensions, const MaxUnpoolOptions& options) {
  const PerAxis& stride = options.stride.size() == 0 ? options.kernel : options.stride;
  const graph::Window window = window_along(x, 0, axis, dimensions, {options.kernel, stride, options.padding, 1});
  const std::int64_t least = core::checked_multiply_add(x.shape()[axis - dimensions] - 1, window.stride,
                                                        window.kernel - window.pad_before - window.pad_after);
  if (options.output_size.size() == 0) return at_least(x, "output size", least, 1);
  const std::int64_t size = size_along(x, "output_size", options.output_size, axis, dimensions);
  if (size > least - window.stride && size < least + window.stride) return size;
  core::fail("{}: the output_size is {} along spatial axis {}, but must be from {} to {} for the input {}", x.caller(),
             size, axis, least - window.stride + 1, least + window.stride - 1, x.shape());
}

SMELT_INLINE Value lower_max_unpool(int dimensions, Value x, Value indices, const MaxUnpoolOptions& options) {
  require_spatial(x, dimensions);
  require_pixels(x, dimensions);
  require_shape(indices, "tensor of indices", x.shape());
  if (options.padding.is_same()) core::fail("{}: the padding must be given as numbers", x.caller());
  std::vector<std::int64_t> result(x.shape().begin(), x.shape().end() - dimensions);
  const std::int64_t planes = Shape(result).numel();
  for (int axis = 0; axis < dimensions; ++axis) result.push_back(unpooled_extent(x, axis, dimensions, options));

  const auto flat = [&](Value image) { return graph::reshape(image, {planes, plane_size(image, dimensions)}); };
  return graph::reshape(
      graph::scatter(flat(broadcast_to(x.literal(0), result)), 1, flat(indices), flat(x), std::nullopt), result);
}

}  // namespace smelt::ops
