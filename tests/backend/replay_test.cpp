// Plans that replay as CUDA graphs.
#include <smelt/backend/devices.hpp>
#include <smelt/backend/guards.hpp>
#include <thread>

#include "backend/driver_spy.hpp"
#include "support/application.hpp"
#include "support/catch.hpp"
#include "support/checks.hpp"

namespace sm = smelt;

namespace {

using namespace application;
using Floats = sm::Tensor<float>;

int total(const Calls& calls) {
  int sum = 0;
  for (const auto& [name, count] : calls) sum += count;
  return sum;
}

int launches(Calls calls) { return calls["cuLaunchKernel"] + calls["cuLaunchKernelEx"]; }

class Network {
 public:
  static constexpr int layers = 6;

  Network() {
    // The first GPU is posed as one that has programmatic dependent launch.
    setenv("PTXSIM_ARCH", "sm_90", 0);
    sm::synchronize(gpu);
  }

  Floats filled(float value) const { return sm::full<float>({8, 8}, value, {gpu}); }
  static Values all(double value) { return {{8, 8}, std::vector<double>(64, value)}; }

  /// A kernel for each layer. It multiplies a filled tensor by 64, and adds the number in its last kernel.
  sm::Plan<Floats(Floats, float)> make_plan() const {
    const auto weight = sm::constant(filled(0.25));
    return sm::compile(
        [=](const sm::Lazy<float>& x, const sm::Lazy<float>& addend) {
          sm::Lazy<float> y = x;
          for (int layer = 0; layer < layers; ++layer) y = sm::matmul(y, weight);
          return y + addend;
        },
        filled(0), 0.0F);
  }

  const sm::Device gpu = sm::Device::cuda();
};

}  // namespace

TEST_CASE_METHOD(Network, "a plan's first run makes no graph, and a warm run makes at most five calls") {
  const sm::StreamScope scope(gpu, GENERATE(false, true) ? make_stream() : nullptr);
  const auto plan = make_plan();
  const Floats x = filled(1);
  const Floats y = filled(0);
  const auto run = [&] { plan.run({x, 1.0F}, y); };
  const std::int64_t before = sm::stats().kernels_launched;
  const Calls first = calls_of(run);
  CHECK(launches(first) >= layers);
  CHECK(!first.contains("cuGraphCreate"));
  CHECK(!first.contains("cuCtxPushCurrent_v2"));
  run();
  Calls warm = calls_of(run);
  CHECK(warm["cuGraphLaunch"] == 1);
  CHECK(total(warm) <= (sm::StreamScope::current(gpu) == nullptr ? 2 : 5));
  CHECK(sm::stats().kernels_launched - before == 3 * launches(first));
  x.assign(2);
  run();
  CHECK(same(y, all(129)));
}

TEST_CASE_METHOD(Network, "a new number or address updates only the nodes that take it, and no run that is queued") {
  const auto plan = make_plan();
  const Floats x = filled(1);
  std::vector<Floats> results(24);
  for (Floats& result : results) result = filled(0);
  for (int run = 0; run < 2; ++run) plan.run({x, 0.0F}, results[0]);
  CHECK(calls_of([&] { plan.run({x, -1.0F}, results[0]); })["cuGraphExecKernelNodeSetParams_v2"] == 1);
  Calls calls = calls_of([&] {
    for (int run = 1; run < 24; ++run) plan.run({x, static_cast<float>(run)}, results[run]);
  });
  CHECK(calls["cuGraphExecKernelNodeSetParams_v2"] == 23);
  CHECK(calls["cuGraphCreate"] + launches(calls) == 0);
  for (int run = 0; run < 24; ++run) CHECK(same(results[run], all(run == 0 ? 63 : 64 + run)));
}

TEST_CASE_METHOD(Network,
                 "runs that alternate among a few buffers, or take results from the pool, soon update nothing") {
  const auto plan = make_plan();
  const std::vector<Floats> inputs{filled(1), filled(2), filled(3)};
  Floats y;
  const auto cycle = [&] {
    for (int run = 0; run < 6; ++run) y = plan(inputs[run % 3], 0.0F);
  };
  for (int round = 0; round < 3; ++round) cycle();
  Calls calls = calls_of(cycle);
  calls.erase("cuCtxGetCurrent");
  CHECK(calls == Calls{{"cuGraphLaunch", 6}});
  for (int run = 0; run < 6; ++run) CHECK(same(y = plan(inputs[run % 3], 0.0F), all(64 * (run % 3 + 1))));
}

TEST_CASE_METHOD(Network, "a loop replays as one graph, also on other tensors") {
  const sm::RecurrentWeights<float> cell{sm::constant(filled(0.125)), sm::constant(filled(0.25))};
  const auto plan = sm::compile(
      [&](const sm::Lazy<float>& x) { return sm::rnn(x, {cell}, {.nonlinearity = sm::RnnNonlinearity::relu}).h_n; },
      filled(0));
  const std::vector<Floats> inputs{filled(1), filled(2), filled(3), filled(4)};
  for (int run = 0; run < 4; ++run) {
    Floats y;
    CHECK((launches(calls_of([&] { y = plan(inputs[run]); })) == 0) == (run > 0));
    // Each of the 8 steps doubles h and adds an element of the input.
    CHECK(same(y, {{1, 8}, std::vector<double>(8, 255 * (run + 1))}));
  }
}

TEST_CASE_METHOD(Network, "threads replay one plan at once, on one stream or on their own") {
  const bool share_a_stream = GENERATE(false, true);
  const auto plan = make_plan();
  const Floats x = filled(1);
  constexpr int runs = 6;
  std::vector<Floats> results(4 * runs);
  Calls calls = calls_of([&] {
    std::vector<std::jthread> threads(4);
    for (int thread = 0; thread < 4; ++thread) {
      threads[thread] = std::jthread([&, thread, stream = share_a_stream ? nullptr : make_stream()] {
        const sm::StreamScope scope(gpu, stream);
        for (int run = thread * runs; run < (thread + 1) * runs; ++run) results[run] = plan(x, static_cast<float>(run));
      });
    }
  });
  CHECK(calls["cuGraphCreate"] == (share_a_stream ? 1 : 4));
  for (int run = 0; run < 4 * runs; ++run) CHECK(same(results[run], all(64 + run)));
}

TEST_CASE_METHOD(Network, "streams beyond a plan's graphs launch plainly, until a graph has long been idle") {
  const auto plan = make_plan();
  const Floats x = filled(1);
  const Floats y = filled(0);
  sm::Stream stream = nullptr;
  const auto run = [&] { plan.run({x, 0.0F}, y, {stream}); };
  Calls calls = calls_of([&] {
    for (int count = 0; count < 20; ++count) {
      stream = make_stream();
      run();
      run();
    }
  });
  CHECK(calls["cuGraphCreate"] == 16);
  CHECK(launches(calls_of(run)) > 0);
  for (int count = 0; count < 256; ++count) run();
  CHECK(launches(calls_of(run)) == 0);
  CHECK(same(y, all(64)));
}

TEST_CASE_METHOD(Network, "a warm plan launches plainly in the application's capture, which keeps its own arguments") {
  const sm::Stream stream = make_stream();
  const sm::StreamScope scope(gpu, stream);
  const auto plan = make_plan();
  const Floats x = filled(1);
  const Floats y = filled(0);
  for (int run = 0; run < 3; ++run) plan.run({x, 0.0F}, y);
  const Graph graph(stream, [&] { CHECK(launches(calls_of([&] { plan.run({x, 5.0F}, y); })) >= layers); });
  plan.run({x, 7.0F}, y);
  CHECK(same(y, all(71)));
  graph.launch(stream);
  CHECK(same(y, all(69)));
}

TEST_CASE_METHOD(Network, "making a graph leaves the application's capture of another stream valid") {
  const sm::StreamScope scope(gpu, make_stream());
  const auto plan = make_plan();
  const Floats x = filled(1);
  const Floats y = filled(0);
  plan.run({x, 0.0F}, y);
  const Graph graph(make_stream(), [&] { CHECK(calls_of([&] { plan.run({x, 1.0F}, y); })["cuGraphLaunch"] == 1); });
  CHECK(same(y, all(65)));
}

TEST_CASE_METHOD(Network, "a replayed plan reports a bad index") {
  const Floats table = filled(1);
  const auto rows = sm::zeros<std::int64_t>({8}, {gpu});
  const auto plan = sm::compile(
      [&](const auto& indices) {
        return sm::matmul(sm::matmul(sm::matmul(sm::embedding(indices, table), table), table), table);
      },
      rows);
  const Floats y = filled(0);
  for (int run = 0; run < 2; ++run) plan.run(rows, y);
  CHECK(same(y, all(512)));
  rows.assign(8);
  CHECK(calls_of([&] { plan.run(rows, y); })["cuGraphLaunch"] == 1);
  CHECK(refused([&] { sm::synchronize(gpu); }, "embedding: an index is out of range"));
}

TEST_CASE_METHOD(Network, "a plan whose temporaries are guarded launches plainly") {
  const sm::backend::Guard usual = sm::backend::guard();
  sm::backend::set_guard(sm::backend::Guard::upper);
  const auto plan = make_plan();
  const Floats x = filled(1);
  const Calls calls = calls_of([&] {
    for (int run = 0; run < 3; ++run) CHECK(same(plan(x, 0.0F), all(64)));
  });
  sm::backend::set_guard(usual);
  CHECK(!calls.contains("cuGraphCreate"));
}

TEST_CASE_METHOD(Network, "a plan runs on without graphs where the driver lacks them, or the memory for one") {
  const auto plan = make_plan();
  const Floats x = filled(1);
  const Spy spy;
  SECTION("an old driver") { Spy::table().cuGraphCreate = nullptr; }
  SECTION("in making it") {
    Spy::table().cuGraphInstantiateWithFlags = [](auto...) { return Driver::error_out_of_memory; };
  }
  SECTION("in updating it") {
    Spy::table().cuGraphExecKernelNodeSetParams_v2 = [](auto...) { return Driver::error_out_of_memory; };
  }
  for (int run = 0; run < 5; ++run) CHECK(same(plan(x, static_cast<float>(run)), all(64 + run)));
  CHECK(Spy::calls["cuGraphCreate"] <= 1);
}

TEST_CASE_METHOD(Network, "dropping a plan calls no driver, and its graph goes at the next wait") {
  std::optional plan = make_plan();
  const Floats x = filled(1);
  const Floats y = filled(0);
  for (int run = 0; run < 2; ++run) plan->run({x, static_cast<float>(run)}, y);
  CHECK(calls_of([&] { plan.reset(); }).empty());
  Calls calls = calls_of([&] { sm::synchronize(gpu); });
  CHECK(calls["cuGraphExecDestroy"] == 1);
  CHECK(calls["cuGraphDestroy"] == 1);
  CHECK(same(y, all(65)));
}
