// Pinned memory, wide fills and 2-D copies, with the mistakes in their order that a GPU lets pass.
#include <numeric>

#include "harness.hpp"

namespace ptxsim::test {
namespace {

struct PinnedWord {
  PinnedWord() {
    require_success(cuStreamCreate(&first, CU_STREAM_NON_BLOCKING));
    require_success(cuStreamCreate(&second, CU_STREAM_NON_BLOCKING));
    require_success(cuMemAlloc_v2(&device, 64));
    require_success(cuMemHostAlloc(reinterpret_cast<void**>(&host), 4, CU_MEMHOSTALLOC_PORTABLE));
  }
  ~PinnedWord() {
    cuCtxSynchronize();
    cuMemFreeHost(host);
  }

  ScopedContext context;
  CUstream first = nullptr;
  CUstream second = nullptr;
  CUdeviceptr device = 0;
  std::uint32_t* host = nullptr;
};

TEST_CASE_METHOD(PinnedWord, "ptxsim: a download reaches pinned memory only when the host waits for it") {
  require_success(cuMemsetD32Async(device, 0x01020304, 1, first));
  require_success(cuMemcpyDtoHAsync_v2(host, device, 4, first));
  require_success(cuStreamSynchronize(second));
  CHECK(*host == 0xffffffff);
  CHECK(cuMemFreeHost(host) == CUDA_ERROR_ILLEGAL_STATE);
  require_success(cuStreamSynchronize(first));
  CHECK(*host == 0x01020304);
}

TEST_CASE_METHOD(PinnedWord, "ptxsim: the host may not change pinned memory during its upload") {
  const bool waits = GENERATE(false, true);
  *host = 1;
  require_success(cuMemcpyHtoDAsync_v2(device, host, 4, first));
  if (waits) require_success(cuStreamSynchronize(first));
  *host = 2;
  CHECK(cuStreamSynchronize(first) == (waits ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE));
}

TEST_CASE_METHOD(PinnedWord, "ptxsim: copies of one pinned word must be ordered, and stay inside it") {
  const bool is_ordered = GENERATE(false, true);
  CHECK(cuMemcpyHtoDAsync_v2(device, host, 5, first) == CUDA_ERROR_INVALID_VALUE);
  require_success(cuMemsetD16Async(device, 0x0102, 2, first));
  require_success(cuMemcpyDtoHAsync_v2(host, device, 4, first));
  CHECK(cuMemcpyHtoDAsync_v2(device + 4, host, 4, is_ordered ? first : second) ==
        (is_ordered ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE));
  require_success(cuCtxSynchronize());
  std::uint32_t copied = 0;
  require_success(cuMemcpyDtoH_v2(&copied, device + 4, 4));
  CHECK(copied == 0x01020102);
}

TEST_CASE_METHOD(PinnedWord, "ptxsim: a pointer's memory type is 0 unless the driver allocated it") {
  const auto type_of = [](CUdeviceptr pointer) {
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 9;
    void* answer = &type;
    require_success(cuPointerGetAttributes(1, &attribute, &answer, pointer));
    return type;
  };
  CHECK(type_of(device) == CU_MEMORYTYPE_DEVICE);
  CHECK(type_of(reinterpret_cast<CUdeviceptr>(host)) == CU_MEMORYTYPE_HOST);
  CHECK(type_of(reinterpret_cast<CUdeviceptr>(this)) == 0);
}

TEST_CASE_METHOD(PinnedWord, "ptxsim: a 2-D copy follows its pitches, and a wide fill must be aligned") {
  std::array<std::uint8_t, 12> bytes{};
  std::iota(bytes.begin(), bytes.end(), 0);
  require_success(cuMemcpyHtoDAsync_v2(device, bytes.data(), bytes.size(), first));
  CUDA_MEMCPY2D rows{};
  rows.srcMemoryType = rows.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  rows.srcDevice = device;
  rows.dstDevice = device + 32;
  rows.srcXInBytes = rows.srcY = 1;
  rows.srcPitch = 4;
  rows.dstPitch = rows.WidthInBytes = rows.Height = 2;
  require_success(cuMemcpy2DAsync_v2(&rows, first));
  require_success(cuMemcpyDtoHAsync_v2(host, device + 32, 4, first));
  require_success(cuStreamSynchronize(first));
  CHECK(*host == 0x0a090605);
  rows.dstPitch = 1;
  CHECK(cuMemcpy2DAsync_v2(&rows, first) == CUDA_ERROR_INVALID_VALUE);
  CHECK(cuMemsetD32Async(device + 2, 0, 1, first) == CUDA_ERROR_INVALID_VALUE);
}

}  // namespace
}  // namespace ptxsim::test
