// Recognises, from its indices, an operand whose tiles Hopper's tensor memory accelerator (TMA) can copy: a strided
// matrix, or an image under a sliding window.
#pragma once

#include "smelt/core/tensor_map.hpp"
#include "smelt/schedule/gpu/gemm/operand.hpp"

namespace smelt::schedule::gpu {

struct TensorAccess {
  core::TensorMap map;
  /// The coordinates of a box, and then im2col's offsets, over the kernel's axes and the two below.
  graph::Indices coordinates;

  /// Stand for where the box starts along the operand's side and along K.
  static constexpr Variable side{INT32_MAX - 3, INT32_MAX / 2};
  static constexpr Variable k{INT32_MAX - 4, INT32_MAX / 2};
};

/// Empty if TMA cannot express the operand.
std::optional<TensorAccess> tensor_access(const GemmOperand& operand);

/// The same for a load whose lines are contiguous, in boxes of so many elements and lines. The elements stand for K.
std::optional<TensorAccess> access_by_lines(const fuse::Term& load, Variable lines, Variable elements,
                                            core::Vector<std::int64_t> box);

}  // namespace smelt::schedule::gpu

#ifndef SMELT_COMPILED
#include "smelt/schedule/gpu/gemm/tensor_access.ipp"
#endif
