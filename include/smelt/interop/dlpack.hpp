// Tensors to and from DLPack, on the CPU and on CUDA. Nothing is copied.
//
// It needs dlpack.h 0.6 or newer, and takes a framework's own copy if that has been included. The functions are
// templates over the managed struct, so DLManagedTensorVersioned works wherever the header has it.
#pragma once

#ifndef DLPACK_DLPACK_H_
#include <dlpack/dlpack.h>
#endif

#include "smelt/backend/devices.hpp"
#include "smelt/core/any_tensor.hpp"
#include "smelt/interop/sharing.hpp"

namespace smelt {

struct DLPackOptions {
  /// The CUDA stream on which the consumer will use the tensor. It must exist until the deleter has been called.
  /// Without one, the tensor is ready on the current stream.
  std::optional<Stream> stream = std::nullopt;
};

namespace interop {

template <class Managed>
concept VersionedDLPack = requires(Managed managed) { managed.version.major, managed.flags, managed.dl_tensor; };

template <class Managed>
concept ManagedDLPack = std::is_same_v<Managed, DLManagedTensor> || VersionedDLPack<Managed>;

// Parts of the ABI that older headers have no names for.
inline constexpr std::uint8_t dlpack_bool = 6;
inline constexpr std::uint64_t dlpack_read_only = 1;
inline constexpr std::uint32_t dlpack_major_version = 1;

inline DLDataType dlpack_type_of(DType dtype) {
  const int code = dtype == DType::boolean ? dlpack_bool
                   : dtype == DType::bf16  ? int{kDLBfloat}
                   : dtype == DType::u8    ? int{kDLUInt}
                   : core::is_float(dtype) ? int{kDLFloat}
                                           : int{kDLInt};
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

inline DType dtype_from(DLDataType type) {
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16, DType::f64, DType::i8, DType::u8, DType::i32,
                            DType::i64, DType::boolean}) {
    const DLDataType own = dlpack_type_of(dtype);
    if (own.code == type.code && own.bits == type.bits && type.lanes == 1) return dtype;
  }
  constexpr const char* kinds[] = {"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
  core::fail("from_dlpack: Smelt has no {}{}; it has f16, bf16, f32, f64, i8, u8, i32, i64 and bool",
             type.code < std::size(kinds) ? core::format("{}{}", kinds[type.code], type.bits)
                                          : core::format("{}-bit type of code {}", type.bits, type.code),
             type.lanes == 1 ? "" : core::format(" in {} lanes", type.lanes));
}

inline Device device_from(const DLDevice& device) {
  // A newer producer's number may lie outside this header's enumeration.
  const auto type = std::bit_cast<std::int32_t>(device.device_type);
  if (type == kDLCPU || type == kDLCUDAHost) return Device::cpu();
  if (type == kDLCUDA || type == kDLCUDAManaged) return Device::cuda(device.device_id);
  core::fail("from_dlpack: the tensor's DLDeviceType is {}, but Smelt runs only on the CPU and on CUDA", type);
}

/// The array, with no owner yet.
inline core::Array describe(const DLTensor& tensor, bool is_read_only) {
  if (tensor.ndim < 0) core::fail("from_dlpack: the tensor has {} axes", tensor.ndim);
  if (tensor.ndim > 0 && tensor.shape == nullptr) core::fail("from_dlpack: the shape is null");
  return {.owner = nullptr,
          .data = tensor.data != nullptr ? static_cast<std::byte*>(tensor.data) + tensor.byte_offset : nullptr,
          .dtype = dtype_from(tensor.dtype),
          .device = device_from(tensor.device),
          .shape = std::vector(tensor.shape, tensor.shape + tensor.ndim),
          .strides = tensor.strides != nullptr ? Strides(tensor.strides, tensor.strides + tensor.ndim) : Strides(),
          .is_read_only = is_read_only};
}

/// A managed struct of Smelt's, and all that it points to.
template <ManagedDLPack Managed>
struct Export {
  Export(core::Array exported, std::optional<Stream> consumer)
      : array(std::move(exported)), extents(array.shape.extents()), stream(consumer) {
    if constexpr (VersionedDLPack<Managed>) {
      managed.version = {dlpack_major_version, 0};
      managed.flags = array.is_read_only ? dlpack_read_only : 0;
    } else if (array.is_read_only) {
      core::fail("to_dlpack: the tensor {} is read-only, which only a DLManagedTensorVersioned can say", array.shape);
    }
    managed.manager_ctx = this;
    managed.deleter = destroy;
    managed.dl_tensor = {.data = array.shape.numel() > 0 ? array.data : nullptr,
                         .device = {array.device.is_cpu() ? kDLCPU : kDLCUDA, array.device.index()},
                         .ndim = array.shape.rank(),
                         .dtype = dlpack_type_of(array.dtype),
                         .shape = extents.data(),
                         .strides = array.strides.data(),
                         .byte_offset = 0};
  }

  /// The consumer may still have work queued, which must come before the memory's next use.
  static void destroy(Managed* dead) noexcept {
    const std::unique_ptr<Export> self(static_cast<Export*>(dead->manager_ctx));
    try {
      if (self->stream) backend::order_on(*self->stream, self->array);
    } catch (const Error& error) {
      core::log(core::LogLevel::info, "ending an export to DLPack: {}", error.what());
    }
  }

  Managed managed{};
  core::Array array;
  std::vector<std::int64_t> extents;
  std::optional<Stream> stream;
};

template <ManagedDLPack Managed>
core::ArrayHandle take_over(Managed* managed) {
  if (managed == nullptr) core::fail("from_dlpack: the pointer is null");
  const std::shared_ptr<const void> owner(managed, [](Managed* dead) {
    if (dead->deleter != nullptr) dead->deleter(dead);
  });
  bool is_read_only = false;
  if constexpr (VersionedDLPack<Managed>) {
    if (managed->version.major != dlpack_major_version) {
      core::fail("from_dlpack: the tensor is of DLPack {}.{}, but Smelt reads only version {}", managed->version.major,
                 managed->version.minor, dlpack_major_version);
    }
    is_read_only = (managed->flags & dlpack_read_only) != 0;
  }
  core::Array array = describe(managed->dl_tensor, is_read_only);
  if (managed->deleter != Export<Managed>::destroy) return core::wrap_array(std::move(array), owner);
  // One of Smelt's own has come back, and its work must stay in order with the original's.
  array.owner = static_cast<const Export<Managed>*>(managed->manager_ctx)->array.owner;
  return core::wrap_array(std::move(array), nullptr);
}

template <Element T>
Tensor<T> typed(core::ArrayHandle array) {
  if (array->dtype != dtype_of<T>) {
    core::fail("from_dlpack: the tensor holds {}, but {} was asked for", array->dtype, dtype_of<T>);
  }
  return core::Access::make<Tensor<T>>(std::move(array));
}

}  // namespace interop

namespace functions {

/// Takes over a managed tensor whose contents are ready on the current stream. Its deleter is called once: when no
/// tensor or queued work needs the memory, or before this throws.
template <Element T, interop::ManagedDLPack Managed>
Tensor<T> from_dlpack(Managed* managed) {
  return interop::typed<T>(interop::take_over(managed));
}

template <interop::ManagedDLPack Managed>
AnyTensor from_dlpack(Managed* managed) {
  return core::Access::make<AnyTensor>(interop::take_over(managed));
}

/// A tensor over memory that the caller keeps alive, as from `wrap`. It is read-only if `T` is const.
template <class T>
  requires Element<std::remove_const_t<T>>
Tensor<std::remove_const_t<T>> from_dlpack(const DLTensor& tensor) {
  return interop::typed<std::remove_const_t<T>>(
      core::wrap_array(interop::describe(tensor, std::is_const_v<T>), nullptr));
}

inline AnyTensor from_dlpack(const DLTensor& tensor) {
  return core::Access::make<AnyTensor>(core::wrap_array(interop::describe(tensor, false), nullptr));
}

/// A managed struct that holds the tensor until its deleter is called, which is the consumer's job.
template <interop::ManagedDLPack Managed = DLManagedTensor>
[[nodiscard]] Managed* to_dlpack(const AnyTensor& tensor, const DLPackOptions& options = {}) {
  auto exported = std::make_unique<interop::Export<Managed>>(*core::Access::array(tensor), options.stream);
  if (tensor.device().is_cpu()) core::await_elements(exported->array);
  const Stream stream = options.stream.value_or(StreamScope::current(tensor.device()));
  backend::follow_current(stream, tensor.device());
  backend::order_on(stream, exported->array);
  return &exported.release()->managed;
}

}  // namespace functions
}  // namespace smelt
