// The precision setting, and what its default promises for a convolution.
#include <cmath>
#include <optional>
#include <thread>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"
#include "support/scheduled.hpp"

namespace sm = smelt;
using sm::Precision;

namespace {

bool mentions_winograd(const sm::Explanation& explanation) {
  const sm::Tuning tuning = explanation.kernels.at(0).tuning.value();
  return std::ranges::any_of(tuning.candidates, [](const auto& each) { return each.schedule.starts_with("winograd"); });
}

}  // namespace

TEST_CASE("the precision starts exact, and the finer switches change its parts") {
  CHECK(sm::precision() == Precision::exact);
  CHECK((!sm::winograd_allowed() && !sm::tf32_allowed()));
  sm::set_precision(Precision::fast);
  CHECK((sm::winograd_allowed() && sm::tf32_allowed()));
  sm::allow_tf32(false);
  CHECK((sm::winograd_allowed() && !sm::tf32_allowed()));
  CHECK(sm::precision() == Precision::fast);
  sm::allow_winograd(false);
  CHECK(sm::precision() == Precision::exact);
}

TEST_CASE("a scope sets the precision of its own thread, and may end in any order") {
  std::optional<sm::PrecisionScope> outer(Precision::fast);
  CHECK(sm::precision() == Precision::fast);
  Precision elsewhere = Precision::fast;
  std::thread([&] { elsewhere = sm::precision(); }).join();
  CHECK(elsewhere == Precision::exact);
  {
    const sm::PrecisionScope inner(Precision::exact);
    CHECK(sm::precision() == Precision::exact);
    outer.reset();
  }
  CHECK(sm::precision() == Precision::exact);
}

TEST_CASE("a plan keeps its own precision") {
  const auto x = sm::ones<float>({1, 32, 24, 24});
  const auto weight = sm::constant(sm::ones<float>({32, 32, 3, 3}));
  const auto convolve = [&](const sm::Lazy<float>& image) { return sm::conv2d(image, weight); };
  const auto exact = sm::compile(convolve, x);
  CHECK(mentions_winograd(sm::explain(sm::compile(Precision::fast, convolve, x))));
  CHECK(sm::precision() == Precision::exact);
  const sm::PrecisionScope scope(Precision::fast);
  CHECK(!mentions_winograd(sm::explain(exact)));
  CHECK(!mentions_winograd(sm::explain(sm::compile(Precision::exact, convolve, x))));
}

TEST_CASE("an unknown precision is refused") {
  CHECK(sm::parse_precision("fast") == Precision::fast);
  CHECK(refused([] { return sm::parse_precision("quick"); },
                "the precision is 'quick', but must be exact, fast or bf16"));
}

TEST_CASE("every default schedule of a convolution keeps zeros, signs and infinities") {
  const auto device = GENERATE(from_range(test_devices()));
  const std::int64_t side = device.is_cpu() ? 32 : 8;
  const sm::Tensor<float> weight = sm::rand<float>({64, 64, 3, 3}, {.device = device}) + 0.5F;
  const sm::Tensor<float> x = sm::zeros<float>({1, 64, side, side}, {device});
  x.select(3, 2).select(2, 2).assign(1e6F);
  x.select(3, side - 1).select(2, side - 1).assign(INFINITY);
  Scheduled<float> scheduled(sm::sqrt(sm::conv2d(x, weight)), device);
  for (std::size_t config = 0; config < scheduled.configs(); ++config) {
    const std::vector<double> y = scheduled.run(config).elements;
    INFO(scheduled.summary);
    // Nine windows hold the large pixel, and one the infinite corner.
    CHECK(std::ranges::count(y, INFINITY) == 64);
    CHECK(std::ranges::count(y, 0) == std::ssize(y) - std::int64_t{10} * 64);
  }
}
