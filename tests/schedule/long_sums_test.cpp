// The error of a sum must not grow with its length. Equal terms are the hardest, since they all round the same way.
#include <cmath>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"
#include "support/scheduled.hpp"

namespace sm = smelt;
using Floats = sm::Tensor<float>;

namespace {

constexpr float term = 293.15F;

Values filled(const sm::Shape& shape, double value) { return {shape, std::vector<double>(shape.numel(), value)}; }

/// Holds each candidate, for exact and for varying sizes, against `count` equal terms.
void check_sums(const sm::Lazy<float>& sums, sm::Device device, double count, double relative) {
  Scheduled<float> scheduled(sums, device);
  for (const bool is_dynamic : {false, true}) {
    scheduled.target.is_dynamic = is_dynamic;
    scheduled.target.processors = 1;
    for (std::size_t config = 0; config < (is_dynamic ? 1 : scheduled.configs()); ++config) {
      const Values result = scheduled.run(config);
      INFO(scheduled.summary);
      CHECK(near(result, filled(result.shape, count * term), {.relative = relative}));
    }
  }
}

}  // namespace

TEST_CASE("long rows and columns are summed to a few roundings") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto flat = [&](const sm::Shape& shape) { return sm::full<float>(shape, term, {.device = device}); };
  check_sums(sm::sum(flat({30000, 24}), 0), device, 30000, 1e-6);
  check_sums(sm::sum(flat({3, 300001}), 1), device, 300001, 1e-6);
  check_sums(sm::sum(flat({3001, 5, 37}), {0, 2}), device, 3001 * 37, 1e-6);
  // A sum that shares its kernel cannot be split.
  const Floats x = flat({16000, 24});
  check_sums(sm::sum(x, 0, {.keepdim = true}) + (x - x), device, 16000, 1e-6);
}

TEST_CASE("deep contractions and large windows are summed in blocks") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto flat = [&](const sm::Shape& shape) { return sm::full<float>(shape, term, {.device = device}); };
  const auto ones = [&](const sm::Shape& shape) { return sm::constant(sm::ones<float>(shape, {device})); };
  // One chain of these lengths is off by 1e-4 or more.
  check_sums(sm::matmul(flat({4, 20000}), ones({20000, 5})), device, 20000, 6e-6);
  check_sums(sm::conv1d(flat({1, 4000, 19}), ones({4, 4000, 3})), device, 12000, 6e-6);
  check_sums(sm::conv2d(flat({1, 2, 103, 104}), ones({2, 1, 101, 101}), {.groups = 2}), device, 101 * 101, 6e-6);
}

TEST_CASE("infinities and NaNs pass through the blocks of a sum") {
  const auto device = GENERATE(from_range(test_devices()));
  const Floats x = sm::ones<float>({5000, 4}, {device});
  x.select(0, 7).assign(sm::tensor<float>({4}, {INFINITY, -INFINITY, NAN, 3e38F}, {device}));
  x.select(0, 4000).assign(sm::tensor<float>({4}, {1, INFINITY, 1, 3e38F}, {device}));
  const Values expected{{4}, {INFINITY, NAN, NAN, INFINITY}};
  CHECK(same(sm::sum(x, 0), expected));
  CHECK(same(sm::sum(Floats(sm::transpose(x, 0, 1)), 1), expected));
}

TEST_CASE("many updates of one element add up, whatever the size of the base") {
  const auto device = GENERATE(from_range(test_devices()));
  const std::int64_t rows = GENERATE(3, 2000, 20000);
  const auto tokens = sm::full<std::int64_t>({5000}, 2, {.device = device});
  tokens.select(0, 17).assign(0);
  const Floats table = sm::zeros<float>({rows, 2}, {device});
  const auto [slope] = sm::grad(sm::sum(sm::index_select(table, 0, tokens) * term), table);
  Values expected = filled({rows, 2}, 0);
  expected.elements[0] = expected.elements[1] = term;
  expected.elements[4] = expected.elements[5] = 4999.0 * term;
  CHECK(near(slope, expected, {.relative = 1e-7}));
}

TEST_CASE("the gradient of what a long loop captures adds up") {
  const auto device = GENERATE(from_range(test_devices()));
  const Floats gain = sm::ones<float>({2}, {device});
  const auto step = [=](const sm::Lazy<float>& state, const sm::Lazy<float>& x) { return std::pair(state, x * gain); };
  const auto outputs = sm::scan(step, gain * 0, sm::full<float>({3000, 2}, term, {.device = device})).outputs;
  CHECK(near(std::get<0>(sm::grad(sm::sum(outputs), gain)), filled({2}, 3000.0 * term), {.relative = 1e-7}));
}

TEST_CASE("the norm and the deviation of equal elements are zero") {
  const auto device = GENERATE(from_range(test_devices()));
  const float level = GENERATE(100.3F, -7654321.5F);
  const auto flat = [&](const sm::Shape& shape) { return sm::full<float>(shape, level, {.device = device}); };
  const auto is_zero = [](const Values& y) { return same(y, filled(y.shape, 0)); };
  CHECK(is_zero(sm::instance_norm(flat({1, 2, 512, 512}))));
  CHECK(is_zero(sm::group_norm(flat({2, 6, 31, 17}), 3)));
  CHECK(is_zero(sm::layer_norm(flat({5, 777}), {777})));
  CHECK(is_zero(sm::batch_norm_training(flat({3001, 7}), flat({7}), flat({7})).output));
  CHECK(is_zero(sm::stddev(flat({30000, 3}), 0)));
}

TEST_CASE("the running mean of infinities is infinite") {
  const auto device = GENERATE(from_range(test_devices()));
  const Floats mean = sm::zeros<float>({1}, {device});
  const auto x = sm::full<float>({9, 1}, INFINITY, {.device = device});
  CHECK(same(sm::batch_norm_training(x, mean, mean + 1).running_mean, filled({1}, INFINITY)));
}

TEST_CASE("an outlier does not spoil the mean of a norm") {
  const auto device = GENERATE(from_range(test_devices()));
  constexpr double count = 50000;
  const Floats x = sm::zeros<float>({1, 50000}, {device});
  x.select(1, GENERATE(0, 50000 * 2 / 7)).assign(1e6F);
  // One spike among n zeros leaves each of them -1 / sqrt(n - 1) deviations from the mean.
  CHECK(near(sm::select(sm::layer_norm(x, {50000}), 1, 9), {{1}, {-1 / std::sqrt(count - 1)}}, {.relative = 1e-5}));
}
