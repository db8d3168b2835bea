// Creation and strided copies on a GPU: the host's values, with no transfer and no wait.
#include <cstring>

#include "driver_spy.hpp"
#include "support/application.hpp"
#include "support/catch.hpp"
#include "support/reference.hpp"

namespace sm = smelt;

namespace {

struct Gpu {
  // This leaves the thread a context, for the application's own calls.
  Gpu() { sm::synchronize(gpu); }

  const sm::Device cpu = sm::Device::cpu();
  const sm::Device gpu = sm::Device::cuda();

  /// Checks that `make` neither moves elements through the host nor waits, and gives the bits that it does on the CPU.
  template <class Make>
  void check_on_device(const Make& make) const {
    const auto expected = make(cpu);
    std::remove_const_t<decltype(expected)> made;
    Calls calls = calls_of([&] { made = make(gpu); });
    CHECK(calls["cuMemcpyHtoDAsync_v2"] + calls["cuMemcpyDtoHAsync_v2"] == 0);
    CHECK(calls["cuStreamSynchronize"] + calls["cuEventSynchronize"] == 0);
    REQUIRE(made.device() == gpu);
    REQUIRE(made.shape() == expected.shape());
    CHECK(made.is_contiguous());
    CHECK(std::memcmp(made.to(cpu).data(), expected.data(), made.numel() * sizeof *expected.data()) == 0);
  }
};

}  // namespace

TEMPLATE_TEST_CASE("a GPU fills a tensor by itself", "", bool, std::int8_t, sm::Float16, float, double, std::int64_t) {
  const Gpu fixture;
  const TestType value = GENERATE(TestType(0), TestType(-3));
  fixture.check_on_device([&](sm::Device device) { return sm::full<TestType>({3, 1367}, value, {device}); });
}

TEMPLATE_TEST_CASE("a GPU draws the host's random bits", "", float, double, sm::Float16, sm::BFloat16) {
  const Gpu fixture;
  const std::uint64_t seed = GENERATE(0ULL, 0xfedcba9876543210ULL);
  fixture.check_on_device([&](sm::Device device) { return sm::rand<TestType>({3, 3001}, {seed, device}); });
  fixture.check_on_device([&](sm::Device device) { return sm::randn<TestType>({3, 3001}, {seed, device}); });
}

TEST_CASE("the Box-Muller transform agrees with the C library's functions") {
  std::vector<double> fractions{0, 0x1p-53, 0.25, 0.5, 0.75, 1 - 0x1p-53};
  for (const double drawn : sm::rand<double>({300}, {1, sm::Device::cpu()}).to_vector()) fractions.push_back(drawn);
  double worst = 0;
  for (const double first : fractions) {
    for (const double second : fractions) {
      const double exact = std::sqrt(-2 * std::log(1 - first)) * std::cos(2 * std::numbers::pi * second);
      const double error = std::abs(sm::core::box_muller(first, second) - exact);
      worst = std::isnan(error) ? 1 : std::max(worst, error);
    }
  }
  CHECK(worst < 1e-14);
}

TEMPLATE_TEST_CASE("a GPU copies any view by itself", "", std::uint8_t, sm::Float16, float, std::int64_t) {
  using Tensor = sm::Tensor<TestType>;
  const Gpu fixture;
  const Tensor host = sm::arange<TestType>(240, {fixture.cpu}).view({3, 5, 16});
  const Tensor device = host.to(fixture.gpu);
  const auto check = [&](const auto& view) {
    fixture.check_on_device([&](sm::Device where) { return view(where.is_cpu() ? host : device).clone(); });
  };
  check([](const Tensor& x) { return x.permute({2, 0, 1}); });
  check([](const Tensor& x) { return x.transpose(0, 1); });
  check([](const Tensor& x) { return x.transpose(0, 2); });
  check([](const Tensor& x) { return x.select(2, 3); });
  check([](const Tensor& x) { return x.slice(2, {.start = 1, .stop = 9}); });
  check([](const Tensor& x) { return x.slice(2, {.start = 4, .stop = 12}); });
  check([](const Tensor& x) { return x.slice(2, {.step = -1}).slice(0, {.step = -2}); });
  check([](const Tensor& x) { return x.slice(1, {.stop = 1}).expand({3, 7, 16}); });
}

TEST_CASE_METHOD(Gpu, "aligned rows are copied by the driver, or by a kernel if it refuses") {
  const auto host = sm::arange<float>(1152, {cpu}).view({3, 384});
  const auto device = host.to(gpu);
  // The driver promises only 256 bytes of alignment.
  const std::int64_t start = reinterpret_cast<std::uintptr_t>(device.data()) % 512 / 4;
  const sm::SliceOptions columns{.start = start, .stop = start + 256};
  const bool refuses = GENERATE(false, true);
  const Spy spy;
  if (refuses) Spy::table().cuMemcpy2DAsync_v2 = [](const void*, void*) { return Driver::error_invalid_value; };
  const auto copy = device.slice(1, columns).clone();
  CHECK(Spy::calls["cuLaunchKernel"] == (refuses ? 1 : 0));
  CHECK(same(copy, host.slice(1, columns)));
}

TEST_CASE_METHOD(Gpu, "the host makes the elements where the driver cannot load a kernel") {
  // No other test copies a view of six axes.
  const auto host = sm::arange<float>(64, {cpu}).view({2, 2, 2, 2, 2, 2});
  const auto view = host.to(gpu).permute({5, 4, 3, 2, 1, 0});
  const Spy spy;
  Spy::table().cuModuleLoadDataEx = [](auto...) { return Driver::error_invalid_value; };
  CHECK(same(view.clone(), host.permute({5, 4, 3, 2, 1, 0})));
  CHECK(Spy::calls["cuLaunchKernel"] == 0);
}

TEST_CASE_METHOD(Gpu, "creation and copies compile nothing through LLVM, and load each kernel once") {
  const auto work = [&] { return sm::randn<float>({64, 64}, {.device = gpu}).transpose(0, 1).clone(); };
  const std::int64_t compiled = sm::stats().kernels_compiled;
  work();
  CHECK(sm::stats().kernels_compiled == compiled);
  Calls calls = calls_of(work);
  CHECK(calls["cuModuleLoadDataEx"] == 0);
  CHECK(calls["cuLaunchKernel"] == 2);
}

TEST_CASE_METHOD(Gpu, "the application's own stream finds a new tensor filled") {
  const sm::Stream stream = application::make_stream();
  const auto x = sm::full<float>({4096}, 3, {gpu});
  float last = 0;
  application::cuda("cuMemcpyDtoHAsync_v2", &last, x.data() + 4095, sizeof last, stream);
  application::cuda("cuStreamSynchronize", stream);
  CHECK(last == 3);
  CHECK(calls_of([&] { return x.data(); }).empty());
}

TEST_CASE_METHOD(Gpu, "fills and strided copies can be captured, and a graph finds a new tensor filled") {
  const sm::Stream stream = application::make_stream();
  const auto pairs = sm::arange<float>(6, {gpu}).view({3, 2});
  pairs.transpose(0, 1).clone();
  const auto x = sm::full<float>({3, 2}, 5, {gpu});
  const sm::StreamScope scope(gpu, stream);
  sm::Tensor<float> filled;
  sm::Tensor<float> copy;
  const application::Graph graph(stream, [&] {
    filled = sm::full<float>({2}, 7, {gpu});
    copy = x.transpose(0, 1).clone();
  });
  graph.launch(stream);
  CHECK(same(filled, {{2}, {7, 7}}));
  CHECK(same(copy, {{2, 3}, {5, 5, 5, 5, 5, 5}}));
}
