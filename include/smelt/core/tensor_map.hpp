#pragma once

#include <cstdint>

#include "smelt/core/dtype.hpp"
#include "smelt/core/vector.hpp"

namespace smelt::core {

/// How the tensor memory accelerator sees one of a kernel's buffers. Axes are innermost first. Lines of a box are
/// swizzled by 128 bytes, and what lies outside the tensor reads as zero.
struct TensorMap {
  int argument = 0;          // which of the kernel's pointers
  std::int64_t offset = 0;   // from that, in bytes
  DType dtype = DType::f16;  // f16, bf16, a byte, or f32, which is encoded as TFLOAT32 so that the copy rounds
  Vector<std::int64_t> extents = {};
  Vector<std::int64_t> strides = {};  // in bytes, for all axes but the first
  Vector<std::int64_t> box = {};      // for im2col: the channels, then the pixels
  // For im2col alone, for each spatial axis:
  Vector<int> lower_corner = {};
  Vector<int> upper_corner = {};
  Vector<int> steps = {};  // the traversal stride

  bool is_im2col() const { return !steps.empty(); }
};

}  // namespace smelt::core
