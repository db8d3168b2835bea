// The elements of contiguous arrays in host memory, as numbers. No kernel is involved, so this works from an export
// too.
#pragma once

#include "smelt/core/array.hpp"
#include "smelt/core/function_ref.hpp"
#include "smelt/core/number.hpp"

namespace smelt::core {

inline Number element_of(const Array& array, std::int64_t position) {
  return with_element_type(array.dtype, [&]<class T>(T) {
    using Wide = std::conditional_t<FloatElement<T>, double, std::int64_t>;
    return Number::of(dtype_of<T>, Wide(reinterpret_cast<const T*>(array.data)[position]));
  });
}

/// Each number is one that `Number::of` gives for `dtype`.
inline ArrayHandle generate_array(DType dtype, const Shape& shape, FunctionRef<Number(std::int64_t)> element_at) {
  ArrayHandle array = allocate_array(dtype, shape, Device::cpu());
  with_element_type(dtype, [&]<class T>(T) {
    T* const elements = reinterpret_cast<T*>(array->data);
    for (std::int64_t position = 0, count = shape.numel(); position < count; ++position) {
      if constexpr (FloatElement<T>) {
        elements[position] = static_cast<T>(element_at(position).real);
      } else {
        elements[position] = static_cast<T>(element_at(position).integer);
      }
    }
  });
  return array;
}

inline ArrayHandle convert_floats(const Array& array, DType dtype) {
  return generate_array(dtype, array.shape, [&](std::int64_t position) { return element_of(array, position); });
}

/// A float as an element of `dtype` would hold it, if that is narrow. Any other number stays as it is.
inline Number rounded_to(DType dtype, Number number) {
  if (dtype == DType::f16) number.real = Float16(static_cast<float>(number.real));
  if (dtype == DType::bf16) number.real = BFloat16(static_cast<float>(number.real));
  return number;
}

}  // namespace smelt::core
