// Runs hand-written PTX on the simulator.
#pragma once

#include <fmt/core.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "driver_api.hpp"
#include "support/catch.hpp"

namespace ptxsim::test {

using Words = std::vector<std::uint32_t>;

/// The code's name and the driver's message.
inline std::string describe(CUresult result) {
  const char* name = "";
  const char* message = "";
  cuGetErrorName(result, &name);
  cuGetErrorString(result, &message);
  return fmt::format("{}: {}", name, message);
}

inline void require_success(CUresult result) {
  if (result != CUDA_SUCCESS) FAIL(describe(result));
}

/// Sets one of the simulator's variables for as long as it lives.
class ScopedSetting {
 public:
  ScopedSetting(const char* name, const char* value) : name_(name) {
    if (const char* previous = std::getenv(name)) previous_ = previous;
    setenv(name, value, 1);
  }
  ScopedSetting(const ScopedSetting&) = delete;
  ScopedSetting& operator=(const ScopedSetting&) = delete;
  ~ScopedSetting() {
    setenv(name_, previous_.c_str(), 1);
    cuInit(0);
  }

 private:
  const char* name_;
  std::string previous_;
};

/// Makes a device's primary context current for as long as it lives.
class ScopedContext {
 public:
  explicit ScopedContext(CUdevice device = 0) : device_(device) {
    require_success(cuInit(0));
    require_success(cuDevicePrimaryCtxRetain(&context_, device));
    require_success(cuCtxPushCurrent_v2(context_));
  }
  ScopedContext(const ScopedContext&) = delete;
  ScopedContext& operator=(const ScopedContext&) = delete;
  ~ScopedContext() {
    cuCtxPopCurrent_v2(nullptr);
    cuDevicePrimaryCtxRelease_v2(device_);
  }

  CUcontext get() const { return context_; }

 private:
  CUdevice device_;
  CUcontext context_ = nullptr;
};

/// A kernel `k(out)` around `body`, which starts on line 10. There %r0 holds the thread's index, %rd0 the buffer,
/// and %rd1 the address of the thread's word in it. %p, %h, %r and %rd are registers of 1, 16, 32 and 64 bits.
struct Program {
  std::string_view body;
  std::string_view globals{};
  std::string_view directives{};
  std::string_view target = "sm_80";
  std::string_view version = "7.8";
  unsigned blocks = 1;
  unsigned threads = 1;
  unsigned shared_bytes = 0;
  std::size_t words = 0;   ///< The size of the buffer, if it is not one word a thread.
  bool is_zeroed = false;  ///< Otherwise the buffer starts out unwritten.

  std::string text() const {
    return fmt::format(R"(.version {}
      .target {}
      .address_size 64
      {}
      .visible .entry k(.param .u64 .ptr .global .align 16 out) {} {{
      .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<16>; .reg .b64 %rd<8>;
      mov.u32 %r0, %tid.x; ld.param.b64 %rd0, [out];
      mad.wide.u32 %rd1, %r0, 4, %rd0;

      {}
      }})",
                       version, target, globals, directives, body);
  }
};

struct Outcome {
  CUresult result = CUDA_SUCCESS;
  std::string description;
  Words words;
};

/// Loads and launches a program, and stops at the first failure.
inline Outcome attempt(const Program& program) {
  const ScopedContext context;
  Outcome outcome;
  outcome.words.resize(program.words != 0 ? program.words : program.threads);
  const std::size_t bytes = outcome.words.size() * sizeof(std::uint32_t);
  CUdeviceptr buffer = 0;
  require_success(cuMemAlloc_v2(&buffer, bytes));
  if (program.is_zeroed) require_success(cuMemsetD8_v2(buffer, 0, bytes));
  CUmodule module = nullptr;
  outcome.result = cuModuleLoadData(&module, program.text().c_str());
  if (outcome.result == CUDA_SUCCESS) {
    CUfunction kernel = nullptr;
    require_success(cuModuleGetFunction(&kernel, module, "k"));
    std::array<void*, 1> arguments{&buffer};
    outcome.result = cuLaunchKernel(kernel, program.blocks, 1, 1, program.threads, 1, 1, program.shared_bytes, nullptr,
                                    arguments.data(), nullptr);
    require_success(cuModuleUnload(module));
  }
  outcome.description = describe(outcome.result);
  require_success(cuMemcpyDtoH_v2(outcome.words.data(), buffer, bytes));
  require_success(cuMemFree_v2(buffer));
  return outcome;
}

/// The buffer after a program that must succeed.
inline Words run(const Program& program) {
  const Outcome outcome = attempt(program);
  if (outcome.result != CUDA_SUCCESS) FAIL(outcome.description);
  return outcome.words;
}

}  // namespace ptxsim::test
