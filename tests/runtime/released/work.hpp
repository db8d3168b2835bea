// What make_files.cpp stored the files for, and what released_files_test.cpp opens them with. Both the release that
// wrote them and the present one must compile this.
#pragma once

#include <smelt/nn.hpp>

namespace released {

namespace sm = smelt;
namespace nn = smelt::nn;

/// A run with every kind of state: parameters of two types, running statistics, two optimisers and the default seeds.
struct Training {
  struct Model : nn::Module {
    nn::Linear<> hidden = add("hidden", nn::Linear<>(3, 4));
    nn::BatchNorm1d<> norm = add("norm", nn::BatchNorm1d<>(4));
    nn::Parameter<sm::BFloat16> gain = add("gain", nn::Parameter(sm::ones<sm::BFloat16>({4})));
  };

  /// Trains on a batch from the next default seed, and returns the loss.
  float step() const {
    const sm::Tensor<float> batch = sm::rand<float>({5, 3});
    const sm::Lazy<float> y = model.norm(sm::tanh(model.hidden(batch))) * sm::cast<float>(model.gain);
    return sm::eval(adam.step(sgd.step(sm::mean(sm::square(y - sm::sum(batch, 1, {.keepdim = true})))))).item();
  }

  Model model;
  nn::AdamW<> adam{model.parameters<float>(), {.lr = 0.1, .amsgrad = true}};
  nn::SGD<sm::BFloat16> sgd{model.parameters<sm::BFloat16>(), {.lr = 0.1, .momentum = 0.5, .dampening = 0.25}};
};

/// The two kernels that were tuned.
inline auto product() { return sm::matmul(sm::ones<float>({64, 64}), sm::ones<float>({64, 64})); }
inline auto convolution() {
  return sm::conv2d(sm::ones<float>({1, 8, 16, 16}), sm::ones<float>({16, 8, 3, 3}), {.stride = 2, .padding = 1});
}

/// The kernel whose code was stored.
inline auto doubled() { return sm::arange<float>(3) * 2; }

}  // namespace released
