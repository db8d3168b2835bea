// The CPU's own schedules, on work drawn at random. SMELT_TEST_SEEDS="first count" draws more.
#include <algorithm>
#include <cmath>

#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/interpret.hpp"
#include "support/reference.hpp"
#include "support/scheduled.hpp"
#include "support/seeds.hpp"
#include "support/tune_mode_scope.hpp"

namespace sm = smelt;

namespace {

using Floats = sm::Tensor<float>;
using Expression = sm::Lazy<float>;
using Extents = std::vector<std::int64_t>;

const sm::Device cpu = sm::Device::cpu();

/// An input whose channels lie first or last in memory.
Floats image(Draws& draws, std::int64_t channels, Extents sides, double low = -1) {
  const bool has_channels_last = draws.coin();
  sides.insert(has_channels_last ? sides.end() : sides.begin(), channels);
  sides.insert(sides.begin(), draws.between(1, 3));
  const Floats x = Inputs(cpu).reals(sides, low, 1);
  Extents order(sides.size());
  std::iota(order.begin(), order.end(), 0);
  if (has_channels_last) std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return x.permute(order);
}

Expression convolve(const Expression& x, const Expression& weight, const sm::ConvOptions& options) {
  if (weight.shape().rank() == 3) return sm::conv1d(x, weight, options);
  if (weight.shape().rank() == 4) return sm::conv2d(x, weight, options);
  return sm::conv3d(x, weight, options);
}

/// Whatever the cost model would say of it.
Values by_winograd(Scheduled<float>& scheduled, int points, int patches = 64) {
  const sm::schedule::cpu::WinogradConfig config{points, patches, {6, scheduled.target.vector_registers / 8}};
  return scheduled.run_with([&](const sm::fuse::Kernel&) { return config; });
}

bool offers_winograd(const Expression& expression) {
  const sm::Tuning tuning = sm::explain(expression).kernels.at(0).tuning.value();
  return std::ranges::any_of(tuning.candidates, [](const auto& each) { return each.schedule.starts_with("winograd"); });
}

}  // namespace

TEST_CASE("Winograd's algorithm stays within its bound") {
  const int seed = GENERATE(from_range(test_seeds(24)));
  Draws draws(seed);
  const int points = draws.between(0, 2) == 0 ? 4 : 6;
  const std::int64_t rank = draws.pick({1, 2, 2, 2, 3});
  const std::int64_t groups = draws.pick({1, 1, 2});
  Extents filter{groups * draws.pick({17, 32, 70}), draws.pick({2, 7, 16, 35}) / rank + 2};
  Extents sides;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    filter.push_back(draws.coin() ? 3 : draws.between(2, points - 1));
    sides.push_back(filter.back() + draws.between(2, rank == 1 ? 90 : 36 / (rank * rank)));
  }
  // Values of one sign are the hardest, since their errors add up.
  const double low = draws.coin() ? -1 : 0.9;
  const Floats x = image(draws, groups * filter[1], sides, low);
  const Floats weight = Inputs(cpu).reals(filter, low, 1);
  // A gradient's taps run backwards, and a prologue may have no value at zero.
  const Expression taps = draws.coin() ? Expression(sm::constant(weight)) : sm::flip(weight, {-1});
  const Expression input = low > 0 && draws.coin() ? Expression(0.9F / x) : Expression(x);
  const Expression y = sm::relu(convolve(input, taps, {.padding = draws.between(0, 2), .groups = groups}));

  Scheduled<float> scheduled(y, cpu);
  scheduled.target.is_dynamic = seed % 4 == 3;
  scheduled.target.processors = static_cast<int>(draws.between(1, 5));
  const Values result = by_winograd(scheduled, points, static_cast<int>(draws.pick({3, 10, 64})));
  INFO(fmt::format("seed {}: {} by {}: {}", seed, x.shape(), weight.shape(), scheduled.summary));
  REQUIRE_THAT(scheduled.summary, mentions("Winograd"));
  const double sum_of_taps = sm::eval(sm::max(sm::sum(sm::abs(weight.view({filter[0], -1})), 1))).item();
  CHECK(near(result, interpreted(y), {.absolute = (points == 6 ? 0x1p-17 : 0x1p-19) * sum_of_taps}));
}

TEST_CASE("Winograd's bound holds for many channels") {
  const double low = GENERATE(-1.0, 0.9);
  const Floats weight = Inputs(cpu).reals({16, 1024, 3, 3}, low, 1);
  const Expression y = sm::conv2d(Inputs(cpu).reals({1, 1024, 6, 6}, low, 1), weight);
  Scheduled<float> scheduled(y, cpu);
  const double sum_of_taps = sm::eval(sm::max(sm::sum(sm::abs(weight.view({16, -1})), 1))).item();
  CHECK(near(by_winograd(scheduled, 6), interpreted(y), {.absolute = 0x1p-17 * sum_of_taps}));
}

TEST_CASE("Winograd's algorithm spreads a NaN no further than its patches, and is offered only at fast") {
  const Floats x = sm::ones<float>({1, 32, 24, 24}, {cpu});
  x.data()[9 * 24 + 9] = NAN;
  const Expression y = sm::conv2d(x, sm::constant(sm::ones<float>({32, 32, 3, 3}, {cpu})), {.padding = 1});
  Scheduled<float> scheduled(y, cpu);
  const auto spoilt = [](const Values& values) {
    return std::ranges::count_if(values.elements, [](double value) { return std::isnan(value); }) / 32;
  };
  CHECK(spoilt(scheduled.run()) == 9);
  const std::int64_t spread = spoilt(by_winograd(scheduled, 6));
  CHECK((spread > 9 && spread <= 16));

  CHECK(!offers_winograd(y));
  const sm::AutotuneKey key = sm::autotune_keys(y).at(0);
  const sm::PrecisionScope scope(sm::Precision::fast);
  CHECK(offers_winograd(y));
  CHECK(sm::autotune_keys(y).at(0) != key);
  CHECK(!offers_winograd(sm::conv2d(x, sm::ones<float>({32, 32, 3, 3}, {cpu}), {.stride = 2})));
}

TEST_CASE("the tuner accepts Winograd's rounding") {
  const sm::PrecisionScope scope(sm::Precision::fast);
  const TuneModeScope full(sm::TuneMode::full);
  const auto weight = sm::constant(sm::randn<float>({16, 48, 3, 3}, {.device = cpu}));
  const Expression y = sm::relu(sm::conv2d(sm::randn<float>({1, 48, 16, 16}, {.device = cpu}), weight, {.padding = 1}));
  sm::eval(y);
  REQUIRE(offers_winograd(y));
  const sm::Tuning tuning = sm::explain(y).kernels.at(0).tuning.value();
  CHECK(tuning.candidates.at(1).seconds > 0);
  CHECK(sm::stats().candidates_rejected == 0);
}

TEST_CASE("windows that are folded together, with idle taps skipped, agree with the interpreter") {
  const int seed = GENERATE(from_range(test_seeds(30)));
  Draws draws(seed);
  const std::int64_t channels = draws.pick({3, 16, 21, 40});
  const std::int64_t taps = draws.pick({2, 3, 3, 5, 9, 13});
  const std::int64_t stride = draws.between(1, 3);
  const Expression x = sm::relu(image(draws, channels, {draws.between(1, 20), draws.pick({2, 7, 19, 37})}) - 0.5F) - 1;
  const auto weight = [&](std::int64_t inputs) {
    const Floats values = Inputs(cpu).reals({channels, inputs, taps, taps});
    return draws.coin() ? Expression(sm::constant(values)) : Expression(values);
  };
  Expression y = sm::max_pool2d(x, {.kernel = taps, .stride = stride, .padding = taps / 2});
  if (seed % 4 == 1) y = sm::avg_pool2d(x, {.kernel = taps, .stride = stride, .padding = taps / 2});
  if (seed % 4 >= 2) {
    const std::int64_t dilation = draws.between(1, 2);
    const std::int64_t groups = seed % 8 == 2 && taps < 9 ? 1 : channels;
    y = sm::conv2d(x, weight(channels / groups), {stride, dilation * (taps / 2), dilation, groups});
  }
  // What follows may want the channels last.
  if (draws.coin()) y = sm::permute(y, {0, 2, 3, 1});
  Scheduled<float> scheduled(y, cpu);
  scheduled.target.is_dynamic = seed % 3 == 2;
  const Values result = scheduled.run(draws.between(0, 4));
  INFO(fmt::format("seed {}: {}, {} taps: {}", seed, x.shape(), taps, scheduled.summary));
  CHECK(near(result, interpreted(y), {.absolute = 1e-4}));
}

TEST_CASE("a contraction with its lanes along M is exact on integers") {
  const int seed = GENERATE(from_range(test_seeds(12)));
  Draws draws(seed);
  Inputs make(cpu);
  const std::int64_t taps = draws.pick({1, 2, 3, 5});
  const auto x =
      make.integers({draws.between(1, 2), draws.between(2, 9), draws.between(5, 7), draws.pick({5, 17, 40, 150})});
  const std::int64_t outputs = draws.pick({4, 7, 15, 29});
  const Expression y =
      seed % 4 == 0
          ? Expression(sm::conv_transpose2d(x, make.integers({x.shape()[1], outputs, 2, 2}), {.stride = 2}))
          : sm::conv2d(x + 1, make.integers({outputs, x.shape()[1], taps, taps}), {.padding = draws.between(0, 2)}) * 2;
  Scheduled<float> scheduled(y, cpu);
  scheduled.target.is_dynamic = seed % 3 == 2;
  const sm::schedule::cpu::PlanarConfig planar{{4, static_cast<int>(draws.between(1, 3))}, 128, 16};
  const Values result = scheduled.run_with([&](const sm::fuse::Kernel&) { return planar; });
  INFO(fmt::format("seed {}: {}, {} taps: {}", seed, x.shape(), taps, scheduled.summary));
  CHECK_THAT(scheduled.summary, mentions("along M"));
  CHECK(same(result, interpreted(y)));
}

TEST_CASE("a deep contraction with one panel is staged a block at a time") {
  Inputs make(cpu);
  const std::int64_t dilation = GENERATE(1, 4);
  const Expression x = make.integers({2, 47, 9, 11}) + 1;
  const Expression y = sm::permute(sm::conv2d(x, make.integers({5, 47, 3, 3}), {1, dilation, dilation}), {0, 2, 3, 1});
  Scheduled<float> scheduled(y, cpu);
  scheduled.target.is_dynamic = GENERATE(false, true);
  CHECK(same(scheduled.run(), interpreted(y)));
  CHECK_THAT(scheduled.summary, mentions("4 blocks"));
}

TEST_CASE("a filter that is larger than its image is cropped, and runs with channels in the lanes") {
  Inputs make(cpu);
  const Expression y = sm::conv2d(make.integers({2, 20, 5, 6}), make.integers({20, 1, 21, 21}),
                                  {.stride = 2, .padding = 10, .groups = 20});
  Scheduled<float> scheduled(y, cpu);
  CHECK(volume(scheduled.kernel().stages[0].axes) == 9 * 10);
  CHECK(same(scheduled.run(), interpreted(y)));
  // A line of three results nearly fills a vector of four.
  if (scheduled.target.lanes(sm::DType::f32) > 4) CHECK_THAT(scheduled.summary, mentions("along an axis of 20"));
}

TEST_CASE("a sum that steps over narrow planes copies each of them once, or not at all") {
  Inputs make(cpu);
  const Floats x = make.integers({3, 32, 6, 7});
  const Floats filter = make.integers({32, 1, 5, 5});
  const auto filtered = sm::conv2d(x, filter, {.padding = 2, .groups = 32});
  const Floats steps = make.integers({21, 32, 17});
  const Expression reflected = sm::pad(steps, {0, 0, 0, 0, 0, 19}, {.mode = sm::PadMode::reflect});
  for (const Expression& y :
       {Expression(std::get<0>(sm::grad(sm::sum(filtered * make.integers(x.shape())), filter))),
        Expression(sm::sum(sm::flip(make.integers({40, 32, 17}), {0}) * make.integers({40, 32, 1}), 0)),
        Expression(sm::sum(reflected * make.integers({40, 32, 1}), 0))}) {
    Scheduled<float> scheduled(y, cpu);
    CHECK(same(scheduled.run(), interpreted(y)));
    INFO(scheduled.summary);
    for (const auto& buffer : scheduled.own_buffers()) CHECK(buffer.offsets.size() <= 40 * 32 * 17);
  }
}

TEST_CASE("a sweep writes its line and nothing else, wherever it starts") {
  const std::int64_t length = GENERATE(256, 301, 8200);
  const Floats x = Inputs(cpu).reals({2, length});
  for (const Expression& y : {Expression(x * 2), Expression(sm::erf(x)), Expression(sm::softmax(x, 1))}) {
    const Values expected = interpreted(sm::pad(y, {20, 20}, {.value = 7}));
    for (const std::int64_t offset : {0, 1, 7, 12}) {
      const Floats memory = sm::full<float>({2, length + 60}, 7, {cpu}).slice(1, {offset, offset + length + 40});
      memory.slice(1, {20, 20 + length}).assign(y);
      CHECK(near(memory, expected, {.relative = 1e-5}));
    }
  }
}

TEST_CASE("a reduction of which padding leaves one term is still a reduction") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto a = make.integers({9, 1});
  for (const Expression& y :
       {Expression(sm::conv2d(make.integers({8, 1, 1, 1}), make.integers({16, 1, 3, 3}), {.padding = 1})),
        Expression(sm::matmul(sm::pad(a, {0, 7}), make.integers({8, 16}))),
        Expression(sm::sum(sm::pad(a, {2, 2}), 1) + sm::sum(make.integers({9, 300}), 1)),
        Expression(sm::softmax(sm::pad(a, {299, 0}, {.value = -INFINITY}), 1))}) {
    CHECK(same(y, interpreted(y)));
  }
}

TEST_CASE("a result that is narrower than its lanes is streamed at any alignment") {
  const Floats x = Inputs(cpu).integers({2100, 1001});
  const auto check = [](const auto& y) {
    Scheduled scheduled{sm::Lazy(y), cpu};
    if (scheduled.target.is_arm()) return;
    const Values plain = scheduled.run(0);
    CHECK(same(scheduled.run(1), plain));
    CHECK_THAT(scheduled.summary, mentions("past the caches"));
  };
  const auto column = x.slice(1, {.stop = 1});
  check(x > column);
  check(sm::cast<sm::Float16>(x + column));
  check(sm::cast<float>(sm::cast<double>(x) + sm::cast<double>(column)));
}

TEST_CASE("a large output may be stored past the caches") {
  // Its rows start at every alignment.
  const Floats x = Inputs(cpu).integers({700, 769});
  for (const Expression& y : {Expression(x * x.select(0, 0)), Expression(x - sm::max(x, 1, {.keepdim = true}))}) {
    Scheduled<float> scheduled(y, cpu);
    if (scheduled.target.is_arm()) return;
    const Values plain = scheduled.run(0);
    CHECK(same(scheduled.run(1), plain));
    CHECK_THAT(scheduled.summary, mentions("past the caches"));
  }
  CHECK(sm::autotune_keys(x * 2).at(0).kind == sm::AutotuneKey::Kind::pointwise);
  CHECK(sm::autotune_keys(x.slice(0, {.stop = 100}) * 2).empty());
}
