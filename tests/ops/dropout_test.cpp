// The operators that draw random numbers, against Philox on the host and against their distributions.
#include <smelt/core/philox.hpp>

#include "support/cases.hpp"
#include "support/devices.hpp"

using namespace smelt;

namespace {

/// The draw that graph/indexing.hpp defines.
double uniform(std::uint64_t seed, std::uint32_t stream, std::size_t position) {
  return (core::philox(seed, {static_cast<std::uint32_t>(position / 4), 0, stream, 1})[position % 4] >> 8) / 16777216.0;
}

/// `x` times `scale`, but for the runs of `run` elements that are dropped.
Values dropped(Values x, double p, std::uint64_t seed, double scale, std::size_t run = 1) {
  for (std::size_t i = 0; i < x.elements.size(); ++i) x.elements[i] *= uniform(seed, 0, i / run) < p ? 0 : scale;
  return x;
}

double average(const Values& x, double (*function)(double)) {
  double total = 0;
  for (const double element : x.elements) total += function(element);
  return total / static_cast<double>(x.elements.size());
}

double itself(double x) { return x; }
double squared(double x) { return x * x; }

/// Whether the elements that pass `is_dropped` are about half, and come in whole runs.
Verdict drops_half(const Values& y, std::size_t run, bool (*is_dropped)(double)) {
  double count = 0;
  for (std::size_t i = 0; i < y.elements.size(); ++i) {
    if (is_dropped(y.elements[i]) != is_dropped(y.elements[i / run * run])) return {"a run is dropped in part"};
    count += is_dropped(y.elements[i]) ? 1 : 0;
  }
  const auto size = static_cast<double>(y.elements.size());
  return near({{}, {count / size}}, {{}, {0.5}}, {4 * 0.5 / std::sqrt(size / static_cast<double>(run))});
}

constexpr Tolerance rounding{1e-6, 1e-6};

}  // namespace

TEST_CASE("dropout gives the peers' values where no draw decides them") {
  CHECK_CASE("paddle/Dropout inference", f32, (Real x),
             dropout(x, 0.25, {.training = false, .mode = DropoutMode::downscale_in_infer}));
  CHECK_CASE("torch/dropout inference", f32, (Real x), dropout(x, 0.25, {.training = false}));
  CHECK_CASE("torch/dropout all", floats, (Real x), dropout(x, 1));
  CHECK_CASE("torch/alpha_dropout all", f32, (Real x), alpha_dropout(x, 1, {.training = true}));
  CHECK_CASE("torch/rrelu", floats, (Real x), rrelu(x));
  const auto extremes = [](const auto& y) { return std::tuple(min(y), max(y)); };
  CHECK_CASE("torch/alpha_dropout extremes", f32 | f64 | f16, (Real x),
             extremes(alpha_dropout(x, 0.25, {.training = true})));
  CHECK_CASE("paddle/AlphaDropout extremes", f32, (Real x), extremes(alpha_dropout(x, 0.5, {.training = true})));
  CHECK_CASE("paddle/FeatureAlphaDropout extremes", f32, (Real x),
             extremes(feature_alpha_dropout(x, 0.5, {.training = true})));
  CHECK_CASE("paddle/Dropout extremes", f32, (Real x), extremes(dropout(x)));
}

TEST_CASE("dropout drops what Philox says, on every device") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = randn<float>({7, 5, 3}, {.seed = 1, .device = device}).transpose(0, 2);
  CHECK(near(dropout(x, 0.25, {.seed = 5}), dropped(x, 0.25, 5, 4.0 / 3), rounding));
  CHECK(same(dropout(x, 0, {.seed = 5}), x));
  CHECK(same(dropout(cast<Float16>(x), 0.5, {.seed = UINT64_MAX}), dropped(cast<Float16>(x), 0.5, UINT64_MAX, 2)));
  CHECK(same(dropout(x, 0.25, {.mode = DropoutMode::downscale_in_infer, .seed = 5}), dropped(x, 0.25, 5, 1)));
  CHECK(same(dropout(x, 0.5, {.axis = {0, -2}, .seed = 6}), dropped(x, 0.5, 6, 2, 7)));
  CHECK(same(dropout1d(x, 0.5, {.seed = 6}), dropped(x, 0.5, 6, 2, 7)));
  CHECK(same(dropout2d(x, 0.5, {.seed = 7}), dropped(x, 0.5, 7, 2, 35)));
  CHECK(same(dropout3d(unsqueeze(x, -1), 0.5, {.seed = 7}), dropped(unsqueeze(x, -1), 0.5, 7, 2, 35)));
  CHECK(same(dropout(empty<float>({2, 0}, {device})), {{2, 0}, {}}));
}

TEST_CASE("each dropout drops half of its units by default") {
  const auto device = GENERATE(from_range(test_devices()));
  Tensor<float> x = ones<float>({30, 40, 2, 2}, {device});
  const auto is_zero = [](double y) { return y == 0; };
  const auto is_negative = [](double y) { return y < 0; };
  CHECK(drops_half(RANDOM_CASE("paddle/Dropout", dropout(x)), 1, is_zero));
  CHECK(drops_half(RANDOM_CASE("numpy/nn.Dropout", dropout(x)), 1, is_zero));
  CHECK(drops_half(RANDOM_CASE("paddle/Dropout2D", dropout2d(x)), 4, is_zero));
  CHECK(drops_half(RANDOM_CASE("paddle/AlphaDropout", alpha_dropout(x, 0.5, {.training = true})), 1, is_negative));
  CHECK(drops_half(RANDOM_CASE("paddle/FeatureAlphaDropout", feature_alpha_dropout(x, 0.5, {.training = true})), 4,
                   is_negative));
  const Values unscaled =
      RANDOM_CASE("numpy/nn.SpatialDropout", dropout2d(x, 0.5, {.mode = DropoutMode::downscale_in_infer}));
  CHECK(drops_half(unscaled, 4, is_zero));
  CHECK(average(unscaled, squared) == average(unscaled, itself));
  x = x.unsqueeze(2);
  CHECK(drops_half(RANDOM_CASE("paddle/Dropout3D", dropout3d(x)), 4, is_zero));
}

TEST_CASE("alpha dropout keeps a mean of 0 and a variance of 1") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = randn<float>({40000}, {.seed = 1, .device = device});
  const Values y = alpha_dropout(x, 0.3, {.training = true, .seed = 1});
  CHECK(std::abs(average(y, itself)) < 0.02);
  CHECK(std::abs(average(y, squared) - 1) < 0.03);
  CHECK(same(alpha_dropout(x, 0.3), x));
}

TEST_CASE("an expression keeps its seed, and a new one draws another") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = ones<float>({200}, {device});
  const DropoutOptions options;
  const auto first = dropout(x, 0.5, options);
  CHECK(same(first, first));
  CHECK(!same(first, dropout(x, 0.5, options)));
  // The mask is the same when another kernel, of another shape, works it out again.
  CHECK(same(sum(first), {{}, {std::round(200 * average(first, itself))}}));
}

TEST_CASE("the probability and the seed compile nothing, and may be a plan's arguments") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = randn<float>({40}, {.seed = 1, .device = device});
  const auto plan =
      compile([](const auto& input, const auto& p, const auto& seed) { return dropout(input, p, {.seed = seed}); }, x,
              0.0F, std::int64_t{0});
  eval(dropout(x, 0.1));
  const auto before = stats().plans_built;
  CHECK(same(dropout(x, 0.75, {.seed = 9}), dropped(x, 0.75, 9, 4)));
  CHECK(same(plan(x, 0.5F, 3), dropped(x, 0.5, 3, 2)));
  CHECK(same(plan(x, 0.75F, 4), dropped(x, 0.75, 4, 4)));
  CHECK(stats().plans_built == before);
  CHECK(same(dropout(x, 0.5, {.seed = full<std::int32_t>({1}, 8, {device})}), dropped(x, 0.5, 8, 2)));
}

TEST_CASE("a residual, a dropout and a layer norm are one kernel") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = randn<float>({6, 768}, {.seed = 1, .device = device});
  const auto residual = randn<float>({6, 768}, {.seed = 2, .device = device});
  const Values masked = dropped(x, 0.5, 3, 2);
  const auto stored = tensor<float>({6, 768}, {masked.elements.begin(), masked.elements.end()}, {device});
  CHECK(
      near(layer_norm(residual + dropout(x, 0.5, {.seed = 3}), {768}), layer_norm(residual + stored, {768}), rounding));

  const auto launches = [&]<class T>(T) {
    const auto h = empty<T>({8, 512, 768}, {device});
    const auto weight = empty<T>({768}, {device});
    const Explanation explanation =
        explain(layer_norm(empty<T>(h.shape(), {device}) + dropout(h + weight, 0.1), {768}, weight, weight));
    return explanation.kernels.size() * explanation.kernels[0].launches;
  };
  CHECK(launches(float{}) == 1);
  CHECK(launches(Float16{}) == 1);
}

TEST_CASE("rrelu draws each slope from its range") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = full<float>({5000}, -1, {device});
  const Values slopes = -RANDOM_CASE("paddle/RReLU", rrelu(x, {.training = true}));
  const double middle = (1.0 / 8 + 1.0 / 3) / 2;
  const double width = 1.0 / 3 - 1.0 / 8;
  CHECK(near(slopes, {{5000}, std::vector(5000, middle)}, {width / 2 + 1e-7}));
  CHECK(std::abs(average(slopes, itself) - middle) < 4 * width / std::sqrt(12 * 5000));

  const auto mixed = randn<double>({37}, {.seed = 1, .device = device});
  Values expected = mixed;
  for (std::size_t i = 0; i < 37; ++i)
    expected.elements[i] *= expected.elements[i] > 0 ? 1 : 0.25 + uniform(2, 1, i) / 2;
  CHECK(near(rrelu(mixed, {.lower = 0.25, .upper = 0.75, .training = true, .seed = 2}), expected, {1e-14}));
}

TEST_CASE("gumbel_softmax picks each class as often as its logit says") {
  const auto device = GENERATE(from_range(test_devices()));
  const std::vector<double> chances{0.2, 0.7, 0.1, 0};
  const auto x = expand(log(tensor<float>({4}, {0.2F, 0.7F, 0.1F, 0}, {device})), {4000, 4});
  const Tolerance four_deviations{4 * 0.5 / std::sqrt(4000)};
  const Tensor<float> soft = RANDOM_CASE("paddle/functional.gumbel_softmax", gumbel_softmax(x));
  CHECK(near(mean(cast<float>(one_hot(argmax(soft, 1), 4)), 0), {{4}, chances}, four_deviations));

  const Values smooth = gumbel_softmax(x, 2, {.seed = 4});
  Values expected({4000, 4}, {});
  Values chosen({4000, 4}, {});
  for (std::size_t row = 0; row < 4000; ++row) {
    std::vector<double> weights(4);
    for (std::size_t i = 0; i < 4; ++i) weights[i] = std::sqrt(chances[i] / -std::log(uniform(4, 2, 4 * row + i)));
    for (const double weight : weights) {
      expected.elements.push_back(weight / (weights[0] + weights[1] + weights[2]));
      chosen.elements.push_back(weight == std::max({weights[0], weights[1], weights[2]}) ? 1 : 0);
    }
  }
  CHECK(near(smooth, expected, rounding));
  CHECK(same(gumbel_softmax(x, 2, {.hard = true, .seed = 4}), chosen));
}

TEST_CASE("random operators name a bad option") {
  const auto x = zeros<float>({2, 3});
  CHECK(refused([&] { return dropout(x, 1.5); }, "dropout: p is 1.5, but must be from 0 to 1"));
  CHECK(refused([&] { return alpha_dropout(x, NAN); }, "alpha_dropout: p is nan"));
  CHECK(refused([&] { return gumbel_softmax(x, 0); }, "gumbel_softmax: tau is 0, but must be positive"));
  CHECK(refused(dropout(x, x), "dropout: p must be one number, but is [2, 3]"));
  CHECK(refused(dropout(x, 0.5, {.axis = 2}), "dropout: axis 2 is out of range for rank 2"));
  CHECK(refused(dropout(x, 0.5, {.seed = zeros<std::int64_t>({2})}), "dropout: the seed must be a single i64"));
  CHECK(refused(dropout2d(x), "dropout2d: the input [2, 3] must have 4 axes, or 3 without a batch"));
  CHECK(refused(feature_alpha_dropout(x.select(0, 0)), "feature_alpha_dropout: the input [3]"));
  CHECK(refused(rrelu(x, {.lower = 0.5, .upper = 0.25}), "rrelu: lower=0.5 must not be greater than upper=0.25"));
}
