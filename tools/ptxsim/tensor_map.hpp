// What cuTensorMapEncodeTiled and cuTensorMapEncodeIm2col write, and TMA reads. The real driver's format is opaque.
#pragma once

#include "types.hpp"

namespace ptxsim {

/// Axis 0 is the innermost. In im2col mode the axes are C, W, H, D and N, less those that the rank leaves out.
struct TensorMap {
  static constexpr U32 most_axes = 5;
  static constexpr U32 valid_mark = 0x70616d74;

  U64 address = 0;
  U8 rank = 0;
  U8 element_bytes = 0;
  U16 unused = 0;  ///< Clients clear one of these bits, to step around a fault of some drivers.
  U32 mark = valid_mark;
  std::array<U64, most_axes> strides{};     ///< In bytes.
  std::array<U32, most_axes> last_index{};  ///< The size less one, since it may be 2^32.
  std::array<U16, most_axes> box{};         ///< In im2col mode, the channels and the pixels.
  std::array<S16, most_axes> lower_corner{};
  std::array<S16, most_axes> upper_corner{};
  std::array<U8, most_axes> element_strides{};
  U8 swizzle_bytes = 16;  ///< 16 for none.
  bool is_im2col = false;
  bool fills_with_nan = false;
  bool rounds_to_tf32 = false;
};

/// Where a shared address lies under the swizzle that permutes the 16-byte chunks within each `span` bytes.
constexpr U32 swizzled(U32 address, U32 span) { return address ^ (address >> 3 & (span - 16)); }

}  // namespace ptxsim
