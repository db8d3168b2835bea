// The time to a first result, in new processes with tuning off: with an empty cache, and then with a warm one.
// With the name of a workload, it is one such process.
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <functional>
#include <smelt/core/clock.hpp>
#include <smelt/core/files.hpp>
#include <smelt/smelt.hpp>

#include "classify/resnet18.hpp"
#include "resnet18_weights.hpp"
#include "statistics.hpp"
#include "temporary_cache.hpp"

namespace sm = smelt;

namespace {

/// It is made without a kernel, so LLVM is first needed by what is timed.
sm::Tensor<float> filled(const sm::Shape& shape) {
  const auto host = sm::empty<float>(shape, {sm::Device::cpu()});
  std::fill_n(host.data(), host.numel(), 0.01F);
  return host.to(sm::Device::by_default());
}

/// The tensors are in memory before the clock starts.
std::function<sm::Tensor<float>()> prepare(std::string_view name) {
  if (name == "norm_pool") {
    return [x = filled({8, 64, 56, 56}), mean = filled({64}), variance = filled({64})] {
      return sm::eval(
          sm::max_pool2d(sm::relu(sm::batch_norm(x, mean, variance)), {.kernel = 3, .stride = 2, .padding = 1}));
    };
  }
  if (name != "resnet18") throw sm::Error(fmt::format("there is no workload {}; use norm_pool or resnet18", name));
  return
      [x = filled({1, 3, 224, 224}), network = classify::ResNet18(resnet18_weights(filled), sm::Device::by_default())] {
        return sm::compile(network, x)(x);
      };
}

struct Sample {
  double milliseconds = 0;
  double cpu_milliseconds = 0;
  long compiled = 0;
  int opened_llvm = 0;
};

void measure(std::string_view name) {
  const auto first_result = prepare(name);
  const double start = sm::core::now();
  const std::clock_t cpu_start = std::clock();
  sm::synchronize(first_result().device());
  const double milliseconds = 1e3 * (sm::core::now() - start);
  const double cpu_milliseconds = 1e3 * static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC;
  const bool opened_llvm = sm::core::read_file("/proc/self/maps").value_or("").find("libLLVM") != std::string::npos;
  fmt::print("{} {} {} {:d}\n", milliseconds, cpu_milliseconds, sm::stats().kernels_compiled, opened_llvm);
}

Sample in_new_process(const char* name) {
  std::FILE* pipe = popen(fmt::format("/proc/{}/exe {}", getpid(), name).c_str(), "r");
  Sample sample;
  const int fields = pipe == nullptr ? 0
                                     : std::fscanf(pipe, "%lf %lf %ld %d", &sample.milliseconds,
                                                   &sample.cpu_milliseconds, &sample.compiled, &sample.opened_llvm);
  if (pipe == nullptr || pclose(pipe) != 0 || fields != 4) throw sm::Error(fmt::format("{} failed", name));
  return sample;
}

void print_median(const char* name, const char* cache, const std::vector<Sample>& samples) {
  const Sample middle = median(samples, &Sample::milliseconds);
  fmt::print("| {} | {} | {:.0f} ms | {:.0f} ms | {} | {} |\n", name, cache, middle.milliseconds,
             middle.cpu_milliseconds, middle.compiled, middle.opened_llvm != 0 ? "yes" : "no");
}

void compare() {
  constexpr int runs = 7;
  const TemporaryCache cache;
  setenv("SMELT_TUNE", "off", 1);
  fmt::print("| Work | Cache | First result | CPU time | Compiled | Opened LLVM |\n|---|---|---|---|---|---|\n");
  for (const char* name : {"norm_pool", "resnet18"}) {
    std::vector<Sample> empty;
    std::vector<Sample> warm;
    for (int run = 0; run < runs; ++run) {
      empty.push_back(in_new_process(name));
      warm.push_back(in_new_process(name));
      cache.clear();
    }
    print_median(name, "empty", empty);
    print_median(name, "warm", warm);
  }
}

}  // namespace

int main(int count, char** arguments) try {
  count > 1 ? measure(arguments[1]) : compare();
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "first_call: {}\n", error.what());
  return 1;
}
