#include <smelt/smelt.hpp>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"

namespace sm = smelt;

TEST_CASE("materialize ends a kernel, and copies nothing") {
  const auto x = unset({64, 64});
  const auto y = sm::materialize(sm::exp(x));
  CHECK(families(sm::sum(sm::exp(x), 1)) == Families{"row"});
  CHECK(families(sm::sum(y, 1)) == Families{"pointwise", "row"});
  CHECK(sm::explain(sm::sum(y, 1)).kernels[0].fusion_barrier == "it is materialized");
  CHECK(families(y) == Families{"pointwise"});
  CHECK(families(y, sm::sum(y, 1)) == Families{"pointwise", "row"});
  CHECK(families(sm::materialize(y) + sm::exp(x)) == Families(2, "pointwise"));
  CHECK(families(sm::index_select(y, 0, unset<std::int64_t>({5}))) == Families(2, "pointwise"));
  CHECK(families(sm::materialize(x) + 1) == Families{"pointwise"});
  CHECK(families(sm::materialize(sm::transpose(x, 0, 1)) + 1) == Families(2, "pointwise"));
  CHECK(families(sm::relu(sm::materialize(sm::matmul(x, x)))) == Families{"contraction", "pointwise"});
}

TEST_CASE("a materialized constant is computed once") {
  const auto mask = sm::materialize(sm::expand(sm::exp(sm::constant(sm::ones<float>({512}))), {512, 512}));
  const sm::Explanation explanation = sm::explain(unset({512, 512}) * mask);
  CHECK(explanation.kernels.size() == 1);
  CHECK(explanation.kernels[0].bytes == 3 * 512 * 512 * sizeof(float));
}

TEST_CASE("a materialized result is stored whole, and not tile by tile") {
  const auto is_chained = [](const sm::Lazy<float>& y) {
    return to_string(sm::explain(sm::max_pool2d(y, {.kernel = 2}))).find("in each of") != std::string::npos;
  };
  const auto y = sm::conv2d(unset({4, 3, 128, 128}), sm::constant(sm::ones<float>({64, 3, 3, 3})), {.padding = 1});
  CHECK(is_chained(y));
  CHECK_FALSE(is_chained(sm::materialize(y)));
}

TEST_CASE("materialize keeps values, and rounds narrow floats as eval does") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::tensor<float>({2, 2}, {1, -2, 3, 2048}, {device});
  CHECK(same(sm::materialize(sm::transpose(x, 0, 1) * 2) + 1, {{2, 2}, {3, 7, -3, 4097}}));
  CHECK(same(sm::where(sm::materialize(x > 1), x, 0), {{2, 2}, {0, 0, 3, 2048}}));
  CHECK(same(sm::materialize(sm::slice(x, 0, {.stop = 0})) + 1, {{0, 2}, {}}));
  const sm::Tensor<sm::Float16> half = sm::cast<sm::Float16>(x);
  CHECK(same(sm::cast<float>(half + 1 - half), {{2, 2}, {1, 1, 1, 1}}));
  CHECK(same(sm::cast<float>(sm::materialize(half + 1) - half), {{2, 2}, {1, 1, 1, 0}}));
}

TEST_CASE("gradients of any order pass through materialize, and are stored") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::tensor<float>({3}, {0, 1, 4}, {device});
  const auto [slope] = sm::grad(sm::sum(sm::square(sm::materialize(x * x))), x);
  CHECK(same(slope, {{3}, {0, 4, 256}}));
  CHECK(families(slope) == Families(3, "pointwise"));
  CHECK(same(std::get<0>(sm::grad(sm::sum(slope), x)), {{3}, {0, 12, 192}}));
  const auto [guarded] = sm::grad(sm::sum(sm::where(x > 0, sm::materialize(sm::sqrt(x)), 0)), x);
  CHECK(same(guarded, {{3}, {0, 0.5, 0.25}}));
}

TEST_CASE("materialize works in a loop's step") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto rows = sm::tensor<float>({3, 2}, {1, 2, 3, 4, 5, 6}, {device});
  const auto step = [](const sm::Lazy<float>& total, const sm::Lazy<float>& row) {
    const sm::Lazy<float> next = sm::materialize(total + sm::materialize(row * 2));
    return std::pair(next, next);
  };
  const auto totals = sm::scan(step, sm::zeros<float>({2}, {device}), rows).outputs;
  CHECK(same(totals, {{3, 2}, {2, 4, 8, 12, 18, 24}}));
  CHECK(same(std::get<0>(sm::grad(sm::sum(totals), rows)), {{3, 2}, {6, 6, 4, 4, 2, 2}}));
}
