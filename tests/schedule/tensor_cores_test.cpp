// Contractions on a GPU's tensor cores. Inputs are small whole numbers, so every sum is exact in any order.
// SMELT_TEST_SEEDS="first count" draws other cases.
#include <smelt/schedule/gpu/gemm/operand_routes.hpp>

#include "support/catch.hpp"
#include "support/counts.hpp"
#include "support/interpret.hpp"
#include "support/reference.hpp"
#include "support/scheduled.hpp"
#include "support/seeds.hpp"

namespace sm = smelt;
using sm::BFloat16, sm::Float16;

namespace {

const sm::Device gpu = sm::Device::cuda();

bool has_tensor_cores() {
  const bool has = sm::runtime::target_of(gpu).has(sm::target::Feature::mma_sync);
  if (!has) skip("the GPU is older than sm_80");
  return has;
}

template <class T>
Scheduled<T> with_tf32(const sm::Lazy<T>& expression) {
  Scheduled<T> scheduled(expression, gpu);
  scheduled.target.allows.tf32 = true;
  return scheduled;
}

template <class T>
sm::Tensor<T> channels_last(Inputs& make, const sm::Shape& shape) {
  return make.integers<T>({shape[0], shape[2], shape[3], shape[1]}).permute({0, 3, 1, 2});
}

/// Convolutions and products in every layout, with prologues and epilogues.
template <class T>
class Generator : Draws {
 public:
  using Draws::between, Draws::Draws;

  sm::Lazy<T> contraction() {
    const sm::Lazy<T> product = coin() ? convolution() : matmul();
    Point bias = product.shape().extents();
    for (std::int64_t& extent : bias) extent = coin() ? extent : 1;
    const sm::Lazy<T> result = coin() ? product : sm::relu(product + make_.integers<T>(bias));
    return coin() ? result : sm::permute(result, shuffled_axes(result.shape().rank()));
  }

  std::string story;

 private:
  /// Any order of axes in memory, lines that may be longer than the tensor's, and sometimes a prologue.
  sm::Lazy<T> operand(const Point& extents) {
    const int rank = static_cast<int>(extents.size());
    Point order(rank);
    std::iota(order.begin(), order.end(), 0);
    if (coin()) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    if (between(0, 5) == 0) order = shuffled_axes(rank);
    Point stored(rank);
    Point back(rank);
    for (int axis = 0; axis < rank; ++axis) {
      stored[axis] = extents[order[axis]];
      back[order[axis]] = axis;
    }
    const std::int64_t length = stored.back();
    const std::int64_t start = pick({0, 0, 0, 0, 8, 1});
    stored.back() = start + (coin() ? length : sm::core::round_up(length, 8));
    const auto x = make_.integers<T>(stored, -2, 2).slice(-1, {start, start + length}).permute(back);
    const std::int64_t kind = between(0, 7);
    story += fmt::format("{} by {} of kind {}; ", x.shape(), sm::Shape(x.strides()), kind);
    if (kind <= 1) return sm::constant(x);
    if (kind == 2) return sm::abs(x) - 1;
    if (kind == 3) return x + make_.integers<T>({extents.back()}, 0, 1);
    return x;
  }

  sm::Lazy<T> matmul() {
    const Point sides{2, 5, 8, 16, 24, 40, 67, 136};
    const std::int64_t depth = pick({16, 17, 24, 64, 100, 200, 523});
    const sm::Lazy<T> left = operand({pick({1, 1, 3}), pick(sides), depth});
    return sm::matmul(left, operand({coin() ? 1 : left.shape()[0], depth, std::max<std::int64_t>(pick(sides), 4)}));
  }

  sm::Lazy<T> convolution() {
    const std::int64_t groups = pick({1, 1, 1, 2, 3});
    const std::int64_t channels = pick({1, 2, 3, 4, 8, 11, 16, 32});
    const sm::ConvOptions options{.stride = {between(1, 2), pick({1, 2, 2, 3, 4})},
                                  .padding = {{between(0, 2), between(0, 1)}, pick({0, 0, 1, 3})},
                                  .dilation = {between(1, 2), pick({1, 1, 1, 2})},
                                  .groups = groups};
    story += fmt::format("stride {}, dilation {}; ", options.stride.begin()[1], options.dilation.begin()[1]);
    sm::Lazy<T> x = operand({between(1, 2), groups * channels, between(5, 9), pick({13, 16, 24})});
    if (between(0, 3) == 0)
      x = sm::pad(x, {1, 2, 1, 0}, {.mode = static_cast<sm::PadMode>(between(0, 3)), .value = coin() ? 0.0 : 1.0});
    return sm::conv2d(x, operand({groups * pick({4, 8, 19}), channels, between(1, 3), pick({1, 2, 3, 7})}), options);
  }

  Inputs make_{gpu};
};

/// Any value, and often one of the two ends of the range.
template <class Q>
sm::Tensor<Q> bytes(Inputs& make, const sm::Shape& shape) {
  constexpr double low = std::numeric_limits<Q>::min();
  return make.from<Q>(
      mapped(make.reals(shape, -64, 320), [](double x) { return low + std::floor(std::clamp(x, 0.0, 255.0)); }));
}

sm::Lazy<std::int32_t> integer_product(const auto& a, const auto& b) {
  return sm::matmul(sm::cast<std::int32_t>(a), sm::cast<std::int32_t>(b));
}

/// By the definition, in sums that wrap.
Values integer_product_of(const Values& a, const Values& b) {
  const std::int64_t depth = a.shape[1], columns = b.shape[1];
  return tabulate({a.shape[0], columns}, [&](const Point& place) {
    double sum = 0;
    for (std::int64_t k = 0; k < depth; ++k)
      sum += a.elements[place[0] * depth + k] * b.elements[k * columns + place[1]];
    return static_cast<std::int32_t>(static_cast<std::int64_t>(sum));
  });
}

}  // namespace

TEMPLATE_TEST_CASE("contractions drawn at random agree with the interpreter", "", Float16, BFloat16, float) {
  const int seed = GENERATE(from_range(test_seeds(12)));
  Generator<TestType> generator(3 * seed + static_cast<int>(sm::dtype_of<TestType>));
  const sm::Lazy<TestType> expression = generator.contraction();
  Scheduled<TestType> scheduled = with_tf32(expression);
  scheduled.target.is_dynamic = seed % 4 == 3;
  const Values result = scheduled.run(generator.between(0, 27));
  INFO(fmt::format("seed {}: {}\n{}", seed, generator.story, scheduled.summary));
  CHECK(same(result, rounded<TestType>(interpreted(expression))));
}

TEMPLATE_TEST_CASE("every config is exact and free of bank conflicts, whichever way the operands lie", "", Float16,
                   float) {
  if (!has_tensor_cores()) return;
  using T = TestType;
  Inputs make(gpu);
  const bool is_transposed = GENERATE(false, true);
  const auto matrix = [&](std::int64_t rows, std::int64_t columns) {
    return is_transposed ? make.integers<T>({columns, rows}).transpose(0, 1) : make.integers<T>({rows, columns});
  };
  const auto a = matrix(72, 360), b = matrix(360, 40);
  const Values expected = rounded<T>(interpreted(sm::matmul(a, b)));
  Scheduled<T> scheduled = with_tf32<T>(sm::matmul(a, b));
  scheduled.target.processors = 1;
  // Between them, the two layouts take each config, and each has an operand that lies either way.
  for (std::size_t config = is_transposed ? 1 : 0; config < scheduled.configs(); config += 2) {
    const auto counts = count([&] { CHECK(same(scheduled.run(config), expected)); });
    INFO(scheduled.summary);
    // wgmma cannot transpose TF32.
    CHECK_THAT(scheduled.summary, mentions("on tensor cores") && (!mentions("pack") || mentions("TF32 by wgmma")));
    if (counts) CHECK((counts->bank_conflicts == 0 && counts->matrix_instructions > 0));
  }
}

TEST_CASE("only an operand that cannot be read in vectors is repacked") {
  if (!has_tensor_cores()) return;
  Inputs make(gpu);
  const auto launches = [](const sm::Lazy<Float16>& expression) {
    const sm::KernelInfo kernel = sm::explain(expression).kernels.at(0);
    CHECK_THAT(kernel.schedule, mentions("on tensor cores"));
    return kernel.launches;
  };
  const auto weight = sm::constant(make.integers<Float16>({32, 16, 3, 3}));
  const auto pixels = channels_last<Float16>(make, {2, 16, 9, 9});
  const auto planes = make.integers<Float16>({2, 16, 8, 8});
  CHECK(launches(sm::conv2d(pixels, weight, {.padding = 1})) == 1);
  CHECK(launches(sm::conv2d(sm::pad(pixels, {1, 2, 0, 1}), weight)) == 1);
  CHECK(launches(sm::conv2d(sm::pad(pixels, {1, 2, 0, 1}, {.value = 3}), weight)) == 1);
  CHECK(launches(sm::conv2d(sm::relu(pixels), weight)) == 1);
  CHECK(launches(sm::conv2d(planes, make.integers<Float16>({32, 16, 1, 1}))) == 1);
  CHECK(launches(sm::conv2d(planes, weight, {.padding = 1})) == 2);
  CHECK(launches(sm::linear(make.integers<Float16>({8, 32}),
                            sm::cast<Float16>(sm::constant(make.integers<std::int8_t>({64, 32}))))) == 1);
}

TEST_CASE("a stem pads its three channels to four, and an infinity reaches only the windows over it") {
  if (!has_tensor_cores()) return;
  Inputs make(gpu);
  Values image = make.integers<Float16>({1, 3, 32, 32});
  image.elements[10 * 32 + 12] = infinity;
  const auto stem = sm::conv2d(make.from<Float16>(image), sm::constant(make.integers<Float16>({64, 3, 7, 7}, 1, 2)),
                               {.stride = 2, .padding = 3});
  const auto counts = count([&] { CHECK(same(stem, rounded<Float16>(interpreted(stem)))); });
  // 16x16 results by 64 filters by 7 rows of 32, in instructions of 16x8x16, and up to a tile of depth more.
  if (counts) CHECK(counts->matrix_instructions <= 256 * 64 * (7 * 32 + 32) / 2048);
}

TEMPLATE_TEST_CASE("a deep product with few results is summed in parts, the same way each time", "", Float16, float) {
  Inputs make(gpu);
  const auto a = make.integers<TestType>({24, 4100}, -1, 1), b = make.integers<TestType>({4100, 32}, -1, 1);
  const auto product = sm::relu(sm::matmul(a, b) + make.integers<TestType>({32}));
  CHECK_THAT(sm::explain(product).kernels.at(0).schedule, mentions("reduce the split-K"));
  CHECK(same(product, interpreted(product)));
  const auto rectified =
      sm::matmul(sm::relu(make.integers<TestType>({16, 4096}, -1, 1) * 2), make.integers<TestType>({4096, 128}, -1, 1));
  CHECK(same(rectified, interpreted(rectified)));
  const auto inexact = sm::matmul(make.reals<TestType>({24, 4100}), make.reals<TestType>({4100, 32}));
  CHECK(same(inexact, inexact));
}

TEST_CASE("narrow operands that are widened first give an f32 result from tensor cores") {
  if (!has_tensor_cores()) return;
  Inputs make(gpu);
  const auto product = sm::matmul(sm::cast<float>(make.integers<Float16>({16, 64}, 100, 300)),
                                  sm::cast<float>(make.integers<Float16>({64, 16}, 100, 300)));
  CHECK_THAT(sm::explain(product).kernels.at(0).schedule, mentions("on tensor cores in f16"));
  CHECK(same(product, interpreted(product)));
}

TEST_CASE("TF32 is opt-in, rounds, and a plan keeps the choice that it was compiled with") {
  if (!has_tensor_cores()) return;
  // Three quarters of the way from 1 to the next TF32.
  constexpr double fine = 1 + 0x1.8p-11;
  const auto a = sm::full<float>({16, 32}, fine, {gpu}), ones = sm::ones<float>({32, 16}, {gpu});
  const auto filled = [](double value) { return Values({16, 16}, std::vector<double>(256, 32 * value)); };
  const auto multiply = [&](const sm::Lazy<float>& x) { return sm::matmul(x, ones); };
  CHECK(!sm::tf32_allowed());
  CHECK(same(multiply(a), filled(fine)));
  const auto exact = sm::compile(multiply, a);

  sm::allow_tf32(true);
  const auto quick = sm::compile(multiply, a);
  CHECK(same(multiply(a), filled(1 + 0x1p-10)));
  CHECK(same(multiply(a - 0x1p-11F), filled(1)));
  CHECK(same(multiply(a * infinity), filled(infinity)));
  CHECK(same(multiply(a * not_a_number), filled(not_a_number)));
  CHECK(same(exact(a), filled(fine)));
  CHECK(same(sm::matmul(a.to(sm::Device::cpu()), ones.to(sm::Device::cpu())), filled(fine)));

  sm::allow_tf32(false);
  CHECK(same(multiply(a), filled(fine)));
  CHECK(same(quick(a), filled(1 + 0x1p-10)));
  CHECK(same(sm::compile(sm::Precision::fast, multiply, a)(a), filled(1 + 0x1p-10)));
  const sm::PrecisionScope scope(sm::Precision::fast);
  CHECK(same(multiply(a), filled(1 + 0x1p-10)));
  CHECK(same(sm::compile(sm::Precision::exact, multiply, a)(a), filled(fine)));
}

TEMPLATE_TEST_CASE_SIG("every config multiplies bytes exactly, whatever their signs", "",
                       ((class A, class B, int turn), A, B, turn), (std::int8_t, std::int8_t, 0),
                       (std::uint8_t, std::int8_t, 1), (std::int8_t, std::uint8_t, 2),
                       (std::uint8_t, std::uint8_t, 3)) {
  if (!has_tensor_cores()) return;
  Inputs make(gpu);
  const auto a = bytes<A>(make, {70, 592});
  const auto b = bytes<B>(make, {43, 592}).transpose(0, 1);
  const Values expected = integer_product_of(a, b);
  Scheduled<std::int32_t> scheduled(integer_product(a, b), gpu);
  scheduled.target.processors = 1;
  for (std::size_t config = turn; config < scheduled.configs(); config += 4) {
    const auto counts = count([&] { CHECK(same(scheduled.run(config), expected)); });
    INFO(scheduled.summary);
    CHECK_THAT(scheduled.summary, mentions("on tensor cores") && !mentions("pack"));
    if (counts) CHECK((counts->bank_conflicts == 0 && counts->matrix_instructions > 0));
  }
  // A result that is stored the other way round swaps the operands, and so their signs.
  CHECK(same(sm::transpose(integer_product(a, b), 0, 1), integer_product_of(b.transpose(0, 1), a.transpose(0, 1))));
}

TEST_CASE("bytes that are not K-major are packed, a constant once, and any size is exact") {
  Inputs make(gpu);
  const auto [rows, depth, columns] = GENERATE(table<int, int, int>({{33, 64, 48}, {17, 67, 5}, {40, 9, 24}}));
  const auto a = bytes<std::uint8_t>(make, {rows, depth});
  const auto b = bytes<std::int8_t>(make, {depth, columns});
  const Values expected = integer_product_of(a, b);
  CHECK(same(integer_product(a, b), expected));
  Scheduled<std::int32_t> scheduled(integer_product(a, sm::constant(b)), gpu);
  scheduled.target.is_dynamic = true;
  CHECK(same(scheduled.run(), expected));
  for (const sm::fuse::Parameter& buffer : scheduled.own_buffers()) CHECK(size_of(buffer.dtype) == 1);
  scheduled.target = sm::target::named_target("sm_75");
  CHECK(same(scheduled.run(), expected));
  CHECK_THAT(scheduled.summary, mentions("accumulators a thread"));
  if (depth != 64 || !has_tensor_cores()) return;
  CHECK(sm::explain(integer_product(a, b)).kernels.at(0).launches == 2);
  CHECK(sm::explain(integer_product(a, sm::constant(b))).kernels.at(0).launches == 1);
}

TEST_CASE("a sum of bytes wraps, in one block and across split-K") {
  constexpr std::int64_t depth = 33'056;  // of which 255 * 255 each pass 2^31
  const auto ends = sm::full<std::uint8_t>({4, depth}, 255, {gpu});
  const Values expected({4, 4}, std::vector<double>(16, 255.0 * 255 * depth - 0x1p32));
  Scheduled<std::int32_t> scheduled(integer_product(ends, ends.clone().transpose(0, 1)), gpu);
  CHECK(same(scheduled.run(), expected));
  CHECK_THAT(scheduled.summary, mentions("reduce the split-K"));
  scheduled.target.processors = 1;
  CHECK(same(scheduled.run(), expected));
}

TEST_CASE("a quantised convolution pads with its zero point, and runs on integer tensor cores") {
  if (!has_tensor_cores()) return;
  struct Case {
    std::int64_t channels;
    sm::ConvOptions options;
    bool is_channels_last;
    bool packs;
  };
  const Case cases[] = {{32, {.padding = 1}, true, false},
                        {32, {.stride = 2, .padding = {2, 1}, .dilation = {2, 1}, .groups = 2}, true, false},
                        {3, {.stride = 2, .padding = 1}, false, true},
                        {20, {.padding = 1}, true, true}};
  const Case& own = cases[GENERATE(range(0, 4))];
  Inputs make(gpu);
  const auto x = own.is_channels_last ? bytes<std::uint8_t>(make, {2, 7, 9, own.channels}).permute({0, 3, 1, 2})
                                      : bytes<std::uint8_t>(make, {2, own.channels, 7, 9});
  const auto w = sm::constant(bytes<std::int8_t>(make, {24, own.channels / own.options.groups, 3, 3}));
  // Under these scales the sums are exact in floats too.
  const auto y = sm::conv2d(sm::dequantize(x, 0.25, 121), sm::dequantize(w, 0.125), own.options);
  Scheduled<float> sums(y, gpu);
  CHECK(same(sums.run(), interpreted(y)));
  CHECK_THAT(sums.summary, mentions("on tensor cores") && mentions("u8") && mentions("i8"));
  CHECK((sums.summary.find("pack") != std::string::npos) == own.packs);
  CHECK(copies_both_operands(sm::schedule::gpu::as_gemm(sums.kernel(), sums.target)));
  const auto levels = sm::permute(sm::quantize<std::int8_t>(y, 64, -3), {0, 2, 3, 1});
  CHECK(same(levels, interpreted(levels)));
}

TEST_CASE("a quantised convolution heads a chain, and a transposed one keeps to its workspace") {
  Inputs make(gpu);
  const auto x = sm::dequantize(bytes<std::int8_t>(make, {1, 18, 18, 16}).permute({0, 3, 1, 2}), 0.25, -9);
  const auto w = sm::dequantize(sm::constant(bytes<std::int8_t>(make, {16, 16, 3, 3})), 0.125);
  const auto pooled = sm::max_pool2d(sm::relu(sm::conv2d(x, w, {.padding = 1})), {.kernel = 2});
  static constexpr sm::target::GpuCosts costly_launches{.launch = 1e9};
  Scheduled<float> chain(pooled, gpu);
  chain.target.processors = 1;
  chain.target.gpu_costs = &costly_launches;
  CHECK(same(chain.run(), interpreted(pooled)));
  CHECK_THAT(chain.summary, mentions("windows from shared memory"));

  const auto planes = sm::dequantize(bytes<std::uint8_t>(make, {1, 16, 5, 6}), 0.25, 200);
  const auto spread = sm::conv_transpose2d(planes, w, {.stride = 2, .workspace_limit = 0});
  Scheduled<float> limited(spread, gpu);
  CHECK(same(limited.run(), interpreted(spread)));
  CHECK_THAT(limited.summary, !mentions("pack an operand"));
}

TEST_CASE("an operand of a narrow product is quantised on its way to shared memory") {
  if (!has_tensor_cores()) return;
  Inputs make(gpu);
  const auto a = sm::quantize<std::uint8_t>(make.reals({40, 208}, -5, 5), 0.03125, 100);
  const auto b = bytes<std::int8_t>(make, {24, 208}).transpose(0, 1);
  Scheduled<std::int32_t> scheduled(integer_product(a, b), gpu);
  for (std::size_t config = 0; config < scheduled.configs(); config += 3) {
    CHECK(same(scheduled.run(config), integer_product_of(a, b)));
    CHECK_THAT(scheduled.summary, mentions("on tensor cores") && !mentions("pack"));
  }
}

TEST_CASE("sm_75 multiplies f16 without tensor cores") {
  const auto a = sm::empty<Float16>({128, 128});
  CHECK_THAT(sm::emit_ptx(sm::matmul(a, a), "sm_75").at(0), mentions("fma.rn.f32") && !mentions("mma"));
  CHECK_THAT(sm::emit_ptx(sm::matmul(a, a), "sm_80").at(0),
             mentions("mma.sync") && mentions("ldmatrix") && mentions("cp.async") && mentions(".version 7.0"));
}
