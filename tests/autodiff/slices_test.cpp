// The work of gradients through many slices, and under long strides.
#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"

namespace sm = smelt;

namespace {

double total(const sm::Lazy<float>& root, double sm::KernelInfo::* measure) {
  double sum = 0;
  for (const sm::KernelInfo& kernel : sm::explain(root).kernels) sum += kernel.*measure;
  return sum;
}

}  // namespace

TEST_CASE("a convolution's input gradient multiplies no zeros, however long its stride") {
  for (const auto& [taps, stride, length] :
       {std::array{1024, 256, 160000}, std::array{400, 160, 16000}, std::array{1000, 333, 160000}}) {
    const auto x = unset({1, 1, length});
    const sm::Lazy<float> y = sm::conv1d(x, unset({64, 1, taps}), {.stride = stride});
    const auto [dx] = sm::vjp(y, unset(y.shape()), x);
    INFO(taps);
    CHECK(total(dx, &sm::KernelInfo::flops) < 1.1 * 2 * static_cast<double>(y.numel() * taps));
  }
}

TEST_CASE("the input gradient of a filter with more taps than positions is right") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::zeros<float>({1, 1, 12}, {device});
  const auto y = sm::conv1d(x, sm::tensor<float>({1, 1, 5}, {1, 2, 3, 4, 5}, {device}), {.stride = 3});
  const auto [dx] = sm::vjp(y, sm::tensor<float>({1, 1, 3}, {1, 10, 100}, {device}), x);
  CHECK(same(dx, {{1, 1, 12}, {1, 2, 3, 14, 25, 30, 140, 250, 300, 400, 500, 0}}));
}

TEST_CASE("many pieces are moved a few times each, forward and backward") {
  constexpr std::int64_t count = 1000;
  constexpr std::int64_t size = 256;
  constexpr double bytes = count * size * sizeof(float);
  std::vector<sm::Lazy<float>> pieces(count);
  for (sm::Lazy<float>& piece : pieces) piece = unset({size});
  CHECK(total(sm::stack(pieces), &sm::KernelInfo::bytes) < 12 * bytes);

  const auto x = unset({count, size});
  sm::Lazy<float> loss = sm::sum(sm::select(x, 0, 0));
  for (const sm::Lazy<float>& row : sm::unbind(x)) loss = loss + sm::sum(sm::square(row));
  CHECK(total(std::get<0>(sm::grad(loss, x)), &sm::KernelInfo::bytes) < 12 * bytes);
}

TEST_CASE("slices that overlap, repeat or leave gaps have the sum of their gradients") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::zeros<float>({2, 8}, {device});
  const auto block = [&](std::int64_t row, std::int64_t start, std::int64_t stop, float weight) {
    return sm::sum(sm::slice(sm::select(x, 0, row), 0, {.start = start, .stop = stop}) * weight);
  };
  const auto loss = block(1, 5, 8, 1) + block(0, 0, 2, 2) + block(0, 1, 4, 4) + block(1, 5, 7, 8) + block(0, 7, 8, 16) +
                    sm::sum(sm::select(x, 1, 6)) * 32;
  CHECK(same(std::get<0>(sm::grad(loss, x)), {{2, 8}, {2, 6, 4, 4, 0, 0, 32, 16, 0, 0, 0, 0, 0, 9, 41, 1}}));
}

TEST_CASE("a branch that is not taken gives no NaN through slices") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::tensor<float>({3, 2}, {0, 4, 1, 0, 0, 0}, {device});
  const sm::Lazy<float> root = sm::sqrt(x);
  const auto row = [&](std::int64_t which) {
    return sm::sum(sm::where(sm::select(x, 0, which) > 0, sm::select(root, 0, which), 0));
  };
  CHECK(same(std::get<0>(sm::grad(row(0) + row(1), x)), {{3, 2}, {0, 0.25, 0.5, 0, 0, 0}}));
}
