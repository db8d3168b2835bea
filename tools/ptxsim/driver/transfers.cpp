// Allocating, copying and filling memory.
#include <cstring>

#include "driver/pinned.hpp"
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

std::vector<Touch> with_host(const Touch& device, const std::optional<Touch>& host) {
  return host ? std::vector{device, *host} : std::vector{device};
}

Operation upload(CUdeviceptr destination, const void* source, std::size_t bytes) {
  return {"a copy from the host", [=] {
            const auto host = pinned_touch(source, bytes, false);
            hand_over(source, bytes);
            std::memcpy(bytes_to_write(destination, bytes), host_bytes(source), bytes);
            return with_host(writing(destination, bytes), host);
          }};
}

Operation download(void* destination, CUdeviceptr source, std::size_t bytes) {
  return {"a copy to the host", [=] {
            const auto host = pinned_touch(destination, bytes, true);
            hand_over(destination, bytes);
            std::memcpy(host_bytes(destination), region_of(source, bytes).at(source), bytes);
            return with_host(reading(source, bytes), host);
          }};
}

Operation copy(CUdeviceptr destination, CUdeviceptr source, std::size_t bytes) {
  return {"a copy", [=] {
            region_of(destination, bytes).copy_from(destination, region_of(source, bytes), source, bytes);
            return std::vector{reading(source, bytes), writing(destination, bytes)};
          }};
}

Operation copy_rows(const CUDA_MEMCPY2D& rows) {
  if (rows.srcMemoryType != CU_MEMORYTYPE_DEVICE || rows.dstMemoryType != CU_MEMORYTYPE_DEVICE) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "2-D copies are simulated only within device memory");
  }
  const std::size_t width = rows.WidthInBytes;
  for (const auto& [x, pitch] : {std::pair(rows.srcXInBytes, rows.srcPitch), {rows.dstXInBytes, rows.dstPitch}}) {
    if (pitch < x + width || pitch > INT32_MAX) fail(CUDA_ERROR_INVALID_VALUE, "the pitch {} is out of range", pitch);
  }
  const CUdeviceptr source = rows.srcDevice + rows.srcY * rows.srcPitch + rows.srcXInBytes;
  const CUdeviceptr destination = rows.dstDevice + rows.dstY * rows.dstPitch + rows.dstXInBytes;
  return {"a 2-D copy", [=] {
            const std::size_t last = rows.Height - 1;
            std::vector touches{reading(source, last * rows.srcPitch + width),
                                writing(destination, last * rows.dstPitch + width)};
            for (std::size_t row = 0; row <= last; ++row) {
              copy(destination + row * rows.dstPitch, source + row * rows.srcPitch, width).run();
            }
            return touches;
          }};
}

template <class Word>
Operation fill(CUdeviceptr destination, Word value, std::size_t count) {
  if (destination % sizeof value != 0) fail(CUDA_ERROR_INVALID_VALUE, "{:#x} is not aligned for the fill", destination);
  return {"a fill", [=] {
            const std::size_t bytes = count * sizeof value;
            std::byte* const first = bytes_to_write(destination, bytes);
            for (std::size_t at = 0; at < bytes; at += sizeof value) std::memcpy(first + at, &value, sizeof value);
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
  return guarded([&] {
    transfer(bytes, stream, upload(destination, source, bytes));
    if (bytes != 0 && !stream_of(stream).capture) watch_upload(source, bytes, stream_of(stream));
  });
}

CUresult cuMemcpyDtoHAsync_v2(void* destination, CUdeviceptr source, std::size_t bytes, CUstream stream) {
  return guarded([&] {
    transfer(bytes, stream, download(destination, source, bytes));
    if (bytes != 0 && !stream_of(stream).capture) watch_download(destination, bytes, stream_of(stream));
  });
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr destination, CUdeviceptr source, std::size_t bytes, CUstream stream) {
  return guarded([&] { transfer(bytes, stream, copy(destination, source, bytes)); });
}

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D* copy, CUstream stream) {
  return guarded([&] {
    const CUDA_MEMCPY2D& rows = *not_null(copy);
    transfer(rows.WidthInBytes * rows.Height, stream, copy_rows(rows));
  });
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

CUresult cuMemsetD16Async(CUdeviceptr destination, unsigned short value, std::size_t count, CUstream stream) {
  return guarded([&] { transfer(count, stream, fill(destination, value, count)); });
}

CUresult cuMemsetD32Async(CUdeviceptr destination, unsigned value, std::size_t count, CUstream stream) {
  return guarded([&] { transfer(count, stream, fill(destination, value, count)); });
}

}  // namespace ptxsim
