// An expression that comes back with new sizes. SMELT_TEST_SEEDS="first count" draws other sizes.
#include <functional>

#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/interpret.hpp"
#include "support/reference.hpp"
#include "support/seeds.hpp"

namespace sm = smelt;

namespace {

using Expression = sm::Lazy<float>;

std::int64_t kernels_made() { return sm::stats().kernels_compiled + sm::stats().kernels_loaded; }

/// Convolution, batch norm and pooling. Each has constants of its own, so no two are the same expression.
class Block {
 public:
  explicit Block(Inputs& make)
      : weight_(sm::constant(make.integers({8, 2, 3, 3}))),
        mean_(make.integers({8})),
        variance_(make.reals({8}, 1, 2)) {}

  Expression operator()(const Expression& x) const {
    const auto convolved = sm::conv2d(x, weight_, {.stride = 2, .padding = 1});
    return sm::max_pool2d(sm::batch_norm(convolved, mean_, variance_), {.kernel = 3, .stride = 2, .padding = 1});
  }

 private:
  sm::Constant<float> weight_;
  sm::Tensor<float> mean_;
  sm::Tensor<float> variance_;
};

}  // namespace

TEST_CASE("many sizes compile a few kernels, and give the bits of kernels made for one size") {
  const auto device = GENERATE(from_range(test_devices()));
  const int varied = GENERATE(0, 1, 2);
  Inputs make(device);
  const Block block(make);
  const auto pixels = make.reals({1 << 17});
  const int count = device.is_cpu() ? 200 : 20;
  std::int64_t made = 0;
  for (int size = 1; size <= count; ++size) {
    const sm::Shape shape =
        std::array<sm::Shape, 3>{{{size, 2, 6, 6}, {1, 2, 1, size}, {1, 2, 5 + size % 37, 5 + size % 41}}}[varied];
    const auto x = pixels.slice(0, {.stop = shape.numel()}).view(shape);
    const std::int64_t before = kernels_made();
    const sm::Tensor<float> y = block(x);
    made += kernels_made() - before;
    INFO(to_string(shape) << " on " << to_string(device));
    if (size == count) CHECK(same(y, sm::compile(block, x)(x)));
    if (size % 13 == 0 && size < 200) CHECK(near(y, interpreted(block(x)), {.absolute = 1e-4}));
  }
  CHECK(made <= 40);
}

TEST_CASE("kernels of every family are right at sizes that they were not compiled for") {
  const auto device = GENERATE(from_range(test_devices()));
  Inputs make(device);
  const auto table = make.reals({11, 6});
  const auto positions = make.integers<std::int64_t>({256}, 0, 10);
  const std::vector<std::function<Expression(const Expression&)>> functions{
      [](const Expression& x) { return x - sm::mean(x, {0}); },
      [](const Expression& x) { return sm::softmax(sm::matmul(x, sm::transpose(x, 0, 1)), 1); },
      [](const Expression& x) { return sm::dropout(sm::flip(sm::transpose(x, 0, 1), {0}), 0.5, {.seed = 3}); },
      [&](const Expression& x) {
        const auto rows = sm::embedding(positions.slice(0, {.stop = x.shape()[0]}), table);
        return std::get<0>(sm::grad(sm::sum(sm::matmul(sm::transpose(rows, 0, 1), x)), table));
      }};
  for (std::size_t which = 0; which < functions.size(); ++which) {
    for (const int seed : test_seeds(device.is_cpu() ? 12 : 4)) {
      Draws draws(seed);
      const std::int64_t most = device.is_cpu() ? 70 : 4;
      const sm::Shape shape{2 * draws.between(1, most) + 33, 2 * draws.between(1, most) + 17};
      const Expression y = functions[which](make.reals(shape));
      INFO("function " << which << " of " << to_string(shape) << " on " << to_string(device));
      CHECK(near(y, interpreted(y), {.absolute = 1e-4}));
    }
  }
}

TEST_CASE("constants that differ only in an argument are not mistaken for each other") {
  const auto table = sm::constant(sm::arange<float>(64));
  for (std::int64_t length = 9; length < 20; ++length) {
    const auto window = sm::slice(table, 0, {.start = length, .stop = length + 16});
    const auto y = sm::ones<float>({length, 1}) * (window * window);
    CHECK(same(y, tabulate({length, 16}, [&](const Point& at) { return std::pow(length + at[1], 2); })));
  }
}
