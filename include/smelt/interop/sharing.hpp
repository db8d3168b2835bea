// What the headers that share memory with other libraries have in common.
#pragma once

#include "smelt/smelt.hpp"

namespace smelt {

/// For memory that comes with its own shape and strides. The fields are those of `WrapOptions`.
struct MemoryOptions {
  Device device = Device::cpu();
  std::shared_ptr<const void> owner = nullptr;
};

namespace interop {

/// Throws unless the host may reach the array's elements through a pointer, and write them if it wants to.
inline void require_host_access(std::string_view caller, const core::Array& array, bool writes) {
  if (!array.device.is_cpu()) {
    core::fail("{}: the tensor {} is on {}; copy it with to(Device::cpu())", caller, array.shape, array.device);
  }
  if (writes && array.is_read_only) {
    core::fail("{}: the tensor {} is read-only; ask for a const type, as in {}<const ...>", caller, array.shape,
               caller);
  }
  core::await_elements(array);
}

}  // namespace interop
}  // namespace smelt
