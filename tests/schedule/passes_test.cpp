// A GPU's row and column kernels, cut into launches by pass.
#include "support/catch.hpp"
#include "support/counts.hpp"
#include "support/long_rows.hpp"

namespace sm = smelt;
using sm::Float16;

namespace {

const sm::Device gpu = sm::Device::cuda();
constexpr sm::schedule::gpu::ReduceConfig cut{.blocks = sm::schedule::gpu::by_passes};

template <class T>
std::int64_t launches_when_cut(const sm::Lazy<T>& expression) {
  return std::ranges::count(check_config(expression, cut), ';');
}

/// The blocks of each launch that a GPU of 132 multiprocessors, without clusters, is given.
template <class T>
std::vector<std::int64_t> grids(const sm::Lazy<T>& expression) {
  Scheduled<T> scheduled(expression, gpu);
  scheduled.target.processors = 132;
  scheduled.target.capability = 80;
  std::vector<std::int64_t> blocks;
  for (const auto& kernel : scheduled.lowered()) {
    for (const auto& launch : kernel.launches) blocks.push_back(launch.function.tasks);
  }
  return blocks;
}

}  // namespace

TEMPLATE_TEST_CASE("a group norm cut by passes is right in either layout", "", float, Float16) {
  Inputs make(gpu);
  CHECK(launches_when_cut(group_norm_silu<TestType>(make, {1, 12, 48, 50}, 3, false)) == 5);
  CHECK(launches_when_cut(group_norm_silu<TestType>(make, {2, 6, 41, 37}, 2, false)) == 5);
  for (const std::int64_t channels : {3, 4, 10, 16}) {
    CHECK(launches_when_cut(group_norm_silu<TestType>(make, {2, 4 * channels, 13, 23}, 4, true)) == 5);
  }
}

TEST_CASE("sums that do not depend on each other share a pass") {
  Inputs make(gpu);
  CHECK(launches_when_cut(batch_norm_backward<Float16>(make, {3, 16, 14, 15}, true)) == 5);
  CHECK(launches_when_cut(batch_norm_backward<float>(make, {5, 3, 36, 36}, false)) == 5);

  // The input is read for its mean, and then twice with the gradient.
  Scheduled<float> scheduled(batch_norm_backward<float>(make, {4, 32, 32, 32}, true), gpu);
  const auto counts = count([&] { scheduled.run_with([](const sm::fuse::Kernel&) { return cut; }); });
  if (counts) CHECK(counts->distinct < (5 + 2 + 0.5) * sizeof(float) * 4 * 32 * 32 * 32);
}

TEST_CASE("a channels-last group norm moves whole vectors, whatever its groups") {
  Inputs make(gpu);
  const std::int64_t channels = 16 * GENERATE(4, 10);
  Scheduled<Float16> scheduled(group_norm_silu<Float16>(make, {1, channels, 32, 32}, 16, true), gpu);
  const auto counts = count([&] { scheduled.run_with([](const sm::fuse::Kernel&) { return cut; }); });
  if (!counts) return;
  const auto bytes = static_cast<double>(sizeof(Float16) * channels * 32 * 32);
  CHECK(counts->wide_loads >= 3 * bytes);
  // The result is filled first.
  CHECK(counts->wide_stores >= 2 * bytes);
}

TEST_CASE("a kernel that stores only its folds needs no last launch") {
  const auto x = Inputs(gpu).reals({3, 9001});
  CHECK(launches_when_cut<float>(sm::stddev(x, 1) + sm::max(x, 1)) == 4);
  CHECK(launches_when_cut<float>(sm::cast<float>(sm::argmax(x, 1))) == 2);
}

TEST_CASE("stages of different lengths, random terms and gathers survive the cut") {
  Inputs make(gpu);
  const auto x = make.reals({2, 9000});
  const auto centred = x - sm::unsqueeze(sm::mean(make.reals({2, 70}), 1), 1);
  CHECK(launches_when_cut<float>(sm::softmax(centred, 1) * 9000) == 6);
  CHECK(launches_when_cut<float>(sm::layer_norm(sm::dropout(x, 0.5, {.seed = 7}), {9000})) >= 5);
  const auto picks = make.integers<std::int64_t>({2, 9001}, 0, 8999);
  CHECK(launches_when_cut<float>(sm::layer_norm(sm::gather(x, 1, picks), {9001})) >= 5);
}

TEST_CASE("few long reductions fill a large GPU, and many stay in one launch") {
  const auto x = sm::empty<Float16>({16, 56, 56, 256}, {gpu}).permute({0, 3, 1, 2});
  const auto statistic = sm::empty<float>({256}, {gpu});
  const auto blocks = grids(in_layout<Float16>(sm::batch_norm_training(x, statistic, statistic).output, true));
  REQUIRE(blocks.size() == 5);
  for (const int launch : {0, 2, 4}) CHECK(blocks[launch] >= 2 * 132);
  CHECK(grids<float>(sm::softmax(sm::empty<float>({1024, 16384}, {gpu}), 1)).size() == 1);
}

TEST_CASE("a cut that would pass the limit on the workspace is not made") {
  const Scheduled<float> scheduled(sm::softmax(sm::empty<float>({2, 16000}, {gpu}), 1), gpu);
  sm::fuse::Kernel kernel = scheduled.kernel();
  CHECK(smelt::schedule::lower(kernel, scheduled.target, cut).launches.size() == 5);
  kernel.workspace_limit = 0;
  CHECK(smelt::schedule::lower(kernel, scheduled.target, cut).launches.size() == 1);
}

TEST_CASE("a kernel that is cut may write in place, and still reports a fault") {
  Inputs make(gpu);
  const auto x = make.reals({16000, 16});
  const auto normalised = sm::softmax(x, 0);
  const Values expected = interpreted(normalised);
  CHECK(grids<float>(normalised).size() == 5);
  x.assign(normalised);
  CHECK(near(x, expected, {.relative = 1e-5}));

  const auto picks = make.integers<std::int64_t>({9001, 16}, 0, 16000);
  Scheduled<float> scheduled(sm::softmax(sm::gather(x, 0, picks), 0), gpu);
  CHECK(refused([&] { scheduled.run_with([](const sm::fuse::Kernel&) { return cut; }); }, "an index is out of range"));
}
