// Which kernels an expression becomes.
#include <algorithm>
#include <random>
#include <smelt/fuse/memory_plan.hpp>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"

namespace sm = smelt;

namespace {

sm::Tensor<float> varying(const sm::Shape& shape) { return sm::empty<float>(shape); }
sm::Lazy<float> fixed(const sm::Shape& shape) { return sm::constant(sm::ones<float>(shape)); }

sm::Lazy<float> conv_norm(const sm::Lazy<float>& x, std::int64_t outputs, std::int64_t kernel, int stride) {
  const auto conv =
      sm::conv2d(x, fixed({outputs, x.shape()[1], kernel, kernel}), {.stride = stride, .padding = kernel / 2});
  return sm::batch_norm(conv, fixed({outputs}), fixed({outputs}), fixed({outputs}), fixed({outputs}));
}

}  // namespace

TEST_CASE("batch norm, ReLU and a residual add cost no kernel of their own") {
  sm::Lazy<float> x = varying({1, 16, 14, 14});
  x = sm::relu(conv_norm(sm::relu(conv_norm(x, 16, 3, 1)), 16, 3, 1) + x);
  x = sm::relu(conv_norm(sm::relu(conv_norm(x, 32, 3, 2)), 32, 3, 1) + conv_norm(x, 32, 1, 2));
  CHECK(families(x) == Families(5, "contraction"));

  const sm::Explanation explanation = sm::explain(x);
  CHECK(explanation.kernels[1].operators == Families{"conv2d", "batch_norm", "add", "relu"});
  CHECK(explanation.kernels[1].launches == 1);
  CHECK(explanation.setup_launches > 0);
}

TEST_CASE("normalisations and what surrounds them are one kernel") {
  const auto x = varying({4, 64, 20, 20});
  CHECK(families(sm::softmax(x * 0.5F + 1, -1)) == Families{"row"});
  CHECK(families(sm::softmax(x, 1)) == Families{"column"});
  CHECK(families(sm::gelu(sm::layer_norm(x + x, {20, 20}, varying({20, 20})))) == Families{"row"});
  CHECK(families(sm::silu(sm::group_norm(x, 8, varying({64}), varying({64})))) == Families{"row"});
  CHECK(families(sm::mean(x, {2, 3}), sm::var(x, {2, 3})) == Families{"row"});
}

TEST_CASE("a norm that its readers apply has one kernel for its mean and its variance") {
  const sm::Lazy<float> x = sm::layer_norm(varying({16, 384}), {384}, fixed({384}), fixed({384}));
  const auto y = sm::linear(sm::linear(x, fixed({64, 384})), fixed({384, 64})) + x;
  CHECK(families(y) == Families{"row", "contraction", "contraction"});
}

TEST_CASE("an encoder layer with separate projections takes seven launches") {
  const auto dense = [](const sm::Lazy<float>& x, std::int64_t width) -> sm::Lazy<float> {
    return sm::linear(x, fixed({width, x.shape()[-1]}), fixed({width}));
  };
  const auto norm = [](const sm::Lazy<float>& x) { return sm::layer_norm(x, {96}, fixed({96}), fixed({96})); };
  sm::Lazy<float> x = varying({1, 16, 96});
  constexpr int layers = 3;
  for (int layer = 0; layer < layers; ++layer) {
    const auto heads = [&] { return sm::transpose(sm::reshape(dense(x, 96), {1, 16, 3, 32}), 1, 2); };
    const auto mixed = sm::scaled_dot_product_attention(heads(), heads(), heads());
    x = norm(dense(sm::reshape(sm::transpose(mixed, 1, 2), {1, 16, 96}), 96) + x);
    x = norm(dense(sm::gelu(dense(x, 384)), 96) + x);
  }
  int launches = 0;
  for (const sm::KernelInfo& kernel : sm::explain(x).kernels) launches += kernel.launches;
  CHECK(launches == 7 * layers);
}

TEST_CASE("a kernel's family follows from its indices, not from an operator's name") {
  const auto x = varying({8, 18, 18});
  const auto w = varying({16, 8, 3, 3});
  const auto own = sm::compute({16, 16, 16}, [=](sm::Index o, sm::Index i, sm::Index j) {
    return sm::sum_over(8, [=](sm::Index c) {
      return sm::sum_over({3, 3}, [=](sm::Index r, sm::Index s) { return x(c, i + r, j + s) * w(o, c, r, s); });
    });
  });
  CHECK(sm::explain(own).kernels.at(0).schedule == sm::explain(sm::conv2d(x, w)).kernels.at(0).schedule);
  CHECK(families(own) == Families{"contraction"});
  CHECK(families(sm::conv2d(x, varying({8, 1, 3, 3}), {.groups = 8})) == Families{"window"});
  CHECK(families(sm::conv2d(sm::pad(sm::relu(x), {1, 1, 1, 1}, {.mode = sm::PadMode::reflect}), w)) ==
        Families{"contraction"});
  CHECK(families(sm::linear(varying({1, 512}), varying({100, 512}))) == Families{"row"});
  CHECK(families(sm::matmul(varying({1, 512}), varying({512, 100}))) == Families{"column"});
  CHECK(families(sm::conv2d(varying({1, 16, 32, 32}), varying({3, 16, 3, 3}))) == Families{"contraction"});
}

TEST_CASE("work is repeated only where that is cheaper than storing it") {
  const auto x = varying({2, 8, 32, 32});
  const sm::MaxPoolOptions overlapping{.kernel = 5, .stride = 1};
  CHECK(families(sm::max_pool2d(sm::relu(x), overlapping)) == Families{"window"});
  CHECK(families(sm::max_pool2d(sm::gelu(x), overlapping)) == Families{"pointwise", "window"});

  const auto product = sm::matmul(varying({64, 64}), varying({64, 64}));
  CHECK(families(sm::softmax(product * 0.1F, -1)) == Families{"contraction", "row"});
  CHECK(families(product * sm::sigmoid(product)) == Families{"contraction"});
  CHECK(families(product, sm::relu(product)) == Families{"contraction"});
}

TEST_CASE("explain says which kernels read which, and what keeps them apart") {
  const auto x = varying({64, 64});
  const auto barrier = [](const auto& root) { return sm::explain(root).kernels.at(0).fusion_barrier; };
  CHECK(barrier(sm::matmul(x, x)).empty());
  CHECK(barrier(sm::sum(sm::max(x, 1), 0)) == "its reader reduces over it, and reductions do not nest");
  CHECK(barrier(sm::max_pool2d(sm::gelu(varying({2, 8, 32, 32})), {.kernel = 5, .stride = 1})) ==
        "its readers would repeat work that costs more than a trip through memory");

  const auto first = sm::matmul(x, x);
  const auto kernels = sm::explain(sm::matmul(sm::matmul(first, x), x) + first).kernels;
  CHECK(kernels.at(0).fusion_barrier == "it is read in several places, and each would repeat its reduction");
  CHECK(kernels.at(0).producers.empty());
  CHECK(kernels.at(1).producers == std::vector{0});
  CHECK(kernels.at(2).producers == std::vector{0, 1});
}

TEST_CASE("a long sum is split, and a pointwise update is made in place") {
  CHECK(sm::explain(sm::sum(varying({1 << 20}))).kernels.at(0).launches == 2);
  const auto w = varying({100});
  const auto b = varying({100});
  CHECK(families(sm::assign(w, w - b), sm::assign(b, b * w)) == Families{"pointwise"});
}

TEST_CASE("a sum of a thousand tensors is cut into kernels under the argument limit") {
  const auto device = GENERATE(from_range(test_devices()));
  sm::Lazy<float> total = sm::zeros<float>({5}, {device});
  for (int i = 1; i <= 1000; ++i) total = total + sm::full<float>({5}, static_cast<float>(i), {device});
  CHECK(families(total).size() > 10);
  CHECK(same(total, {{5}, std::vector<double>(5, 500500)}));
}

TEST_CASE("temporaries share room only when their lifetimes are apart") {
  const sm::fuse::MemoryPlan plan = sm::fuse::plan_memory({{100, 0, 1}, {200, 1, 2}, {64, 2, 3}, {100, 2, 3}});
  CHECK(plan.offsets == std::vector<std::int64_t>{0, 128, 0, 384});
  CHECK(plan.bytes == 484);
}

TEST_CASE("each temporary gets the lowest room that no live one has") {
  constexpr std::int64_t unit = sm::core::buffer_alignment;
  std::minstd_rand random(1);
  sm::core::Vector<sm::fuse::Lifetime> lifetimes;
  std::vector<int> taken_until(400, -1);  // for each unit
  std::vector<std::int64_t> expected;
  for (int step = 0; lifetimes.size() < 1000; step += static_cast<int>(random() % 3)) {
    const auto bytes = static_cast<std::int64_t>(1 + random() % (5 * unit));
    lifetimes.push_back({bytes, step, step + static_cast<int>(random() % 30)});
    const std::int64_t units = (bytes + unit - 1) / unit;
    const auto room = std::search_n(taken_until.begin(), taken_until.end(), units, step, std::less());
    REQUIRE(room != taken_until.end());
    std::fill_n(room, units, lifetimes.back().last);
    expected.push_back((room - taken_until.begin()) * unit);
  }
  CHECK(sm::fuse::plan_memory(lifetimes).offsets == expected);
}

TEST_CASE("a CPU's threads reuse room only for temporaries of one size, unless that takes too much") {
  const auto offsets = [](std::int64_t unit) {
    const sm::core::Vector<sm::fuse::Lifetime> lifetimes{
        {2 * unit, 0, 1}, {unit, 1, 2}, {unit, 2, 3}, {2 * unit, 4, 5}, {unit, 5, 6}};
    std::vector<std::int64_t> all = sm::fuse::plan_memory_for_threads(lifetimes).offsets;
    for (std::int64_t& offset : all) offset /= unit;
    return all;
  };
  CHECK(offsets(1 << 20) == std::vector<std::int64_t>{0, 2, 3, 0, 3});
  CHECK(offsets(1 << 10) == std::vector<std::int64_t>{0, 2, 0, 0, 2});
  CHECK(offsets(1 << 24) == std::vector<std::int64_t>{0, 2, 0, 0, 2});
}
