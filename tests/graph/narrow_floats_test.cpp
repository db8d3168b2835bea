// Where f16 and bf16 are rounded must not depend on sizes, nor on what else is evaluated.
#include <cmath>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"

namespace sm = smelt;
using sm::BFloat16;
using sm::Float16;
using Halves = sm::Lazy<Float16>;

namespace {

Values filled(const sm::Shape& shape, double value) { return {shape, std::vector<double>(shape.numel(), value)}; }

sm::Tensor<Float16> halves(const sm::Shape& shape, float value, sm::Device device) {
  return sm::full<Float16>(shape, value, {.device = device});
}

}  // namespace

TEST_CASE("all readers of a narrow product see one value, however long its row") {
  const auto device = GENERATE(from_range(test_devices()));
  const std::int64_t columns = GENERATE(100, 50257);
  const auto x = sm::zeros<BFloat16>({1, columns}, {device});
  x.select(1, 0).assign(1.5078125F);
  const sm::Lazy<BFloat16> product = x * 29952;
  const sm::Lazy<BFloat16> power = sm::exp(product - sm::max(product, 1, {.keepdim = true}));
  Values expected = filled({1, columns}, 0);
  expected.elements[0] = 1;
  const auto softmax = power / sm::sum(power, 1, {.keepdim = true});
  CHECK(same(softmax, expected));
  CHECK(same(std::get<0>(sm::eval(softmax, product)), expected));
}

TEST_CASE("a product beyond f16's range stays finite for its readers, beside its maximum too") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto q = halves({32, 64}, 40, device);
  const Halves scores = sm::matmul(q, sm::transpose(q, 0, 1));  // 102,400
  const Halves weights = sm::softmax(scores / 8, 1);
  const Values expected = filled({32, 32}, 1.0 / 32);
  CHECK(same(weights, expected));
  CHECK(same(std::get<0>(sm::eval(weights, sm::max(scores))), expected));
  const auto [beside, stored] = sm::eval(weights, scores);
  CHECK(same(beside, expected));
  CHECK(same(stored, filled({32, 32}, INFINITY)));
}

TEST_CASE("a sum that only Smelt reads stays f32, whether it is fused or stored") {
  const auto device = GENERATE(from_range(test_devices()));
  const std::int64_t count = GENERATE(1024, 65536);
  const auto x = halves({count}, 128, device);
  CHECK(same(x * static_cast<float>(count) / sm::sum(x), filled({count}, 1)));
  // 257 is no bf16.
  const auto ones = sm::ones<BFloat16>({257, 3}, {device});
  const sm::Lazy<BFloat16> sums = sm::sum(ones, 0);
  CHECK(same(std::get<0>(sm::eval(sums - 256, sm::max(sums))), filled({3}, 1)));
}

TEST_CASE("a value that passes a loop by is not rounded for it") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = halves({4, 8}, 30000, device);
  const Halves sums = sm::sum(x, 0);
  const auto step = [](const Halves& state, const Halves& row) {
    return std::pair(Halves(state + row / 30000), state);
  };
  const Halves steps = sm::scan(step, Halves(sums * 0), x).state;
  CHECK(same(sums / steps, filled({8}, 30000)));
}

TEST_CASE("the factors of a matrix product are rounded on every device and at every size") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto [side, depth] = GENERATE(table<std::int64_t, std::int64_t>({{1, 1}, {16, 2}, {16, 64}}));
  const auto ones = sm::ones<BFloat16>({side, depth}, {device});
  // 257 rounds to 256, unless it is widened first.
  const auto right = sm::transpose(ones, 0, 1);
  const auto count = static_cast<float>(depth);
  CHECK(same(sm::matmul(ones * 257, right) - 256 * count, filled({side, side}, 0)));
  CHECK(same(sm::matmul(sm::cast<float>(ones * 257), sm::cast<float>(right)), filled({side, side}, 257 * count)));
}

TEST_CASE("a weighted sum, a mean and a norm take their terms unrounded, and stay f32") {
  const auto device = GENERATE(from_range(test_devices()));
  const std::int64_t rows = GENERATE(1, 2);
  const auto x = halves({rows, 64}, 256, device);
  CHECK(same(sm::sum(x * x * halves({64}, 0x1p-10F, device), 1), filled({rows}, 4096)));
  CHECK(same(sm::sqrt(sm::mean(x * x, 1)), filled({rows}, 256)));
  CHECK(same(sm::vector_norm(x * 64, 2, {1}) / 64, filled({rows}, 2048)));
}

TEST_CASE("reductions and orderings see the value that arithmetic sees") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto a = sm::full<BFloat16>({2, 64}, 1.0078125F, {.device = device});
  const sm::Lazy<BFloat16> square = a * a;
  const sm::Tensor<BFloat16> stored = square;  // 1.015625, which is a little less
  CHECK(same(square - sm::mean(square, 1, {.keepdim = true}), filled({2, 64}, 0)));
  CHECK(same(sm::where(stored >= square, sm::sqrt(stored - square), 0), filled({2, 64}, 0)));
  CHECK(same(stored == square, filled({2, 64}, 1)));
  const sm::Lazy<BFloat16> large = sm::slice(a, 1, {.stop = 1}) * 29952;
  const sm::Lazy<BFloat16> row = sm::pad(large, {0, 7});
  CHECK(same(sm::max(sm::exp(row - sm::logsumexp(row, {1}, {.keepdim = true}))), filled({}, 1)));
  CHECK(same(sm::argmax(sm::tensor<Float16>({3}, {300, 400, 2}, {device}) * 300), filled({}, 1)));
}

TEST_CASE("a loop reads unrounded values as the work outside it does") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto q = halves({1, 1, 8, 8}, 0.5F, device);
  const Halves mask = (1 - halves({8, 8}, 0, device)) * -1e9;
  const std::int64_t block = GENERATE(8, 2);
  CHECK(same(sm::scaled_dot_product_attention(q, q, q, mask, {.query_block = block}), filled(q.shape(), 0.5)));
  const auto a = halves({4}, 256, device);
  const auto step = [=](const Halves& state, const Halves& x) { return std::pair(Halves(state + a * a * x), state); };
  CHECK(same(sm::scan(step, a * 0, halves({2, 4}, 0x1p-10F, device)).state, filled({4}, 128)));
}

TEST_CASE("activations between convolutions are stored narrow") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = halves({1, 16, 8, 8}, 1, device);
  const auto weight = halves({16, 16, 1, 1}, 1, device);
  const auto bias = halves({16}, 1, device);
  const Halves first = sm::relu(sm::conv2d(x, weight, bias));
  const Halves block = sm::conv2d(sm::conv2d(first, weight, bias), weight) + first;
  const sm::Explanation explanation = sm::explain(block);
  REQUIRE(explanation.kernels.size() == 3);
  CHECK_THAT(fmt::format("{}", explanation), !mentions("-> f32"));
}
