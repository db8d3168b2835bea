#include <functional>
#include <random>
#include <smelt/graph/index.hpp>

#include "support/catch.hpp"
#include "support/interpret.hpp"

namespace sm = smelt;
using sm::graph::Index;
using sm::graph::Variable;

namespace {

using Point = std::vector<std::int64_t>;
const sm::graph::Variables variables{{0, 4}, {1, 6}, {2, 5}};

/// An index, beside the same formula in plain integers.
struct Formula {
  Index index;
  std::function<std::int64_t(const Point&)> value;
};

Formula random_formula(std::mt19937& random, int depth) {
  if (depth == 0) {
    const Variable variable = variables[random() % 3];
    return {variable, [=](const Point& point) { return point[variable.id]; }};
  }
  const Formula a = random_formula(random, depth - 1);
  const Formula b = random_formula(random, static_cast<int>(random() % depth));
  const std::int64_t k = std::array{2, 3, 4, 5, 6, 12, 30}[random() % 7];
  const auto modulo = [k](std::int64_t x) { return (x % k + k) % k; };
  switch (random() % 7) {
    case 0: return {a.index / k, [=](const Point& p) { return (a.value(p) - modulo(a.value(p))) / k; }};
    case 1: return {a.index % k, [=](const Point& p) { return modulo(a.value(p)); }};
    case 2: return {a.index - b.index - k, [=](const Point& p) { return a.value(p) - b.value(p) - k; }};
    case 3: return {min(a.index, b.index), [=](const Point& p) { return std::min(a.value(p), b.value(p)); }};
    case 4: return {a.index / k * k + a.index % k, a.value};
    default: return {a.index * k + b.index, [=](const Point& p) { return a.value(p) * k + b.value(p); }};
  }
}

}  // namespace

TEST_CASE("simplifying an index keeps its value, within its stated range") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 1500; ++trial) {
    const Formula formula = random_formula(random, 4);
    const auto [low, high] = formula.index.range();
    bool is_right = true;
    for (std::int64_t flat = 0; flat < volume(variables); ++flat) {
      const Point point{flat / 30, flat / 5 % 6, flat % 5};
      const std::int64_t value = formula.value(point);
      is_right = is_right && formula.index.evaluate(point) == value && low <= value && value <= high;
    }
    INFO(to_string(formula.index));
    REQUIRE(is_right);
  }
}

TEST_CASE("the digits of a position come apart and join again without division") {
  const Index position = flatten(variables);
  CHECK(position / 30 == variables[0]);
  CHECK(position / 5 % 6 == variables[1]);
  CHECK(position % 10 == Index(variables[1]) % 2 * 5 + variables[2]);

  const Variable flat{3, 120};
  CHECK(position.substitute(sm::graph::Bindings().bind_digits(variables, flat)) == flat);
}

TEST_CASE("a mask keeps only the conditions that may fail") {
  using sm::graph::Mask;
  CHECK(Mask().require_within(variables[0], 4).always());
  CHECK(Mask().require_within(Index(variables[0]) + 4, 4).never());
  CHECK(Mask().require_within(Index(variables[0]) - 1, 4).conditions().size() == 1);
}

TEST_CASE("equal nodes are one node") {
  sm::graph::Graph graph;
  const auto x = sm::graph::input(graph, 0, sm::DType::f32, {3});
  CHECK((exp(x) + 1).id() == (exp(x) + 1).id());
  CHECK((x + 0.0).id() != (x + -0.0).id());
}

TEST_CASE("the interpreter gives values worked out by hand") {
  const auto image = sm::arange<float>(9).view({1, 3, 3});
  CHECK(same(interpreted(sm::conv2d(image, sm::ones<float>({1, 1, 2, 2}), {.stride = 2, .padding = 1})),
             {{1, 2, 2}, {0, 3, 9, 24}}));
  CHECK(same(interpreted(sm::pad(sm::exp(sm::zeros<float>({2})), {1, 1})), {{4}, {0, 1, 1, 0}}));
  CHECK(same(interpreted(sm::max(sm::cast<std::int8_t>(image * 20) / -7, 1)), {{1, 3}, {0, -2, -5}}));
  CHECK(interpreted(sm::cast<sm::Float16>(sm::where(image > 7, image + 2041, 0))).elements.back() == 2048);
}
