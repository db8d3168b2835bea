// 1,000 sizes through one convolution, norm and pooling, with tuning off: the kernels that they compile, and their time
// beside that of kernels built for the exact size. An argument picks workloads by name.
#include <algorithm>
#include <functional>
#include <smelt/cache.hpp>
#include <smelt/core/clock.hpp>

#include "statistics.hpp"

namespace sm = smelt;

namespace {

struct Series {
  std::string name;
  std::function<sm::Shape(std::int64_t)> shape_at;
  std::function<sm::Lazy<float>(sm::Lazy<float>)> block;
};

/// With one spatial axis or two, as `weight` has.
std::function<sm::Lazy<float>(sm::Lazy<float>)> block_of(const sm::Shape& weight_shape) {
  const auto weight = sm::constant(sm::randn<float>(weight_shape));
  const auto mean = sm::randn<float>({weight_shape[0]});
  const auto variance = sm::ones<float>({weight_shape[0]});
  const sm::ConvOptions convolution{.padding = weight_shape[2] / 2};
  if (weight_shape.rank() == 3) {
    return [=](const sm::Lazy<float>& x) {
      return sm::max_pool1d(sm::relu(sm::batch_norm(sm::conv1d(x, weight, convolution), mean, variance)),
                            {.kernel = 2});
    };
  }
  return [=](const sm::Lazy<float>& x) {
    return sm::max_pool2d(sm::relu(sm::batch_norm(sm::conv2d(x, weight, convolution), mean, variance)),
                          {.kernel = 3, .stride = 2, .padding = 1});
  };
}

/// The median of the first's time over the second's. They take turns.
double time_ratio(const std::function<void()>& first, const std::function<void()>& second) {
  const auto seconds = [](const std::function<void()>& run) {
    const double start = sm::core::now();
    run();
    sm::synchronize(sm::Device::by_default());
    return sm::core::now() - start;
  };
  std::vector<double> ratios;
  for (const double end = sm::core::now() + 0.1; ratios.size() < 15 || sm::core::now() < end;) {
    const double numerator = seconds(first);
    ratios.push_back(numerator / seconds(second));
  }
  return median(ratios);
}

void run_series(const Series& series) {
  constexpr std::int64_t sizes = 1000;
  constexpr std::int64_t timed_every = 37;
  std::int64_t most_elements = 0;
  for (std::int64_t size = 0; size < sizes; ++size)
    most_elements = std::max(most_elements, series.shape_at(size).numel());
  const auto elements = sm::randn<float>({most_elements});
  std::int64_t kernels = 0;
  double seconds_to_first_results = 0;
  std::vector<double> ratios;
  for (std::int64_t size = 0; size < sizes; ++size) {
    const sm::Shape shape = series.shape_at(size);
    const auto x = elements.slice(0, {.stop = shape.numel()}).view(shape);
    const sm::Lazy<float> expression = series.block(x);
    const auto y = sm::empty<float>(expression.shape());
    const std::int64_t before = sm::stats().kernels_compiled;
    const double start = sm::core::now();
    sm::eval(sm::assign(y, expression));
    seconds_to_first_results += sm::core::now() - start;
    kernels += sm::stats().kernels_compiled - before;
    if (size % timed_every != timed_every - 1) continue;
    const auto exact = sm::compile(series.block, x);
    ratios.push_back(time_ratio([&] { sm::eval(sm::assign(y, expression)); }, [&] { exact.run(x, y); }));
  }
  fmt::print("| {} | {} to {} | {} | {:.1f} ms | {:.2f} | {:.2f} |\n", series.name, series.shape_at(0),
             series.shape_at(sizes - 1), kernels, 1e3 * seconds_to_first_results / sizes, geometric_mean(ratios),
             std::ranges::max(ratios));
}

}  // namespace

int main(int count, char** arguments) try {
  sm::set_cache_folder("");
  sm::set_tune_mode(sm::TuneMode::off);
  std::vector<Series> all{
      {"batch", [](std::int64_t i) { return sm::Shape{1 + i, 16, 14, 14}; }, block_of({32, 16, 3, 3})},
      {"length", [](std::int64_t i) { return sm::Shape{4, 64, 100 + i}; }, block_of({64, 64, 5})},
      {"image", [](std::int64_t i) { return sm::Shape{1, 16, 32 + i / 40 * 7, 32 + i % 40 * 5}; },
       block_of({32, 16, 3, 3})}};
  if (count > 1) std::erase_if(all, [&](const Series& series) { return series.name != arguments[1]; });
  if (all.empty()) throw sm::Error(fmt::format("there is no workload {}; use batch, length or image", arguments[1]));
  fmt::print(
      "| Varies | Inputs | Kernels | A first result | Time over exact, geometric mean | At worst "
      "|\n|---|---|---|---|---|---|\n");
  for (const Series& series : all) run_series(series);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "varying_sizes: {}\n", error.what());
  return 1;
}
