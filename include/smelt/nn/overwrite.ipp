#pragma once

#include "smelt/expr/evaluation.hpp"
#include "smelt/nn/overwrite.hpp"
#include "smelt/ops/creation.hpp"

namespace smelt::nn::internal {

/// Both types are floats, and the array is contiguous and on the host.
inline core::ArrayHandle converted(const core::Array& array, DType dtype) {
  return core::with_element_type(array.dtype, [&]<class From>(From) {
    return core::with_element_type(dtype, [&]<class To>(To) -> core::ArrayHandle {
      if constexpr (FloatElement<From> && FloatElement<To>) {
        const auto* const elements = reinterpret_cast<const From*>(array.data);
        return core::Access::array(ops::generate<To>(array.shape, Device::cpu(), [&](std::int64_t position) {
          return static_cast<double>(elements[position]);
        }));
      } else {
        core::throw_internal_error("only floats are converted");
      }
    });
  });
}

SMELT_INLINE void overwrite(const core::ArrayHandle& destination, core::ArrayHandle source) {
  core::require_writable(*destination);
  const std::int64_t bytes = destination->shape.numel() * size_of(destination->dtype);
  if (bytes == 0) return;
  if (source->device.is_cuda() && destination->device.is_cuda() && source->dtype == destination->dtype &&
      core::is_contiguous(*source) && core::is_contiguous(*destination)) {
    return core::memory_of(destination->device).copy(*destination, *source, bytes);
  }
  if (!source->device.is_cpu() || !core::is_contiguous(*source)) source = core::copy_array(*source, Device::cpu());
  if (source->dtype != destination->dtype) source = converted(*source, destination->dtype);
  if (core::is_contiguous(*destination)) {
    return core::memory_of(destination->device).upload(*destination, source->data, bytes);
  }
  source = core::copy_array(*source, destination->device);
  expr::Recording recording;
  recording.tensor(source);
  core::ArrayHandle result = destination;
  expr::evaluate(recording, {&result, 1});
}

}  // namespace smelt::nn::internal
