// Tensors over std::span, and spans over tensors. Nothing is copied.
#pragma once

#include <span>

#include "smelt/interop/sharing.hpp"

namespace smelt {

/// A tensor whose index zero is the span's first element. It must fill the span, or with strides stay inside it.
template <class T, std::size_t extent>
  requires Element<std::remove_const_t<T>>
Tensor<std::remove_const_t<T>> wrap(std::span<T, extent> elements, const Shape& shape,
                                    const WrapOptions& options = {}) {
  if (options.strides.empty() && shape.numel() != std::ssize(elements)) {
    core::fail("wrap: the shape {} has {} elements, but the span has {}", shape, shape.numel(), elements.size());
  }
  auto tensor = smelt::wrap(elements.data(), shape, options);
  const auto [begin, end] = core::footprint(*core::Access::array(tensor));
  if (begin < 0 || static_cast<std::size_t>(end) > elements.size_bytes()) {
    constexpr std::int64_t size = sizeof(T);
    core::fail("wrap: the shape {} with strides {} reaches the elements {} to {}, but the span has {}", shape,
               Shape(options.strides), begin / size, end / size - 1, elements.size());
  }
  return tensor;
}

/// A tensor of one axis.
template <class T, std::size_t extent>
  requires Element<std::remove_const_t<T>>
Tensor<std::remove_const_t<T>> wrap(std::span<T, extent> elements) {
  return smelt::wrap(elements.data(), {std::ssize(elements)});
}

namespace functions {

/// The elements of a contiguous tensor on the CPU, which must outlive the span. `as_span<const T>` only reads.
template <class Wanted = void, Element T>
  requires core::OneOf<Wanted, void, T, const T>
auto as_span(const Tensor<T>& tensor) {
  interop::require_host_access("as_span", *core::Access::array(tensor), !std::is_const_v<Wanted>);
  if (!tensor.is_contiguous()) {
    core::fail("as_span: the tensor {} with strides {} is not contiguous; clone() it", tensor.shape(),
               Shape(tensor.strides()));
  }
  return std::span<std::conditional_t<std::is_const_v<Wanted>, const T, T>>(tensor.data(), tensor.numel());
}

template <class Wanted = void, Element T>
void as_span(const Tensor<T>&&) = delete;  // The span could outlive a temporary's memory: name the tensor.

}  // namespace functions
}  // namespace smelt
