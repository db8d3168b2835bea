// What the tests of operators do not reach: the configs that only the tuner picks, and the form of the code.
#include <array>
#include <numbers>
#include <random>

#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/interpret.hpp"
#include "support/reference.hpp"
#include "support/scheduled.hpp"

namespace sm = smelt;

namespace {

void check_every_config(const sm::Lazy<float>& expression, sm::Device device, int processors = 0) {
  Scheduled<float> scheduled(expression, device);
  if (processors > 0) scheduled.target.processors = processors;
  const Values expected = interpreted(expression);
  REQUIRE(scheduled.configs() > 1);
  for (std::size_t config = 0; config < scheduled.configs(); ++config) {
    const Values result = scheduled.run(config);
    INFO(scheduled.summary);
    CHECK(near(result, expected, {.absolute = 1e-4, .relative = 1e-5}));
  }
}

/// How often an instruction occurs in an expression's first kernel.
int count_in_ptx(const auto& expression, const std::string& instruction) {
  const std::string ptx = sm::emit_ptx(expression, "sm_80").at(0);
  int count = 0;
  for (auto at = ptx.find(instruction); at != std::string::npos; at = ptx.find(instruction, at + 1)) ++count;
  return count;
}

double gelu_of(double x) { return x * (std::erfc(-x / std::numbers::sqrt2) / 2); }

}  // namespace

TEST_CASE("every config of a contraction gives the same result") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto random = [&](const sm::Shape& shape) { return sm::randn<float>(shape, {.device = device}); };
  check_every_config(sm::relu(sm::conv2d(random({1, 17, 9, 19}), sm::constant(random({70, 17, 3, 3})), {.padding = 1})),
                     device);
  check_every_config(sm::matmul(sm::sigmoid(random({133, 131})), random({131, 52})), device);
}

TEST_CASE("every candidate of a reduction or a window gives the same result") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto random = [&](const sm::Shape& shape) { return sm::randn<float>(shape, {.device = device}); };
  // So little work would leave a larger machine no choice.
  constexpr int processors = 1;
  check_every_config(sm::softmax(random({5, 260}), -1), device, processors);
  check_every_config(sm::mean(random({1100, 68}), 0), device, processors);
  check_every_config(sm::max_pool2d(random({1, 3, 20, 68}), {.kernel = 3, .stride = 1, .padding = 1}), device,
                     processors);
}

TEST_CASE("a contraction too deep for one tile is split") {
  const auto device = GENERATE(from_range(test_devices()));
  constexpr std::int64_t depth = 40001;
  const auto product = sm::matmul(sm::ones<float>({3, depth}, {device}) + 1, sm::ones<float>({depth, 5}, {device}));
  CHECK(sm::explain(product).kernels.at(0).launches > 1);
  CHECK(same(product, {{3, 5}, std::vector<double>(15, 2 * depth)}));
}

TEST_CASE("GPU kernels use 16-byte accesses only where alignment allows") {
  const auto x = sm::empty<float>({4096});
  CHECK_THAT(sm::emit_ptx(-x, "sm_80").at(0), mentions("ld.global.nc.v4") && mentions("st.global.v4"));
  CHECK_THAT(sm::emit_ptx(-x.slice(0, {.start = 1}), "sm_80").at(0), !mentions("ld.global.nc.v4"));
}

TEST_CASE("a GPU's contraction goes through shared memory, in the oldest PTX that its architecture allows") {
  const auto a = sm::empty<float>({256, 256});
  const std::string ptx = sm::emit_ptx(sm::matmul(a, a), "sm_75").at(0);
  CHECK_THAT(ptx, mentions("ld.shared.v4") && mentions("bar.sync") && mentions(".version 6.3"));
  // LLVM 21 spells those 16 bytes as two halves.
  CHECK_THAT(ptx, mentions("ld.global.nc.v4") || mentions("ld.global.nc.v2.b64"));
  CHECK(refused([&] { return sm::emit_ptx(-a, "sm_1"); }, "'sm_1' is not a GPU architecture"));
}

TEST_CASE("a GPU approximates exp only where nothing can magnify the error before a narrow float's rounding", "[gpu]") {
  const auto approximates = [](const auto& expression) {
    return sm::emit_ptx(expression, "sm_80").at(0).find("ex2.approx") != std::string::npos;
  };
  const auto x = sm::empty<sm::Float16>({64, 64});
  CHECK(approximates(sm::silu(x)));
  CHECK(approximates(sm::softmax(x, 1)));
  CHECK(approximates(sm::gelu(x)));
  CHECK(!approximates(sm::erf(x)));
  CHECK(!approximates(sm::silu(sm::cast<float>(x))));
  CHECK(!approximates(sm::exp(x) - 1));
  CHECK(!approximates(sm::log_softmax(x, 1)));
  CHECK(!approximates(sm::sum(sm::exp(x) * x, 1)));

  const auto edges =
      sm::tensor<sm::BFloat16>({7}, {-INFINITY, -88.0F, -3.0F, 0.0F, 88.0F, INFINITY, NAN}, {sm::Device::cuda()});
  CHECK(near(sm::sigmoid(edges), {{7}, {0, 6.0546e-39, 0.047426, 0.5, 1, 1, NAN}},
             {.absolute = 5e-41, .relative = 0x1p-8}));
}

TEST_CASE("a GPU's GELU of a narrow float is right to its rounding, and zero far down its tail", "[gpu]") {
  std::vector<double> arguments{-60000, 60000};
  for (int step = -1000; step < 1000; ++step) arguments.push_back(step / 128.0);
  const Values x({2002}, arguments);
  Values expected = x;
  for (double& each : expected.elements) each = gelu_of(each);
  CHECK(near(sm::gelu(Inputs(sm::Device::cuda()).from<sm::Float16>(x)), expected,
             {.absolute = 3e-7, .relative = 0x1.1p-11}));
}

TEST_CASE("a GPU's GELU of every f16 is within 1e-5 before its rounding, and needs no reciprocal", "[gpu]") {
  const Values x = tabulate({1 << 16}, [](const Point& at) {
    return static_cast<float>(std::bit_cast<sm::Float16>(static_cast<std::uint16_t>(at[0])));
  });
  const auto gelu = sm::gelu(Inputs(sm::Device::cuda()).from<sm::Float16>(x));
  CHECK(count_in_ptx(gelu, "rcp.") == 0);
  const Values result = gelu;
  int wrong = 0;
  for (std::size_t at = 0; at < x.elements.size(); ++at) {
    const double expected = gelu_of(x.elements[at]);
    const double actual = result.elements[at];
    const double size = std::max(std::abs(expected), 0x1p-14);
    const bool is_near =
        actual == expected || std::abs(actual - expected) <= std::exp2(std::logb(size) - 11) + 1e-5 * size;
    wrong +=
        (std::isnan(expected) ? std::isnan(actual) : is_near && std::signbit(actual) == std::signbit(expected)) ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("a GPU's GELU keeps its tail for a bf16, and for a factor that comes before the rounding", "[gpu]") {
  Inputs make(sm::Device::cuda());
  const Values x = tabulate({400}, [](const Point& at) { return static_cast<double>(at[0] - 206) / 16; });
  CHECK(near(sm::gelu(make.from<sm::BFloat16>(x)),
             tabulate({400}, [&](const Point& at) { return gelu_of(x.elements[at[0]]); }),
             {.relative = 0x1p-8 + 1e-5}));
  CHECK(near(sm::gelu(make.list<sm::BFloat16>({-0x1p127, -20, 0x1p127, INFINITY, NAN})),
             {{5}, {0, 0, 0x1p127, INFINITY, NAN}}, {}));
  CHECK(near(sm::cast<sm::Float16>(sm::gelu(make.list({-8})) * 0x1p50), {{1}, {gelu_of(-8) * 0x1p50}},
             {.relative = 0x1p-11 + 1e-5}));
}

TEST_CASE("an exponential after the maximum is subtracted is as exact as any, and shorter on a GPU") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto shifted = [](const auto& x, const auto& others) {
    return sm::exp(x - sm::max(others, 1, {.keepdim = true}));
  };
  Values steps = tabulate({2, 2048}, [](const Point& at) { return static_cast<float>(-at[1]) / 17; });
  steps.elements[1] = -INFINITY;
  steps.elements[2] = -0x1p127;
  steps.elements.back() = NAN;
  const auto x = make.from(steps);
  const Values expected =
      tabulate(steps.shape, [&](const Point& at) { return at[0] == 0 ? std::exp(steps.elements[at[1]]) : NAN; });
  CHECK(near(shifted(x, x), expected, {.absolute = 0x1p-149, .relative = 0x1.8p-23}));
  CHECK(same(sm::slice(sm::eval(shifted(x, x)), 0, {.stop = 1}), sm::slice(sm::exp(x), 0, {.stop = 1})));
  CHECK(count_in_ptx(sm::softmax(x, 1), "min.NaN") == 0);

  // The maximum of other elements is no bound.
  const auto square = make.from({{2, 2}, {0, -1, 80, 200}});
  CHECK(near(shifted(square.permute({1, 0}), square), {{2, 2}, {1, std::exp(80), 0, 1}}, {.relative = 0x1.8p-23}));
}

TEMPLATE_TEST_CASE("a quotient by a count that becomes a narrow float is rounded as a division is", "", sm::Float16,
                   sm::BFloat16) {
  Inputs make(GENERATE(from_range(test_devices())));
  // Each row has the multiples of its divisor that lie half way between two narrow floats.
  const auto dividend = [](const Point& at) {
    const std::array edges{0.0, -0.0, double{INFINITY}, double{-INFINITY}, double{NAN}, 1.0};
    const double tie = 1 + static_cast<double>(2 * at[1] + 1) * roundoff<TestType>;
    return at[1] < std::ssize(edges) ? edges.at(at[1]) : tie * static_cast<double>(at[0]);
  };
  const auto x = make.from(tabulate({64, 128}, dividend));
  const auto quotients = sm::compute({64, 128}, [&](sm::Index i, sm::Index j) { return x(i, j) / sm::cast<float>(i); });
  CHECK(same(sm::cast<TestType>(quotients), tabulate({64, 128}, [&](const Point& at) {
               return static_cast<float>(static_cast<TestType>(dividend(at) / static_cast<double>(at[0])));
             })));
}

TEST_CASE("a GPU's overlapping windows share the sums of their lines, and their gradient fills in no zeros") {
  const auto x = sm::empty<sm::Float16>({16, 32, 32, 128}).permute({0, 3, 1, 2});
  const auto y = sm::avg_pool2d(x, {.kernel = 3, .stride = 1, .padding = 1});
  for (const sm::Lazy<sm::Float16>& image : {sm::Lazy(y), sm::Lazy(std::get<0>(sm::vjp(y, x, x)))}) {
    const auto stored = sm::permute(image, {0, 2, 3, 1});
    // A thread rounds its results in pairs, and nothing else.
    const int results = 2 * count_in_ptx(stored, "cvt.rn.f16x2.f32") + count_in_ptx(stored, "cvt.rn.f16.f32");
    CHECK(results == 4 * count_in_ptx(stored, "st.global"));
    CHECK(count_in_ptx(stored, "add.rn.f32") <= 6 * results);
    CHECK(count_in_ptx(stored, "selp.f32") == 0);
  }
}

TEST_CASE("lanes that share a whole divisor get the correctly rounded quotients") {
  const auto device = GENERATE(from_range(test_devices()));
  constexpr std::int64_t divisors = 64;
  std::vector<float> dividends{0.0F, -0.0F, INFINITY, -INFINITY, NAN, 0x1.fffffep127F, 49, 0x1p-120F};
  std::mt19937 bits(1);
  while (dividends.size() < 1024)
    dividends.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits() % 0x7B000000 + 0x4000000)));
  const auto x = sm::tensor<float>({1024}, dividends, {device});
  const auto quotients = sm::eval(sm::compute({divisors, 1024}, [&](sm::Index i, sm::Index j) {
                           return x(j) / sm::cast<float>(i);
                         })).to_vector();
  int wrong = 0;
  for (std::size_t at = 0; at < quotients.size(); ++at) {
    const std::size_t divisor = at / dividends.size();
    const float expected = dividends[at % dividends.size()] / static_cast<float>(divisor);
    const bool is_same = std::bit_cast<std::uint32_t>(quotients[at]) == std::bit_cast<std::uint32_t>(expected);
    wrong += is_same || (std::isnan(expected) && std::isnan(quotients[at])) ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("a narrow float that its readers widen is stored narrow") {
  const auto a = sm::empty<sm::Float16>({64, 64});
  const auto y = sm::layer_norm(sm::relu(sm::matmul(a, a)), {64});
  const auto buffers = Scheduled<sm::Float16>(y, sm::Device::cpu()).own_buffers();
  REQUIRE(!buffers.empty());
  CHECK(buffers[0].offsets.size() == 64 * 64);
  CHECK(buffers[0].dtype == sm::DType::f16);
}

TEST_CASE("offsets past 2^31 are computed in 64 bits") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto wide = sm::arange<float>(7, {device}).unsqueeze(0).expand({1LL << 31, 7});
  CHECK(same(sm::slice(sm::flatten(wide), 0, {.start = -10, .step = 3}), {{4}, {4, 0, 3, 6}}));
  const auto positions = sm::compute({5}, [](sm::Index i) { return i * 3'000'000'000LL / 7; });
  CHECK(same(positions, {{5}, {0, 428571428, 857142857, 1285714285, 1714285714}}));
}

TEST_CASE("an offset past 2^31 that varies with the size is passed in 64 bits") {
  // Only its last page is ever touched, so it takes no memory on a CPU.
  constexpr std::int64_t start = 1LL << 31;
  const auto bytes = sm::empty<std::uint8_t>({start + 256}, {sm::Device::cpu()});
  bytes.slice(0, {.start = start}).assign(sm::cast<std::uint8_t>(sm::arange<std::int32_t>(256, {sm::Device::cpu()})));
  for (std::int64_t first = 0; first < 5; ++first) {
    const auto front = bytes.slice(0, {.stop = start + first + 80});
    const auto y = sm::cast<float>(sm::slice(front, 0, {.start = -80, .step = 5}));
    CHECK(same(y, tabulate({16}, [&](const Point& at) { return first + 5 * at[0]; })));
  }
}

TEST_CASE("long sums keep their precision beside other stages") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::full<float>({1, 16}, 0.1F, {device}).expand({1 << 19, 16});
  const Values tenths{{16}, std::vector<double>(16, 0.1)};
  const auto [mean, largest] = sm::eval(sm::mean(x, 0), sm::max(x, 0));
  CHECK(near(mean, tenths, {.relative = 1e-4}));
  CHECK(near(sm::stddev(x, 0) + largest, tenths, {.relative = 1e-4}));
  CHECK(sm::explain(sm::sum(x) / sm::sum(largest)).kernels.size() == 2);
}

TEST_CASE("a widely dilated window is staged tap by tap") {
  const auto x = sm::randn<float>({1, 4, 3000});
  const auto conv = sm::conv1d(x, sm::randn<float>({8, 4, 3}), {.padding = 700, .dilation = 700});
  CHECK(near(conv, interpreted(conv), {.absolute = 1e-5}));
}

TEST_CASE("a product cancels against itself, however the difference is written") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto product = sm::full<float>({3}, 1.2345678e10F, {device}) * 3.3F;
  CHECK(same(sm::abs(product - product) + sm::abs(product + -product) + sm::abs(-product + product),
             sm::zeros<float>({3})));
}
