#pragma once

#include <vector>

#include "smelt/core/print.hpp"
#include "smelt/core/refusal.hpp"
#include "smelt/core/views.hpp"

namespace smelt {
namespace core {

/// The members of a tensor that need expressions. It is defined with them.
template <class T>
struct TensorHooks;

/// The library's way past the public interface of its handles.
struct Access {
  template <class Handle>
  static const ArrayHandle& array(const Handle& handle) {
    if (handle.array_ == nullptr) fail("the tensor is undefined: it was default-constructed or moved from");
    return handle.array_;
  }

  template <class Handle>
  static Handle make(ArrayHandle array) {
    Handle handle;
    handle.array_ = std::move(array);
    return handle;
  }
};

/// A specification that ends in e, f or g is for each element, and any other for the whole text.
struct TensorFormatter : ToStringFormatter {
  template <class Handle>
  auto format(const Handle& tensor, fmt::format_context& context) const {
    const std::string_view wanted = specification();
    const bool is_for_elements = wanted.ends_with('e') || wanted.ends_with('f') || wanted.ends_with('g');
    if (!is_for_elements) return ToStringFormatter::format(tensor, context);
    return write(tensor.defined() ? print_array(*Access::array(tensor), wanted) : to_string(tensor), context);
  }
};

}  // namespace core

struct TransferOptions {
  /// A copy between the host and a GPU does not wait, and one to the host is pinned. Whatever uses the host's side
  /// through a tensor waits for the copy first.
  bool non_blocking = false;
};

/// A shared handle to elements on a device. Copying a tensor, or taking a view of it, copies no elements.
/// `y = expression` evaluates into new memory and rebinds `y`; `y.assign(expression)` writes into `y`'s memory.
template <Element T>
class Tensor {
 public:
  using value_type = T;

  /// An undefined tensor, which can only be assigned to with `=`.
  Tensor() = default;

  bool defined() const { return array_ != nullptr; }
  // A temporary gives copies, so that a loop over `eval(e).shape()` is safe.
  const Shape& shape() const& { return array().shape; }
  Shape shape() const&& { return array().shape; }
  const Strides& strides() const& { return array().strides; }
  Strides strides() const&& { return array().strides; }
  int rank() const { return shape().rank(); }
  std::int64_t numel() const { return shape().numel(); }
  Device device() const { return array().device; }
  bool is_contiguous() const { return core::is_contiguous(array()); }
  /// True over const memory. Smelt refuses to write to such a tensor and its views, and so must users of `data()`.
  bool is_read_only() const { return array().is_read_only; }
  /// True in memory from `pin_memory`, or from a copy to the host that did not wait.
  bool is_pinned() const { return core::is_pinned(array()); }
  /// The element at index zero. On a GPU this is a device pointer. It waits for a transfer from or to pinned memory,
  /// and for the fill of a new tensor.
  T* data() const {
    core::await_elements(array());
    return reinterpret_cast<T*>(array().data);
  }

  /// The elements in row-major order, on the host.
  std::vector<T> to_vector() const {
    if constexpr (std::is_same_v<T, bool>) {
      std::vector<std::uint8_t> bytes(numel());
      core::read_elements(array(), bytes.data());
      return {bytes.begin(), bytes.end()};
    } else {
      std::vector<T> elements(numel());
      core::read_elements(array(), elements.data());
      return elements;
    }
  }

  /// The only element.
  T item() const {
    if (numel() != 1) core::fail("item: the tensor {} has {} elements, not one", shape(), numel());
    T element{};
    core::read_elements(array(), &element);
    return element;
  }

  /// A contiguous copy.
  Tensor clone() const { return from(core::copy_array(array(), device())); }
  /// This tensor if it is on `target` already, or else a contiguous copy there.
  Tensor to(Device target, const TransferOptions& options = {}) const {
    if (target == device()) return *this;
    return from(options.non_blocking ? core::start_copy(array(), target) : core::copy_array(array(), target));
  }
  /// This tensor if it is pinned already, or else a contiguous copy in page-locked memory, which every GPU transfers
  /// directly. The tensor is on the CPU, and `gpu` is the device whose context allocates.
  Tensor pin_memory(Device gpu = Device::cuda()) const {
    return is_pinned() ? *this : from(core::pin_array(array(), gpu));
  }

  // Views of the same memory. The free functions of these names build expressions instead.
  Tensor view(const Shape& new_shape) const { return from(core::reshape_array(array(), new_shape)); }
  Tensor permute(const Axes& order) const { return through(core::permute_view(shape(), order)); }
  Tensor transpose(std::int64_t first, std::int64_t second) const {
    return through(core::transpose_view(shape(), first, second));
  }
  Tensor slice(std::int64_t axis, const SliceOptions& range) const {
    return through(core::slice_view(shape(), axis, range));
  }
  Tensor select(std::int64_t axis, std::int64_t index) const {
    return through(core::select_view(shape(), axis, index));
  }
  Tensor squeeze(std::int64_t axis) const { return through(core::squeeze_view(shape(), axis)); }
  Tensor unsqueeze(std::int64_t axis) const { return through(core::unsqueeze_view(shape(), axis)); }
  Tensor expand(const Shape& new_shape) const { return through(core::expand_view(shape(), new_shape)); }

  /// Writes an expression, a tensor or a number into this tensor's memory, broadcasting it.
  /// The result is right even when `source` reads that memory.
  template <class Source>
  const Tensor& assign(const Source& source) const {
    core::TensorHooks<T>::assign(*this, source);
    return *this;
  }

  /// One element, in the index notation of `compute`.
  template <class... Indices>
  auto operator()(const Indices&... indices) const {
    return core::TensorHooks<T>::element(*this, indices...);
  }

  SMELT_REFUSE("a tensor is not a truth value: ask item() or defined(), choose with where(), combine with & and |",
               explicit operator bool() const);
  SMELT_REFUSE("a tensor has no []: take a view with select() or slice(), or read it with item() or to_vector()",
               core::Refused operator[](std::int64_t) const);

 private:
  friend core::Access;

  const core::Array& array() const { return *core::Access::array(*this); }
  static Tensor from(core::ArrayHandle handle) { return core::Access::make<Tensor>(std::move(handle)); }
  Tensor through(const core::View& window) const { return from(core::apply_view(array(), window)); }

  core::ArrayHandle array_;
};

/// The elements in nested brackets, abridged when there are many.
template <Element T>
std::string to_string(const Tensor<T>& tensor) {
  return tensor.defined() ? core::print_array(*core::Access::array(tensor)) : "undefined";
}

}  // namespace smelt

template <smelt::Element T>
struct fmt::formatter<smelt::Tensor<T>> : smelt::core::TensorFormatter {};
