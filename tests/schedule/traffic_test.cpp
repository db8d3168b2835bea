// A GPU's memory-bound schedules: their results, and on the simulator how much they move and in what widths.
#include "support/catch.hpp"
#include "support/counts.hpp"
#include "support/reference.hpp"
#include "support/scheduled.hpp"

namespace sm = smelt;
using sm::Float16;

namespace {

/// Bounds, as multiples of the input's bytes.
struct Budget {
  double traffic = 2.2;      // read and written, with what a block shares counted once
  double requested = 1.1;    // read, as the warps ask for it
  double wide_loads = 0.95;  // at least
  double wide_stores = 0.95;
};

/// Holds a GPU's result against the CPU's, which the operators' tests hold against plain loops. It is scheduled for one
/// multiprocessor, so that a small tensor gets the schedule of a large one.
template <class T, class Function>
void check(const Values& values, const sm::Axes& order, const Function& function, const Budget& budget) {
  const auto on = [&](sm::Device device) {
    Inputs make(device);
    return sm::Lazy<T>(function(make.from<T>(values).permute(order), make));
  };
  Scheduled<T> scheduled(on(sm::Device::cuda()), sm::Device::cuda());
  scheduled.target.processors = 1;
  const Values expected = on(sm::Device::cpu());
  const auto counts =
      count([&] { CHECK(near(scheduled.run(), expected, {.absolute = 1e-5, .relative = 2 * roundoff<T> + 1e-5})); });
  if (!counts) return;
  INFO(scheduled.summary);
  const double bytes = static_cast<double>(values.elements.size() * sizeof(T));
  // `run` fills the result first.
  const double filled = static_cast<double>(expected.elements.size() * sizeof(T));
  CHECK(counts->distinct - filled <= budget.traffic * bytes);
  CHECK(counts->requested <= budget.requested * bytes);
  CHECK(counts->wide_loads >= budget.wide_loads * bytes);
  CHECK(counts->wide_stores - filled >= budget.wide_stores * filled - 16);
}

Values reals(const sm::Shape& shape) { return Inputs(sm::Device::cpu()).reals(shape); }

const sm::Axes as_stored{0, 1, 2, 3};
const sm::Axes channels_last{0, 3, 1, 2};

const auto batch_norm = [](const auto& x, Inputs& make) {
  const auto channels = [&] { return sm::constant(make.reals({x.shape()[1]}, 1, 2)); };
  const auto mean = channels(), variance = channels(), weight = channels();
  return sm::batch_norm(x, mean, variance, weight, channels());
};
const auto softmax = [](const auto& x, Inputs&) { return sm::softmax(x, -1); };

}  // namespace

TEST_CASE("a pointwise kernel streams whole vectors, across the ends of odd lines too") {
  check<float>(reals({1, 9, 63, 63}), as_stored, batch_norm, {.requested = 1.25});
  // Here each of four lanes asks for three parameters, of two sectors at most, beside a warp's sixteen.
  check<float>(reals({3, 50, 7, 7}), as_stored, batch_norm, {.requested = 2.5});
  check<float>(reals({1, 65, 128, 132}), as_stored, batch_norm, {.requested = 1.25});
}

TEST_CASE("a block shares what its lines have in common") {
  check<float>(reals({200, 768}), {0, 1}, batch_norm, {.requested = 1.5});
  const auto layer_norm = [](const auto& x, Inputs& make) {
    const auto weight = make.reals({x.shape()[1]});
    return sm::layer_norm(x, {x.shape()[1]}, weight, make.reals({x.shape()[1]}));
  };
  // The row, the weight and the bias; and for each of a row's warps, two sectors for the mean's pivot.
  const auto requested = [](double length, int warps) { return 3 + warps * 2 * 32 / (length * sizeof(float)); };
  check<float>(reals({48, 768}), {0, 1}, layer_norm, {.requested = requested(768, 1)});
  check<float>(reals({47, 4096}), {0, 1}, layer_norm, {.requested = requested(4096, 4)});
}

TEMPLATE_TEST_CASE("a transposition is in whole vectors on both sides", "", float, Float16) {
  check<TestType>(reals({144, 208}), {1, 0}, [](const auto& x, Inputs&) { return -x; }, {});
}

TEST_CASE("neighbouring windows share their loads") {
  const auto pool = [](const auto& x, Inputs&) { return sm::max_pool2d(x, {.kernel = 3, .stride = 2, .padding = 1}); };
  check<float>(reals({1, 2, 64, 1024}), as_stored, pool, {.traffic = 1.25 * 1.3, .requested = 4});
  const auto depthwise = [](const auto& x, Inputs& make) {
    const auto weight = sm::constant(make.reals({32, 1, 3, 3}).permute({2, 3, 0, 1}).clone().permute({2, 3, 0, 1}));
    return sm::permute(sm::conv2d(x, weight, {.padding = 1, .groups = 32}), {0, 2, 3, 1});
  };
  // A load for each tap would be nine times the input, and as much again in weights.
  check<float>(reals({1, 48, 48, 32}), channels_last, depthwise, {.traffic = 2 * 1.3, .requested = 7});
}

TEMPLATE_TEST_CASE("a row is read once, from registers or from shared memory", "", float, Float16) {
  check<TestType>(reals({37, 24}), {0, 1}, softmax, {.requested = 1.4});
  check<TestType>(reals({5, 4000}), {0, 1}, softmax, {});
  if (sm::runtime::target_of(sm::Device::cuda()).shared_bytes < 70000) return;
  check<TestType>(reals({16, 16400}), {0, 1}, softmax, {});
}

TEMPLATE_TEST_CASE("rows of an odd length still move in vectors", "", float, Float16) {
  check<TestType>(reals({99, 197}), {0, 1}, softmax, {.requested = 1.2});
  check<TestType>(reals({3, 5001}), {0, 1}, softmax, {.requested = 1.2});
  check<TestType>(reals({2, 301, 7, 7}), as_stored, [](const auto& x, Inputs&) { return sm::mean(x, {2, 3}); },
                  {.traffic = 1.1, .requested = 1.2, .wide_stores = 0});
}

TEST_CASE("odd rows in shared memory may be written in place") {
  const auto x = Inputs(sm::Device::cuda()).reals({41, 197});
  const Values expected = sm::softmax(x.to(sm::Device::cpu()), -1);
  x.assign(sm::softmax(x, -1));
  CHECK(near(x, expected, {.relative = 1e-5}));

  const auto y = Inputs(sm::Device::cuda()).reals({41, 197});
  const Values sum = sm::softmax(x.to(sm::Device::cpu()), -1) + y.to(sm::Device::cpu());
  y.assign(sm::softmax(x, -1) + y);
  CHECK(near(y, sum, {.absolute = 1e-6}));
}

TEST_CASE("many wide column sums in one kernel fit in any GPU's shared memory") {
  const auto weighted_counts = [](sm::Device device) {
    const auto x = Inputs(device).integers<std::uint8_t>({66, 256}, 0, 20);
    sm::Lazy<std::int64_t> total = sm::sum(x == 1, 0);
    for (int value = 2; value <= 20; ++value) total = total + sm::sum(x == value, 0) * value;
    return std::pair(total, sm::Lazy(sm::sum(x, 0)));
  };
  CHECK(same(weighted_counts(sm::Device::cuda()).first, weighted_counts(sm::Device::cpu()).second));
}

TEMPLATE_TEST_CASE("a block's threads share a column", "", float, Float16) {
  check<TestType>(reals({100, 256}), {0, 1}, [](const auto& x, Inputs&) { return sm::softmax(x, 0); }, {});
  check<TestType>(reals({20000, 16}), {0, 1}, [](const auto& x, Inputs&) { return sm::mean(x, 0); },
                  {.traffic = 1.1, .wide_stores = 0});
}
