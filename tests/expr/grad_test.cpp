#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"

namespace sm = smelt;

TEST_CASE("a convolution's gradients are those worked out by hand") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::tensor<float>({1, 1, 3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9}, {.device = device});
  const auto w = sm::ones<float>({1, 1, 2, 2}, {.device = device});
  const auto [dx, dw] = sm::grad(sm::sum(sm::relu(sm::conv2d(x, w) - 14.0F)), x, w);
  CHECK(dw.shape() == w.shape());
  CHECK(same(dx, {{1, 1, 3, 3}, {0, 1, 1, 1, 3, 2, 1, 2, 1}}));
  CHECK(same(dw, {{1, 1, 2, 2}, {11, 14, 20, 23}}));
}

TEST_CASE("an operator of one's own has gradients of any order") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto v = sm::tensor<float>({3}, {1, 4, 9}, {.device = device});
  const auto steps = sm::compute({2}, [=](sm::Index i) { return v(i + 1) - v(i); });
  const auto [dv] = sm::grad(sm::sum(steps * steps), v);
  const auto [ddv] = sm::grad(sm::sum(dv * dv), v);
  CHECK(same(dv, {{3}, {-6, -4, 10}}));
  CHECK(same(ddv, {{3}, {-8, -48, 56}}));

  sm::Lazy<float> derivative = v * v * v * v;
  for (int order = 0; order < 3; ++order) derivative = std::get<0>(sm::grad(sm::sum(derivative), v));
  CHECK(same(derivative, {{3}, {24, 96, 216}}));
}

TEST_CASE("a gradient may be taken by a Lazy, and sees only the uses of that one") {
  const auto x = sm::tensor<float>({2}, {1, 2});
  const sm::Lazy<float> h = x * x;
  const auto [dh, dx] = sm::grad(sm::sum(h * 3 + x * x), h, x);
  CHECK(same(dh, {{2}, {3, 3}}));
  CHECK(same(dx, {{2}, {8, 16}}));

  const auto slope = sm::compile([](const sm::Lazy<float>& at) { return sm::grad(sm::sum(at * at * at), at); }, x);
  CHECK(same(std::get<0>(slope(x)), {{2}, {3, 12}}));
}

TEST_CASE("a gradient reaches a tensor through its views") {
  const auto x = sm::tensor<float>({2, 3}, {1, 2, 3, 4, 5, 6});
  const auto weights = sm::tensor<float>({3, 2}, {1, 2, 3, 4, 5, 6});
  const auto loss = sm::sum(x.transpose(0, 1) * weights) + sm::sum(x.select(1, 2) * 10) + sm::sum(x * 100);
  CHECK(same(std::get<0>(sm::grad(loss, x)), {{2, 3}, {101, 103, 115, 102, 104, 116}}));
  CHECK(same(std::get<0>(sm::grad(sm::sum(x * x), x.select(1, 1))), {{2}, {4, 10}}));
  CHECK(refused([&] { return sm::grad(sm::sum(x.select(1, 0)), x.select(1, 1)); }, "is not read"));
}

TEST_CASE("vjp, stop_gradient and custom_gradient steer the cotangent") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::tensor<float>({3}, {0.25F, 1.5F, -2.75F}, {.device = device});
  const auto gain = sm::tensor<float>({1}, {2}, {.device = device});
  const auto seed = sm::tensor<float>({3}, {1, 10, 100}, {.device = device});
  CHECK(same(std::get<0>(sm::vjp(x * sm::stop_gradient(x), seed, x)), {{3}, {0.25, 15, -275}}));
  CHECK(same(std::get<0>(sm::vjp(sm::stop_gradient(x), seed, x)), {{3}, {0, 0, 0}}));

  const auto rounded = sm::custom_gradient(
      sm::floor(x * gain), [=](const sm::Lazy<float>& dy) { return std::tuple(dy * gain, dy * x); }, x, gain);
  const auto [dx, dgain] = sm::vjp(rounded, seed, x, gain);
  CHECK(same(rounded, {{3}, {0, 3, -6}}));
  CHECK(same(dx, {{3}, {2, 20, 200}}));
  CHECK(same(dgain, {{1}, {-259.75}}));
  CHECK(same(std::get<0>(sm::grad(sm::sum(dx), gain)), {{1}, {111}}));
}

TEST_CASE("a list of variables gives a list of gradients") {
  const std::vector list{sm::full<float>({2}, 2), sm::full<float>({2}, 3), sm::full<float>({2}, 4)};
  const auto loss = sm::sum(list[0] * list[2]);
  auto gradients = sm::grad(loss, list, {.allow_unused = true});
  CHECK_FALSE(gradients[1].defined());
  gradients.erase(gradients.begin() + 1);
  const auto values = sm::eval(gradients);
  CHECK(same(values[0], {{2}, {4, 4}}));
  CHECK(same(values[1], {{2}, {2, 2}}));
  CHECK(refused([&] { return sm::grad(loss, list); }, "grad: variable 1 is not read"));
}

TEST_CASE("mistakes with gradients are named") {
  const auto x = sm::ones<float>({3});
  const sm::Tensor<float> evaluated = x * 2;
  CHECK(refused([&] { return sm::grad(sm::sum(evaluated), x); }, "keeps no history"));
  CHECK(refused(std::get<0>(sm::grad(x * 2, x)), "the loss [3] must have one element"));
  CHECK(refused(std::get<0>(sm::vjp(x * 2, sm::ones<float>({2}), x)), "the cotangent [2] must have the shape"));

  sm::Lazy<float> escaped;
  const auto misshapen =
      sm::custom_gradient(x * 2, [&](const sm::Lazy<float>& dy) { return sm::sum(escaped = dy); }, x);
  CHECK(refused(misshapen, "the rule gives a gradient [] for input 0, which is [3]"));
  CHECK(refused(escaped, "has no value outside that function"));
}

TEST_CASE("an update is made by each evaluation that includes it, after all is read") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto state = sm::tensor<float>({2}, {1, 2}, {.device = device});
  const auto doubling = [&] { return sm::with_update(state + 10, sm::assign(state, state * 2)); };
  const auto once = doubling();
  CHECK(once.shape() == sm::Shape{2});
  CHECK(same(once + once, {{2}, {22, 24}}));
  CHECK(same(state, {{2}, {2, 4}}));
  CHECK(same(doubling() + doubling(), {{2}, {24, 28}}));
  CHECK(same(state, {{2}, {8, 16}}));

  const auto plan = sm::compile(doubling);
  CHECK(same(plan(), {{2}, {18, 26}}));
  CHECK(same(plan(), {{2}, {26, 42}}));
  CHECK(refused(sm::with_update(state, sm::assign(state, sm::ones<float>({3}, {.device = device}))), "with_update"));
}

TEST_CASE("a plan draws default seeds anew, in the sequence that manual_seed starts") {
  const auto x = sm::ones<float>({64});
  const auto plan = sm::compile([=] { return sm::dropout(x); });
  sm::manual_seed(5);
  const auto first = plan().to_vector();
  CHECK(plan().to_vector() != first);
  sm::manual_seed(5);
  CHECK(sm::eval(sm::dropout(x)).to_vector() == first);
}
