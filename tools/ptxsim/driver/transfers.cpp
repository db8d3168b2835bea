// Allocating, copying and filling memory.
#include <cstring>

#include "driver/streams.hpp"

namespace ptxsim {
namespace {

/// Addressing is unified, so copies reach the memory of any device.
Region region_of(CUdeviceptr address, std::size_t bytes) {
  for (Context& context : driver().contexts) {
    if (const Region region = context.memory.nearest(address); region.contains(address, bytes)) return region;
  }
  fail(CUDA_ERROR_INVALID_VALUE, "the {} bytes at {:#x} are not within a device allocation", bytes, address);
}

std::byte* bytes_to_write(CUdeviceptr address, std::size_t bytes) {
  return region_of(address, bytes).overwrite(address, bytes);
}

Touch reading(CUdeviceptr address, std::size_t bytes) {
  return {region_of(address, bytes).address, address, address + bytes, false};
}

Touch writing(CUdeviceptr address, std::size_t bytes) {
  return {region_of(address, bytes).address, address, address + bytes, true};
}

Operation upload(CUdeviceptr destination, const void* source, std::size_t bytes) {
  return {"a copy from the host", [=] {
            std::memcpy(bytes_to_write(destination, bytes), host_bytes(source), bytes);
            return std::vector{writing(destination, bytes)};
          }};
}

Operation download(void* destination, CUdeviceptr source, std::size_t bytes) {
  return {"a copy to the host", [=] {
            std::memcpy(host_bytes(destination), region_of(source, bytes).at(source), bytes);
            return std::vector{reading(source, bytes)};
          }};
}

Operation copy(CUdeviceptr destination, CUdeviceptr source, std::size_t bytes) {
  return {"a copy", [=] {
            region_of(destination, bytes).copy_from(destination, region_of(source, bytes), source, bytes);
            return std::vector{reading(source, bytes), writing(destination, bytes)};
          }};
}

Operation fill(CUdeviceptr destination, unsigned char value, std::size_t bytes) {
  return {"a fill", [=] {
            std::memset(bytes_to_write(destination, bytes), value, bytes);
            return std::vector{writing(destination, bytes)};
          }};
}

/// It needs a context and a stream even when there is nothing to do.
void transfer(std::size_t bytes, CUstream handle, Operation operation) {
  current();
  Stream& stream = stream_of(handle);
  if (bytes != 0) enqueue(stream, std::move(operation));
}

}  // namespace

CUresult cuMemAlloc_v2(CUdeviceptr* pointer, std::size_t bytes) {
  return guarded([&] {
    Context& context = current();
    not_null(pointer);
    if (bytes == 0) fail(CUDA_ERROR_INVALID_VALUE, "an allocation cannot be empty");
    refuse_if_unsafe("cuMemAlloc");
    *pointer = context.memory.allocate(bytes).address;
  });
}

CUresult cuMemFree_v2(CUdeviceptr pointer) {
  return guarded([&] {
    current();
    if (pointer == 0) return;
    refuse_if_unsafe("cuMemFree");
    for (Context& context : driver().contexts) {
      if (context.memory.release(pointer)) return driver().history.forget(pointer);
    }
    fail(CUDA_ERROR_INVALID_VALUE, "{:#x} is not the start of a device allocation", pointer);
  });
}

// From pageable memory, this waits for earlier work but may return before the data has arrived.
CUresult cuMemcpyHtoD_v2(CUdeviceptr destination, const void* source, std::size_t bytes) {
  return guarded([&] {
    finish(stream_of(nullptr));
    transfer(bytes, nullptr, upload(destination, source, bytes));
  });
}

CUresult cuMemcpyDtoH_v2(void* destination, CUdeviceptr source, std::size_t bytes) {
  return guarded([&] {
    transfer(bytes, nullptr, download(destination, source, bytes));
    finish(stream_of(nullptr));
  });
}

// The host waits for neither of the next two, in spite of their names.
CUresult cuMemcpyDtoD_v2(CUdeviceptr destination, CUdeviceptr source, std::size_t bytes) {
  return guarded([&] { transfer(bytes, nullptr, copy(destination, source, bytes)); });
}

CUresult cuMemsetD8_v2(CUdeviceptr destination, unsigned char value, std::size_t bytes) {
  return guarded([&] { transfer(bytes, nullptr, fill(destination, value, bytes)); });
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr destination, const void* source, std::size_t bytes, CUstream stream) {
  return guarded([&] { transfer(bytes, stream, upload(destination, source, bytes)); });
}

CUresult cuMemcpyDtoHAsync_v2(void* destination, CUdeviceptr source, std::size_t bytes, CUstream stream) {
  return guarded([&] { transfer(bytes, stream, download(destination, source, bytes)); });
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr destination, CUdeviceptr source, std::size_t bytes, CUstream stream) {
  return guarded([&] { transfer(bytes, stream, copy(destination, source, bytes)); });
}

CUresult cuMemcpyPeerAsync(CUdeviceptr destination, CUcontext destination_context, CUdeviceptr source,
                           CUcontext source_context, std::size_t bytes, CUstream stream) {
  return guarded([&] {
    for (const auto& [address, context] : {std::pair(destination, destination_context), {source, source_context}}) {
      if (usable(*valid_context(context)).memory.nearest(address).contains(address, bytes)) continue;
      fail(CUDA_ERROR_INVALID_VALUE, "the {} bytes at {:#x} are not in an allocation of their context", bytes, address);
    }
    transfer(bytes, stream, copy(destination, source, bytes));
  });
}

CUresult cuMemsetD8Async(CUdeviceptr destination, unsigned char value, std::size_t bytes, CUstream stream) {
  return guarded([&] { transfer(bytes, stream, fill(destination, value, bytes)); });
}

}  // namespace ptxsim
