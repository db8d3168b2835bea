// Linear quantisation, calibration, and whole models. Expected values follow from ONNX's definitions.
#include <smelt/nn.hpp>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"
#include "support/interpret.hpp"

namespace sm = smelt;
namespace nn = smelt::nn;

namespace {

using Floats = sm::Lazy<float>;

template <class T = float>
sm::Tensor<T> list(const std::vector<T>& values, sm::Device device = sm::Device::cpu()) {
  return sm::tensor<T>({std::ssize(values)}, values, {.device = device});
}

/// What `x` is once it is rounded to u8 over the range of `seen`, by the definition.
Floats in_bytes(const Floats& x, const Floats& seen) {
  const std::vector<double> all = Values(seen).elements;
  const auto low = static_cast<float>(std::min(0.0, *std::ranges::min_element(all)));
  const float scale = (static_cast<float>(std::max(0.0, *std::ranges::max_element(all))) - low) / 255;
  const float zero = std::nearbyint(-low / scale);
  const sm::Tensor<float> given = x;
  std::vector<float> values = given.to_vector();
  for (float& value : values) value = (std::clamp(std::nearbyint(value / scale) + zero, 0.F, 255.F) - zero) * scale;
  return sm::tensor<float>(given.shape(), values, {.device = given.device()});
}

/// The same for a weight in i8, with a scale for each position along its first axis.
Floats by_channel(const sm::Tensor<float>& weight) {
  std::vector<float> values = weight.to_vector();
  const std::int64_t row = weight.numel() / weight.shape()[0];
  for (auto first = values.begin(); first != values.end(); first += row) {
    const float scale =
        std::abs(*std::ranges::max_element(first, first + row, {}, [](float w) { return std::abs(w); })) / 127;
    std::transform(first, first + row, first, [&](float w) { return std::nearbyint(w / scale) * scale; });
  }
  return sm::tensor<float>(weight.shape(), values, {.device = weight.device()});
}

struct Net : nn::Module {
  nn::Conv2d<> conv = add("conv", nn::Conv2d(2, 2, 3, {.padding = 1}));
  nn::Linear<> head = add("head", nn::Linear(32, 3));

  Floats operator()(const Floats& x) const { return head(sm::flatten(sm::relu(conv(x) + x), 1)); }
};

}  // namespace

TEST_CASE("quantize rounds ties to even, and saturates") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = list({-1000, -3, -1, 1, 3, 5, 1000, HUGE_VALF}, device);
  CHECK(same(sm::quantize(x, 2, 3), {{8}, {0, 1, 3, 3, 5, 5, 255, 255}}));
  CHECK(same(sm::quantize<std::int8_t>(x, 2.0), {{8}, {-128, -2, 0, 0, 2, 2, 127, 127}}));
  const sm::Lazy<std::int8_t> q =
      sm::quantize(x.view({2, 4}), list({1, 4}, device), list<std::int8_t>({-127, 1}, device), {.axis = 0});
  CHECK(same(q, {{2, 4}, {-128, -128, -128, -126, 2, 2, 127, 127}}));
}

TEST_CASE("dequantize takes parameters for the tensor, for channels and for blocks") {
  const auto q = list<std::uint8_t>({0, 1, 2, 3, 4, 255}).view({2, 3});
  CHECK(same(sm::dequantize(q, 0.5, 255), {{2, 3}, {-127.5, -127, -126.5, -126, -125.5, 0}}));
  CHECK(same(interpreted(sm::dequantize(q, list({1, 2, 3}), 1, {.axis = -1})), {{2, 3}, {-1, 0, 3, 2, 6, 762}}));
  const sm::Lazy<double> blocks =
      sm::dequantize(q, list<double>({1, 2, 3, 4}).view({2, 2}), {.axis = 1, .block_size = 2});
  CHECK(same(interpreted(blocks), {{2, 3}, {0, 1, 4, 9, 12, 1020}}));
  CHECK(same(interpreted(sm::dequantize(list<std::int32_t>({-70'000}), 2)), {{1}, {-140'000}}));

  CHECK(refused(sm::dequantize(q, list({1, 2})),
                "dequantize: the scale or zero point [2] is not one number, so the option axis"));
  CHECK(refused(sm::dequantize(q, list({1, 2}), {.axis = 1}), "has the shape [2], but must have [3]"));
  CHECK(refused(sm::dequantize(q, list({1, 2}), {.axis = 1, .block_size = -2}), "block_size is -2"));
  CHECK(refused([&] { return sm::dequantize(q, 1, 256); }, "256 does not fit in u8"));
}

TEST_CASE("dynamic parameters cover zero and the range") {
  const auto x = list({-127, 383, 0, 0, 51, 255}).view({3, 2});
  const auto whole = sm::quantization_parameters(x);
  CHECK((same(interpreted(whole.scale), {{}, {2}}) && same(interpreted(whole.zero_point), {{}, {64}})));
  const auto rows = sm::quantization_parameters<std::int8_t>(x, {.axis = 0});
  CHECK(same(interpreted(rows.scale), {{3}, {2, 1, 1}}));
  CHECK(same(interpreted(rows.zero_point), {{3}, {-64, -128, -128}}));
  CHECK(same(interpreted(sm::dequantize(sm::quantize(x, rows), rows)), {{3, 2}, {-128, 382, 0, 0, 51, 255}}));

  const auto y = list({-254, 5});
  const auto centred = sm::quantization_parameters<std::int8_t>(y, {.symmetric = true});
  CHECK((!centred.zero_point.defined() && same(interpreted(sm::quantize(y, centred)), {{2}, {-127, 2}})));
  CHECK(same(interpreted(sm::quantize(y, sm::quantization_parameters(y, {.symmetric = true}))), {{2}, {1, 130}}));
}

TEST_CASE("fake_quantize passes the gradient where it does not saturate") {
  const auto x = list({-5, -2.6F, 1.2F, 600});
  const Floats y = sm::fake_quantize(x, sm::QuantizationParameters<std::uint8_t>{list({2}), list<std::uint8_t>({1})});
  CHECK(same(interpreted(y), {{4}, {-2, -2, 2, 508}}));
  CHECK(same(interpreted(std::get<0>(sm::grad(sm::sum(3 * y), x))), {{4}, {0, 3, 3, 0}}));
}

TEST_CASE("an observer keeps the range of all batches") {
  const nn::MinMaxObserver observer(2, {.axis = 1});
  CHECK(refused([&] { return observer.quantization_parameters(); }, "observed nothing yet"));
  CHECK(same(observer(list({-10, 255, 5, 1}).view({2, 2})), {{2, 2}, {-10, 255, 5, 1}}));
  sm::eval(observer(list({500, 3, 0, 4}).view({2, 2})));
  const auto parameters = observer.quantization_parameters();
  CHECK((same(parameters.scale, {{2}, {2, 1}}) && same(parameters.zero_point, {{2}, {5, 0}})));
  CHECK(refused([&] { return observer(list({1, 2, 3}).view({1, 3})); }, "[1, 3] must have 2 channels along axis 1"));
  sm::eval(observer(list({NAN, 3, 0, 4}).view({2, 2})));
  CHECK(refused([&] { return observer.quantization_parameters(); }, "an infinity or a NaN"));

  const nn::MinMaxObserver<> positive;
  sm::eval(positive(list({1, 2})));
  CHECK(!positive.quantization_parameters().zero_point.defined());
}

TEST_CASE("a quantised model is the model on rounded activations and weights") {
  const auto device = GENERATE(from_range(test_devices()));
  sm::manual_seed(1);
  const Net net;
  net.to(device);
  const sm::Tensor<float> all = sm::eval(sm::randn<float>({4, 2, 4, 4})).to(device);
  const std::vector samples{all.slice(0, {0, 2}), all.slice(0, {2, 4})};
  const sm::Tensor<float> x = all.slice(0, {1, 2}) * 2;
  const auto hidden = [&](const Floats& input, const Floats& rounded, const Floats& weight) -> Floats {
    return sm::flatten(sm::relu(sm::conv2d(rounded, weight, net.conv.bias, {.padding = 1}) + input), 1);
  };
  const auto expected = [&](bool is_dynamic) {
    const Floats h = hidden(x, in_bytes(x, is_dynamic ? x : all), by_channel(net.conv.weight));
    const Floats seen = is_dynamic ? h : hidden(all, all, net.conv.weight);
    return Values(sm::linear(in_bytes(h, seen), by_channel(net.head.weight), net.head.bias));
  };

  const auto fixed = nn::quantize_static(net, samples);
  CHECK(fixed.layers() == 2);
  CHECK(fixed(x).shape() == sm::Shape{1, 3});
  CHECK(near(sm::compile(fixed, x)(x), expected(false), {1e-5}));
  CHECK(near(nn::quantize_dynamic(net, samples[0])(x), expected(true), {1e-5}));
  CHECK(!near(net(x), expected(true), {1e-4}));
}

TEST_CASE("only products of an activation with a weight are layers") {
  const sm::Tensor<float> weight = list({1, 0.3F, -2, 0.7F}).view({2, 2});
  const sm::Tensor<float> x = list({1, 2, 3, 4}).view({2, 2});
  const auto model = [&](const Floats& a, const Floats& b) {
    return sm::matmul(sm::matmul(a, b), sm::matmul(weight, weight));
  };
  const auto quantized = nn::quantize_static(model, std::vector{std::tuple{x, x.clone()}});
  CHECK(quantized.layers() == 1);

  // The layers behind an input are not the model's, and an input may have another rank than the example.
  const auto layer = [&](const Floats& a) { return sm::linear(a, weight); };
  const Floats before = sm::unsqueeze(sm::matmul(x, weight), 0);
  CHECK(near(nn::quantize_dynamic(layer, x)(before), sm::linear(in_bytes(before, before), by_channel(weight)), {1e-5}));

  CHECK(refused([&] { return nn::quantize_dynamic([](const Floats& a) { return sm::matmul(a, a); }, x); },
                "quantize_dynamic: the model has no convolution or matrix product"));
  CHECK(refused([&] { return nn::quantize_static(layer, std::vector<sm::Tensor<float>>()); }, "there are no samples"));
  const auto by_rank = [&](const Floats& a) { return a.rank() == 2 ? Floats(layer(a)) : Floats(layer(layer(a))); };
  CHECK(refused(nn::quantize_dynamic(by_rank, x)(before), "has 2 layers for these inputs, but had 1"));
}

TEST_CASE("a layer's range is that of the slice that it is given, and its batch may be empty") {
  const auto weight = sm::ones<float>({2, 2});
  const auto model = [=](const sm::Lazy<float>& x) { return sm::linear(sm::slice(x, 1, {.stop = 2}), weight); };
  const auto x = sm::tensor<float>({2, 3}, {1, 2, 1e4, 0.5, 2.55, 0});
  const auto quantized = nn::quantize_static(model, std::vector{x});
  CHECK(near(quantized(x), {{2, 2}, {3, 3, 3.05, 3.05}}, {.absolute = 1e-4}));
  CHECK(sm::eval(quantized(sm::zeros<float>({0, 3}))).shape() == sm::Shape{0, 2});
  CHECK(refused([&] { return sm::quantize(x, 1.0F, 300); }, "the zero point 300 does not fit in u8"));
}
