#include "support/catch.hpp"
#include "support/interpret.hpp"

namespace sm = smelt;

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
