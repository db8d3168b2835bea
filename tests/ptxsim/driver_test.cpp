// The entry points: devices, contexts, memory, and what a module or a launch is refused for.
#include <cstdlib>
#include <thread>

#include "harness.hpp"

namespace ptxsim::test {
namespace {

using Catch::Contains;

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

TEST_CASE("ptxsim: the environment chooses what the simulator poses as") {
  SECTION("an architecture") {
    const ScopedSetting architecture("PTXSIM_ARCH", "sm_89");
    require_success(cuInit(0));
    std::array<char, 32> name{};
    require_success(cuDeviceGetName(name.data(), name.size(), 0));
    CHECK(std::string_view(name.data()) == "ptxsim sm_89");
    int minor = 0;
    require_success(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0));
    CHECK(minor == 9);
  }
  SECTION("no devices") {
    const ScopedSetting devices("PTXSIM_DEVICES", "0");
    CHECK(cuInit(0) == CUDA_ERROR_NO_DEVICE);
    CHECK(cuCtxSynchronize() == CUDA_ERROR_NOT_INITIALIZED);
  }
  SECTION("nonsense") {
    const ScopedSetting architecture("PTXSIM_ARCH", "sm_12");
    CHECK_THAT(describe(cuInit(0)), Contains("CUDA_ERROR_INVALID_VALUE") && Contains("PTXSIM_ARCH"));
  }
}

TEST_CASE("ptxsim: a module may be no newer than the device and the driver") {
  const ScopedSetting architecture("PTXSIM_ARCH", "sm_80");
  const ScopedSetting driver("PTXSIM_DRIVER_VERSION", "12020");
  CHECK(attempt({.body = "", .target = "sm_75", .version = "8.2"}).result == CUDA_SUCCESS);
  CHECK(attempt({.body = "", .version = "8.3"}).result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  CHECK(attempt({.body = "", .target = "sm_90"}).result == CUDA_ERROR_INVALID_PTX);
  CHECK(attempt({.body = "", .version = "6.5"}).result == CUDA_ERROR_INVALID_PTX);
}

TEST_CASE("ptxsim: a module that is not understood is refused, with the line and the reason") {
  const auto [body, reason] = GENERATE(table<std::string_view, std::string>({
      {"frobnicate.b32 %r1;", "unknown instruction `frobnicate.b32`"},
      {"add.quick.s32 %r1, 1, 2;", "unknown modifier .quick"},
      {"add.b32 %r1, 1, 2;", "the type cannot be .b32"},
      {"add.s32 %r1, 1;", "too few operands"},
      {"add.s32 %r1, 1, 2, 3;", "too many operands"},
      {"add.s32 %r1, %rd1, 2;", "%rd1 has 64 bits"},
      {"add.s32 %r16, 1, 2;", "%r16 is not a declared register"},
      {"fma.f32 %r1, %r1, %r1, %r1;", "expected a rounding mode"},
      {"ld.global.v4.b32 {%r1, %r2}, [%rd0];", "expected a vector of 4"},
      {"bra nowhere;", "nowhere is not defined"},
      {"mov.b32 %r1 1;", "expected `;`"},
      {".shared .b8 tile[49153];", "the limit is 49152"},
  }));
  CHECK_THAT(attempt({.body = body}).description, Contains("CUDA_ERROR_INVALID_PTX: line 10") && Contains(reason));
}

TEST_CASE("ptxsim: text that is cut short anywhere is refused") {
  const ScopedContext context;
  const std::string text = Program{.body = "@%p1 ld.v2.b32 {%r1, %r2}, [%rd1+8]; /* end */"}.text();
  for (std::size_t length = text.find(".entry") + 1; length < text.size(); ++length) {
    CUmodule module = nullptr;
    REQUIRE(cuModuleLoadData(&module, text.substr(0, length).c_str()) == CUDA_ERROR_INVALID_PTX);
  }
}

TEST_CASE("ptxsim: the error log receives as much of the message as fits") {
  const ScopedContext context;
  std::array<char, 17> log{};
  std::array options{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::array<void*, 2> values{log.data(), reinterpret_cast<void*>(log.size())};
  CUmodule module = nullptr;
  CHECK(cuModuleLoadDataEx(&module, Program{.body = "what;"}.text().c_str(), 2, options.data(), values.data()) ==
        CUDA_ERROR_INVALID_PTX);
  CHECK(std::string_view(log.data()) == "line 10: unknown");
}

TEST_CASE("ptxsim: a launch must keep to the limits of the device and the kernel") {
  const Program program = GENERATE(Program{.body = "", .blocks = 0}, Program{.body = "", .threads = 1025},
                                   Program{.body = "", .directives = ".maxntid 8, 4", .threads = 33},
                                   Program{.body = "", .directives = ".reqntid 32", .threads = 16},
                                   Program{.body = ".shared .b32 s;", .shared_bytes = 48 * 1024});
  CHECK(attempt(program).result == CUDA_ERROR_INVALID_VALUE);
}

TEST_CASE("ptxsim: the current context belongs to a thread") {
  const ScopedContext context;
  CUresult without = CUDA_SUCCESS;
  CUresult with = CUDA_ERROR_UNKNOWN;
  std::thread([&] {
    without = cuCtxSynchronize();
    cuCtxSetCurrent(context.get());
    with = cuCtxSynchronize();
  }).join();
  CHECK(without == CUDA_ERROR_INVALID_CONTEXT);
  CHECK(with == CUDA_SUCCESS);
}

TEST_CASE("ptxsim: copies stay within one live allocation") {
  const ScopedContext context;
  CUdeviceptr buffer = 0;
  Words words{7, 0, 0};
  require_success(cuMemAlloc_v2(&buffer, 12));
  require_success(cuMemcpyHtoD_v2(buffer, words.data(), 4));
  require_success(cuMemcpyDtoD_v2(buffer + 4, buffer, 4));
  require_success(cuMemsetD8_v2(buffer + 8, 0, 1));
  require_success(cuMemcpyDtoH_v2(words.data(), buffer, 12));
  CHECK(words == Words{7, 7, 0xffffff00});

  CHECK(cuMemsetD8_v2(buffer + 4, 0, 9) == CUDA_ERROR_INVALID_VALUE);
  CHECK(cuMemsetD8_v2(reinterpret_cast<CUdeviceptr>(words.data()), 0, 4) == CUDA_ERROR_INVALID_VALUE);
  CHECK(cuMemcpyHtoD_v2(buffer, reinterpret_cast<void*>(buffer), 4) == CUDA_ERROR_INVALID_VALUE);
  require_success(cuMemFree_v2(buffer));
  CHECK(cuMemcpyDtoH_v2(words.data(), buffer, 4) == CUDA_ERROR_INVALID_VALUE);
  CHECK(cuMemFree_v2(buffer) == CUDA_ERROR_INVALID_VALUE);
  CHECK(cuMemAlloc_v2(&buffer, ~std::size_t{0}) == CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_CASE("ptxsim: a module cannot be used from another device's context") {
  const ScopedSetting devices("PTXSIM_DEVICES", "2");
  const ScopedContext first(1);
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  require_success(cuModuleLoadData(&module, Program{.body = ""}.text().c_str()));
  CHECK(cuModuleGetFunction(&kernel, module, "other") == CUDA_ERROR_NOT_FOUND);
  require_success(cuModuleGetFunction(&kernel, module, "k"));
  const ScopedContext second(0);
  CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr) == CUDA_ERROR_INVALID_HANDLE);
}

TEST_CASE("ptxsim: events time what lies between them") {
  const ScopedContext context;
  CUstream stream = nullptr;
  std::array<CUevent, 2> events{};
  float milliseconds = 0;
  require_success(cuStreamCreate(&stream, 0));
  for (CUevent& event : events) require_success(cuEventCreate(&event, 0));
  require_success(cuEventRecord(events[0], stream));
  CHECK(cuEventElapsedTime(&milliseconds, events[0], events[1]) == CUDA_ERROR_INVALID_HANDLE);
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
  require_success(cuEventRecord(events[1], stream));
  require_success(cuEventElapsedTime(&milliseconds, events[0], events[1]));
  CHECK(milliseconds >= 2);
  for (CUevent event : events) require_success(cuEventDestroy_v2(event));
  require_success(cuStreamDestroy_v2(stream));
  CHECK(cuStreamSynchronize(stream) == CUDA_ERROR_INVALID_HANDLE);
}

}  // namespace
}  // namespace ptxsim::test
