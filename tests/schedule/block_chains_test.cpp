// The chains that a GPU runs as one launch. Inputs are small whole numbers, so sums are exact.
// SMELT_TEST_SEEDS="first count" draws other cases.
#include "support/catch.hpp"
#include "support/counts.hpp"
#include "support/interpret.hpp"
#include "support/reference.hpp"
#include "support/scheduled.hpp"
#include "support/seeds.hpp"

namespace sm = smelt;

namespace {

const sm::MaxPoolOptions stem_pooling{.kernel = 3, .stride = 2, .padding = 1};

/// On one multiprocessor, small tensors get the schedules of large ones.
template <class T>
Scheduled<T> on_one_processor(const sm::Lazy<T>& expression) {
  Scheduled<T> scheduled(expression, sm::Device::cuda());
  scheduled.target.processors = 1;
  scheduled.target.takes_unproven = true;
  return scheduled;
}

/// Under these costs, every chain that can be written pays.
constexpr sm::target::GpuCosts costly_launches{.launch = 1e9};

bool is_pooled(const std::string& summary) { return summary.find("windows from shared memory") != std::string::npos; }
bool has_both_gemms(const std::string& summary) { return summary.find("; then their GEMM") != std::string::npos; }

/// A convolution of one to three axes with an epilogue, and a pooling with another. The same seed draws the same.
template <class T>
sm::Lazy<T> drawn_block(int seed, sm::Device device) {
  Draws draws(seed);
  Inputs make(device);
  const std::int64_t rank = draws.pick({1, 2, 2, 2, 3});
  const std::int64_t side = rank == 1 ? 300 : rank == 2 ? 17 : 7;
  const std::int64_t filters = draws.pick({16, 20, 32, 35, 64, 72});
  std::vector<std::int64_t> image{draws.between(1, 2), draws.pick({3, 8})};
  std::vector<std::int64_t> taps{filters, image[1]};
  std::vector<std::int64_t> channels{filters};
  for (int axis = 0; axis < rank; ++axis) {
    image.push_back(draws.between(side, 3 * side / 2));
    taps.push_back(draws.between(1, 3));
    channels.push_back(1);
  }
  const auto x = make.integers<T>(image);
  const auto weight = sm::constant(make.integers<T>(taps));
  const sm::ConvOptions options{.padding = draws.between(0, 1)};
  sm::Lazy<T> y = rank == 1   ? sm::Lazy<T>(sm::conv1d(x, weight, options))
                  : rank == 2 ? sm::Lazy<T>(sm::conv2d(x, weight, options))
                              : sm::Lazy<T>(sm::conv3d(x, weight, options));
  y = y * 2 + make.integers<T>(channels);
  if (draws.coin()) y = y - make.integers<T>(y.shape());

  const std::int64_t kernel = draws.between(2, 3);
  const sm::MaxPoolOptions most{kernel, draws.between(2, 3), draws.between(0, 1), draws.pick({1, 1, 2}), draws.coin()};
  if (rank == 2 && draws.coin()) {
    y = sm::avg_pool2d(y, {kernel, most.stride, draws.between(0, 1), most.ceil_mode, draws.coin()});
  } else {
    y = rank == 1   ? sm::Lazy<T>(sm::max_pool1d(y, most))
        : rank == 2 ? sm::Lazy<T>(sm::max_pool2d(y, most))
                    : sm::Lazy<T>(sm::max_pool3d(y, most));
  }
  y = y + make.integers<T>(channels) * 3;
  return draws.coin() ? y : sm::Lazy<T>(sm::transpose(y, 1, -1));
}

template <class T>
sm::Lazy<T> stem(const sm::Shape& image, sm::Device device) {
  Inputs make(device);
  const auto weight = sm::constant(make.integers<T>({64, 3, 3, 3}));
  const auto y = sm::relu(sm::conv2d(make.integers<T>(image), weight, {.stride = 2, .padding = 1}));
  return sm::permute(sm::max_pool2d(y, stem_pooling), {0, 2, 3, 1});
}

struct Bottleneck {
  sm::Shape image;  // with its channels last
  std::int64_t wide = 0;
  std::int64_t narrow = 0;
  std::int64_t taps = 3;
  std::int64_t stride = 1;
};

/// MobileNetV2's block, on an image whose channels are last in memory. `pass` is applied between the convolutions.
template <class T>
sm::Lazy<T> inverted_residual(const Bottleneck& sizes, sm::Device device, const auto& pass) {
  Inputs make(device);
  const auto weight = [&](const sm::Shape& shape) { return sm::constant(make.integers<T>(shape, -1, 1)); };
  // With a bias, a position in the padding does not come out as zero by itself.
  const auto activate = [&](const sm::Lazy<T>& x) {
    return sm::Lazy<T>(pass(sm::clamp(x + make.integers<T>({sizes.wide, 1, 1}, 1, 3), 0, 6)));
  };
  const sm::Lazy<T> x = sm::permute(make.integers<T>(sizes.image, -2, 2), {0, 3, 1, 2});
  sm::Lazy<T> y = activate(sm::conv2d(x, weight({sizes.wide, x.shape()[1], 1, 1})));
  y = activate(sm::conv2d(y, weight({sizes.wide, 1, sizes.taps, sizes.taps}),
                          {.stride = sizes.stride, .padding = sizes.taps / 2, .groups = sizes.wide}));
  y = sm::conv2d(y, weight({sizes.narrow, sizes.wide, 1, 1}));
  return y.shape() == x.shape() ? sm::Lazy<T>(x + y) : y;
}

const auto as_it_is = [](const auto& x) { return x; };
const auto stored = [](const auto& x) { return sm::materialize(x); };

template <class T>
sm::Lazy<T> channels_last(const sm::Lazy<T>& x) {
  return sm::permute(x, {0, 2, 3, 1});
}

}  // namespace

TEST_CASE("convolutions and poolings drawn at random agree with the CPU") {
  int pooled = 0;
  const auto check = [&]<class T>(int seed, T) {
    Scheduled<T> scheduled = on_one_processor(drawn_block<T>(seed, sm::Device::cuda()));
    scheduled.target.allows.tf32 = seed % 4 == 0;
    const Values result = scheduled.run();
    INFO("seed " << seed << ": " << scheduled.summary);
    CHECK(near(result, drawn_block<T>(seed, sm::Device::cpu()), {.absolute = 1e-4, .relative = 2 * roundoff<T>}));
    pooled += is_pooled(scheduled.summary) ? 1 : 0;
  };
  const std::vector<int> seeds = test_seeds(10);
  for (const int seed : seeds) seed % 2 == 0 ? check(seed, float()) : check(seed, sm::Float16());
  CHECK(2 * pooled > std::ssize(seeds));
}

TEMPLATE_TEST_CASE("a stem's convolution never reaches global memory", "", float, sm::Float16) {
  const sm::Shape image{1, 3, 56, 64};
  Scheduled<TestType> scheduled = on_one_processor(stem<TestType>(image, sm::Device::cuda()));
  const Values expected = stem<TestType>(image, sm::Device::cpu());
  const auto together = count([&] { CHECK(same(scheduled.run(), expected)); });
  CHECK(is_pooled(scheduled.summary));

  // Kernels for varying sizes stay apart.
  scheduled.target.is_dynamic = true;
  const auto apart = count([&] { CHECK(same(scheduled.run(), expected)); });
  CHECK_FALSE(is_pooled(scheduled.summary));
  if (!together || !apart) return;
  const double convolved = 28 * 32 * 64 * sizeof(TestType);
  CHECK(together->distinct < apart->distinct - 1.5 * convolved);
  CHECK(together->bank_conflicts == 0);
}

TEST_CASE("pointwise, depthwise and pointwise convolutions drawn at random agree with the CPU") {
  int joined = 0;
  const auto check = [&]<class T>(int seed, T) {
    Draws draws(seed);
    Bottleneck sizes{{draws.between(1, 2), draws.between(12, 22), draws.between(9, 22), draws.pick({8, 16, 20, 24})}};
    sizes.wide = draws.pick({32, 48, 50, 72, 96});
    sizes.narrow = draws.pick({sizes.image[3], sizes.image[3], 17, 40, 72});
    sizes.taps = draws.pick({3, 3, 5});
    sizes.stride = draws.between(1, 2);
    const bool is_planar = draws.coin();
    const auto block = [&](sm::Device device) {
      const sm::Lazy<T> y = inverted_residual<T>(sizes, device, as_it_is);
      return is_planar ? y : channels_last(y);
    };
    Scheduled<T> scheduled = on_one_processor(block(sm::Device::cuda()));
    scheduled.target.gpu_costs = &costly_launches;
    const Values result = scheduled.run();
    INFO("seed " << seed << ": " << scheduled.summary);
    CHECK(same(result, block(sm::Device::cpu())));
    joined += has_both_gemms(scheduled.summary) ? 1 : 0;
  };
  const std::vector<int> seeds = test_seeds(10);
  for (const int seed : seeds) seed % 2 == 0 ? check(seed, float()) : check(seed, sm::Float16());
  CHECK(2 * joined > std::ssize(seeds));
}

TEMPLATE_TEST_CASE("the wide results of an inverted residual block never reach global memory", "", float, sm::Float16) {
  const Bottleneck sizes{.image = {1, 28, 28, 16}, .wide = 96, .narrow = 24, .stride = 2};
  const auto block = [&](sm::Device device, const auto& pass) {
    return channels_last(inverted_residual<TestType>(sizes, device, pass));
  };
  const Values expected = block(sm::Device::cpu(), stored);
  const auto count_run = [&](const auto& pass, bool is_joined) {
    Scheduled<TestType> scheduled = on_one_processor(block(sm::Device::cuda(), pass));
    scheduled.target.gpu_costs = &costly_launches;
    const auto counts = count([&] { CHECK(same(scheduled.run(), expected)); });
    CHECK(has_both_gemms(scheduled.summary) == is_joined);
    return counts;
  };
  const auto together = count_run(as_it_is, true);
  const auto apart = count_run(stored, false);
  if (!together || !apart) return;
  const double wide_results = (28 * 28 + 14 * 14) * 96 * sizeof(TestType);
  CHECK(together->distinct < apart->distinct - 1.5 * wide_results);
}

TEST_CASE("a chain runs in a loop's body, and writes in place what it does not read") {
  const auto run_on = [](sm::Device device) {
    Inputs make(device);
    const auto weight = sm::constant(make.integers({16, 1, 2, 2}));
    const auto step = [&](const sm::Lazy<float>& total, const sm::Lazy<float>& image) {
      return std::pair(total + sm::max_pool2d(sm::conv2d(image, weight, {.padding = 1}), {.kernel = 4}), total);
    };
    const auto total = make.integers({4, 16, 16, 28});
    const auto images = make.integers({2, 4, 1, 64, 112});
    const auto is_chain = [](const sm::KernelInfo& kernel) { return is_pooled(kernel.schedule); };
    const auto looped = sm::scan(step, total, images).state;
    CHECK(std::ranges::any_of(sm::explain(looped).kernels, is_chain) == device.is_cuda());
    total.assign(looped);
    const auto add_one = [&] { total.assign(step(total, images.select(0, 0)).first); };
    add_one();
    const std::int64_t before = sm::stats().kernels_launched;
    add_one();
    CHECK((sm::stats().kernels_launched - before == 1 || device.is_cpu()));
    return Values(total);
  };
  CHECK(same(run_on(sm::Device::cuda()), run_on(sm::Device::cpu())));
}

TEST_CASE("a pooling joins only a convolution that nothing else needs, and only where that pays") {
  Inputs make(sm::Device::cuda());
  const auto image = make.integers({4, 1, 64, 112});
  const auto weight = sm::constant(make.integers({16, 1, 2, 2}));
  const auto convolve = [&](const sm::Lazy<float>& x) { return sm::conv2d(x, weight, {.padding = 1}); };
  const auto block = [&](const sm::Lazy<float>& x) { return sm::max_pool2d(convolve(x), {.kernel = 4}); };

  const sm::Explanation explanation = sm::explain(block(image));
  REQUIRE(explanation.kernels.size() == 1);
  CHECK(explanation.kernels[0].operators == std::vector<std::string>{"conv2d", "max_pool2d"});
  CHECK(explanation.kernels[0].launches == 1);
  const auto plan = sm::compile(block, image);
  CHECK(plan.workspace_bytes() == 0);
  const Values expected = sm::max_pool2d(
      sm::conv2d(image.to(sm::Device::cpu()), sm::eval(weight).to(sm::Device::cpu()), {.padding = 1}), {.kernel = 4});
  CHECK(same(plan(image), expected));

  CHECK(sm::explain(block(image), convolve(image)).kernels.size() == 2);
  CHECK(sm::explain(block(image), sm::avg_pool2d(convolve(image), {.kernel = 2})).kernels.size() == 3);
  // Windows this wide would have each tile repeat most of a deep convolution.
  const auto deep = sm::conv2d(sm::empty<float>({8, 256, 56, 56}, {sm::Device::cuda()}),
                               sm::empty<float>({64, 256, 3, 3}, {sm::Device::cuda()}));
  CHECK(sm::explain(sm::max_pool2d(deep, {.kernel = 5, .stride = 2})).kernels.size() == 2);

  // In place, one block's results would overwrite what another has yet to read.
  image.view(expected.shape).assign(block(image));
  CHECK(same(image.view(expected.shape), expected));
}
