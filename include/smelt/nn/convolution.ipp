#pragma once

#include <algorithm>

#include "smelt/core/join.hpp"
#include "smelt/nn/convolution.hpp"
#include "smelt/nn/sizes.hpp"

namespace smelt::nn::internal {

inline Shape for_each_axis(const std::string& caller, const char* role, const PerAxis& values, int dimensions) {
  std::vector<std::int64_t> extents(values.begin(), values.end());
  if (values.size() == 1) extents.resize(dimensions, *values.begin());
  if (std::ssize(extents) == dimensions && std::ranges::all_of(extents, [](std::int64_t n) { return n > 0; }))
    return extents;
  core::fail("{}: {}={} must be one positive number, or {}", caller, role, Shape(extents), dimensions);
}

inline std::string describe(std::int64_t value) { return std::to_string(value); }

inline std::string describe(const std::array<std::int64_t, 2>& sides) {
  return sides[0] == sides[1] ? describe(sides[0]) : core::format("[{}, {}]", sides[0], sides[1]);
}

/// As it was given: one value, or a list.
template <class T>
std::string describe(const ops::SpatialValues<T>& values) {
  core::Vector<std::string> texts;
  for (const T& value : values) texts.push_back(describe(value));
  return texts.size() == 1 ? texts[0] : core::format("[{}]", fmt::join(texts, ", "));
}

SMELT_INLINE ConvForm::ConvForm(int dimensions, bool is_transposed, std::int64_t in_channels, std::int64_t out_channels,
                                const PerAxis& kernel_size, const smelt::ConvOptions& options)
    : name(core::format("Conv{}{}d", is_transposed ? "Transpose" : "", dimensions)), bias{out_channels} {
  const std::int64_t groups = options.groups;
  check_sizes(name, {{"in_channels", in_channels}, {"out_channels", out_channels}});
  if (groups < 1 || in_channels % groups != 0 || out_channels % groups != 0) {
    core::fail("{}: groups={} must be positive and divide in_channels={} and out_channels={}", name, groups,
               in_channels, out_channels);
  }
  const Shape kernel = for_each_axis(name, "kernel_size", kernel_size, dimensions);
  std::vector extents =
      is_transposed ? std::vector{in_channels, out_channels / groups} : std::vector{out_channels, in_channels / groups};
  for (const std::int64_t extent : kernel) extents.push_back(extent);
  weight = ops::checked_shape(name, extents);
  fan_in = weight[1] * kernel.numel();
  settings = core::format("{}, {}, kernel_size={}, stride={}", in_channels, out_channels, kernel,
                          for_each_axis(name, "stride", options.stride, dimensions));
  if (const std::string padding = options.padding.is_same() ? "same" : describe(options.padding); padding != "0")
    settings += ", padding=" + padding;
  if (const std::string dilation = describe(options.dilation); dilation != "1") settings += ", dilation=" + dilation;
  if (groups != 1) settings += core::format(", groups={}", groups);
}

}  // namespace smelt::nn::internal
