// Off, quick and full tuning side by side, on SMELT_DEVICE and an empty cache. An argument picks workloads by name.
#include <algorithm>
#include <functional>
#include <smelt/core/clock.hpp>
#include <smelt/smelt.hpp>

#include "classify/resnet18.hpp"
#include "resnet18_weights.hpp"
#include "statistics.hpp"
#include "temporary_cache.hpp"

namespace sm = smelt;

namespace {

using Floats = sm::Tensor<float>;
using Lazy = sm::Lazy<float>;

constexpr std::array modes{sm::TuneMode::off, sm::TuneMode::quick, sm::TuneMode::full};

struct Workload {
  std::string name;
  sm::Shape shape;
  std::function<Lazy(Lazy)> function;
  Floats input = {};
  std::vector<sm::Plan<Floats(Floats)>> plans = {};  // for each mode
  std::array<std::vector<double>, modes.size()> seconds_by_key = {};
};

Floats weights(const sm::Shape& shape) { return sm::rand<float>(shape) * 0.01F + 0.001F; }

Workload convolution(const sm::Shape& shape, std::int64_t outputs, std::int64_t kernel, std::int64_t stride = 1,
                     std::int64_t groups = 1) {
  const auto weight = sm::constant(weights({outputs, shape[1] / groups, kernel, kernel}));
  const sm::ConvOptions options{.stride = stride, .padding = kernel / 2, .groups = groups};
  return {fmt::format("conv {0}x{0}/{1} to {2}{3}", kernel, stride, outputs, groups > 1 ? " depthwise" : ""), shape,
          [=](const Lazy& x) { return sm::relu(sm::conv2d(x, weight, options)); }};
}

Workload product(const sm::Shape& left, const sm::Shape& right) {
  return {fmt::format("matmul by {}", right), left, [b = weights(right)](const Lazy& a) { return sm::matmul(a, b); }};
}

std::vector<Workload> suite() {
  const auto upsampling = sm::constant(weights({128, 64, 4, 4}));
  return {
      convolution({1, 3, 224, 224}, 64, 7, 2),
      convolution({1, 64, 56, 56}, 64, 3),
      convolution({16, 128, 28, 28}, 128, 3),
      convolution({4, 256, 14, 14}, 1024, 1),
      convolution({1, 512, 7, 7}, 512, 3),
      convolution({8, 96, 56, 56}, 96, 3, 1, 96),
      {"transposed conv 4x4/2",
       {1, 128, 32, 32},
       [=](const Lazy& x) { return sm::conv_transpose2d(x, upsampling, {.stride = 2, .padding = 1}); }},
      product({1024, 1024}, {1024, 1024}),
      product({128, 768}, {768, 3072}),
      product({4096, 256}, {256, 40}),
      product({12, 256, 64}, {12, 64, 256}),
      {"sum", {1 << 22}, [](const Lazy& x) { return sm::sum(x); }},
      {"sum of columns", {4096, 1024}, [](const Lazy& x) { return sm::sum(x, 0); }},
      {"mean of channels", {32, 64, 56, 56}, [](const Lazy& x) { return sm::mean(x, {0, 2, 3}); }},
      {"softmax", {4096, 1024}, [](const Lazy& x) { return sm::softmax(x, -1); }},
      {"max pool 3x3/2",
       {4, 64, 112, 112},
       [](const Lazy& x) { return sm::max_pool2d(x, {.kernel = 3, .stride = 2, .padding = 1}); }},
      {"average pool 3x3/1",
       {8, 192, 28, 28},
       [](const Lazy& x) { return sm::avg_pool2d(x, {.kernel = 3, .stride = 1, .padding = 1}); }},
      {"ResNet-18", {1, 3, 224, 224}, classify::ResNet18(resnet18_weights(weights), sm::Device::by_default())},
  };
}

/// The median seconds of each mode's plan. They take turns.
std::array<double, modes.size()> measure(const Workload& workload) {
  const Floats output = workload.plans[0](workload.input);
  std::array<std::vector<double>, modes.size()> times;
  const double end = sm::core::now() + 1;
  for (std::size_t round = 0; round < 21 || sm::core::now() < end; ++round) {
    for (std::size_t turn = 0; turn < modes.size(); ++turn) {
      const std::size_t mode = (round + turn) % modes.size();
      const double start = sm::core::now();
      workload.plans[mode].run(workload.input, output);
      sm::synchronize(output.device());
      times[mode].push_back(sm::core::now() - start);
    }
  }
  std::array<double, modes.size()> medians{};
  for (std::size_t mode = 0; mode < modes.size(); ++mode) medians[mode] = median(times[mode]);
  return medians;
}

double longest(const std::vector<double>& seconds) {
  return seconds.empty() ? 0 : *std::max_element(seconds.begin(), seconds.end());
}

void compare(std::string_view wanted) {
  std::vector<Workload> workloads = suite();
  std::erase_if(workloads, [&](const Workload& workload) { return workload.name.find(wanted) == std::string::npos; });
  if (workloads.empty()) throw sm::Error(fmt::format("no workload has '{}' in its name", wanted));
  for (Workload& workload : workloads) workload.input = sm::randn<float>(workload.shape);
  // Quick would use what full has found, so it goes first in all workloads.
  for (std::size_t mode = 0; mode < modes.size(); ++mode) {
    sm::set_tune_mode(modes[mode]);
    for (Workload& workload : workloads) {
      sm::on_tuning([&](const sm::TuningProgress& progress) {
        if (progress.is_finished) workload.seconds_by_key[mode].push_back(progress.tuning.seconds);
      });
      workload.plans.push_back(sm::compile(workload.function, workload.input));
    }
  }
  sm::on_tuning(nullptr);

  fmt::print(
      "| Workload | Input | off, ms | quick | full | Keys | Longest on a key, s: quick | full "
      "|\n|---|---|---|---|---|---|---|---|\n");
  std::vector<double> quick_to_off;
  std::vector<double> quick_to_full;
  for (const Workload& workload : workloads) {
    const auto [off, quick, full] = measure(workload);
    const auto& [none, by_quick, by_full] = workload.seconds_by_key;
    fmt::print("| {} | {} | {:.3f} | {:.3f} | {:.3f} | {} | {:.3f} | {:.2f} |\n", workload.name, workload.shape,
               1e3 * off, 1e3 * quick, 1e3 * full, by_quick.size(), longest(by_quick), longest(by_full));
    quick_to_off.push_back(quick / off);
    quick_to_full.push_back(quick / full);
  }
  fmt::print(
      "\nIn geometric mean, quick takes {:.3f} of full's time and {:.3f} of off's. At worst it takes {:.3f} of "
      "off's.\n",
      geometric_mean(quick_to_full), geometric_mean(quick_to_off), std::ranges::max(quick_to_off));
}

}  // namespace

int main(int count, char** arguments) try {
  const TemporaryCache cache;
  compare(count > 1 ? arguments[1] : "");
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "tuning: {}\n", error.what());
  return 1;
}
