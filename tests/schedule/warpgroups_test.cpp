// Contractions on Hopper's warpgroup products. Inputs are small whole numbers, so every sum is exact in any order.
#include "support/catch.hpp"
#include "support/interpret.hpp"
#include "support/reference.hpp"
#include "support/scheduled.hpp"
#include "support/seeds.hpp"

namespace sm = smelt;
using sm::BFloat16, sm::Float16;

namespace {

const sm::Device gpu = sm::Device::cuda();

bool is_hopper() {
  const bool is = sm::runtime::target_of(gpu).has(sm::target::Feature::wgmma);
  if (!is) skip("the GPU is no Hopper");
  return is;
}

sm::core::Vector<sm::schedule::Config> by_warpgroups(const sm::fuse::Kernel& kernel, const sm::target::Target& target) {
  auto configs = smelt::schedule::candidates(kernel, target);
  sm::core::erase_if(configs, [](const sm::schedule::Config& config) {
    return !std::holds_alternative<sm::schedule::gpu::WgmmaConfig>(config);
  });
  return configs;
}

/// Runs every contraction under one of its warpgroup configs, counting round.
template <class T>
Values run(Scheduled<T>& scheduled, std::size_t config) {
  return scheduled.run_with([&](const sm::fuse::Kernel& kernel) {
    const auto configs = by_warpgroups(kernel, scheduled.target);
    return configs.empty() ? sm::schedule::Config() : configs[config % configs.size()];
  });
}

/// With two multiprocessors a block takes several tiles, and with all of them the depth may be split.
void check_loaders(const sm::Lazy<Float16>& expression, const std::string& loader) {
  static std::size_t turn = 0;
  const Values expected = rounded<Float16>(interpreted(expression));
  Scheduled<Float16> scheduled(expression, gpu);
  for (const int processors : {scheduled.target.processors, 2}) {
    scheduled.target.processors = processors;
    scheduled.target.is_dynamic = turn % 5 == 4;
    const Values result = run(scheduled, turn++);
    INFO(scheduled.summary);
    CHECK(same(result, expected));
    CHECK_THAT(scheduled.summary, mentions("by wgmma") && mentions(loader));
  }
}

/// Under these costs every chain pays, and most of all on warpgroups. Gives the summary.
std::string run_as_chain(const sm::Lazy<Float16>& expression) {
  static constexpr sm::target::GpuCosts costs{.launch = 1e9, .mma_bytes_a_cycle = 100};
  Scheduled<Float16> scheduled(expression, gpu);
  scheduled.target.processors = 2;
  scheduled.target.gpu_costs = &costs;
  scheduled.target.takes_unproven = true;
  const Values result = scheduled.run();
  INFO(scheduled.summary);
  CHECK(same(result, rounded<Float16>(interpreted(expression))));
  return scheduled.summary;
}

/// Of any rank, with the channels last in memory.
sm::Tensor<Float16> image(Inputs& make, Point shape) {
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  Point back(shape.size());
  std::iota(back.begin(), back.end(), 0);
  std::rotate(back.begin() + 1, back.end() - 1, back.end());
  return make.integers<Float16>(shape, -2, 2).permute(back);
}

sm::Lazy<Float16> filter(Inputs& make, const Point& shape) {
  return sm::constant(make.integers<Float16>(shape, -1, 1));
}

}  // namespace

TEMPLATE_TEST_CASE("every warpgroup config is exact, whichever way the operands lie", "", Float16, BFloat16) {
  if (!is_hopper()) return;
  using T = TestType;
  Inputs make(gpu);
  const int layout = GENERATE(range(0, 4));
  const auto matrix = [&](std::int64_t rows, std::int64_t columns, bool is_transposed) {
    return is_transposed ? make.integers<T>({columns, rows}, -2, 2).transpose(0, 1)
                         : make.integers<T>({rows, columns}, -2, 2);
  };
  const sm::Lazy<T> product = sm::matmul(matrix(264, 200, layout / 2 == 1), matrix(200, 136, layout % 2 == 1));
  const Values expected = rounded<T>(interpreted(product));
  Scheduled<T> scheduled(product, gpu);
  scheduled.target.processors = 1;
  const std::size_t count = by_warpgroups(scheduled.kernel(), scheduled.target).size();
  REQUIRE(count >= 8);
  for (std::size_t config = (layout + (std::is_same_v<T, Float16> ? 0 : 2)) % 4; config < count; config += 4) {
    const Values result = run(scheduled, config);
    INFO(scheduled.summary);
    CHECK(same(result, expected));
    CHECK_THAT(scheduled.summary, mentions("by TMA and TMA") && !mentions("pack"));
  }
}

TEST_CASE("TMA copies batches of matrices, slices of them, and depths that are split") {
  if (!is_hopper()) return;
  Inputs make(gpu);
  const auto heads = [&] { return make.integers<Float16>({2, 40, 3, 24}, -2, 2).transpose(1, 2); };
  check_loaders(sm::matmul(heads(), heads().transpose(2, 3)), "by TMA and TMA");
  check_loaders(sm::matmul(make.integers<Float16>({3, 70, 96}).slice(2, {8, 75}), make.integers<Float16>({67, 24})),
                "by TMA and TMA");
  check_loaders(
      sm::relu(sm::matmul(make.integers<Float16>({24, 2200}, -1, 1), make.integers<Float16>({2200, 32}, -1, 1)) +
               make.integers<Float16>({24, 32})),
      "by TMA and TMA");
}

TEST_CASE("TMA's im2col mode copies the windows of a channels-last image") {
  if (!is_hopper()) return;
  Inputs make(gpu);
  const auto check = [&](const Point& input, const Point& weight, const sm::ConvOptions& options) {
    const sm::Lazy<Float16> x = image(make, input);
    const sm::Lazy<Float16> w = filter(make, weight);
    const sm::Lazy<Float16> y = input.size() == 3   ? sm::Lazy<Float16>(sm::conv1d(x, w, options))
                                : input.size() == 4 ? sm::Lazy<Float16>(sm::conv2d(x, w, options))
                                                    : sm::Lazy<Float16>(sm::conv3d(x, w, options));
    INFO(fmt::format("{} by {}", x.shape(), w.shape()));
    check_loaders(y, "TMA im2col");
    check_loaders(sm::transpose(y, 1, -1), "TMA im2col");
    check_loaders(sm::transpose(sm::flatten(y, 2), 1, 2), "TMA im2col");
  };
  check({3, 64, 9, 7}, {16, 64, 3, 3}, {.padding = 1});
  check({1, 128, 7, 7}, {8, 128, 3, 3}, {.padding = 1});
  check({2, 64, 11, 12}, {8, 64, 3, 2}, {.stride = {2, 3}, .padding = {{2, 0}, 1}, .dilation = {2, 1}});
  check({2, 64, 10, 10}, {8, 64, 3, 3}, {.stride = 2, .padding = 2, .dilation = 2});
  check({2, 64, 9, 10}, {24, 64, 1, 1}, {.stride = 2});
  check({2, 128, 6, 5}, {16, 64, 3, 3}, {.padding = 1, .groups = 2});
  check({2, 64, 8, 9}, {8, 64, 3, 1}, {});
  check({3, 64, 50}, {8, 64, 5}, {.padding = 2});
  check({2, 64, 4, 5, 6}, {8, 64, 3, 2, 3}, {.stride = {1, 1, 2}, .padding = 1});
  check_loaders(sm::conv_transpose2d(image(make, {2, 64, 5, 6}), filter(make, {64, 8, 3, 3}), {.padding = 1}),
                "TMA im2col");
  check_loaders(
      sm::conv_transpose2d(image(make, {2, 64, 5, 6}), filter(make, {64, 8, 4, 4}), {.stride = 2, .padding = 1}),
      "TMA im2col");
}

TEST_CASE("both gradients of a convolution, and a product with a prologue, run on warpgroups") {
  if (!is_hopper()) return;
  Inputs make(gpu);
  const std::int64_t stride = GENERATE(1, 2);
  const sm::Lazy<Float16> x = image(make, {3, 64, 6, 10});
  const sm::Lazy<Float16> weight = image(make, {64, 64, 3, 3});
  const auto y = sm::conv2d(x, weight, {.stride = stride, .padding = 1});
  const auto [of_x, of_weight] = sm::vjp(y, image(make, y.shape().extents()), x, weight);
  check_loaders(sm::permute(of_x, {0, 2, 3, 1}), "TMA im2col");
  check_loaders(sm::permute(of_weight, {0, 2, 3, 1}), "TMA im2col");
  check_loaders(sm::matmul(sm::relu(make.integers<Float16>({70, 72})), make.integers<Float16>({72, 40})),
                "pack an operand");
}

TEST_CASE("an infinity that no window covers stays out of a split depth's last part") {
  if (!is_hopper()) return;
  Inputs make(gpu);
  Values pixels = make.integers<Float16>({1, 6, 6, 192}, -1, 1);
  std::fill(pixels.elements.end() - 6 * 192, pixels.elements.end(), infinity);
  const auto x = make.from<Float16>(pixels).permute({0, 3, 1, 2});
  check_loaders(sm::conv2d(x, sm::constant(make.integers<Float16>({8, 192, 3, 3}, 1, 1)), {.padding = 1}),
                "TMA im2col");
}

TEST_CASE("a warpgroup gathers the operands that TMA cannot express") {
  if (!is_hopper()) return;
  Inputs make(gpu);
  check_loaders(sm::conv2d(image(make, {2, 24, 9, 13}), filter(make, {40, 24, 3, 3}), {.padding = 1}), "cp.async");
  check_loaders(sm::conv2d(image(make, {2, 3, 20, 20}), filter(make, {16, 3, 7, 7}), {.stride = 2, .padding = 3}),
                "cp.async");
  check_loaders(sm::conv2d(sm::interpolate(image(make, {1, 64, 5, 6}), {.scale_factor = 2.0}),
                           filter(make, {8, 64, 3, 3}), {.padding = 1}),
                "cp.async");
  const auto reflected = sm::pad(image(make, {1, 64, 8, 8}), {1, 1, 1, 1}, {.mode = sm::PadMode::reflect});
  check_loaders(sm::conv2d(reflected, filter(make, {8, 64, 3, 3})), "by wgmma");
  const auto gapped = sm::pad(make.integers<Float16>({100, 136}, -2, 2), {8, 16});
  check_loaders(sm::matmul(sm::transpose(gapped, 0, 1), make.integers<Float16>({100, 16}, -2, 2)), "cp.async and TMA");
}

TEST_CASE("TMA rounds to TF32 what wgmma multiplies, which would otherwise truncate it") {
  if (!is_hopper()) return;
  Inputs make(gpu);
  // Each is three quarters of TF32's last place above a whole number.
  const auto whole = make.integers<float>({2, 9, 9, 32}, 1, 1).permute({0, 3, 1, 2});
  const auto x = sm::eval(sm::permute(whole + 0x1.8p-11F, {0, 2, 3, 1})).permute({0, 3, 1, 2});
  const auto convolved = [&,
                          w = sm::constant(make.integers<float>({8, 32, 3, 3}, -1, 1))](const sm::Lazy<float>& input) {
    return sm::Lazy<float>(sm::conv2d(input, w, {.padding = 1}));
  };
  Scheduled<float> scheduled(convolved(x), gpu);
  scheduled.target.allows.tf32 = true;
  const Values expected = interpreted(convolved(whole + 0x1p-10F));
  const std::size_t count = by_warpgroups(scheduled.kernel(), scheduled.target).size();
  REQUIRE(count >= 8);
  for (std::size_t config = 1; config < count; config += 3) {
    CHECK(same(run(scheduled, config), expected));
    CHECK_THAT(scheduled.summary, mentions("TF32 by wgmma") && mentions("TMA im2col"));
  }
}

TEST_CASE("wgmma multiplies bytes of one sign, by default only for a named architecture") {
  if (!is_hopper()) return;
  Inputs make(gpu);
  const auto check = [&](const sm::Lazy<float>& expression, std::size_t config, const char* loader) {
    Scheduled<float> scheduled(expression, gpu);
    scheduled.target.processors = 2;
    CHECK(same(run(scheduled, config), interpreted(expression)));
    CHECK_THAT(scheduled.summary, mentions("8 by wgmma") && mentions(loader));
    scheduled.target.takes_unproven = false;
    const auto usual = sm::schedule::candidates(scheduled.kernel(), scheduled.target)[0];
    CHECK(std::holds_alternative<sm::schedule::gpu::MmaConfig>(usual));
  };
  const auto signed_bytes = [&](const sm::Shape& shape) { return make.integers<std::int8_t>(shape, -128, 127); };
  const auto convolved = [&](std::int64_t channels, int zero_point) {
    return sm::conv2d(sm::dequantize(signed_bytes({2, 6, 7, channels}).permute({0, 3, 1, 2}), 1, zero_point),
                      sm::dequantize(sm::constant(signed_bytes({24, channels, 3, 3})), 1), {.padding = 1});
  };
  check(convolved(128, 0), 0, "TMA im2col");
  check(convolved(48, 0), 2, "cp.async");
  check(convolved(128, -7), 5, "pack");
  const auto rows = [&](std::int64_t count) {
    return sm::dequantize(make.integers<std::uint8_t>({count, 208}, 0, 255), 1);
  };
  check(sm::linear(rows(136), rows(72)), 1, "by TMA and TMA");
}

TEST_CASE("a convolution on warpgroups passes its results to a pooling in shared memory") {
  if (!is_hopper()) return;
  Inputs make(gpu);
  const auto check = [&](const Point& input, std::int64_t filters, const sm::MaxPoolOptions& window,
                         const char* loader) {
    const auto y = sm::conv2d(image(make, input), filter(make, {filters, input[1], 3, 3}), {.padding = 1});
    const auto pooled = sm::max_pool2d(sm::relu(y + make.integers<Float16>({filters, 1, 1})), window);
    CHECK_THAT(run_as_chain(sm::permute(pooled, {0, 2, 3, 1})),
               mentions("by wgmma") && mentions(loader) && mentions("windows from shared memory"));
  };
  check({2, 64, 16, 32}, 72, {.kernel = 2}, "by TMA im2col");
  check({3, 64, 13, 16}, 40, {.kernel = 2, .ceil_mode = true}, "by TMA im2col");
  check({1, 64, 30, 30}, 40, {.kernel = 3, .stride = 2, .padding = 1}, "by cp.async");
}

TEST_CASE("such chains drawn at random agree with the interpreter") {
  if (!is_hopper()) return;
  int chained = 0;
  const std::vector<int> seeds = test_seeds(6);
  for (const int seed : seeds) {
    INFO("seed " << seed);
    Draws draws(seed);
    Inputs make(gpu);
    const std::int64_t channels = draws.pick({24, 64, 64});
    const std::int64_t stride = draws.pick({1, 1, 2});
    const std::int64_t taps = draws.between(1, 3);
    const auto x = image(
        make, {draws.between(1, 3), channels, stride * draws.between(12, 20), stride * draws.pick({16, 17, 24, 33})});
    sm::Lazy<Float16> y = sm::conv2d(x, filter(make, {draws.pick({24, 40, 136}), channels, taps, taps}),
                                     {.stride = stride, .padding = draws.between(0, taps - 1)});
    if (draws.coin()) y = y + image(make, y.shape().extents());
    y = sm::max_pool2d(y, {draws.pick({2, 2, 3, 4}), draws.pick({2, 2, 4}), draws.pick({0, 0, 1}), 1, draws.coin()});
    const std::string summary = run_as_chain(draws.coin() ? y : sm::Lazy<Float16>(sm::permute(y, {0, 2, 3, 1})));
    chained += summary.find("blocks; then") != std::string::npos ? 1 : 0;
  }
  CHECK(2 * chained > std::ssize(seeds));
}

TEST_CASE("only code for sm_90a has Hopper's own instructions, and code for sm_90 and it starts early") {
  const auto a = sm::empty<Float16>({2048, 2048});
  const auto ptx = [&](const char* architecture) { return sm::emit_ptx(sm::matmul(a, a), architecture).at(0); };
  CHECK_THAT(ptx("sm_90a"), mentions("wgmma") && mentions("cp.async.bulk.tensor") && mentions("griddepcontrol.wait"));
  CHECK_THAT(ptx("sm_90"), mentions("mma.sync") && !mentions("wgmma") && mentions("griddepcontrol.wait"));
  CHECK_THAT(ptx("sm_80"), !mentions("griddepcontrol"));
}

TEST_CASE("a kernel that starts early makes no non-coherent load, which could pass its wait") {
  const auto a = sm::empty<Float16>({256, 256});
  const auto both = sm::softmax(sm::matmul(a, a) + a, 1);
  for (const std::string& ptx : sm::emit_ptx(both, "sm_80")) CHECK_THAT(ptx, mentions("ld.global.nc"));
  for (const char* architecture : {"sm_90", "sm_90a"}) {
    for (const std::string& ptx : sm::emit_ptx(both, architecture)) {
      CHECK_THAT(ptx, mentions("griddepcontrol.wait") && mentions("ld.global") && !mentions("ld.global.nc"));
    }
  }
}
