#pragma once

#include <smelt/core/any_tensor.hpp>
#include <smelt/core/host_elements.hpp>

namespace smelt::command {

/// A contiguous tensor in host memory, from one float type to another.
inline AnyTensor converted(const AnyTensor& tensor, DType dtype) {
  return core::Access::make<AnyTensor>(core::convert_floats(*core::Access::array(tensor), dtype));
}

}  // namespace smelt::command
