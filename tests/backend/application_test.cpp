// Smelt inside a program that uses the Driver API itself. The simulator refuses work that lacks a synchronisation, so
// there a right result proves the order. What needs its report or its faults is left out on a GPU.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <nlohmann/json.hpp>
#include <smelt/cache.hpp>
#include <smelt/graph/host_call.hpp>
#include <thread>

#include "support/application.hpp"
#include "support/catch.hpp"
#include "support/checks.hpp"

namespace sm = smelt;

namespace {

using namespace application;
using Floats = sm::Tensor<float>;
using Calls = std::map<std::string, int>;

/// The driver's calls during `work`; none on a GPU.
template <class Work>
Calls calls_of(const Work& work) {
  const auto take_report = reinterpret_cast<const char* (*)()>(library().find("ptxsimTakeReport"));
  if (is_simulated()) take_report();
  work();
  return is_simulated() ? nlohmann::json::parse(take_report()).at("calls").get<Calls>() : Calls();
}

/// Those that are not known to return at once and to allocate nothing.
Calls slow(Calls calls) {
  for (const char* quick :
       {"cuCtxGetCurrent", "cuLaunchKernel", "cuLaunchKernelEx", "cuGraphLaunch", "cuGraphExecKernelNodeSetParams_v2",
        "cuMemcpyDtoDAsync_v2", "cuStreamIsCapturing", "cuStreamWaitEvent", "cuEventRecord"}) {
    calls.erase(quick);
  }
  return calls;
}

struct AddOnHost {
  static void add(std::span<std::byte> message, sm::DType /*dtype*/, std::int64_t addend) {
    for (float& element : std::span(reinterpret_cast<float*>(message.data()), message.size() / 4)) {
      element += static_cast<float>(addend);
    }
  }
  static sm::graph::Value lower(sm::graph::Value x, sm::graph::Value addend) {
    return part_of(call_host(add, addend, {x}), 0, x.shape());
  }
};

/// Has the first GPU's primary context current, and two non-blocking streams in it.
class Application {
 public:
  Application() {
    setenv("PTXSIM_DEVICES", "3", 1);
    setenv("PTXSIM_STICKY_FAULTS", "1", 1);
    cuda("cuInit", 0U);
    cuda("cuDeviceGetCount", &devices);
    cuda("cuDevicePrimaryCtxRetain", &context, 0);
    cuda("cuCtxSetCurrent", context);
    first = make_stream();
    second = make_stream();
  }

  template <class Work>
  auto on(sm::Stream stream, const Work& work) const {
    const sm::StreamScope scope(gpu, stream);
    return work();
  }

  Floats filled(float value) const { return sm::full<float>({8, 8}, value, {gpu}); }
  static Values all(double value) { return {{8, 8}, std::vector<double>(64, value)}; }

  /// Multiplies a filled tensor by 64, through a folded constant and a temporary.
  sm::Plan<Floats(Floats)> make_plan() const {
    const auto weight = sm::constant(filled(0.5));
    return sm::compile([=](const sm::Lazy<float>& x) { return sm::matmul(sm::matmul(x, weight + weight), weight) * 2; },
                       filled(0));
  }

  const sm::Device gpu = sm::Device::cuda();
  int devices = 0;
  void* context = nullptr;
  sm::Stream first = nullptr;
  sm::Stream second = nullptr;
};

}  // namespace

TEST_CASE_METHOD(Application, "evaluations and copies run on the application's stream and memory") {
  float* memory = nullptr;
  std::vector<float> host{1, 2, 3, 4};
  cuda("cuMemAlloc_v2", &memory, std::size_t{32});
  cuda("cuMemcpyHtoDAsync_v2", memory, host.data(), std::size_t{16}, first);
  {
    const sm::StreamScope scope(gpu, first);
    const Floats x = sm::wrap(memory, {2, 2}, {.device = gpu});
    const Floats doubled = x.clone() + x;
    sm::wrap(memory + 4, {2, 2}, {.device = gpu}).assign(doubled.transpose(0, 1));
    CHECK(same(x, {{2, 2}, {1, 2, 3, 4}}));
    x.assign(0);
  }
  cuda("cuMemcpyDtoHAsync_v2", host.data(), memory + 3, std::size_t{16}, first);
  cuda("cuStreamSynchronize", first);
  CHECK(host == std::vector<float>{0, 2, 6, 4});
  cuda("cuMemFree_v2", memory);
}

TEST_CASE_METHOD(Application, "scopes nest, and belong to a thread and a device") {
  const sm::StreamScope outer(gpu, first);
  CHECK(on(second, [&] { return sm::StreamScope::current(gpu); }) == second);
  CHECK(sm::StreamScope::current(gpu) == first);
  CHECK(sm::StreamScope::current(sm::Device::cuda(1)) == nullptr);
  sm::Stream elsewhere = first;
  std::thread([&] { elsewhere = sm::StreamScope::current(gpu); }).join();
  CHECK(elsewhere == nullptr);
}

TEST_CASE_METHOD(Application, "a tensor passes between streams with no help from the application") {
  const Floats x = filled(1);
  x.assign(x * 2);
  const Floats y = on(first, [&] { return sm::eval(x * 3); });
  const Floats z = on(second, [&] { return sm::eval(x + y); });
  on(first, [&] { x.assign(x * 5); });
  CHECK(same(z, all(8)));
  CHECK(same(x, all(10)));
}

TEST_CASE_METHOD(Application, "freed memory goes back to its own stream, behind the others that read it") {
  Floats x = on(first, [&] { return filled(1); });
  const float* const address = x.data();
  const Floats y = on(second, [&] { return sm::eval(x * 3); });
  x = {};
  CHECK(on(second, [&] { return sm::empty<float>({8, 8}, {gpu}); }).data() != address);
  x = on(first, [&] { return sm::empty<float>({8, 8}, {gpu}); });
  REQUIRE(x.data() == address);
  cuda("cuMemsetD8Async", x.data(), std::uint8_t{0}, std::size_t{256}, first);
  CHECK(same(y, all(3)));
}

TEST_CASE_METHOD(Application, "streams may be many, and be destroyed with work queued") {
  const bool are_destroyed = GENERATE(false, true);
  const auto plan = make_plan();
  const Floats one = filled(1);
  const Floats total = filled(0);
  for (int round = 0; round < 70; ++round) {
    const sm::Stream stream = make_stream();
    on(stream, [&] { total.assign(total + plan(one)); });
    if (are_destroyed) cuda("cuStreamDestroy_v2", stream);
  }
  CHECK(same(total, all(70 * 64)));
}

TEST_CASE_METHOD(Application, "threads with no context share a plan on their per-thread streams") {
  const auto plan = make_plan();
  const Floats one = filled(1);
  std::vector<Floats> results(4);
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (Floats& result : results) {
    threads.emplace_back([&] { result = on(reinterpret_cast<sm::Stream>(2), [&] { return plan(plan(one)); }); });
  }
  for (std::thread& thread : threads) thread.join();
  for (const Floats& result : results) CHECK(same(result, all(64 * 64)));
}

TEST_CASE_METHOD(Application, "warm work neither allocates nor waits") {
  const sm::StreamScope scope(gpu, GENERATE(false, true) ? first : nullptr);
  const auto plan = make_plan();
  const Floats x = filled(1);
  const Floats y = filled(0);
  const auto work = [&] {
    plan.run(x, y);
    y.assign(plan(y.clone()) + x.transpose(0, 1));
  };
  for (int run = 0; run < 3; ++run) work();
  const Calls calls = calls_of(work);
  CHECK(slow(calls).empty());
  CHECK((calls.contains("cuLaunchKernel") || calls.contains("cuLaunchKernelEx")) == is_simulated());
  CHECK(calls.contains("cuEventRecord") == (is_simulated() && sm::StreamScope::current(gpu) != nullptr));
  CHECK(same(y, all(64 * 64 + 1)));
}

TEST_CASE_METHOD(Application, "streams that only read the same tensors do not wait for each other") {
  const auto plan = make_plan();
  const Floats x = filled(1);
  const Floats y = filled(0);
  const Floats z = filled(0);
  const auto work = [&] {
    plan.run(x, y, {.stream = first});
    plan.run(x, z, {.stream = second});
  };
  work();
  // A run waits for its own stream's event.
  CHECK(calls_of(work)["cuStreamWaitEvent"] == (is_simulated() ? 2 : 0));
  CHECK(same(y + z, all(128)));
}

TEST_CASE_METHOD(Application, "a plan's first run can be captured, and replays on new values") {
  const sm::Stream stream = make_stream(GENERATE(0U, 1U));
  const auto plan = make_plan();
  const Floats x = filled(1);
  const Floats y = filled(0);
  REQUIRE(plan.workspace_bytes() > 0);
  const auto room = sm::empty<std::uint8_t>({plan.workspace_bytes()}, {gpu});
  Calls calls;
  const Graph graph(stream,
                    [&] { calls = calls_of([&] { plan.run(x, y, {stream, std::span(room.data(), room.numel())}); }); });
  CHECK(!calls.contains("cuMemAlloc_v2"));
  const sm::StreamScope scope(gpu, stream);
  CHECK(same(y, all(0)));
  for (const float value : {2.0F, 3.0F}) {
    x.assign(value);
    graph.launch(stream);
    CHECK(same(y, all(64 * value)));
  }
}

TEST_CASE_METHOD(Application, "a graph holds the memory that it uses, until it is destroyed") {
  const sm::StreamScope scope(gpu, first);
  const Floats x = filled(1);
  Floats y = sm::eval(x + 1);
  const auto capture = [&] {
    const auto plan = make_plan();
    const Floats offset = filled(5);
    sm::eval(x + offset);
    return Graph(first, [&] { y = plan(x) + offset; });
  };
  {
    const Graph graph = capture();
    std::vector<Floats> others(40);
    for (Floats& other : others) other = filled(-1);
    graph.launch(first);
    CHECK(same(y, all(69)));
    for (const Floats& other : others) CHECK(same(other, all(-1)));
  }
  const auto plan = make_plan();
  const auto recapture = [&] { const Graph graph(first, [&] { plan.run(x, y); }); };
  recapture();
  CHECK(!calls_of(recapture).contains("cuMemAlloc_v2"));
}

TEST_CASE_METHOD(Application, "code is unloaded only after its queued work, and when no graph holds it") {
  const sm::StreamScope scope(gpu, first);
  const Floats x = filled(3);
  Floats y = sm::eval(x + 1);
  const sm::CacheLimits usual = sm::cache_limits();
  sm::set_cache_limits({.code_bytes = 0, .plans = 0});
  // A plan leaves the cache when the next one comes, and its code when the one after that is loaded.
  const auto churn = [&] {
    return calls_of([&] {
      sm::eval(x - x);
      sm::eval(x * x);
    });
  };
  const auto compiled_or_loaded = [] { return sm::stats().kernels_compiled + sm::stats().kernels_loaded; };
  const auto must_load_again = [&] {
    churn();
    const std::int64_t before = compiled_or_loaded();
    sm::eval(-x);
    return compiled_or_loaded() > before;
  };
  sm::eval(-x);
  {
    const Graph graph(first, [&] { y = -x; });
    CHECK(!must_load_again());
    churn();
    graph.launch(first);
    CHECK(same(y, all(-3)));
  }
  CHECK(must_load_again());
  Calls calls = churn();
  sm::set_cache_limits(usual);
  if (is_simulated()) CHECK((calls["cuModuleUnload"] > 0 && calls["cuEventSynchronize"] >= calls["cuModuleUnload"]));
}

TEST_CASE_METHOD(Application, "a captured gather waits for nothing, and each replay reports its own bad index") {
  const Floats table = filled(2);
  const Floats y = filled(0);
  const auto rows = sm::zeros<std::int64_t>({8}, {gpu});
  const auto plan = sm::compile([&](const auto& indices) { return sm::embedding(indices, table); }, rows);
  on(first, [&] { plan.run(rows, y); });
  // It clears its flags and sends them to pinned memory, and asks whether those of the run before have arrived.
  const Calls for_flags{{"cuMemsetD8Async", 1},
                        {"cuMemcpyDtoHAsync_v2", 1},
                        {"cuEventQuery", 1},
                        {"cuThreadExchangeStreamCaptureMode", 2}};
  CHECK(slow(calls_of([&] { on(first, [&] { plan.run(rows, y); }); })) == (is_simulated() ? for_flags : Calls()));
  const Graph graph(first, [&] { plan.run(rows, y, {first}); });
  const sm::StreamScope scope(gpu, second);
  for (int replay = 0; replay < 2; ++replay) {
    rows.assign(8);
    graph.launch(second);
    CHECK(refused([&] { sm::synchronize(gpu); }, "embedding: an index is out of range"));
    rows.assign(7);
    graph.launch(second);
    CHECK(same(y, all(2)));
  }
}

TEST_CASE_METHOD(Application, "neither a call of the host nor another GPU is given a failed result") {
  const auto rows = sm::embedding(sm::full<std::int64_t>({8}, 8, {gpu}), filled(2));
  const Floats failed = rows;
  const Floats y = filled(3);
  for (const sm::Lazy<float>& message : {sm::Lazy<float>(rows), sm::Lazy<float>(failed)}) {
    const auto answer = sm::ops::make_expr(AddOnHost{}, message, sm::expr::as_operand<std::int64_t>(1));
    CHECK(refused([&] { y.assign(answer); }, "embedding: an index is out of range"));
  }
  CHECK(same(y, all(3)));
  CHECK(refused([&] { return failed.to(sm::Device::cuda(devices - 1)).to_vector(); }, "embedding: an index"));
}

TEST_CASE_METHOD(Application, "a loop makes no call but launches, so it can be captured") {
  const sm::RecurrentWeights<float> cell{sm::constant(filled(0.125)), sm::constant(filled(0.25))};
  const auto plan = sm::compile(
      [&](const sm::Lazy<float>& x) { return sm::rnn(x, {cell}, {.nonlinearity = sm::RnnNonlinearity::relu}).h_n; },
      filled(0));
  const Floats x = filled(1);
  const Floats y = sm::zeros<float>({1, 8}, {gpu});
  const auto room = sm::empty<std::uint8_t>({plan.workspace_bytes()}, {gpu});
  const auto run = [&] { plan.run(x, y, {first, std::span(room.data(), room.numel())}); };
  run();
  run();
  CHECK(slow(calls_of(run)).empty());
  const Graph graph(first, run);
  const sm::StreamScope scope(gpu, first);
  x.assign(3);
  graph.launch(first);
  // Each of the 8 steps doubles h and adds 3.
  CHECK(same(y, {{1, 8}, std::vector<double>(8, 3 * 255)}));
}

TEST_CASE_METHOD(Application, "what cannot be captured throws, and the capture goes on") {
  const sm::StreamScope scope(gpu, first);
  const auto plan = make_plan();
  const Floats x = filled(1);
  const Floats y = filled(0);
  const Floats worth_tuning = sm::empty<float>({512, 256}, {gpu});
  const Graph graph(first, [&] {
    const std::int64_t launched = sm::stats().kernels_launched;
    CHECK(refused(sm::matmul(worth_tuning, worth_tuning.transpose(0, 1)), "cannot compile"));
    CHECK(sm::stats().kernels_launched == launched);
    CHECK(refused(sm::tanh(x), "cannot compile for a new expression, shape, layout or overlap while the stream"));
    CHECK(refused([&] { plan.run(x.transpose(0, 1), y); }, "cannot compile"));
    CHECK(refused([&] { return x.to_vector(); }, "cannot copy to the host"));
    CHECK(refused([&] { return sm::arange<float>(8, {gpu}); }, "cannot copy from the host"));
    CHECK(refused([&] { sm::synchronize(gpu); }, "cannot wait for the device"));
    plan.run(x, y);
  });
  graph.launch(first);
  CHECK(same(y, all(64)));
}

TEST_CASE_METHOD(Application, "a host call waits for its stream, and cannot be captured") {
  const sm::StreamScope scope(gpu, first);
  const Floats x = filled(1);
  const Floats y = filled(0);
  const auto plan = sm::compile(
      [](const sm::Lazy<float>& input) {
        return sm::ops::make_expr(AddOnHost{}, input, sm::expr::as_operand<std::int64_t>(1)) + input;
      },
      x);
  const Graph graph(first, [&] { CHECK(refused([&] { plan.run(x, y); }, "cannot exchange values through the host")); });
  plan.run(x, y);
  CHECK(same(y, all(3)));
}

TEST_CASE_METHOD(Application, "a capture survives all that Smelt does on another stream") {
  const Graph graph(first, [&] {
    const sm::StreamScope scope(gpu, second);
    const Floats worth_tuning = sm::ones<float>({256, 256}, {gpu});
    CHECK(same(sm::matmul(worth_tuning, worth_tuning), sm::full<float>({256, 256}, 256)));
  });
}

TEST_CASE_METHOD(Application, "a run in place says how much workspace it lacks") {
  const Floats x = filled(1);
  const auto plan = sm::compile([](const sm::Lazy<float>& a) { return sm::transpose(a, 0, 1) + 1; }, x);
  const auto room = sm::empty<std::uint8_t>({256}, {gpu});
  CHECK(refused([&] { plan.run(x, x, {.workspace = {room.data(), 64}}); }, "this run needs 256"));
  plan.run(x, x, {.workspace = {room.data(), 256}});
  CHECK(same(x, all(2)));
}

TEST_CASE_METHOD(Application, "two devices exchange tensors without the host, and leave the context as it was") {
  if (devices < 2) return;
  const sm::Device other = sm::Device::cuda(1);
  const sm::StreamScope scope(gpu, first);
  const Floats x = sm::arange<float>(4, {gpu}).view({2, 2});
  Floats y;
  Calls calls = calls_of([&] {
    x.assign(x + 1);
    const Floats there = x.to(other).transpose(0, 1) * 10;
    x.assign(0);
    y = there.to(gpu) + x;
  });
  CHECK(calls["cuMemcpyPeerAsync"] == (is_simulated() ? 2 : 0));
  CHECK(calls["cuStreamSynchronize"] + calls["cuMemcpyDtoHAsync_v2"] == 0);
  CHECK(same(y, {{2, 2}, {10, 30, 20, 40}}));

  const sm::StreamScope mistaken(other, second);
  CHECK(refused([&] { return x.to(other); }, "the stream is not of the primary context of cuda:1"));
  void* current = nullptr;
  cuda("cuCtxGetCurrent", &current);
  CHECK(current == context);
}

TEST_CASE_METHOD(Application, "the pool frees only when asked to wait, and not what a loop still uses") {
  const auto work = [&] {
    std::vector<Floats> many(300);
    for (Floats& each : many) each = sm::empty<float>({1000}, {gpu});
  };
  CHECK(!calls_of(work).contains("cuMemFree_v2"));
  sm::synchronize(gpu);
  work();
  sm::synchronize(gpu);
  CHECK(slow(calls_of(work)).empty());
  sm::synchronize(gpu);
  CHECK(calls_of([&] { sm::synchronize(gpu); })["cuMemFree_v2"] >= (is_simulated() ? 300 - 256 : 0));
}

TEST_CASE_METHOD(Application, "a child of a fork drops GPU tensors safely, and is told why it cannot use them") {
  Floats x = filled(1);
  const pid_t child = fork();
  if (child == 0) {
    alarm(10);
    const bool is_told = static_cast<bool>(refused([&] { return x.to_vector(); }, "a child of fork"));
    x = {};
    _exit(is_told ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

TEST_CASE_METHOD(Application, "after a kernel's fault every call throws, and other devices work") {
  if (!is_simulated()) return;
  const sm::Device doomed = sm::Device::cuda(2);
  float host = 0;
  const Floats y = sm::wrap(&host, {}, {.device = doomed}) + 1;
  CHECK(refused([&] { return y.item(); }, "CUDA_ERROR_ILLEGAL_ADDRESS"));
  CHECK(refused(y + 1, "an earlier kernel faulted"));
  CHECK(same(filled(1) + 1, all(2)));
}
