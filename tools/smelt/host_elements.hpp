// The elements of contiguous tensors in host memory. No kernel is involved, so this works from an export too.
#pragma once

#include <smelt/core/any_tensor.hpp>
#include <smelt/core/number.hpp>

namespace smelt::command {

inline core::Number element_of(const AnyTensor& tensor, std::int64_t position) {
  return core::with_element_type(tensor.dtype(), [&]<class T>(T) {
    using Wide = std::conditional_t<FloatElement<T>, double, std::int64_t>;
    return core::Number::of(dtype_of<T>, Wide(static_cast<const T*>(tensor.data())[position]));
  });
}

/// Each number is one that `core::Number::of` gives for `dtype`.
inline AnyTensor generate(DType dtype, const Shape& shape, core::FunctionRef<core::Number(std::int64_t)> element_at) {
  const core::ArrayHandle array = core::allocate_array(dtype, shape, Device::cpu());
  core::with_element_type(dtype, [&]<class T>(T) {
    T* const elements = reinterpret_cast<T*>(array->data);
    for (std::int64_t position = 0, count = shape.numel(); position < count; ++position) {
      if constexpr (FloatElement<T>) {
        elements[position] = static_cast<T>(element_at(position).real);
      } else {
        elements[position] = static_cast<T>(element_at(position).integer);
      }
    }
  });
  return core::Access::make<AnyTensor>(array);
}

/// From one float type to another.
inline AnyTensor converted(const AnyTensor& tensor, DType dtype) {
  return generate(dtype, tensor.shape(), [&](std::int64_t position) { return element_of(tensor, position); });
}

}  // namespace smelt::command
