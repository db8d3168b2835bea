// All of eigen.hpp, and the same for Eigen's tensor module, which takes a while to compile.
#pragma once

#include <algorithm>
#include <limits>
#include <unsupported/Eigen/CXX11/Tensor>

#include "smelt/interop/eigen.hpp"

namespace smelt {
namespace interop {

template <class X>
inline constexpr bool is_eigen_tensor = false;
template <class Scalar, int rank, int options, class Index>
inline constexpr bool is_eigen_tensor<Eigen::Tensor<Scalar, rank, options, Index>> = true;
template <class Scalar, class Extents, int options, class Index>
inline constexpr bool is_eigen_tensor<Eigen::TensorFixedSize<Scalar, Extents, options, Index>> = true;

template <class X>
inline constexpr bool is_eigen_tensor_map = false;
template <class Plain, int options, template <class> class Pointer>
inline constexpr bool is_eigen_tensor_map<Eigen::TensorMap<Plain, options, Pointer>> = true;

template <class X>
concept EigenTensor = is_eigen_tensor<std::remove_cvref_t<X>>;

template <class X>
concept EigenTensorOrMap = EigenTensor<X> || is_eigen_tensor_map<std::remove_cvref_t<X>>;

template <class X>
inline constexpr bool is_row_major = static_cast<int>(std::remove_cvref_t<X>::Layout) == Eigen::RowMajor;

/// Eigen's tensors have no strides of their own.
inline Strides packed_strides(const Shape& shape, bool row_major) {
  if (row_major) return core::contiguous_strides(shape);
  Strides strides = core::contiguous_strides(std::vector(shape.extents().rbegin(), shape.extents().rend()));
  std::ranges::reverse(strides);
  return strides;
}

inline void require_packed(const core::Array& array, int rank, bool row_major, std::int64_t most_elements) {
  const Shape& shape = array.shape;
  if (shape.rank() != rank) core::fail("as_eigen: the tensor is {}, but the type has {} axes", shape, rank);
  if (shape.numel() > most_elements) core::fail("as_eigen: the tensor {} is too large for the type's indices", shape);
  const Strides packed = packed_strides(shape, row_major);
  for (int axis = 0; axis < rank && shape.numel() > 0; ++axis) {
    if (shape[axis] == 1 || array.strides[axis] == packed[axis]) continue;
    core::fail("as_eigen: the tensor {} has the strides {}, but the {}-major type needs {}", shape,
               Shape(array.strides), row_major ? "row" : "column", Shape(packed));
  }
}

}  // namespace interop

/// A tensor over a `Tensor`, `TensorFixedSize` or `TensorMap`, with the same indices in either storage order. It is
/// read-only if the elements are const.
template <interop::EigenTensorOrMap Source>
auto wrap(Source&& source, const MemoryOptions& options = {}) {
  std::vector<std::int64_t> extents(source.rank());
  for (std::size_t axis = 0; axis < extents.size(); ++axis) extents[axis] = source.dimensions()[axis];
  return smelt::wrap(interop::as_elements(source.data()), extents,
                     {options.device, interop::packed_strides(extents, interop::is_row_major<Source>), options.owner});
}

template <interop::EigenTensorOrMap Source>
  requires(!std::is_reference_v<Source> && interop::EigenTensor<Source>)
void wrap(Source&&, const MemoryOptions& = {}) = delete;  // The tensor would outlive a temporary: name it.

namespace functions {

/// An `Eigen::TensorMap<Plain>` of a tensor on the CPU, which must outlive it and be packed in `Plain`'s storage order.
/// A const `Plain` only reads.
template <interop::EigenTensor Plain, Element T>
Eigen::TensorMap<Plain> as_eigen(const Tensor<T>& tensor) {
  using Scalar = typename Plain::Scalar;
  using Index = typename Plain::Index;
  static_assert(std::is_same_v<interop::ElementFor<Scalar>, T>,
                "as_eigen: the element types differ: convert with smelt::cast<T>()");
  static_assert(std::is_same_v<typename Plain::Dimensions, Eigen::DSizes<Index, Plain::NumIndices>>,
                "as_eigen: ask for an Eigen::Tensor, whose extents are those of the tensor");
  const core::Array& array = *core::Access::array(tensor);
  interop::require_host_access("as_eigen", array, !std::is_const_v<Plain>);
  interop::require_packed(array, Plain::NumIndices, interop::is_row_major<Plain>, std::numeric_limits<Index>::max());
  typename Plain::Dimensions extents;
  for (int axis = 0; axis < Plain::NumIndices; ++axis) extents[axis] = static_cast<Index>(array.shape[axis]);
  return {reinterpret_cast<Scalar*>(tensor.data()), extents};
}

}  // namespace functions
}  // namespace smelt
