#pragma once

#include "smelt/core/host_elements.hpp"
#include "smelt/expr/evaluation.hpp"
#include "smelt/nn/overwrite.hpp"

namespace smelt::nn::internal {

SMELT_INLINE void overwrite(const core::ArrayHandle& destination, core::ArrayHandle source) {
  core::require_writable(*destination);
  const std::int64_t bytes = destination->shape.numel() * size_of(destination->dtype);
  if (bytes == 0) return;
  if (source->device.is_cuda() && destination->device.is_cuda() && source->dtype == destination->dtype) {
    if (core::is_contiguous(*destination)) {
      if (!core::is_contiguous(*source)) source = core::copy_array(*source, source->device);
      return core::memory_of(destination->device).copy(*destination, *source, bytes);
    }
  } else {
    if (!source->device.is_cpu() || !core::is_contiguous(*source)) source = core::copy_array(*source, Device::cpu());
    core::await_elements(*source);
    if (source->dtype != destination->dtype) source = core::convert_floats(*source, destination->dtype);
    if (core::is_contiguous(*destination)) {
      if (destination->device.is_cpu()) core::await_elements(*destination);
      return core::memory_of(destination->device).upload(*destination, source->data, bytes);
    }
  }
  source = core::copy_array(*source, destination->device);
  expr::Recording recording;
  recording.tensor(source);
  core::ArrayHandle result = destination;
  expr::evaluate(recording, {&result, 1});
}

}  // namespace smelt::nn::internal
