// Quantised weights: their values, and that they stay small.
#include "support/cases.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"
#include "support/scheduled.hpp"

namespace sm = smelt;

TEST_CASE("quantised weights follow Paddle's formulas") {
  CHECK_CASE("paddle/quant.weight_quantize", f32, (Real weight), weight_quantize(transpose(weight, 0, 1)));
  CHECK_CASE("numpy/quant.weight_quantize", f64 | bf16, (Real weight), weight_quantize(weight));
  CHECK_CASE("numpy/weight_quantize to 4 bits", f32 | f16, (Real weight),
             weight_quantize(weight, {.bits = 4, .group_size = 64}));
  CHECK_CASE("numpy/quant.weight_dequantize", f16, (I8 weight, Real scale), weight_dequantize(weight, scale));
  CHECK_CASE("numpy/weight_dequantize from 4 bits", f32, (I8 weight, Real scale),
             weight_dequantize(weight, scale, {.bits = 4, .group_size = 3}));
  CHECK_CASE("numpy/quant.weight_only_linear", floats, (Real x, I8 weight, Real scale, Real bias),
             weight_only_linear(x, weight, scale, bias));
  CHECK_CASE("numpy/weight_only_linear of a vector", f32 | f16, (Real x, I8 weight, Real scale, Real bias),
             weight_only_linear(x, weight, scale, bias, {.bits = 4, .group_size = 64}));
  CHECK_CASE("numpy/weight_only_linear in groups", f32 | f16 | bf16, (Real x, I8 weight, F32 scale, Real bias),
             weight_only_linear(x, weight, scale, bias, {.bits = 4, .group_size = 128}));
  CHECK_CASE("numpy/weight_only_linear of many rows", f32 | f16, (Real x, I8 weight, Real scale, Real bias),
             weight_only_linear(x, weight, scale, bias, {.group_size = 64}));
  CHECK_CASE("numpy/weight_only_linear of no rows", f32, (Real x, I8 weight, Real scale, Real bias),
             weight_only_linear(x, weight, scale, bias, {.bits = 4}));
  CHECK_CASE("numpy/quant.llm_int8_linear", f32 | f16, (Real x, I8 weight, Real scale, Real bias),
             llm_int8_linear(x, weight, scale, bias));
  CHECK_CASE("numpy/llm_int8_linear with a threshold", f64, (Real x, I8 weight, Real scale),
             llm_int8_linear(x, weight, scale, {.threshold = 7}));
}

TEMPLATE_TEST_CASE("a quantised weight is never stored expanded, in the workspace or for good", "", float,
                   sm::Float16) {
  const auto device = GENERATE(from_range(test_devices()));
  const auto options = GENERATE(sm::QuantizationOptions{8, -1}, sm::QuantizationOptions{4, 64});
  const bool is_constant = GENERATE(false, true);
  const std::int64_t rows = GENERATE(1, 3, 40, 2048);
  const std::int64_t out = 1002;
  const std::int64_t in = options.bits == 8 && rows == 40 ? 1023 : 1024;  // no whole number of vectors
  const auto stored = sm::empty<std::int8_t>({out * options.bits / 8, in}, {device});
  const auto scales = sm::empty<TestType>(options.bits == 8 ? sm::Shape{out} : sm::Shape{in / 64, out}, {device});
  const sm::Lazy weight = is_constant ? sm::Lazy(sm::constant(stored)) : sm::Lazy(stored);
  const sm::Lazy scale = is_constant ? sm::Lazy(sm::constant(scales)) : sm::Lazy(scales);
  const auto y = sm::weight_only_linear(unset<TestType>({rows, in}, device), weight, scale, options);
  INFO(fmt::format("{}, {} bits, {} rows, constant: {}", device, options.bits, rows, is_constant));
  for (const sm::fuse::Parameter& buffer : Scheduled<TestType>(y, device).own_buffers()) {
    // The input may be repacked, and sums may be kept in parts. Neither is of the weight's size here.
    const std::int64_t elements = buffer.offsets.size();
    if (buffer.dtype == sm::DType::i8) {
      CHECK(elements < stored.shape().numel() * 5 / 4);
    } else {
      CHECK((elements < out * in * 3 / 4 || (elements >= rows * in && rows > out && !buffer.is_constant)));
    }
  }
}

TEST_CASE("a constant quantised weight is right in each config, past whole panels and blocks of depth") {
  const auto device = GENERATE(from_range(test_devices()));
  const int bits = GENERATE(8, 4);
  const std::int64_t rows = 35, out = 150, in = 512, group = 128;
  std::vector<std::int8_t> bytes(out * bits / 8 * in);
  std::vector<float> inputs(rows * in), scales(in / group * out);
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::int8_t>(i * i / 7 + i);
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = static_cast<float>(i * i % 11) - 5;
  for (std::size_t i = 0; i < scales.size(); ++i) scales[i] = static_cast<float>(1 + i % 7);

  // Every sum is a whole number below 2^24, so it is exact in any order.
  Values expected{{rows, out}, std::vector<double>(rows * out)};
  for (std::int64_t row = 0; row < rows * out; ++row) {
    const std::int64_t o = row % out;
    for (std::int64_t k = 0; k < in; ++k) {
      const std::int8_t byte = bytes[o * bits / 8 * in + k];
      const int level = bits == 8 ? byte : o % 2 == 1 ? byte >> 4 : ((byte & 15) ^ 8) - 8;
      expected.elements[row] += inputs[row / out * in + k] * scales[k / group * out + o] * static_cast<float>(level);
    }
  }
  Scheduled<float> product(
      sm::weight_only_linear(sm::tensor<float>({rows, in}, inputs, {device}),
                             sm::constant(sm::tensor<std::int8_t>({out * bits / 8, in}, bytes, {device})),
                             sm::constant(sm::tensor<float>({in / group, out}, scales, {device})), {bits, group}),
      device);
  for (std::size_t config = 0; config < (device.is_cpu() ? product.configs() : 1); ++config) {
    CHECK(same(product.run(config), expected));
  }
}

TEST_CASE("a quantised product of halves runs on tensor cores") {
  using Half = sm::Float16;
  const auto weight = sm::constant(sm::zeros<std::int8_t>({128, 1024}));
  const auto x = unset<Half>({64, 1024});
  for (const sm::Lazy<Half>& y :
       {sm::Lazy(sm::weight_only_linear(x, weight, unset<Half>({128}))),
        sm::Lazy(sm::weight_only_linear(x, weight, unset<Half>({16, 256}), {.bits = 4, .group_size = 64}))}) {
    CHECK(kernels_on_tensor_cores(y) > 0);
  }
  const auto filters = sm::cast<Half>(sm::constant(sm::zeros<std::int8_t>({64, 32, 3, 3})));
  CHECK(kernels_on_tensor_cores(sm::conv2d(unset<Half>({2, 32, 16, 16}), filters)) > 0);
}

TEST_CASE("quantised layers refuse bad options and shapes") {
  const auto weight = unset<std::int8_t>({4, 6});
  CHECK(refused(sm::weight_quantize(unset({4, 6}), {.bits = 3}).weight,
                "weight_quantize: bits is 3, but must be 8 or 4"));
  CHECK(
      refused(sm::weight_quantize(unset({4, 6}), {.group_size = 4}).scale, "group_size=4 must be -1, or divide the 6"));
  CHECK(refused(sm::weight_quantize(unset({6})).scale, "weight_quantize: the weight [6] must have two axes"));
  CHECK(
      refused(sm::weight_dequantize(weight, unset({8})), "the weight [4, 6] and the scale [8] do not belong together"));
  CHECK(refused(sm::weight_only_linear(unset({5}), weight, unset({4})),
                "weight_only_linear: the input [5] must end with the 6"));
  CHECK(refused(sm::llm_int8_linear(unset({6}), weight, unset({4}), {.threshold = -1}),
                "llm_int8_linear: threshold is -1"));
}
