#pragma once

#include "smelt/core/tensor.hpp"

namespace smelt {

/// A tensor whose element type is known only at run time. It is a shared handle, as `Tensor<T>` is.
class AnyTensor {
 public:
  /// An undefined tensor, which can only be assigned to.
  AnyTensor() = default;
  template <Element T>
  AnyTensor(const Tensor<T>& tensor) : array_(tensor.defined() ? core::Access::array(tensor) : nullptr) {}

  bool defined() const { return array_ != nullptr; }
  DType dtype() const { return array().dtype; }
  Shape shape() const { return array().shape; }
  Strides strides() const { return array().strides; }
  int rank() const { return array().shape.rank(); }
  std::int64_t numel() const { return array().shape.numel(); }
  Device device() const { return array().device; }
  bool is_contiguous() const { return core::is_contiguous(array()); }
  bool is_pinned() const { return core::is_pinned(array()); }
  /// The element at index zero. On a GPU this is a device pointer. It waits as `Tensor::data` does.
  void* data() const {
    core::await_elements(array());
    return array().data;
  }

  /// The same memory with a static type. It converts nothing, so `T` must be the element type.
  template <Element T>
  Tensor<T> as() const {
    if (dtype() != dtype_of<T>) core::fail("as: the tensor holds {}, but {} was asked for", dtype(), dtype_of<T>);
    return core::Access::make<Tensor<T>>(array_);
  }

  /// A contiguous copy.
  AnyTensor clone() const { return copy_on(device()); }
  /// This tensor if it is on `target` already, or else a contiguous copy there.
  AnyTensor to(Device target, const TransferOptions& options = {}) const {
    if (target == device()) return *this;
    return options.non_blocking ? core::Access::make<AnyTensor>(core::start_copy(array(), target)) : copy_on(target);
  }
  /// As `Tensor::pin_memory`.
  AnyTensor pin_memory(Device gpu = Device::cuda()) const {
    return is_pinned() ? *this : core::Access::make<AnyTensor>(core::pin_array(array(), gpu));
  }

 private:
  friend core::Access;
  const core::Array& array() const { return *core::Access::array(*this); }
  AnyTensor copy_on(Device target) const { return core::Access::make<AnyTensor>(core::copy_array(array(), target)); }

  core::ArrayHandle array_;
};

inline std::string to_string(const AnyTensor& tensor) {
  return tensor.defined() ? core::print_array(*core::Access::array(tensor)) : "undefined";
}

}  // namespace smelt

template <>
struct fmt::formatter<smelt::AnyTensor> : smelt::core::TensorFormatter {};
