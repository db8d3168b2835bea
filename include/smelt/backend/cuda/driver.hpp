// The functions of the CUDA Driver API that Smelt calls. A test holds this table against cuda.h.
// Opaque handles are `void*` here, and enumerations are `int`.
#pragma once

#include <cstddef>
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
  X(cuCtxPushCurrent_v2, int(void*))                                                                             \
  X(cuCtxPopCurrent_v2, int(void**))                                                                             \
  X(cuMemAlloc_v2, int(unsigned long long*, std::size_t))                                                        \
  X(cuMemFree_v2, int(unsigned long long))                                                                       \
  X(cuMemcpyHtoD_v2, int(unsigned long long, const void*, std::size_t))                                          \
  X(cuMemcpyDtoH_v2, int(void*, unsigned long long, std::size_t))                                                \
  X(cuMemcpyDtoD_v2, int(unsigned long long, unsigned long long, std::size_t))                                   \
  X(cuMemsetD8_v2, int(unsigned long long, unsigned char, std::size_t))                                          \
  X(cuModuleLoadDataEx, int(void**, const void*, unsigned, int*, void**))                                        \
  X(cuModuleGetFunction, int(void**, void*, const char*))                                                        \
  X(cuLaunchKernel, int(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,      \
                        void**, void**))                                                                         \
  X(cuStreamSynchronize, int(void*))                                                                             \
  X(cuEventCreate, int(void**, unsigned))                                                                        \
  X(cuEventRecord, int(void*, void*))                                                                            \
  X(cuEventSynchronize, int(void*))                                                                              \
  X(cuEventElapsedTime, int(float*, void*, void*))                                                               \
  X(cuEventDestroy_v2, int(void*))
// clang-format on

namespace smelt::backend::cuda {

struct Driver {
  static constexpr int error_out_of_memory = 2;
  static constexpr int error_unsupported_ptx_version = 222;
  static constexpr int attribute_multiprocessor_count = 16;
  static constexpr int attribute_capability_major = 75;
  static constexpr int attribute_capability_minor = 76;
  static constexpr int jit_error_log_buffer = 5;
  static constexpr int jit_error_log_buffer_size = 6;

#define SMELT_DECLARE(name, ...) std::add_pointer_t<__VA_ARGS__> name = nullptr;
  SMELT_CUDA_FUNCTIONS(SMELT_DECLARE)
#undef SMELT_DECLARE

  /// Throws unless `status` is success. `doing` completes "CUDA failed while ...".
  void check(int status, std::string_view doing) const;
};

/// Opens and initialises the driver on first need.
const Driver& driver();

}  // namespace smelt::backend::cuda

#ifndef SMELT_COMPILED
#include "smelt/backend/cuda/driver.ipp"
#endif
