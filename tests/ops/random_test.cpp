// Random tensors that are drawn as an expression runs, and those that a plan or a scan would draw only once.
#include <map>
#include <set>
#include <smelt/cache.hpp>
#include <smelt/nn.hpp>

#include "support/application.hpp"
#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/reference.hpp"
#include "support/statistics.hpp"

namespace sm = smelt;

namespace {

using Floats = sm::Lazy<float>;

/// Whether each outcome comes as often as its probability says, to within four deviations, and no other comes.
Verdict has_shares(const std::vector<double>& outcomes, const std::map<double, double>& probabilities) {
  const auto count = static_cast<double>(outcomes.size());
  for (const double outcome : outcomes) {
    if (!probabilities.contains(outcome)) return {fmt::format("{} was drawn", outcome)};
  }
  for (const auto& [outcome, p] : probabilities) {
    const double share = static_cast<double>(std::ranges::count(outcomes, outcome)) / count;
    if (std::abs(share - p) > 4 * std::sqrt(p * (1 - p) / count)) {
      return {fmt::format("{} has a share of {}, not {}", outcome, share, p)};
    }
  }
  return {};
}

}  // namespace

TEMPLATE_TEST_CASE("rand_like and randn_like have their distributions, and read no element", "", float, double,
                   sm::Float16, sm::BFloat16) {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::full<TestType>({50, 60}, TestType(NAN), {device});
  const Values uniform = sm::rand_like(x, {.seed = 1});
  CHECK(uniform.shape == x.shape());
  CHECK(follows(uniform, [](double u) { return u; }));
  CHECK((std::ranges::min(uniform.elements) >= 0 && std::ranges::max(uniform.elements) < 1));
  CHECK(same(sm::rand_like(x.to(sm::Device::cpu()), {.seed = 1}), uniform));
  CHECK(std::ranges::any_of(uniform.elements, [](double u) { return std::fmod(u, 2 * roundoff<TestType>) != 0; }));
  CHECK(follows(sm::randn_like(x, {.seed = 1}), [](double z) { return std::erfc(-z / std::sqrt(2)) / 2; }));
}

TEST_CASE("randint_like fills its range, and refuses one that its type cannot hold") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::zeros<std::int8_t>({3000}, {device});
  CHECK(has_shares(Values(sm::randint_like(x, 124, 128, {.seed = 1})).elements,
                   {{124, 0.25}, {125, 0.25}, {126, 0.25}, {127, 0.25}}));
  CHECK(has_shares(Values(sm::randint_like(sm::cast<float>(x), -1, 1, {.seed = 1})).elements, {{-1, 0.5}, {0, 0.5}}));
  CHECK(refused(sm::randint_like(x, 0, 129), "i8 holds each whole number from -128 to 127"));
  CHECK(refused(sm::randint_like(sm::cast<sm::BFloat16>(x), 0, 300), "bf16 holds each whole number from -256 to 256"));
  CHECK(refused(sm::randint_like(sm::cast<std::int64_t>(x), INT64_MIN, INT64_MAX), "has more than 2^53 numbers"));
  CHECK(refused(sm::randint_like(x, 2, 2), "low=2 must be below high=2"));
}

TEST_CASE("bernoulli gives 1 with each probability, and refuses what is none") {
  const auto device = GENERATE(from_range(test_devices()));
  for (const float p : {0.0F, 0.125F, 1.0F}) {
    const auto trials = sm::bernoulli(sm::full<float>({3000}, p, {device}), {.seed = 2});
    CHECK(has_shares(Values(trials).elements, {{0, 1 - p}, {1, p}}));
  }
  for (const float p : {-0.5F, 1.5F, NAN}) {
    CHECK(refused([&] { return Values(sm::bernoulli(sm::full<float>({3000}, p, {device}))); },
                  "bernoulli: a probability is not from 0 to 1"));
  }
}

TEST_CASE("multinomial draws in proportion to the weights, and never a class without weight") {
  const auto device = GENERATE(from_range(test_devices()));
  const float scale = GENERATE(1e-30F, 5e37F);
  std::vector<float> weights(2 * 37);
  weights[0] = weights[16] = weights[37 + 35] = scale;
  weights[36] = weights[37 + 1] = 6 * scale;
  const sm::Tensor<std::int64_t> drawn =
      sm::multinomial(sm::tensor<float>({2, 37}, weights, {device}), 2000, {.replacement = true, .seed = 3});
  CHECK(has_shares(Values(drawn.select(0, 0)).elements, {{0, 0.125}, {16, 0.125}, {36, 0.75}}));
  CHECK(has_shares(Values(drawn.select(0, 1)).elements, {{1, 6.0 / 7}, {35, 1.0 / 7}}));
  CHECK(same(sm::multinomial(sm::ones<sm::Float16>({1}, {device}), 1), {{1}, {0}}));
}

TEST_CASE("multinomial without replacement draws one class after another") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto weights = sm::tensor<float>({4}, {1, 0, 2, 5}, {device}).expand({2000, 4});
  const sm::Tensor<std::int64_t> drawn = sm::multinomial(weights, 2, {.seed = 4});
  // The digits are the first class and the second.
  CHECK(has_shares(Values(drawn.select(1, 0) * 10 + drawn.select(1, 1)).elements,
                   {{2, 2.0 / 56}, {3, 5.0 / 56}, {20, 2.0 / 48}, {23, 10.0 / 48}, {30, 5.0 / 24}, {32, 10.0 / 24}}));
}

TEST_CASE("multinomial refuses weights that are no distribution") {
  const auto device = GENERATE(from_range(test_devices()));
  const bool replacement = GENERATE(false, true);
  const auto drawing = [&](float first, float second) {
    return
        [=] { return Values(sm::multinomial(sm::tensor<float>({3}, {first, second, 0}, {device}), 2, {replacement})); };
  };
  CHECK(drawing(1, 2)().shape == sm::Shape{2});
  for (const float bad : {-1.0F, NAN, INFINITY}) CHECK(refused(drawing(1, bad), "multinomial: a weight is negative"));
  CHECK(refused(drawing(0, 0), "multinomial: a weight is negative"));
  CHECK(static_cast<bool>(refused(drawing(1, 0), "multinomial: a weight is negative")) == !replacement);
  CHECK(refused(sm::multinomial(sm::ones<float>({3}), 4), "num_samples=4 needs replacement"));
  CHECK(refused(sm::multinomial(sm::ones<float>({3}), 0), "num_samples"));
  for (const sm::Shape& shape : {sm::Shape{}, sm::Shape{2, 0}, sm::Shape{1, 1, 1}}) {
    CHECK(refused(sm::multinomial(sm::ones<float>(shape), 1), "must be [classes] or [rows, classes]"));
  }
}

TEST_CASE("a plan draws anew in each run, and a scan in each step, unless there is a seed") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto halves = sm::full<float>({64}, 0.5, {device});
  const std::vector<std::function<Floats(const Floats&, const sm::Seed&)>> draws{
      [](const Floats& x, const sm::Seed& seed) { return sm::rand_like(x, {seed}); },
      [](const Floats& x, const sm::Seed& seed) { return sm::randn_like(x, {seed}); },
      [](const Floats& x, const sm::Seed& seed) { return sm::randint_like(x, 0, 9, {seed}); },
      [](const Floats& x, const sm::Seed& seed) { return sm::bernoulli(x, {seed}); },
      [](const Floats& x, const sm::Seed& seed) { return sm::cast<float>(sm::multinomial(x, 64, {true, seed})); }};
  const sm::Constant<float> fixed = sm::constant(halves);
  for (const auto& draw : draws) {
    const auto plan = sm::compile([&] { return std::tuple(draw(fixed, {}), draw(fixed, {}), draw(fixed, 7)); });
    const auto [first, beside, seeded] = plan();
    const auto [second, unused, seeded_again] = plan();
    CHECK((!same(first, second) && !same(first, beside) && same(seeded, seeded_again)));
    const auto step = [&](const Floats& state, const Floats& x) { return std::pair(state, draw(x, {})); };
    const sm::Tensor<float> steps = sm::scan(step, halves, halves.expand({2, 64})).outputs;
    CHECK(!same(steps.select(0, 0), steps.select(0, 1)));
  }
}

TEST_CASE("a gradient sees the noise that its result saw") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::ones<float>({9}, {device});
  const Floats y = x * sm::randn_like(x);
  const auto [noise, gradient] = sm::eval(y, std::get<0>(sm::grad(sm::sum(y), x)));
  CHECK(same(gradient, noise));
}

TEST_CASE("numbers that a plan or a scan would draw only once are refused") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::zeros<float>({4}, {device});
  const auto noise = sm::compile([&] { return sm::rand_like(x); });
  const std::map<std::string, std::function<Floats()>> draws{
      {"write rand_like(x)", [&] { return sm::rand<float>({4}, {.device = device}); }},
      {"write randn_like(x)", [&] { return sm::randn<float>({4}, {.device = device}); }},
      {"write randint_like(x", [&] { return sm::cast<float>(sm::randint(0, 9, {4}, {.device = device})); }},
      {"write argsort(rand_like(x))", [&] { return sm::cast<float>(sm::randperm(4, {.device = device})); }},
      {"keep the expression in a Lazy", [&] { return sm::eval(sm::dropout(x)); }},
      {"call the function that this plan was compiled from", [&] { return noise(); }}};
  for (const auto& each : draws) {
    const std::string& remedy = each.first;
    const std::function<Floats()>& draw = each.second;
    const auto function = [&](const Floats& y) { return y + draw(); };
    const auto step = [&](const Floats& state, const Floats& y) { return std::pair(state, function(y)); };
    CHECK(refused([&] { return sm::compile(function, x); }, remedy));
    CHECK(refused([&] { sm::warm_cache({"sm_80"}, function, x); }, remedy));
    // In a step, a lazy draw reads the step's number, so evaluating it fails as any such expression does.
    CHECK(refused([&] { return sm::scan(step, x, x); }, remedy.starts_with("keep") ? "scan: " : remedy));
    CHECK(draw().shape() == x.shape());
  }
}

TEST_CASE("a plan's function may make seeded tensors and modules, and evaluate what draws nothing") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::ones<float>({4}, {device});
  const auto plan = sm::compile([&] {
    const sm::nn::Embedding table(3, 4);
    return sm::eval(sm::dropout(x, 0.5, {.training = false})) * sm::randn<float>({4}, {5, device});
  });
  CHECK(same(plan(), sm::randn<float>({4}, {.seed = 5})));
}

TEST_CASE("a CUDA graph is refused a default seed, and draws anew from a seed in a tensor") {
  if (test_devices().size() == 1) return;
  const sm::Device gpu = sm::Device::cuda();
  const auto x = sm::ones<float>({64}, {gpu});
  const auto y = sm::zeros<float>({64}, {gpu});
  const auto seed = sm::zeros<std::int64_t>({}, {gpu});
  const auto unseeded = sm::compile([](const Floats& in) { return sm::dropout(in); }, x);
  const auto seeded = sm::compile([&](const Floats& in) { return sm::dropout(sm::rand_like(in, {seed}), 0); }, x);
  y.assign(sm::rand_like(x));
  const sm::Stream stream = application::make_stream();
  const sm::StreamScope scope(gpu, stream);
  const application::Graph graph(stream, [&] {
    CHECK(refused([&] { unseeded.run(x, y); }, "each replay would get the same random numbers"));
    CHECK(refused([&] { y.assign(sm::rand_like(x)); }, "each replay would get the same random numbers"));
    CHECK(refused([&] { return sm::randn<float>({4096}, {.device = gpu}); }, "each replay would get the same"));
    seeded.run(x, y);
  });
  for (const std::int64_t number : {3, 4}) {
    seed.assign(number);
    graph.launch(stream);
    CHECK(same(y, sm::rand_like(x, {number})));
  }
}

TEST_CASE("a probability or a temperature in a tensor is checked") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::ones<float>({4}, {device});
  for (const float bad : {-0.5F, NAN}) {
    const auto setting = sm::full<float>({}, bad, {device});
    CHECK(refused([&] { return Values(sm::dropout(x, setting)); }, "dropout: p is not from 0 to 1"));
    CHECK(refused([&] { return Values(sm::gumbel_softmax(x, setting)); }, "gumbel_softmax: tau is not positive"));
  }
}
