#pragma once

#include "smelt/core/join.hpp"
#include "smelt/nn/sizes.hpp"
#include "smelt/ops/creation.hpp"

namespace smelt::nn::internal {

SMELT_INLINE void check_sizes(std::string_view layer, std::initializer_list<Size> sizes) {
  std::vector<std::int64_t> extents;
  extents.reserve(sizes.size());
  for (const auto& [name, value, least] : sizes) {
    if (value < least) core::fail("{}: {} is {}, but must be at least {}", layer, name, value, least);
    extents.push_back(value);
  }
  ops::checked_shape(layer, extents);
}

SMELT_INLINE Module sized_module(const std::string& name, std::initializer_list<Size> sizes,
                                 const std::string& settings) {
  check_sizes(name, sizes);
  core::Vector<std::int64_t> values;
  for (const Size& size : sizes) values.push_back(size.value);
  return Module(name, core::format("{}{}", fmt::join(values, ", "), settings));
}

}  // namespace smelt::nn::internal
