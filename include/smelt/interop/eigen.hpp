// Tensors over Eigen's matrices and arrays, and Eigen's maps over tensors. Nothing is copied.
#pragma once

#include <Eigen/Core>

#include "smelt/interop/sharing.hpp"

namespace smelt {
namespace interop {

/// Smelt's name for one of Eigen's scalars.
template <class Scalar>
using ElementFor = std::conditional_t<std::is_same_v<Scalar, Eigen::half>, Float16,
                                      std::conditional_t<std::is_same_v<Scalar, Eigen::bfloat16>, BFloat16, Scalar>>;

/// The same pointer as one to Smelt's elements, as const as it was.
template <class Scalar>
auto* as_elements(Scalar* data) {
  using T = ElementFor<std::remove_const_t<Scalar>>;
  static_assert(Element<T>, "wrap: no tensor holds this scalar type: cast() the object into one that Smelt has");
  return reinterpret_cast<std::conditional_t<std::is_const_v<Scalar>, const T, T>*>(data);
}

template <class X>
concept EigenDense =
    requires(const std::remove_cvref_t<X>& object) { []<class D>(const Eigen::DenseBase<D>&) {}(object); };

/// The type behind a `MatrixBase`, or the one from which a user's class derives.
template <EigenDense X>
using Concrete = std::remove_cvref_t<decltype(std::declval<X&>().derived())>;

template <class X>
concept EigenPlain = std::is_base_of_v<Eigen::PlainObjectBase<std::remove_cvref_t<X>>, std::remove_cvref_t<X>>;

/// A Ref to const holds a copy of whatever it cannot point to.
template <class X>
inline constexpr bool may_hold_elements = EigenPlain<X>;
template <class Plain, int options, class Stride>
inline constexpr bool may_hold_elements<Eigen::Ref<const Plain, options, Stride>> = true;

/// What a map asks of a tensor. An extent or a stride is `Eigen::Dynamic` if any will do, and a stride of 0 is packed.
struct MapType {
  std::int64_t rows;
  std::int64_t columns;
  bool is_row_major;
  std::int64_t outer_stride;
  std::int64_t inner_stride;
};

/// The map of that type which covers an array.
inline MapType fit_map(const MapType& type, const core::Array& array) {
  std::vector<std::int64_t> extents = array.shape.extents();
  Strides strides = array.strides;
  if (extents.size() == 1 && (type.rows == 1 || type.columns == 1)) {
    const int added = type.columns == 1 ? 1 : 0;
    extents.insert(extents.begin() + added, 1);
    strides.insert(strides.begin() + added, 1);
  }
  const auto allows = [](std::int64_t wanted, std::int64_t actual) {
    return wanted == Eigen::Dynamic || wanted == actual;
  };
  if (extents.size() != 2 || !allows(type.rows, extents[0]) || !allows(type.columns, extents[1])) {
    const auto name = [](std::int64_t extent) { return extent == Eigen::Dynamic ? "any" : std::to_string(extent); };
    core::fail("as_eigen: the tensor is {}, but the type is [{}, {}]", array.shape, name(type.rows),
               name(type.columns));
  }

  const auto stride_along = [&](int axis, std::int64_t wanted, std::int64_t packed) {
    const std::int64_t usual = wanted == Eigen::Dynamic || wanted == 0 ? packed : wanted;
    if (extents[axis] == 1 || array.shape.numel() == 0) return usual;
    // Eigen::Ref would take a stride of 0 to mean packed, and read past the tensor.
    if (strides[axis] == 0) core::fail("as_eigen: the tensor {} repeats its elements; clone() it", array.shape);
    if (wanted != Eigen::Dynamic && strides[axis] != usual) {
      core::fail("as_eigen: the tensor {} has the strides {}, but the {}-major type needs {} between its {}",
                 array.shape, Shape(array.strides), type.is_row_major ? "row" : "column", usual,
                 axis == 0 ? "rows" : "columns");
    }
    return strides[axis];
  };
  const int inner_axis = type.is_row_major ? 1 : 0;
  const std::int64_t inner = stride_along(inner_axis, type.inner_stride, 1);
  const std::int64_t outer = stride_along(1 - inner_axis, type.outer_stride, inner * extents[inner_axis]);
  return {extents[0], extents[1], type.is_row_major, type.outer_stride == 0 ? 0 : outer,
          type.inner_stride == 0 ? 0 : inner};
}

}  // namespace interop

/// A tensor over a matrix, an array, or a map, ref, block or transpose of one. It is [rows, columns], or [size] for a
/// type that is a vector, and is read-only if the object is const.
template <interop::EigenDense Dense>
auto wrap(Dense&& dense, const MemoryOptions& options = {}) {
  using Type = interop::Concrete<Dense>;
  static_assert((Type::Flags & Eigen::DirectAccessBit) != 0,
                "wrap: this Eigen expression is not in memory: store it in a matrix first");
  auto& object = dense.derived();
  auto* const data = interop::as_elements(object.data());
  if constexpr (Type::IsVectorAtCompileTime) {
    return smelt::wrap(data, {object.size()}, {options.device, {object.innerStride()}, options.owner});
  } else {
    const std::int64_t outer = object.outerStride();
    const std::int64_t inner = object.innerStride();
    const Strides strides = Type::IsRowMajor ? Strides{outer, inner} : Strides{inner, outer};
    return smelt::wrap(data, {object.rows(), object.cols()}, {options.device, strides, options.owner});
  }
}

template <interop::EigenDense Dense>
  requires(!std::is_reference_v<Dense> && interop::may_hold_elements<interop::Concrete<Dense>>)
void wrap(Dense&&, const MemoryOptions& = {}) = delete;  // The tensor would outlive a temporary: name the matrix.

namespace functions {

/// An `Eigen::Map<Plain>` of a tensor on the CPU, which must outlive it. A const `Plain` only reads. By default the
/// tensor may have any strides; with `Eigen::OuterStride<>` or `Eigen::Stride<0, 0>`, Eigen can use vectors.
template <interop::EigenPlain Plain, class Stride = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>, Element T>
auto as_eigen(const Tensor<T>& tensor) {
  using Scalar = typename Plain::Scalar;
  static_assert(std::is_same_v<interop::ElementFor<Scalar>, T>,
                "as_eigen: the element types differ: convert with smelt::cast<T>()");
  constexpr int outer = Stride::OuterStrideAtCompileTime;
  constexpr int inner = Stride::InnerStrideAtCompileTime;
  const core::Array& array = *core::Access::array(tensor);
  interop::require_host_access("as_eigen", array, !std::is_const_v<Plain>);
  const interop::MapType map = interop::fit_map(
      {Plain::RowsAtCompileTime, Plain::ColsAtCompileTime, Plain::IsRowMajor != 0, outer, inner}, array);
  return Eigen::Map<Plain, Eigen::Unaligned, Eigen::Stride<outer, inner>>(
      reinterpret_cast<Scalar*>(tensor.data()), map.rows, map.columns, {map.outer_stride, map.inner_stride});
}

template <class... Types, Element T>
void as_eigen(const Tensor<T>&&) = delete;  // The map could outlive a temporary's memory: name the tensor.

}  // namespace functions
}  // namespace smelt
