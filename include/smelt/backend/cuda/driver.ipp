#pragma once

#include "smelt/backend/cuda/driver.hpp"
#include "smelt/core/settings.hpp"
#include "smelt/core/shared_library.hpp"

namespace smelt::backend::cuda {

/// What the driver's own words leave out.
inline const char* advice_on(int status) {
  if (status == Driver::error_not_initialized) return "; a child of fork cannot use a GPU once its parent has";
  if (status == Driver::error_deinitialized) return "; once main has returned, tensors and plans can only be dropped";
  if (status == Driver::error_capture_implicit) return "; the default stream is unusable while a blocking one captures";
  const bool is_fault = status == Driver::error_illegal_address || status == Driver::error_launch_timeout ||
                        (status >= Driver::error_hardware_stack && status <= Driver::error_launch_failed);
  return is_fault ? "; this or an earlier kernel faulted, and the process cannot use the GPU again" : "";
}

SMELT_INLINE void Driver::check(int status, std::string_view doing) const {
  if (status == 0) return;
  const char* name = nullptr;
  const char* meaning = nullptr;
  cuGetErrorName(status, &name);
  cuGetErrorString(status, &meaning);
  core::fail("CUDA failed while {}: {} ({}): {}{}", doing, name != nullptr ? name : "error", status,
             meaning != nullptr ? meaning : "the driver does not say why", advice_on(status));
}

inline Driver open_driver() {
  const auto path = core::environment("SMELT_CUDA_DRIVER");
  const core::SharedLibrary library(path.value_or("libcuda.so.1"));
  if (!library.is_open()) {
    if (path) core::fail("cannot open the CUDA driver that SMELT_CUDA_DRIVER names: {}", library.failure());
    core::fail("cannot open the CUDA driver ({}): install NVIDIA's driver, or use the CPU", library.failure());
  }
  Driver api;
#define SMELT_BIND(name, ...) library.bind(api.name, #name, "a CUDA driver");
  SMELT_CUDA_FUNCTIONS(SMELT_BIND)
  if (library.find("cuStreamGetCaptureInfo_v2") != nullptr) {
    SMELT_CUDA_GRAPH_FUNCTIONS(SMELT_BIND)
  }
  if (library.find("cuGraphAddKernelNode_v2") != nullptr) {
    SMELT_CUDA_REPLAY_FUNCTIONS(SMELT_BIND)
  }
#undef SMELT_BIND
#define SMELT_FIND(name, ...) api.name = reinterpret_cast<decltype(api.name)>(library.find(#name));
  SMELT_CUDA_OPTIONAL_FUNCTIONS(SMELT_FIND)
#undef SMELT_FIND
  api.check(api.cuInit(0), "starting the driver");
  api.check(api.cuDriverGetVersion(&api.version), "starting the driver");
  return api;
}

SMELT_INLINE const Driver& driver() {
  static Driver api = open_driver();
  return api;
}

}  // namespace smelt::backend::cuda
