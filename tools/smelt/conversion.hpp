#pragma once

#include <smelt/core/any_tensor.hpp>
#include <smelt/io/host_elements.hpp>

namespace smelt::command {

/// A contiguous tensor in host memory, from one float type to another.
inline AnyTensor converted(const AnyTensor& tensor, DType dtype) {
  const core::Array& array = *core::Access::array(tensor);
  return core::Access::make<AnyTensor>(
      io::generate(dtype, array.shape, [&](std::int64_t position) { return io::element_of(array, position); }));
}

}  // namespace smelt::command
