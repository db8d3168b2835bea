#pragma once

#include "smelt/core/array.hpp"

namespace smelt::nn::internal {

/// Copies between arrays of one shape that do not overlap, across devices and float types. It compiles nothing if the
/// destination is contiguous.
void overwrite(const core::ArrayHandle& destination, core::ArrayHandle source);

}  // namespace smelt::nn::internal

#ifndef SMELT_COMPILED
#include "smelt/nn/overwrite.ipp"
#endif
