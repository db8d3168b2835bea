// The gradients of convolutions, against plain loops. Inputs are small whole numbers, so sums are exact in any order.
#include <smelt/runtime/cache/kernel_cache.hpp>

#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/reference.hpp"
#include "support/seeds.hpp"

namespace sm = smelt;

namespace {

struct Geometry {
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  std::int64_t dilation = 1;
  std::int64_t groups = 1;
};

/// Both kinds of convolution join a `wide` image, a weight and a `narrow` one. This is the sum of all such products,
/// differentiated by each of the three.
std::array<Values, 3> partial_derivatives(const Values& wide, const Values& weight, const Values& narrow,
                                          const Geometry& geometry) {
  std::array<Values, 3> partials{wide, weight, narrow};
  for (Values& partial : partials) std::ranges::fill(partial.elements, 0);
  const std::int64_t inputs = weight.shape[1];
  const std::int64_t taps = weight.shape.numel() / weight.shape[0];
  const auto source = [&](std::int64_t position, std::int64_t tap) {
    return position * geometry.stride + tap * geometry.dilation - geometry.padding;
  };
  std::int64_t n = 0;
  for_each_point(narrow.shape, [&](const Point& point) {
    const std::int64_t first_input = point[1] / (weight.shape[0] / geometry.groups) * inputs;
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      const std::int64_t row = source(point[2], tap / weight.shape[3] % weight.shape[2]);
      const std::int64_t column = source(point[3], tap % weight.shape[3]);
      if (row < 0 || row >= wide.shape[2] || column < 0 || column >= wide.shape[3]) continue;
      const std::int64_t channel = point[0] * wide.shape[1] + first_input + tap / (taps / inputs);
      const std::int64_t i = (channel * wide.shape[2] + row) * wide.shape[3] + column;
      const std::int64_t w = point[1] * taps + tap;
      partials[0].elements[i] += weight.elements[w] * narrow.elements[n];
      partials[1].elements[w] += wide.elements[i] * narrow.elements[n];
      partials[2].elements[n] += wide.elements[i] * weight.elements[w];
    }
    ++n;
  });
  return partials;
}

template <class T>
struct Convolution {
  Convolution(sm::Device device, const sm::Shape& image, const sm::Shape& filters, const Geometry& options)
      : make{device},
        geometry(options),
        wide(make.integers<T>(image)),
        weight(make.integers<T>(filters)),
        narrow(make.integers<T>(forward().shape())) {}

  sm::Lazy<T> forward() const {
    const auto [stride, padding, dilation, groups] = geometry;
    return sm::conv2d(wide, weight, {.stride = stride, .padding = padding, .dilation = dilation, .groups = groups});
  }

  sm::Lazy<T> transposed() const {
    const auto [stride, padding, dilation, groups] = geometry;
    const auto spare = [&](int axis) {
      return (wide.shape()[axis] + 2 * geometry.padding - geometry.dilation * (weight.shape()[axis] - 1) - 1) %
             geometry.stride;
    };
    return sm::conv_transpose2d(narrow, weight,
                                {.stride = stride,
                                 .padding = padding,
                                 .output_padding = {spare(2), spare(3)},
                                 .groups = groups,
                                 .dilation = dilation});
  }

  void check(bool transposes) const {
    const auto [by_wide, by_weight, by_narrow] = partial_derivatives(wide, weight, narrow, geometry);
    const auto [dx, dw] =
        transposes ? sm::vjp(transposed(), wide, narrow, weight) : sm::vjp(forward(), narrow, wide, weight);
    CHECK(same(dx, transposes ? by_narrow : by_wide));
    CHECK(same(dw, by_weight));
  }

  Inputs make;
  Geometry geometry;
  sm::Tensor<T> wide;
  sm::Tensor<T> weight;
  sm::Tensor<T> narrow;
};

/// Whether all sums are contractions, and `word` is in the schedule of each.
Verdict is_tiled(const sm::Explanation& explanation, const std::string& word = "") {
  int contractions = 0;
  for (const sm::KernelInfo& kernel : explanation.kernels) {
    const bool is_contraction = kernel.family == "contraction" && kernel.schedule.find(word) != std::string::npos;
    if (!is_contraction && kernel.family != "pointwise") return {to_string(explanation)};
    contractions += is_contraction ? 1 : 0;
  }
  return {contractions >= 2 ? "" : to_string(explanation)};
}

}  // namespace

TEST_CASE("convolutions drawn at random have the gradients of their definition") {
  const auto device = GENERATE(from_range(test_devices()));
  for (const int seed : test_seeds(device.is_cpu() ? 24 : 6)) {
    Draws draws(seed);
    const Geometry geometry{draws.between(1, 3), draws.between(0, 2), draws.pick({1, 1, 2}), draws.pick({1, 1, 2})};
    const sm::Shape filters{geometry.groups * draws.pick({1, 5, 17}), draws.pick({1, 4, 13}), draws.between(1, 4),
                            draws.between(1, 3)};
    const sm::Shape image{draws.between(1, 3), geometry.groups * filters[1], draws.between(7, 10),
                          draws.between(5, 12)};
    INFO("seed " << seed << " on " << to_string(device));
    Convolution<float>(device, image, filters, geometry).check(seed % 3 == 2);
  }
}

TEST_CASE("a weight's gradient is right when its sum over the batch is split") {
  // The second has no run that divides its height.
  Convolution<float>(sm::Device::cpu(), {3, 5, 60, 50}, {4, 5, 3, 3}, {.padding = 1}).check(false);
  Convolution<float>(sm::Device::cpu(), {2, 2, 101, 53}, {6, 2, 3, 3}, {.padding = 1}).check(false);
}

TEST_CASE("both gradients of both convolutions are tiled contractions") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto geometry = GENERATE(Geometry{1, 1}, Geometry{2, 1}, Geometry{2, 2, 2}, Geometry{3, 0, 1, 2});
  const auto explanations = [&]<class T>(T) {
    const Convolution<T> layer(device, {4, 32 * geometry.groups, 14, 14}, {64, 32, 3, 3}, geometry);
    const auto [dx, dw] = sm::vjp(layer.forward(), layer.narrow, layer.wide, layer.weight);
    const auto [transposed_dx, transposed_dw] = sm::vjp(layer.transposed(), layer.wide, layer.narrow, layer.weight);
    return std::array{sm::explain(dx, dw), sm::explain(transposed_dx, transposed_dw)};
  };
  for (const auto& explanation : explanations(float{})) CHECK(is_tiled(explanation));
  if (!sm::runtime::target_of(device).has(sm::target::Feature::mma_sync)) return;
  for (const auto& explanation : explanations(sm::Float16{})) CHECK(is_tiled(explanation, "tensor cores"));
}

TEST_CASE("a convolution's gradients are right on tensor cores") {
  Convolution<sm::Float16>(sm::Device::cuda(), {2, 16, 6, 6}, {16, 16, 3, 3}, {2, 1}).check(false);
}

TEST_CASE("a training step keeps one activation a layer, and updates each weight in place as it goes") {
  constexpr int layers = 8;
  const auto x = sm::ones<float>({4096, 16});
  std::vector<sm::Tensor<float>> weights;
  sm::Lazy<float> h = x;
  for (int layer = 0; layer < layers; ++layer) {
    weights.push_back(sm::ones<float>({16, 16}));
    weights.push_back(sm::ones<float>({16}));
    h = sm::relu(sm::linear(h, weights.end()[-2], weights.back()));
  }
  const auto loss = sm::sum(h * h);
  const auto gradients = sm::grad(loss, weights);
  std::vector<sm::Assignment<float, sm::Lazy<float>>> updates;
  updates.reserve(weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i)
    updates.push_back(sm::assign(weights[i], sm::Lazy(weights[i] - gradients[i])));
  const auto step = sm::compile([&] { return sm::with_update(loss, updates); });
  CHECK(step.workspace_bytes() < (layers + 3) * x.numel() * 4);
  for (const sm::KernelInfo& kernel : sm::explain(step).kernels) CHECK_FALSE(kernel.operators.empty());
}
