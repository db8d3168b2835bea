// Contractions of bytes and of bf16 on a CPU, on each instruction path that this one has, against the interpreter.
#include <smelt/backend/cpu/host.hpp>
#include <smelt/cache.hpp>

#include "support/catch.hpp"
#include "support/interpret.hpp"
#include "support/kernels.hpp"
#include "support/reference.hpp"
#include "support/scheduled.hpp"

namespace sm = smelt;
using Floats = sm::Lazy<float>;
using Integers = sm::Lazy<std::int32_t>;
using std::int8_t;
using std::uint8_t;

namespace {

const sm::Device cpu = sm::Device::cpu();

constexpr std::array all_paths{"x86-64-v2",
                               "x86-64-v3",
                               "x86-64-v3+avxvnni",
                               "x86-64-v4",
                               "x86-64-v4+avx512vnni",
                               "x86-64-v4+avx512vnni+avx512bf16",
                               "aarch64",
                               "aarch64+dotprod+bf16"};

std::vector<sm::target::Target> paths_here() {
  std::vector<sm::target::Target> targets;
  for (const char* name : all_paths) {
    if (sm::backend::cpu::host_runs(name)) targets.push_back(sm::target::named_target(name));
  }
  return targets;
}

/// Half of them are at the ends of the range.
template <class T>
sm::Tensor<T> bytes(const sm::Shape& shape, int seed = 0) {
  std::vector<T> values(shape.numel());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::uint64_t random = sm::core::hash_combine(sm::core::hash_combine(seed + 1, i + 1), values.size());
    const T end = random % 2 == 0 ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
    values[i] = random % 4 < 2 ? end : static_cast<T>(random >> 8);
  }
  return sm::tensor<T>(shape, values).to(cpu);
}

Integers wide(const auto& x) { return sm::cast<std::int32_t>(x); }
Floats real(const auto& x) { return sm::cast<float>(x); }

template <class T>
sm::Tensor<T> with_channels_last(const sm::Tensor<T>& x) {
  return sm::Tensor<T>(sm::permute(x, {0, 2, 3, 1})).permute({0, 3, 1, 2});
}

/// Each path runs another of the candidates, and the best path all of them.
template <class T>
void check_paths(const sm::Lazy<T>& expression, const Values& expected, const std::string& products) {
  Scheduled<T> scheduled(expression, cpu);
  const std::vector<sm::target::Target> paths = paths_here();
  for (std::size_t path = 0; path < paths.size(); ++path) {
    scheduled.target = paths[path];
    scheduled.target.processors = 2;
    scheduled.target.allows = sm::core::allowed_shortcuts();
    scheduled.target.allows.winograd = false;
    const bool has_instruction =
        products == "int8" ||
        scheduled.target.matrix_instruction(sm::target::MatrixInstruction::Kind::dot, sm::DType::bf16) != nullptr;
    for (std::size_t config = path; config < path + (path + 1 == paths.size() ? scheduled.configs() : 1); ++config) {
      const Values result = scheduled.run(config);
      INFO(scheduled.target.name() << ": " << scheduled.summary);
      CHECK(same(result, expected));
      CHECK((scheduled.summary.find(products + " dot products") != std::string::npos) == has_instruction);
    }
  }
}

template <class T>
void check_bytes(const sm::Lazy<T>& expression) {
  check_paths(expression, interpreted(expression), "int8");
}

template <class T>
sm::Lazy<T> quantized(const Floats& x, float scale, float zero_point) {
  return sm::cast<T>(sm::round(x / scale) + zero_point);
}

// With literals, as an imported model has them.
struct Dequantized {
  template <class...>
  using Result = float;
  static sm::graph::Value lower(sm::graph::Value q) { return (cast(q, sm::DType::f32) - -7) * 0.3; }
};

struct Quantized {
  double scale = 0.3;
  template <class...>
  using Result = int8_t;
  sm::graph::Value lower(sm::graph::Value x) const {
    return cast(map(sm::graph::MapOp::round, x / scale) + -7, sm::DType::i8);
  }
};

struct LessThree {
  template <class...>
  using Result = float;
  static sm::graph::Value lower(sm::graph::Value q) {
    const sm::graph::Value steps = cast(q, sm::DType::f32);
    return steps - broadcast_to(steps.literal(3), {2, 6, 16});
  }
};

bool has_dot_products(const auto& expression) {
  return sm::to_string(sm::explain(expression)).find("dot products") != std::string::npos;
}

}  // namespace

TEMPLATE_TEST_CASE("products of bytes are exact at the ends of their ranges", "", (std::pair<uint8_t, int8_t>),
                   (std::pair<int8_t, uint8_t>), (std::pair<int8_t, int8_t>), (std::pair<uint8_t, uint8_t>)) {
  using A = typename TestType::first_type;
  using B = typename TestType::second_type;
  check_bytes<std::int32_t>(sm::matmul(wide(bytes<A>({9, 70})), wide(sm::constant(bytes<B>({70, 37}, 1)))));

  // Two such products overflow 16 bits, in which x86's own instruction for bytes would saturate.
  const int a = std::is_signed_v<A> ? -128 : 255;
  const int b = std::is_signed_v<B> ? -128 : 255;
  const Integers sums = sm::matmul(wide(sm::full<A>({5, 600}, a, {cpu})), wide(sm::full<B>({600, 3}, b, {cpu})));
  check_paths(sums, {{5, 3}, std::vector<double>(15, 600.0 * a * b)}, "int8");
}

TEST_CASE("a convolution of dequantised bytes is one of integers, whatever its layout and zero points") {
  const auto filter = [](const sm::Shape& shape) { return sm::constant(bytes<int8_t>(shape, 1)); };
  const auto scales = sm::constant(sm::tensor<float>({5, 1, 1, 1}, {0.5, 0.25, 2, 1, 0.125}).to(cpu));
  const auto zero_point = sm::full<uint8_t>({}, 201, {cpu});
  const auto planes = bytes<uint8_t>({2, 3, 9, 20});
  const auto pixels = with_channels_last(bytes<int8_t>({1, 22, 6, 7}));
  check_bytes<float>(
      sm::conv2d((real(planes) - real(zero_point)) * 0.25F, real(filter({5, 3, 3, 3})) * scales, {.padding = 1}));
  check_bytes<float>(
      sm::conv2d(real(pixels) * 0.5F, real(filter({18, 22, 3, 3})), {.stride = 2, .padding = 2, .dilation = 2}));
  check_bytes<float>(sm::conv2d(real(bytes<uint8_t>({1, 1, 8, 24})), real(filter({4, 1, 3, 5})), {.padding = 1}));

  const auto zero_points = sm::constant(bytes<uint8_t>({8, 1, 1, 1}, 2));
  const Floats unsigned_filter = real(sm::constant(bytes<uint8_t>({8, 11, 2, 2}))) - real(zero_points);
  check_bytes<float>(
      sm::conv2d(real(pixels) - real(sm::full<int8_t>({}, -77, {cpu})), unsigned_filter, {.padding = 1, .groups = 2}));
}

TEST_CASE("a scale or a zero point that changes along the sum stays where it is") {
  const auto x = bytes<uint8_t>({6, 16});
  const Floats w = real(bytes<int8_t>({16, 20}, 1));
  for (const Floats& a :
       {Floats(real(x) * real(bytes<uint8_t>({16}, 2) / 64)), Floats(real(x) - real(bytes<uint8_t>({16}, 2))),
        Floats(real(x) - 0.5F), Floats(real(x) * 2 - 3)}) {
    CHECK(same(sm::matmul(a, w), interpreted(sm::matmul(a, w))));
    CHECK(!has_dot_products(sm::matmul(a, w)));
  }
}

TEST_CASE("a sum of floats that would overflow 32 bits stays in floats") {
  const Floats ones = real(sm::full<uint8_t>({4, 40000}, 255, {cpu}));
  CHECK(near(sm::linear(ones, ones), {{4, 4}, std::vector<double>(16, 40000.0 * 255 * 255)}, {.relative = 1e-6}));
}

TEST_CASE("a quantised block keeps its activations in bytes, and requantises in its epilogues") {
  const auto x = with_channels_last(bytes<int8_t>({1, 16, 10, 10}));
  const auto zero_point = sm::constant(sm::full<int8_t>({}, -9, {cpu}));
  const auto round_trip = [&](const Floats& y, float scale) -> Floats {
    return (real(sm::cast<int8_t>(sm::round(y / scale) + real(zero_point))) - real(zero_point)) * scale;
  };
  const auto conv = [&](const Floats& y, const sm::Shape& filter, std::int64_t groups) -> Floats {
    const auto bias = sm::constant(sm::eval(real(bytes<int8_t>({filter[0]}, 2))));
    return sm::conv2d(y, real(sm::constant(bytes<int8_t>(filter, 1))) * 0x1p-8F, bias,
                      {.padding = filter[2] / 2, .groups = groups});
  };
  const Floats first = round_trip(conv(real(x), {32, 16, 1, 1}, 1), 2);
  const Floats depthwise = round_trip(sm::relu(conv(first, {32, 1, 5, 5}, 32)), 4);
  const Floats sum = round_trip(round_trip(conv(depthwise, {32, 32, 3, 3}, 1), 16) + first, 16);
  const sm::Lazy<uint8_t> result = quantized<uint8_t>(sm::max_pool2d(sum, {.kernel = 2}), 8, 3);
  check_bytes(result);
  const Scheduled<uint8_t> scheduled(result, cpu);
  CHECK(scheduled.kernels() <= 4);
  for (const sm::fuse::Parameter& buffer : scheduled.own_buffers()) {
    if (!buffer.is_constant) CHECK(sm::core::is_byte(buffer.dtype));
  }
}

TEST_CASE("the operators of quantisation reach the dot products with plain numbers too") {
  const Floats x = sm::dequantize(bytes<uint8_t>({1, 8, 9, 9}), 0.5F, 131);
  const Floats w = sm::dequantize(sm::constant(bytes<int8_t>({12, 8, 3, 3})), 0x1p-9F);
  check_bytes(sm::quantize<int8_t>(sm::conv2d(x, w, {.padding = 1}), 2.0F, -3));
}

TEST_CASE("the sums that zero points need leave the epilogue with its product") {
  const Floats x = sm::dequantize(bytes<uint8_t>({1, 8, 20, 20}), 0.5F, 131);
  const Floats w = sm::dequantize(bytes<int8_t>({32, 8, 3, 3}), 0x1p-9F, 5);
  const sm::Lazy<uint8_t> y = sm::quantize(sm::conv2d(x, w), 2.0F);
  check_bytes(y);
  CHECK(Scheduled<uint8_t>(y, cpu).kernel().family == sm::fuse::Family::contraction);
}

TEST_CASE("bytes whose sign changes for a product keep their value and their broadcast for other readers") {
  const sm::Lazy<int8_t> q = sm::quantize<int8_t>(real(bytes<int8_t>({6, 16})), 2.0F);
  const Integers product = sm::matmul(wide(q), wide(bytes<int8_t>({16, 8}, 1)));
  const Floats other = sm::expr::make_expr(LessThree{}, q);
  const auto [sums, shifted] = sm::eval(product, other);
  CHECK(same(sums, interpreted(product)));
  CHECK(same(shifted, interpreted(other)));
}

TEST_CASE("exact ties go to the even level under any simple scale") {
  const double scale = GENERATE(7.0, 4.0, 21.0);
  const Floats x = sm::dequantize(bytes<uint8_t>({200, 4}) / 8, 0.5F);
  const Floats w = sm::dequantize(sm::constant(bytes<int8_t>({4, 64}, 1) / 3), 0.5F);
  const sm::Lazy<int8_t> y = sm::expr::make_expr(Quantized{scale}, sm::matmul(x, w));
  CHECK(same(y, interpreted(y)));
}

TEST_CASE("a tensor's range for dynamic quantisation takes one pass") {
  const auto x = sm::randn<float>({64, 400}).to(cpu);
  CHECK(Scheduled<uint8_t>(sm::quantize(x, sm::quantization_parameters(x)), cpu).kernels() == 2);
}

TEST_CASE("a maximum over dequantised bytes is taken of the bytes") {
  const auto x = with_channels_last(bytes<int8_t>({1, 64, 7, 9}));
  const Floats levels = sm::expr::make_expr(Dequantized{}, x);
  const Floats pooled = sm::max_pool2d(levels, {.kernel = 3, .stride = 2, .padding = 1});
  CHECK(same(pooled, interpreted(pooled)));
  const sm::Lazy<int8_t> again = sm::expr::make_expr(Quantized{}, pooled);
  const Scheduled<int8_t> scheduled(again, cpu);
  CHECK(same(again, interpreted(again)));
  for (const sm::fuse::Term& term : scheduled.kernel().terms) CHECK(!sm::core::is_float(term.dtype));

  // The one window's taps are all padding, so its maximum is no byte's.
  const Floats nothing = sm::max_pool2d(sm::slice(levels, 3, {.stop = 1}), {.kernel = 2, .padding = 1, .dilation = 2});
  CHECK(same(nothing, interpreted(nothing)));
}

TEST_CASE("packed weights take as many bytes as they came in") {
  const auto kept_bytes = [](const Floats& product) {
    std::int64_t largest = 0;
    for (const sm::fuse::Parameter& buffer : Scheduled<float>(product, cpu).own_buffers())
      largest = std::max(largest, buffer.offsets.size() * size_of(buffer.dtype));
    return largest;
  };
  CHECK(kept_bytes(sm::linear(real(bytes<uint8_t>({40, 256})), real(sm::constant(bytes<int8_t>({192, 256}))))) ==
        192 * 256);
  const auto halves = sm::constant(sm::zeros<sm::Float16>({192, 256}, {cpu}));
  CHECK(kept_bytes(sm::linear(sm::zeros<float>({40, 256}, {cpu}), real(halves))) == 2 * 192 * 256);
}

TEMPLATE_TEST_CASE("quantising rounds ties to even, saturates, and takes NaN to 0", "", int8_t, uint8_t) {
  const auto x =
      sm::tensor<float>({12}, {-0.5, 0.5, 1.5, 2.5, -1.5, 3.49F, 126, -1e30F, 1e30F, INFINITY, -INFINITY, NAN}).to(cpu);
  const double low = std::numeric_limits<TestType>::min();
  const double high = std::numeric_limits<TestType>::max();
  const Values expected{{12}, {3, 3, 5, 5, 1, 6, std::min(129.0, high), low, high, high, low, 0}};
  const auto zero_point = sm::full<TestType>({}, 3, {cpu});
  const sm::Lazy<TestType> y = sm::cast<TestType>(sm::round(x) + real(zero_point));
  CHECK(same(y, expected));
  CHECK(same(real(y), expected));
  CHECK(same(quantized<TestType>(x, 1, 3), expected));
}

TEST_CASE("contractions of bf16 sum their products in f32") {
  Inputs make(cpu);
  const auto narrow = [&](const sm::Shape& shape) {
    return sm::Tensor<sm::BFloat16>(sm::cast<sm::BFloat16>(make.integers(shape)));
  };
  const auto check = [](const Floats& expression) { check_paths(expression, interpreted(expression), "bf16"); };
  check(real(sm::matmul(narrow({9, 35}), narrow({35, 37}))));
  check(real(sm::conv2d(narrow({2, 3, 9, 20}), narrow({5, 3, 3, 3}), {.padding = 1})));
  check(real(
      sm::conv2d(with_channels_last(narrow({1, 18, 6, 7})), sm::constant(narrow({20, 18, 3, 3})), {.padding = 1})));
}

TEST_CASE("the precision bf16 rounds the operands of contractions, where the device has instructions for them") {
  const sm::Device device = GENERATE(from_range(test_devices()));
  const sm::target::Target target = sm::runtime::target_of(device);
  const bool rounds = target.has(sm::target::Feature::mma_sync) || target.has(sm::target::Feature::avx512_bf16) ||
                      target.has(sm::target::Feature::neon_bf16);
  // 257 lies halfway between two bf16s, and goes to the even one.
  const auto a = sm::full<float>({24, 32}, 257, {device});
  const auto b = sm::full<float>({32, 16}, 1, {device});
  const auto all = [](double value) { return Values({24, 16}, std::vector<double>(24L * 16, value)); };
  CHECK(same(sm::matmul(a, b) + 1, all(32 * 257 + 1)));
  const sm::PrecisionScope scope(sm::Precision::bf16);
  CHECK(sm::precision() == sm::Precision::bf16);
  CHECK(same(sm::matmul(a, b) + 1, all(32 * (rounds ? 256 : 257) + 1)));
  if (!rounds) return;
  const Floats hidden = sm::relu(sm::matmul(a, b));
  const Scheduled<float> layers(sm::matmul(hidden, sm::constant(sm::zeros<float>({16, 40}, {device}))), device);
  for (const sm::fuse::Parameter& buffer : layers.own_buffers()) {
    if (buffer.buffer >= 0) CHECK(buffer.dtype == sm::DType::bf16);
  }
}

TEST_CASE("attention and its gradient are near their f32 results at the precision bf16") {
  const auto [rows, columns, depth] =
      GENERATE(std::array<std::int64_t, 3>{70, 131, 32}, std::array<std::int64_t, 3>{33, 9, 18});
  const auto q = sm::randn<float>({2, rows, depth}).to(cpu);
  const auto k = sm::randn<float>({2, columns, depth}).to(cpu);
  const auto v = sm::randn<float>({2, columns, 20}).to(cpu);
  const auto attend = [&](const Floats& x) {
    return sm::scaled_dot_product_attention(x, k, v, {.is_causal = rows < columns});
  };
  const Values forward = interpreted(attend(q));
  const auto [slope] = sm::grad(sm::sum(attend(q)), q);
  const Values backward = interpreted(slope);
  const sm::PrecisionScope scope(sm::Precision::bf16);
  CHECK(near(attend(q), forward, {.absolute = 0.04}));
  CHECK(near(slope, backward, {.absolute = 0.25}));
  CHECK(has_dot_products(attend(q)) == sm::runtime::products_for([] {
                                         sm::target::Target target = sm::runtime::target_of(cpu);
                                         target.allows.bf16 = true;
                                         return target;
                                       }())
                                           .rounds_to_bf16);
}

TEST_CASE("each path compiles on any host, and only the code that uses an extension needs it", "[counts]") {
  const Integers sums = sm::matmul(wide(bytes<uint8_t>({7, 32})), wide(bytes<int8_t>({32, 20})));
  const auto halves = sm::zeros<sm::BFloat16>({8, 32}, {cpu});
  const auto floats = sm::zeros<float>({8, 32}, {cpu});
  for (const char* name : all_paths)
    CHECK_NOTHROW(sm::warm_cache({.architecture = name}, sums, sm::linear(halves, halves)));
  sm::warm_cache({.architecture = "aarch64"}, sm::linear(floats, floats));
  const std::int64_t compiled = sm::stats().kernels_compiled;
  sm::warm_cache({.architecture = "aarch64+dotprod"}, sm::linear(floats, floats));
  CHECK(sm::stats().kernels_compiled == compiled);
  CHECK(refused([] { return sm::target::named_target("x86-64-v3+avx512vnni"); },
                "'avx512vnni' is not an extension of x86-64-v3, which has avxvnni"));
}
