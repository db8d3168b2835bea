// A norm's statistics, taken in the epilogue of the contraction before it.
#include <cmath>

#include "support/catch.hpp"
#include "support/counts.hpp"
#include "support/devices.hpp"
#include "support/long_rows.hpp"
#include "support/own_cache.hpp"

namespace sm = smelt;
using sm::Float16;

namespace {

constexpr const char* taking = "taking a norm's statistics";

/// Under these even a small norm carries moments.
const sm::target::FusionCosts* holding_nothing(sm::Device device) {
  static sm::target::FusionCosts costs;
  costs = sm::runtime::target_of(device).fusion_costs();
  costs.held_row = costs.held_column = costs.held_by_norm = 0;
  return &costs;
}

/// Holds every candidate against `expected`, and gives how many of them take the statistics.
template <class T>
int check_candidates(const sm::Lazy<T>& expression, sm::Device device, const Values& expected, Tolerance tolerance) {
  Scheduled<T> scheduled(expression, device, 0, holding_nothing(device));
  scheduled.target.processors = 2;
  int taken = 0;
  for (std::size_t config = 0; config < scheduled.configs(); ++config) {
    const Values result = scheduled.run(config);
    INFO(scheduled.summary);
    CHECK(near(result, expected, tolerance));
    taken += scheduled.summary.find(taking) != std::string::npos ? 1 : 0;
  }
  return taken;
}

/// Whole numbers, so that the convolution is exact in any order. Each channel's mean is far from zero.
sm::Lazy<Float16> convolved(Inputs& make, const Point& shape, std::int64_t channels, std::int64_t taps) {
  const auto x = make.integers<Float16>({shape[0], shape[2], shape[3], shape[1]}, -2, 2).permute({0, 3, 1, 2});
  const auto weight = make.integers<Float16>({channels, shape[1], taps, taps}, -1, 1);
  return sm::conv2d(x, weight, make.integers<Float16>({channels}, 500, 900), {.padding = taps / 2});
}

void check_norms(sm::Device device) {
  Inputs make(device);
  const auto check = [&](const sm::Lazy<float>& y) {
    return check_candidates(y, device, interpreted(y), {.absolute = 2e-5, .relative = 2e-5});
  };
  const auto batch_norm = [&](const sm::Lazy<float>& x) -> sm::Lazy<float> {
    const auto running = make.reals({x.shape()[1]});
    return in_layout<float>(sm::batch_norm_training(x, running, running).output, true);
  };
  CHECK(check(batch_norm(sm::cast<float>(convolved(make, {3, 16, 15, 13}, 70, 1)))) > 0);
  CHECK(check(batch_norm(sm::cast<float>(convolved(make, {1, 8, 30, 21}, 17, 3)))) > 0);
  const sm::Lazy<float> image = sm::cast<float>(convolved(make, {2, 8, 16, 32}, 24, 3));
  CHECK(check(in_layout<float>(sm::group_norm(image, 4), true)) > 0);
  // No run may span two images, and 221 pixels are no whole number of any.
  check(sm::instance_norm(sm::cast<float>(convolved(make, {3, 16, 17, 13}, 32, 1))));
  // This result is stored in f16, and the statistics are those of the rounded values.
  const sm::Lazy<Float16> narrow = sm::materialize(convolved(make, {1, 16, 24, 20}, 64, 1) / 4096 + 1);
  CHECK(check(sm::var(sm::cast<float>(narrow), {0, 2, 3})) > 0);
}

/// The product is zero, so each column of the result is the series that is added to it.
void check_special_values(sm::Device device) {
  constexpr std::int64_t rows = 600;
  const auto offsets = sm::zeros<float>({rows, 16}, {sm::Device::cpu()});
  for (std::int64_t row = 0; row < rows; ++row) {
    offsets.data()[row * 16] = 293.15F;
    offsets.data()[row * 16 + 1] = static_cast<float>(row % 5 + 100);
    offsets.data()[row * 16 + 2] = static_cast<float>(1e6 + static_cast<double>(row % 2));
  }
  offsets.data()[3] = offsets.data()[77 * 16 + 4] = INFINITY;
  offsets.data()[(rows - 1) * 16 + 5] = -INFINITY;
  offsets.data()[300 * 16 + 6] = NAN;
  const sm::Lazy<float> y = sm::materialize(
      sm::cast<float>(sm::linear(sm::zeros<Float16>({rows, 16}, {device}), sm::zeros<Float16>({16, 16}, {device}))) +
      offsets.to(device));
  const auto zeros = sm::zeros<float>({16}, {device});
  const auto norm = sm::batch_norm_training(y, zeros, zeros, {.momentum = 1});
  const auto expect = [&](const sm::Lazy<float>& wanted, std::vector<double> values) {
    values.resize(16);
    // The other statistic takes part, so that one kernel has both.
    const sm::Lazy<float> both = sm::where(sm::var(y, 0) < 0, 0, wanted);
    CHECK(check_candidates(both, device, {{16}, values}, {}) > 0);
  };
  expect(norm.running_mean, {293.15F, 102, 1000000.5, INFINITY, INFINITY, -INFINITY, NAN});
  expect(sm::var(y, 0, {.correction = 0}), {0, 2, 0.25, NAN, NAN, NAN, NAN});
}

}  // namespace

TEST_CASE("a CPU's epilogue takes the statistics of batch, group and instance norms") {
  check_norms(sm::Device::cpu());
}

TEST_CASE("a GPU's epilogue takes the statistics of batch, group and instance norms", "[gpu]") {
  if (test_devices().size() > 1) check_norms(sm::Device::cuda());
}

TEST_CASE("an epilogue's statistics keep flat columns, small integers, infinities and NaN", "[gpu]") {
  check_special_values(GENERATE(from_range(test_devices())));
}

TEST_CASE("statistics are not taken from a result that a scatter then changes") {
  const auto device = GENERATE(from_range(test_devices()));
  Inputs make(device);
  const sm::Lazy<float> product =
      sm::linear(make.integers<float>({600, 16}, -2, 2), make.integers<float>({32, 16}, -2, 2));
  const sm::Lazy<float> y =
      sm::var(sm::index_add(product, 0, make.integers<std::int64_t>({40}, 0, 599), make.reals({40, 32}, 50, 90)), 0);
  CHECK(check_candidates(y, device, interpreted(y), {.relative = 1e-5}) == 0);
}

TEST_CASE("statistics are not taken from the state with which a loop starts") {
  Inputs make(sm::Device::cpu());
  const sm::Lazy<float> first = sm::linear(make.reals({2048, 32}), make.reals({64, 32}));
  const auto step = [](const auto& state, const auto& item) { return std::pair(state * 2 + item, item); };
  const sm::Lazy<float> variance = sm::var(sm::scan(step, first, make.reals({GENERATE(1, 2), 64})).state, 0);
  CHECK(near(variance, interpreted(variance), {.relative = 1e-4}));
}

TEST_CASE("a training batch norm does not read a convolution's result for its statistics", "[gpu]") {
  if (test_devices().size() < 2) return;
  Inputs make(sm::Device::cuda());
  const sm::Lazy<Float16> x = convolved(make, {4, 64, 64, 64}, 64, 1);
  const auto running = make.reals({64});
  Scheduled<Float16> convolution(in_layout<Float16>(x, true), sm::Device::cuda());
  Scheduled<float> variance(sm::batch_norm_training(x, running, running).running_var, sm::Device::cuda());
  const auto alone = count([&] { convolution.run(); });
  const auto counts = count([&] { variance.run(); });
  if (!counts) return;
  CHECK(counts->requested - alone->requested < 0.2 * sizeof(float) * x.shape().numel());
  CHECK(counts->bank_conflicts == 0);
}

TEST_CASE_METHOD(OwnCache, "an export has the code of an epilogue that takes statistics, and of their reader") {
  Inputs make(sm::Device::cpu());
  const sm::Lazy<float> variance =
      sm::var(sm::conv2d(make.reals({2, 16, 40, 40}), make.reals({64, 16, 3, 3})), {0, 2, 3});
  sm::warm_cache({sm::runtime::target_of(sm::Device::cpu()).architecture}, variance);
  sm::export_cache(exported);
  sm::set_cache_folder(exported);
  CHECK(near(variance, interpreted(variance), {.relative = 1e-4}));
  CHECK_THAT(sm::explain(variance).kernels.at(0).schedule, mentions(taking));
}

TEST_CASE_METHOD(OwnCache, "an export's epilogue takes no statistics for a reader that the export lacks") {
  Inputs make(sm::Device::cpu());
  const auto weight = make.reals({64, 32});
  const auto variance = [&](const sm::Lazy<float>& x) { return sm::var(sm::linear(x, weight), 0); };
  const auto x = make.reals({2048, 32});
  // At its second size the deviation has dynamic shapes, and so reads the product itself.
  sm::eval(sm::sqrt(variance(make.reals({3000, 32}))));
  sm::eval(sm::sqrt(variance(x)));
  sm::eval(variance(x));
  sm::export_cache(exported);
  sm::set_cache_folder(exported);
  const auto plan = sm::compile([&](const sm::Lazy<float>& rows) { return sm::sqrt(variance(rows)); }, x);
  CHECK(near(plan(x), interpreted(sm::sqrt(variance(x))), {.relative = 1e-4}));
}
