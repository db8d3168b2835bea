// Smelt's side of side_by_side.py, behind a C interface. Each function returns null, or an error's message.
#include <algorithm>
#include <cstring>
#include <functional>
#include <smelt/backend/cpu/thread_pool.hpp>
#include <smelt/io/safetensors.hpp>
#include <smelt/smelt.hpp>

#include "classify/resnet18.hpp"
#include "guarded.hpp"

namespace sm = smelt;

namespace {

using Activations = sm::Lazy<float>;

std::function<Activations(Activations)> define(std::string_view name, const sm::TensorDict& weights) {
  const auto parameter = [&weights](const char* key) { return sm::constant(weights.get<float>(key)); };
  const auto norm = [=](const Activations& x) {
    return sm::batch_norm(x, parameter("bn.running_mean"), parameter("bn.running_var"), parameter("bn.weight"),
                          parameter("bn.bias"));
  };
  if (name == "batch_norm") return norm;
  if (name == "conv_block") {
    return
        [=](const Activations& x) { return sm::relu(norm(sm::conv2d(x, parameter("conv.weight"), {.padding = 1}))); };
  }
  if (name == "resnet18") return classify::ResNet18(weights, sm::Device::cpu());
  throw sm::Error(fmt::format("there is no workload {}", name));
}

struct Workload {
  sm::Tensor<float> input;
  sm::Tensor<float> output;
  sm::Plan<sm::Tensor<float>(sm::Tensor<float>)> plan;
};

Workload current;

}  // namespace

extern "C" {

/// Compiles a workload for the tensor "x" and the weights in a file, and saves its result over that file as "y".
const char* prepare(const char* name, const char* path) {
  return guarded([&] {
    const sm::TensorDict tensors = sm::load_safetensors(path, {.device = sm::Device::cpu()});
    current.input = tensors.get<float>("x");
    current.plan = sm::compile(define(name, tensors), current.input);
    current.output = current.plan(current.input);
    sm::TensorDict result;
    result.set("y", current.output);
    sm::save_safetensors(path, result);
  });
}

const char* run() {
  return guarded([] { current.plan.run(current.input, current.output); });
}

/// memcpy from the workload's input to its output, which must be as large, in one piece for each thread.
const char* copy(int threads) {
  return guarded([&] {
    const std::int64_t count = current.input.numel();
    sm::backend::cpu::ThreadPool::instance(threads).run(threads, [&](std::int64_t first, std::int64_t end, int) {
      const std::int64_t start = count * first / threads;
      std::memcpy(current.output.data() + start, current.input.data() + start,
                  (count * end / threads - start) * sizeof(float));
    });
  });
}

/// Builds and evaluates relu(a * 2 + b) on 16 elements, into a new tensor each time.
const char* evaluate_small(int times) {
  return guarded([&] {
    const auto a = sm::rand<float>({16}, {.device = sm::Device::cpu()});
    const auto b = sm::rand<float>({16}, {.device = sm::Device::cpu()});
    for (int time = 0; time < times; ++time) sm::eval(sm::relu(a * 2.0F + b));
  });
}
}
