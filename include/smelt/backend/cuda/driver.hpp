// The functions of the CUDA Driver API that Smelt calls. A test holds this table against cuda.h.
// Opaque handles and pointers to structs are `void*` here, and enumerations are `int`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "smelt/core/error.hpp"

// clang-format off
#define SMELT_CUDA_FUNCTIONS(X)                                                                                  \
  X(cuInit, int(unsigned))                                                                                       \
  X(cuDriverGetVersion, int(int*))                                                                               \
  X(cuGetErrorName, int(int, const char**))                                                                      \
  X(cuGetErrorString, int(int, const char**))                                                                    \
  X(cuDeviceGetCount, int(int*))                                                                                 \
  X(cuDeviceGet, int(int*, int))                                                                                 \
  X(cuDeviceGetName, int(char*, int, int))                                                                       \
  X(cuDeviceGetAttribute, int(int*, int, int))                                                                   \
  X(cuDevicePrimaryCtxRetain, int(void**, int))                                                                  \
  X(cuCtxGetCurrent, int(void**))                                                                                \
  X(cuCtxPushCurrent_v2, int(void*))                                                                             \
  X(cuCtxPopCurrent_v2, int(void**))                                                                             \
  X(cuMemAlloc_v2, int(unsigned long long*, std::size_t))                                                        \
  X(cuMemFree_v2, int(unsigned long long))                                                                       \
  X(cuMemHostAlloc, int(void**, std::size_t, unsigned))                                                          \
  X(cuMemFreeHost, int(void*))                                                                                   \
  X(cuPointerGetAttributes, int(unsigned, int*, void**, unsigned long long))                                     \
  X(cuMemcpyHtoDAsync_v2, int(unsigned long long, const void*, std::size_t, void*))                              \
  X(cuMemcpyDtoHAsync_v2, int(void*, unsigned long long, std::size_t, void*))                                    \
  X(cuMemcpyDtoDAsync_v2, int(unsigned long long, unsigned long long, std::size_t, void*))                       \
  X(cuMemcpy2DAsync_v2, int(const void*, void*))                                                                 \
  X(cuMemcpyPeerAsync, int(unsigned long long, void*, unsigned long long, void*, std::size_t, void*))            \
  X(cuMemsetD8Async, int(unsigned long long, unsigned char, std::size_t, void*))                                 \
  X(cuMemsetD16Async, int(unsigned long long, unsigned short, std::size_t, void*))                               \
  X(cuMemsetD32Async, int(unsigned long long, unsigned, std::size_t, void*))                                     \
  X(cuModuleLoadDataEx, int(void**, const void*, unsigned, int*, void**))                                        \
  X(cuModuleUnload, int(void*))                                                                                  \
  X(cuModuleGetFunction, int(void**, void*, const char*))                                                        \
  X(cuFuncGetAttribute, int(int*, int, void*))                                                                   \
  X(cuFuncSetAttribute, int(void*, int, int))                                                                    \
  X(cuLaunchKernel, int(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,      \
                        void**, void**))                                                                         \
  X(cuStreamSynchronize, int(void*))                                                                             \
  X(cuStreamWaitEvent, int(void*, void*, unsigned))                                                              \
  X(cuStreamGetCtx, int(void*, void**))                                                                          \
  X(cuStreamIsCapturing, int(void*, int*))                                                                       \
  X(cuThreadExchangeStreamCaptureMode, int(int*))                                                                \
  X(cuEventCreate, int(void**, unsigned))                                                                        \
  X(cuEventRecord, int(void*, void*))                                                                            \
  X(cuEventQuery, int(void*))                                                                                    \
  X(cuEventSynchronize, int(void*))                                                                              \
  X(cuEventElapsedTime, int(float*, void*, void*))                                                               \
  X(cuEventDestroy_v2, int(void*))

// These came with CUDA 11.3, and only a capture needs them.
#define SMELT_CUDA_GRAPH_FUNCTIONS(X)                                                                            \
  X(cuStreamGetCaptureInfo_v2, int(void*, int*, std::uint64_t*, void**, void* const**, std::size_t*))            \
  X(cuUserObjectCreate, int(void**, void*, void (*)(void*), unsigned, unsigned))                                 \
  X(cuGraphRetainUserObject, int(void*, void*, unsigned, unsigned))

// These came with CUDA 12.0 or before. Without them a plan launches its kernels one by one.
#define SMELT_CUDA_REPLAY_FUNCTIONS(X)                                                                           \
  X(cuGraphCreate, int(void**, unsigned))                                                                        \
  X(cuGraphAddKernelNode_v2, int(void**, void*, void* const*, std::size_t, const void*))                         \
  X(cuGraphInstantiateWithFlags, int(void**, void*, unsigned long long))                                         \
  X(cuGraphExecKernelNodeSetParams_v2, int(void*, void*, const void*))                                           \
  X(cuGraphLaunch, int(void*, void*))                                                                            \
  X(cuGraphExecDestroy, int(void*))                                                                              \
  X(cuGraphDestroy, int(void*))

// Each of these is null where the driver lacks it.
#define SMELT_CUDA_OPTIONAL_FUNCTIONS(X)                                                                         \
  X(cuGraphAddDependencies_v2, int(void*, void* const*, void* const*, const void*, std::size_t))                 \
  X(cuLaunchKernelEx, int(const void*, void*, void**, void**))                                                   \
  X(cuTensorMapEncodeTiled, int(void*, int, std::uint32_t, void*, const std::uint64_t*, const std::uint64_t*,    \
                                const std::uint32_t*, const std::uint32_t*, int, int, int, int))                 \
  X(cuTensorMapEncodeIm2col, int(void*, int, std::uint32_t, void*, const std::uint64_t*, const std::uint64_t*,   \
                                 const int*, const int*, std::uint32_t, std::uint32_t, const std::uint32_t*,     \
                                 int, int, int, int))
// clang-format on

namespace smelt::backend::cuda {

struct Driver {
  static constexpr int error_invalid_value = 1;
  static constexpr int error_out_of_memory = 2;
  static constexpr int error_not_initialized = 3;
  static constexpr int error_deinitialized = 4;
  static constexpr int error_unsupported_ptx_version = 222;
  static constexpr int error_not_ready = 600;
  static constexpr int error_illegal_address = 700;
  static constexpr int error_launch_timeout = 702;
  static constexpr int error_hardware_stack = 714;
  static constexpr int error_launch_failed = 719;
  static constexpr int error_capture_implicit = 906;
  static constexpr int attribute_multiprocessor_count = 16;
  static constexpr int attribute_capability_major = 75;
  static constexpr int attribute_capability_minor = 76;
  static constexpr int attribute_shared_bytes_with_opt_in = 97;
  static constexpr int function_static_shared_bytes = 1;
  static constexpr int function_dynamic_shared_bytes = 8;
  static constexpr int jit_error_log_buffer = 5;
  static constexpr int jit_error_log_buffer_size = 6;
  static constexpr std::uintptr_t legacy_stream = 1;
  static constexpr std::uintptr_t per_thread_stream = 2;
  static constexpr unsigned event_without_timing = 2;
  static constexpr unsigned host_alloc_portable = 1;
  static constexpr int pointer_memory_type = 2;
  static constexpr int memory_type_device = 2;
  static constexpr int capture_mode_relaxed = 2;
  static constexpr int capture_status_none = 0;
  static constexpr int capture_status_active = 1;
  static constexpr unsigned user_object_without_sync = 1;
  static constexpr unsigned user_object_move = 1;
  static constexpr int launch_programmatic_serialization = 6;
  static constexpr unsigned char port_programmatic = 1;
  static constexpr unsigned char dependency_programmatic = 1;
  static constexpr int tensor_map_u8 = 0;
  static constexpr int tensor_map_f16 = 6;
  static constexpr int tensor_map_bf16 = 9;
  static constexpr int tensor_map_tf32 = 11;
  static constexpr int interleave_none = 0;
  static constexpr int swizzle_128 = 3;
  static constexpr int l2_promotion_128 = 2;
  static constexpr int fill_with_zeros = 0;

  struct alignas(128) EncodedTensorMap {
    std::uint64_t words[16];
  };

  struct LaunchAttribute {
    int id = 0;
    alignas(8) int value = 0;
    char rest_of_value[60] = {};
  };

  struct LaunchConfig {
    unsigned grid[3];
    unsigned block[3];
    unsigned shared_bytes;
    void* stream;
    LaunchAttribute* attributes;
    unsigned attribute_count;
  };

  struct KernelNode {
    void* function;
    unsigned grid[3];
    unsigned block[3];
    unsigned shared_bytes;
    void** parameters;
    void** extra = nullptr;
    void* kernel = nullptr;
    void* context = nullptr;
  };

  struct Copy2D {
    struct Side {
      std::size_t x_bytes = 0;
      std::size_t y = 0;
      int memory_type = memory_type_device;
      void* host = nullptr;
      unsigned long long device = 0;
      void* array = nullptr;
      std::size_t pitch = 0;
    };

    Side source;
    Side destination;
    std::size_t width_bytes;
    std::size_t height;
  };

  struct GraphEdge {
    unsigned char from_port = 0;
    unsigned char to_port = 0;
    unsigned char type = 0;
    unsigned char reserved[5] = {};
  };

  int version = 0;  // 12030 for CUDA 12.3

#define SMELT_DECLARE(name, ...) std::add_pointer_t<__VA_ARGS__> name = nullptr;
  SMELT_CUDA_FUNCTIONS(SMELT_DECLARE)
  SMELT_CUDA_GRAPH_FUNCTIONS(SMELT_DECLARE)
  SMELT_CUDA_REPLAY_FUNCTIONS(SMELT_DECLARE)
  SMELT_CUDA_OPTIONAL_FUNCTIONS(SMELT_DECLARE)
#undef SMELT_DECLARE

  /// Throws unless `status` is success. `doing` completes "CUDA failed while ...".
  void check(int status, std::string_view doing) const;
};

inline unsigned long long address(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

/// Opens and initialises the driver on first need.
const Driver& driver();

}  // namespace smelt::backend::cuda

#ifndef SMELT_COMPILED
#include "smelt/backend/cuda/driver.ipp"
#endif
