// Tensors over images whose rows are a pitch apart, as cameras, decoders, OpenCV and cudaMallocPitch give them.
#pragma once

#include "smelt/interop/sharing.hpp"

namespace smelt {

struct ImageOptions {
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::int64_t channels = 1;
  /// The bytes from a row to the one below it: negative for an image stored bottom up, and 0 for rows with no gap.
  std::int64_t pitch = 0;
  /// Each channel has a plane of its own. Otherwise a pixel's channels lie together.
  bool planar = false;
  /// The bytes from a plane to the next; 0 for `height` rows.
  std::int64_t plane_pitch = 0;
  /// This and the next are those of `WrapOptions`.
  Device device = Device::cpu();
  std::shared_ptr<const void> owner = nullptr;
};

namespace interop {

/// A pitch in elements. It must leave room for `needed` elements, and is `usual` if it is 0.
inline std::int64_t stride_of_pitch(std::string_view name, std::int64_t pitch, DType dtype, std::int64_t needed,
                                    std::int64_t usual) {
  const std::int64_t size = size_of(dtype);
  if (pitch == 0) return usual;
  if (pitch % size != 0) {
    core::fail("wrap_image: the {} of {} bytes is not a multiple of the {} bytes of an {}", name, pitch, size, dtype);
  }
  if (-needed < pitch / size && pitch / size < needed) {
    core::fail("wrap_image: the {} is {} bytes, but must pass over {} elements of {} bytes", name, pitch, needed, size);
  }
  return pitch / size;
}

/// The strides of [channels, height, width].
inline Strides image_strides(const ImageOptions& image, DType dtype) {
  if (image.height <= 0 || image.width <= 0 || image.channels <= 0) {
    core::fail("wrap_image: the height {}, width {} and channels {} must be positive", image.height, image.width,
               image.channels);
  }
  const std::int64_t row = Shape{image.width, image.planar ? 1 : image.channels}.numel();
  const std::int64_t down = stride_of_pitch("pitch", image.pitch, dtype, row, row);
  if (!image.planar) {
    if (image.plane_pitch != 0) core::fail("wrap_image: only a planar image has a plane_pitch");
    return {1, down, image.channels};
  }
  const std::int64_t gap = core::checked_multiply_add(down, down < 0 ? -1 : 1, 0);
  const std::int64_t plane = core::checked_multiply_add(image.height, gap, 0);
  return {stride_of_pitch("plane_pitch", image.plane_pitch, dtype, plane - gap + row, plane), down, 1};
}

}  // namespace interop

namespace functions {

/// A tensor [channels, height, width] over an image, with no copy. `top_left` is the first channel of the top row's
/// first pixel. The tensor is read-only if `T` is const.
template <class T>
  requires Element<std::remove_const_t<T>>
Tensor<std::remove_const_t<T>> wrap_image(T* top_left, const ImageOptions& image) {
  return smelt::wrap(top_left, {image.channels, image.height, image.width},
                     {image.device, interop::image_strides(image, dtype_of<std::remove_const_t<T>>), image.owner});
}

}  // namespace functions
}  // namespace smelt
