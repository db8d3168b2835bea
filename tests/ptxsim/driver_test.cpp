// The entry points: devices, contexts, memory, and what a module or a launch is refused for.
#include <functional>
#include <thread>

#include "harness.hpp"

namespace ptxsim::test {
namespace {

using Catch::Contains;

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
  CHECK(cuEventElapsedTime(&milliseconds, events[0], events[1]) == CUDA_ERROR_NOT_READY);
  require_success(cuEventSynchronize(events[1]));
  require_success(cuEventElapsedTime(&milliseconds, events[0], events[1]));
  CHECK(milliseconds >= 2);
  for (CUevent event : events) require_success(cuEventDestroy_v2(event));
  require_success(cuStreamDestroy_v2(stream));
  CHECK(cuStreamSynchronize(stream) == CUDA_ERROR_INVALID_HANDLE);
}

/// A context with a word of memory, kernels that read it and add 1 to it, and two non-blocking streams.
class Streams {
 public:
  Streams() {
    require_success(cuMemAlloc_v2(&word, 8));
    require_success(cuMemsetD8_v2(word, 0, 8));
    require_success(cuCtxSynchronize());
    require_success(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  }

  static CUstream make_stream(unsigned flags = CU_STREAM_NON_BLOCKING) {
    CUstream stream = nullptr;
    require_success(cuStreamCreate(&stream, flags));
    return stream;
  }

  static CUfunction load(std::string_view body) {
    CUmodule module = nullptr;
    CUfunction kernel = nullptr;
    require_success(cuModuleLoadData(&module, Program{.body = body}.text().c_str()));
    require_success(cuModuleGetFunction(&kernel, module, "k"));
    return kernel;
  }

  CUresult launch(CUfunction kernel, CUstream stream, unsigned offset = 0) const {
    CUdeviceptr address = word + offset;
    void* argument = &address;
    return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, &argument, nullptr);
  }

  void order(CUstream earlier, CUstream later) const {
    require_success(cuEventRecord(event, earlier));
    require_success(cuStreamWaitEvent(later, event, 0));
  }

  std::uint32_t value() const {
    std::uint32_t result = 0;
    require_success(cuCtxSynchronize());
    require_success(cuMemcpyDtoH_v2(&result, word, 4));
    return result;
  }

  const ScopedContext context;
  CUfunction read = load("ld.global.u32 %r1, [%rd0];");
  CUfunction increment = load("ld.global.u32 %r1, [%rd0]; add.u32 %r1, %r1, 1; st.global.u32 [%rd0], %r1;");
  CUstream first = make_stream();
  CUstream second = make_stream();
  CUstream per_thread = reinterpret_cast<CUstream>(2);
  CUdeviceptr word = 0;
  CUevent event = nullptr;
  CUgraph graph = nullptr;
};

TEST_CASE_METHOD(Streams, "ptxsim: work that is not ordered after a write to its memory is reported") {
  require_success(launch(increment, first));
  std::uint32_t host = 0;
  SECTION("a kernel") {
    CHECK_THAT(describe(launch(read, second)),
               Contains("CUDA_ERROR_ILLEGAL_STATE: the read") && Contains("not ordered after the write by kernel k"));
  }
  SECTION("a copy to the host") { CHECK(cuMemcpyDtoH_v2(&host, word, 4) == CUDA_ERROR_ILLEGAL_STATE); }
  SECTION("a fill") { CHECK(cuMemsetD8Async(word + 3, 0, 1, second) == CUDA_ERROR_ILLEGAL_STATE); }
  SECTION("a new stream with the old one's handle") {
    require_success(cuStreamDestroy_v2(first));
    REQUIRE(make_stream() == first);
    CHECK(launch(read, first) == CUDA_ERROR_ILLEGAL_STATE);
  }
  SECTION("an event that was recorded too early") {
    order(first, second);
    require_success(launch(increment, first));
    CHECK(launch(read, second) == CUDA_ERROR_ILLEGAL_STATE);
  }
  SECTION("but not other memory") { CHECK(launch(increment, second, 4) == CUDA_SUCCESS); }
  SECTION("nor after a wait by the host") {
    require_success(cuStreamSynchronize(first));
    CHECK(launch(increment, second) == CUDA_SUCCESS);
  }
  SECTION("nor after an event, though a write must still follow all reads") {
    order(first, second);
    CHECK(launch(read, second) == CUDA_SUCCESS);
    CHECK(launch(read, first) == CUDA_SUCCESS);
    CHECK_THAT(describe(launch(increment, first)), Contains("not ordered after the read"));
  }
}

TEST_CASE_METHOD(Streams, "ptxsim: the legacy stream is ordered with blocking streams, and they are not with others") {
  CUstream blocking = make_stream(0);
  for (CUstream stream : {blocking, CUstream(), per_thread, CUstream(), per_thread}) {
    CHECK(launch(increment, stream) == CUDA_SUCCESS);
  }
  CHECK(launch(read, blocking) == CUDA_ERROR_ILLEGAL_STATE);
  CUresult on_other_thread = CUDA_SUCCESS;
  std::thread([&] {
    cuCtxSetCurrent(context.get());
    on_other_thread = launch(read, per_thread);
  }).join();
  CHECK(on_other_thread == CUDA_ERROR_ILLEGAL_STATE);
}

TEST_CASE_METHOD(Streams, "ptxsim: a synchronous copy from the host may return before its data has arrived") {
  const std::uint32_t host = 1;
  require_success(cuMemcpyHtoD_v2(word, &host, 4));
  CHECK(launch(read, first) == CUDA_ERROR_ILLEGAL_STATE);
}

TEST_CASE_METHOD(Streams, "ptxsim: captured work runs only when its graph does, and the graph owns its user objects") {
  require_success(cuStreamBeginCapture_v2(first, CU_STREAM_CAPTURE_MODE_GLOBAL));
  require_success(launch(increment, first));
  order(first, second);
  require_success(launch(increment, second));
  order(second, first);
  require_success(cuStreamEndCapture(first, &graph));
  CHECK(value() == 0);

  int destroyed = 0;
  CUuserObject object = nullptr;
  const auto count = [](void* counter) { ++*static_cast<int*>(counter); };
  require_success(cuUserObjectCreate(&object, &destroyed, count, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
  require_success(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
  CUgraphExec executable = nullptr;
  require_success(cuGraphInstantiateWithFlags(&executable, graph, 0));
  require_success(cuGraphDestroy(graph));
  for (int replay = 0; replay < 3; ++replay) require_success(cuGraphLaunch(executable, second));
  CHECK(launch(read, first) == CUDA_ERROR_ILLEGAL_STATE);
  require_success(cuGraphExecDestroy(executable));
  CHECK(destroyed == 0);
  CHECK(value() == 6);
  CHECK(destroyed == 1);
}

TEST_CASE_METHOD(Streams, "ptxsim: a chain of kernel nodes runs, and a node can be updated while its graph lives") {
  CUdeviceptr address = word;
  void* argument = &address;
  const CUDA_KERNEL_NODE_PARAMS call{increment, 1, 1, 1, 1, 1, 1, 0, &argument, nullptr};
  std::array<CUgraphNode, 3> nodes{};
  CUgraphExec executable = nullptr;
  require_success(cuGraphCreate(&graph, 0));
  require_success(cuGraphAddKernelNode_v2(&nodes[0], graph, nullptr, 0, &call));
  require_success(cuGraphAddKernelNode_v2(&nodes[1], graph, &nodes[0], 1, &call));
  require_success(cuGraphAddKernelNode_v2(&nodes[2], graph, nullptr, 0, &call));
  CHECK(cuGraphInstantiateWithFlags(&executable, graph, 0) == CUDA_ERROR_NOT_SUPPORTED);
  const CUgraphEdgeData portless{0, 0, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  CHECK(cuGraphAddDependencies_v2(graph, &nodes[1], &nodes[2], &portless, 1) == CUDA_ERROR_INVALID_VALUE);
  CHECK(cuGraphAddDependencies_v2(graph, &nodes[0], &nodes[1], nullptr, 1) == CUDA_ERROR_INVALID_VALUE);
  require_success(cuGraphAddDependencies_v2(graph, &nodes[1], &nodes[2], nullptr, 1));
  require_success(cuGraphInstantiateWithFlags(&executable, graph, 0));
  require_success(cuGraphLaunch(executable, first));
  CHECK(value() == 3);

  address += 4;
  require_success(cuGraphExecKernelNodeSetParams_v2(executable, nodes[1], &call));
  require_success(cuGraphDestroy(graph));
  CHECK(cuGraphExecKernelNodeSetParams_v2(executable, nodes[0], &call) == CUDA_ERROR_INVALID_VALUE);
  require_success(cuGraphLaunch(executable, first));
  CHECK(value() == 5);
  require_success(cuGraphExecDestroy(executable));
}

TEST_CASE_METHOD(Streams, "ptxsim: what a capture forbids invalidates it") {
  CUstream stream = make_stream(0);
  CUdeviceptr pointer = 0;
  require_success(cuEventRecord(event, second));
  require_success(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  SECTION("allocating") { CHECK(cuMemAlloc_v2(&pointer, 4) == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED); }
  SECTION("freeing") { CHECK(cuMemFree_v2(word) == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED); }
  SECTION("waiting for it") { CHECK(cuStreamSynchronize(stream) == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED); }
  SECTION("waiting for another stream") { CHECK(cuStreamSynchronize(first) == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED); }
  SECTION("waiting for the context") { CHECK(cuCtxSynchronize() == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED); }
  SECTION("the legacy stream") { CHECK(launch(read, nullptr) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT); }
  SECTION("an outside event") { CHECK(cuStreamWaitEvent(stream, event, 0) == CUDA_ERROR_STREAM_CAPTURE_ISOLATION); }
  SECTION("asking about a captured event") {
    require_success(cuEventRecord(event, stream));
    CHECK(cuEventQuery(event) == CUDA_ERROR_CAPTURED_EVENT);
  }
  CHECK(launch(read, stream) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  CHECK(cuStreamEndCapture(stream, &graph) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  CHECK(graph == nullptr);
  CHECK(launch(read, stream) == CUDA_SUCCESS);
}

TEST_CASE_METHOD(Streams, "ptxsim: the modes of a capture and of a thread decide who may allocate") {
  constexpr auto global = CU_STREAM_CAPTURE_MODE_GLOBAL;
  constexpr auto local = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
  constexpr auto relaxed = CU_STREAM_CAPTURE_MODE_RELAXED;
  const auto row = GENERATE_COPY(table<CUstreamCaptureMode, CUstreamCaptureMode, bool, bool>({
      // The capture's mode, the thread's, whether that thread began the capture, and whether it may allocate.
      {global, global, false, false},
      {global, local, false, true},
      {global, relaxed, true, true},
      {local, global, false, true},
      {local, local, true, false},
      {relaxed, global, true, true},
  }));
  const auto [capture_mode, thread_mode, is_same_thread, is_allowed] = row;
  CUresult result = CUDA_ERROR_UNKNOWN;
  const auto allocate = [&, mode = thread_mode]() mutable {
    CUdeviceptr pointer = 0;
    cuCtxSetCurrent(context.get());
    cuThreadExchangeStreamCaptureMode(&mode);
    result = cuMemAlloc_v2(&pointer, 4);
    cuThreadExchangeStreamCaptureMode(&mode);
  };
  require_success(cuStreamBeginCapture_v2(first, capture_mode));
  is_same_thread ? std::function(allocate)() : std::thread(allocate).join();
  CHECK((result == CUDA_SUCCESS) == is_allowed);
  CHECK((cuStreamEndCapture(first, &graph) == CUDA_SUCCESS) == is_allowed);
}

TEST_CASE_METHOD(Streams, "ptxsim: a capture must be joined, and ended by its own thread") {
  CHECK(cuStreamBeginCapture_v2(nullptr, CU_STREAM_CAPTURE_MODE_GLOBAL) == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require_success(cuStreamBeginCapture_v2(first, CU_STREAM_CAPTURE_MODE_GLOBAL));
  order(first, second);
  require_success(launch(increment, second));
  CUresult on_other_thread = CUDA_SUCCESS;
  std::thread([&] { on_other_thread = cuStreamEndCapture(first, &graph); }).join();
  CHECK(on_other_thread == CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  CHECK(cuStreamEndCapture(first, &graph) == CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
}

TEST_CASE("ptxsim: a programmatic dependent launch needs sm_90, and CUDA 12.3 in a capture") {
  const auto [name, version, plain, captured] = GENERATE(table<const char*, const char*, CUresult, CUresult>({
      {"sm_80", "12030", CUDA_ERROR_NOT_SUPPORTED, CUDA_ERROR_NOT_SUPPORTED},
      {"sm_90", "12020", CUDA_SUCCESS, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED},
      {"sm_90", "12030", CUDA_SUCCESS, CUDA_SUCCESS},
  }));
  const ScopedSetting architecture("PTXSIM_ARCH", name);
  const ScopedSetting driver("PTXSIM_DRIVER_VERSION", version);
  Streams streams;
  CUlaunchAttribute attribute{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
  const CUlaunchConfig config{1, 1, 1, 1, 1, 1, 0, streams.first, &attribute, 1};
  void* argument = &streams.word;
  CHECK(cuLaunchKernelEx(&config, streams.increment, &argument, nullptr) == plain);
  require_success(cuStreamBeginCapture_v2(streams.first, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CHECK(cuLaunchKernelEx(&config, streams.increment, &argument, nullptr) == captured);
  cuStreamEndCapture(streams.first, &streams.graph);
  CHECK(streams.value() == (plain == CUDA_SUCCESS ? 1 : 0));
}

TEST_CASE("ptxsim: a peer copy names the right contexts") {
  const ScopedSetting devices("PTXSIM_DEVICES", "2");
  const Streams near;
  const ScopedContext far(1);
  CUdeviceptr copy = 0;
  std::uint32_t host = 1;
  require_success(cuMemAlloc_v2(&copy, 4));
  CHECK(cuMemcpyPeerAsync(copy, near.context.get(), near.word, far.get(), 4, nullptr) == CUDA_ERROR_INVALID_VALUE);
  require_success(cuMemcpyPeerAsync(copy, far.get(), near.word, near.context.get(), 4, nullptr));
  require_success(cuMemcpyDtoH_v2(&host, copy, 4));
  CHECK(host == 0);
}

TEST_CASE("ptxsim: on request, a fault comes late and stays") {
  const ScopedSetting sticky("PTXSIM_STICKY_FAULTS", "1");
  const Streams streams;
  CHECK(streams.launch(streams.read, nullptr, 8) == CUDA_SUCCESS);
  CHECK(cuCtxSynchronize() == CUDA_ERROR_ILLEGAL_ADDRESS);
  CHECK(cuMemFree_v2(streams.word) == CUDA_ERROR_ILLEGAL_ADDRESS);
}

}  // namespace
}  // namespace ptxsim::test
