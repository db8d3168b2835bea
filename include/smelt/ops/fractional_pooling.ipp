// Window i starts at trunc((i + u) * step) - trunc(u * step) for a sample u. It is computed in the sample's type, as
// PyTorch and Paddle compute it, since its rounding decides the window.
#pragma once

#include "smelt/graph/reindex.hpp"
#include "smelt/ops/checks.hpp"
#include "smelt/ops/fractional_pooling.hpp"
#include "smelt/ops/planes.hpp"
#include "smelt/ops/windows.hpp"

namespace smelt::ops {

/// The windows along one axis. A kernel of 0 has each end where the next begins.
class FractionalWindows {
 public:
  FractionalWindows(std::int64_t input, std::int64_t output, std::int64_t kernel)
      : input_(input), output_(output), kernel_(kernel) {}

  std::int64_t output() const { return output_; }
  std::int64_t taps() const { return kernel_ > 0 ? kernel_ : std::min(input_ / output_ + 2, input_); }

  /// Where each of `windows` begins and ends, as i64. PyTorch moves the last one to the end of the input.
  std::pair<Value, Value> bounds(Value windows, Value sample, bool pins_last) const {
    const auto number = [&](std::int64_t count) { return sample.literal(static_cast<double>(count)); };
    const Value step = kernel_ > 0 ? number(input_ - kernel_) / number(std::max<std::int64_t>(output_ - 1, 1))
                                   : number(input_) / number(output_);
    if (kernel_ == 0) {
      // Paddle scales the sample down, so that the first and last windows are no longer than the others.
      const std::int64_t shortest = input_ / output_;
      sample =
          sample * minimum(number(shortest + 2) / step - 1, number(input_ + 1 - shortest) / step - number(output_ - 1));
    }
    const auto start_of = [&](Value window) {
      return graph::cast((graph::cast(window, sample.dtype()) + sample) * step, DType::i64) -
             graph::cast(sample * step, DType::i64);
    };
    Value start = start_of(windows);
    if (pins_last)
      start = where(windows < static_cast<double>(output_ - 1), start, static_cast<double>(input_ - kernel_));
    return {start, minimum(kernel_ > 0 ? start + static_cast<double>(kernel_) : start_of(windows + 1),
                           static_cast<double>(input_))};
  }

 private:
  std::int64_t input_;
  std::int64_t output_;
  std::int64_t kernel_;
};

inline FractionalWindows fractional_windows(Value x, int axis, int dimensions,
                                            const FractionalMaxPoolOptions& options) {
  const std::int64_t input = x.shape()[axis - dimensions];
  const std::int64_t output =
      resized_extent(x, axis, dimensions, "output_size", options.output_size, "output_ratio", options.output_ratio);
  const std::int64_t kernel =
      options.kernel.size() == 0 ? 0 : size_along(x, "kernel", options.kernel, axis, dimensions);
  if (const std::int64_t needed = output + std::max<std::int64_t>(kernel - 1, 0); needed > input) {
    core::fail("{}: {} windows need an extent of {} along spatial axis {}, but the input is {}", x.caller(), output,
               needed, axis, x.shape());
  }
  return {input, output, kernel};
}

/// The taps are laid over [planes, positions..., taps...].
SMELT_INLINE Value lower_fractional_pool(int dimensions, Value x, Value samples,
                                         const FractionalMaxPoolOptions& options, bool gives_indices) {
  require_spatial(x, dimensions);
  std::vector<std::int64_t> result(x.shape().begin(), x.shape().end() - dimensions);
  const std::int64_t planes = Shape(result).numel();
  const bool is_shared = samples.rank() == 0;
  if (!is_shared) {
    if (options.kernel.size() == 0)
      core::fail("{}: the option kernel is required, unless the sample is one number", x.caller());
    require_shape(samples, "tensor of samples", {result.size() == 2 ? result[0] : 1, result.back(), dimensions});
    samples = graph::reshape(samples, {planes, dimensions});
  }
  samples = widen(samples);
  samples = graph::require(samples, map(MapOp::logical_and, map(MapOp::less_equal, 0, samples), samples < 1));

  std::vector<std::int64_t> extents(1 + 2 * dimensions, is_shared ? 1 : planes);
  for (int axis = 0; axis < dimensions; ++axis) {
    const FractionalWindows windows = fractional_windows(x, axis, dimensions, options);
    result.push_back(extents[1 + axis] = windows.output());
    extents[1 + dimensions + axis] = windows.taps();
  }
  const graph::Variables axes = graph::axes_of(extents);
  Value places = graph::iota(x.graph(), extents, 0);
  for (int axis = 0; axis < dimensions; ++axis) {
    // PyTorch takes the width's sample first in an image, but last in a volume.
    const graph::Indices own{axes[0], dimensions == 2 ? 1 - axis : axis};
    const Value sample = is_shared ? samples : graph::reindex(samples, graph::used_extents(extents, own), own);
    const auto [start, end] = fractional_windows(x, axis, dimensions, options)
                                  .bounds(graph::iota(x.graph(), extents, axes[1 + axis]), sample, !is_shared);
    // A window with fewer taps than the longest repeats its last.
    places = places * static_cast<double>(x.shape()[axis - dimensions]) +
             minimum(start + graph::iota(x.graph(), extents, axes[1 + dimensions + axis]), end - 1);
  }

  std::vector<std::int64_t> source(x.shape().end() - dimensions, x.shape().end());
  source.insert(source.begin(), planes);
  const auto read = [&](Value at) { return gather_in_planes(graph::reshape(x, source), dimensions, at); };
  const Value taps = read(broadcast_to(places, extents));
  const Value best = place_of_largest(taps, places, 1 + dimensions);
  if (gives_indices) return graph::reshape(best, result);
  const Value largest = reduce(MapOp::maximum, taps, axes_from(taps, 1 + dimensions));
  return graph::reshape(differentiated_as(largest, read(best)), result);
}

}  // namespace smelt::ops
