// Products that share an operand.
#include <functional>
#include <random>

#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/interpret.hpp"
#include "support/kernels.hpp"
#include "support/reference.hpp"

namespace sm = smelt;

namespace {

using Expression = sm::Lazy<float>;

template <class... Roots>
std::ptrdiff_t contractions(const Roots&... roots) {
  return std::ranges::count(families(roots...), "contraction");
}

class Projections : public Inputs {
 public:
  using Inputs::Inputs;

  template <class T = float>
  sm::Lazy<T> fixed(const sm::Shape& shape) {
    return sm::constant(integers<T>(shape));
  }

  template <class T = float>
  sm::Lazy<T> project(const sm::Lazy<T>& x, std::int64_t columns) {
    return sm::linear(x, fixed<T>({columns, x.shape()[-1]}));
  }
};

/// Two contractions, which read all of three results.
template <class T>
sm::Lazy<T> combine(const sm::Lazy<T>& a, const sm::Lazy<T>& b, const sm::Lazy<T>& c) {
  return sm::matmul(sm::materialize(sm::matmul(a, sm::transpose(b, -1, -2))), c);
}

}  // namespace

TEST_CASE("projections of one input are one contraction, whichever have a bias or a scale") {
  const sm::Device device = GENERATE(from_range(test_devices()));
  Projections make(device);
  const Expression x = make.integers({2, 9, 5});
  const Expression query = (make.project(x, 16) + make.fixed({16})) * 0.5F;
  const Expression y = combine<float>(query, make.project(x, 16), make.project(x, 24) + make.fixed({24}));
  CHECK(contractions(y) == 3);
  CHECK(same(y, interpreted(y)));
}

TEST_CASE("joined constant weights are packed once, however they lie") {
  Projections make(sm::Device::cpu());
  const Expression x = make.integers({20, 24});
  const auto project = [&]() -> Expression { return sm::matmul(x, make.fixed({24, 16})); };
  const sm::Explanation explanation = sm::explain(combine(project(), project(), project()));
  CHECK(explanation.kernels.at(0).shape == sm::Shape{20, 48});
  CHECK(explanation.kernels.at(0).launches == 1);
}

TEST_CASE("joined projections keep their names") {
  Projections make(sm::Device::cpu());
  const Expression x = sm::label("x", make.integers({9, 5}) + 1);
  const auto named = [&](const char* name) -> Expression { return sm::label(name, make.project(x, 8)); };
  const std::string text = to_string(sm::explain(combine(named("query"), named("key"), named("value"))));
  CHECK_THAT(text, mentions("query, key, value"));
}

TEST_CASE("convolutions of one image are one contraction, with their activations") {
  const sm::Device device = GENERATE(from_range(test_devices()));
  Projections make(device);
  const Expression x = make.integers({2, 3, 7, 6});
  const auto branch = [&](std::int64_t channels) {
    const Expression first = sm::silu(sm::conv2d(x, make.fixed({channels, 3, 3, 3}), make.fixed({channels}), {2, 1}));
    return sm::conv2d(first, make.fixed({4, channels, 3, 3}), {.padding = 1});
  };
  const Expression y = branch(8) + branch(24);
  const sm::Explanation explanation = sm::explain(y);
  REQUIRE(explanation.kernels.size() == 3);
  CHECK(explanation.kernels[0].operators == Families{"conv2d", "silu"});
  CHECK(near(y, interpreted(y), {.absolute = 1e-3}));
}

TEST_CASE("joined projections in f16 stay on tensor cores, and are rounded as before") {
  using Half = sm::Lazy<sm::Float16>;
  const sm::Device device = GENERATE(from_range(test_devices()));
  Projections make(device);
  const Half x = make.reals<sm::Float16>({32, 32});
  const auto biased = [&]() -> Half { return (make.project(x, 32) + make.fixed<sm::Float16>({32})) * 0.125; };
  const Half y = combine<sm::Float16>(biased(), biased(), make.project(x, 16));
  CHECK(contractions(y) == 3);
  CHECK(kernels_on_tensor_cores(y) == 3);
  CHECK(near(y, interpreted(y), {.absolute = 0.1, .relative = 4 * roundoff<sm::Float16>}));
}

TEST_CASE("weights that change are joined only where they are packed in any case") {
  const sm::Device device = GENERATE(from_range(test_devices()));
  Inputs make(device);
  const Expression x = make.integers({9, 5});
  const auto weight = make.integers({8, 5});
  const Expression y = combine<float>(sm::linear(x, weight), sm::linear(x, make.integers({8, 5})),
                                      sm::linear(x, make.integers({16, 5}), make.integers({16})));
  CHECK(contractions(y) == (device.is_cpu() ? 3 : 5));
  CHECK(same(y, interpreted(y)));
  const auto [slope] = sm::grad(sm::sum(y), weight);
  CHECK(same(slope, interpreted(slope)));
}

TEST_CASE("products stay apart where joining them would cost them their epilogues") {
  Projections make(sm::Device::cpu());
  const Expression x = make.integers({9, 16});
  const Expression a = make.project(x, 16);
  const Expression b = make.project(x, 16);
  CHECK(families(a, b) == Families(2, "contraction"));
  CHECK(families(make.project<float>(sm::silu(a) * b, 8)) == Families(3, "contraction"));
  CHECK(contractions(combine<float>(sm::gelu(a), sm::tanh(b), x)) == 4);
  CHECK(contractions(combine<float>(a, b, sm::gelu(make.project(x, 16)))) == 4);

  const auto quantised = [&] { return sm::linear(x, sm::cast<float>(make.fixed<std::int8_t>({16, 16}))); };
  CHECK(contractions(combine<float>(quantised(), quantised(), x)) == 4);
}

TEST_CASE("products of one operand under any epilogues give what they would apart") {
  const sm::Device device = GENERATE(from_range(test_devices()));
  Projections make(device);
  const std::function<Expression(const Expression&)> steps[] = {
      [&](const Expression& y) { return y + make.fixed({y.shape()[1]}); },
      [&](const Expression& y) { return make.integers({y.shape()[1]}) * y; },
      [&](const Expression& y) { return y + make.fixed({y.shape()[0], 1}); },
      [&](const Expression& y) { return make.fixed({1}) - y; },
      [](const Expression& y) { return y * 2; },
      [](const Expression& y) { return sm::relu(y); },
      [](const Expression& y) { return sm::where(y > 0, y, y * 3); },
      [](const Expression& y) { return sm::flip(y, {0}); },
      [](const Expression& y) { return sm::flip(y, {1}); }};
  std::mt19937 random(1);
  int joined = 0;
  for (int round = 0; round < 24; ++round) {
    INFO("round " << round);
    const Expression x = make.integers({8, 3});
    const auto common = random();
    std::vector<Expression> results;
    const auto products = static_cast<int>(2 + random() % 4);
    while (std::ssize(results) < products) {
      Expression y =
          make.project(x, static_cast<std::int64_t>(device.is_cpu() ? 3 + random() % 20 : 8 + random() % 2 * 8));
      for (const auto choice : {common, common / 16, common / 256}) {
        y = steps[(random() % 6 == 0 ? random() : choice) % std::size(steps)](y);
      }
      results.emplace_back(make.project(y, 4));
    }
    const Expression y = sm::concat(results, 0);
    joined += contractions(y) < 2 * products ? 1 : 0;
    CHECK(same(y, interpreted(y)));
  }
  CHECK(joined >= 12);
}
