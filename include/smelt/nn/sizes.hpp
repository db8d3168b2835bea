// The sizes that a layer is made with.
#pragma once

#include "smelt/nn/module.hpp"

namespace smelt::nn::internal {

struct Size {
  const char* name;
  std::int64_t value;
  std::int64_t least = 0;
};

/// Throws if a size is below its least, or if a weight with an axis for each would have too many elements.
void check_sizes(std::string_view layer, std::initializer_list<Size> sizes);

/// The base of a layer, which prints its checked sizes and then `settings`.
Module sized_module(const std::string& name, std::initializer_list<Size> sizes, const std::string& settings = "");

}  // namespace smelt::nn::internal

#ifndef SMELT_COMPILED
#include "smelt/nn/sizes.ipp"
#endif
