// NumPy's .npy files, which hold one tensor each.
#pragma once

#include "smelt/core/any_tensor.hpp"
#include "smelt/io/npy_header.hpp"
#include "smelt/ops/creation.hpp"

namespace smelt {

/// What a .npy file holds.
struct NpyInfo {
  DType dtype = DType::f32;
  Shape shape;
};

namespace io {

inline core::ArrayHandle read_npy(const std::string& path, std::optional<DType> dtype, Device device) {
  const InputFile file(path);
  const NpyHeader header = read_npy_header(file);
  if (dtype && header.tensor.dtype != *dtype) {
    file.fail("it holds {}, but {} was asked for", header.tensor.dtype, *dtype);
  }
  const core::ArrayHandle array = read_array(file, header.tensor);
  if (!header.fortran_order) return contiguous_on(device, array);

  const auto& extents = array->shape.extents();
  core::Array column_major = *array;
  column_major.strides = core::contiguous_strides(std::vector(extents.rbegin(), extents.rend()));
  std::ranges::reverse(column_major.strides);
  return core::copy_array(column_major, device);
}

inline void write_npy(const std::string& path, const core::ArrayHandle& array) {
  OutputFile file(path);
  write_npy_header(file, array->dtype, array->shape);
  write_array(file, array);
  file.commit();
}

}  // namespace io

/// The element type and shape, without reading the elements.
inline NpyInfo inspect_npy(const std::string& path) {
  const io::StoredTensor stored = io::read_npy_header(io::InputFile(path)).tensor;
  return {stored.dtype, stored.shape};
}

/// A contiguous tensor, whatever the file's order of axes and bytes. The file's element type must be `T`.
template <Element T>
Tensor<T> load_npy(const std::string& path, const TensorOptions& options = {}) {
  return core::Access::make<Tensor<T>>(io::read_npy(path, dtype_of<T>, options.device));
}

/// The same for a file of any element type.
inline AnyTensor load_npy(const std::string& path, const TensorOptions& options = {}) {
  return core::Access::make<AnyTensor>(io::read_npy(path, std::nullopt, options.device));
}

/// Creates or replaces the file, whole or not at all. The format has no bf16.
template <Element T>
void save_npy(const std::string& path, const Tensor<T>& tensor) {
  io::write_npy(path, core::Access::array(tensor));
}

inline void save_npy(const std::string& path, const AnyTensor& tensor) {
  io::write_npy(path, core::Access::array(tensor));
}

}  // namespace smelt
