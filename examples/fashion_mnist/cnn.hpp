#pragma once

#include <smelt/nn.hpp>

namespace fashion {

namespace sm = smelt;
namespace nn = smelt::nn;

/// Maps images [batch, 1, 28, 28] to logits [batch, 10].
struct Cnn : nn::Module {
  explicit Cnn(double dropped = 0.25) : dropout(add("dropout", nn::Dropout(dropped))) {}

  sm::Lazy<float> operator()(const sm::Lazy<float>& images) const {
    sm::Lazy<float> x = sm::max_pool2d(sm::relu(bn1(conv1(images))), {.kernel = 2});
    x = sm::max_pool2d(sm::relu(bn2(conv2(x))), {.kernel = 2});
    return fc2(sm::relu(fc1(dropout(sm::flatten(x, 1)))));
  }

  // A batch norm would take a bias away again.
  nn::Conv2d<float> conv1 = add("conv1", nn::Conv2d<float>(1, 32, 3, {.padding = 1, .bias = false}));
  nn::BatchNorm2d<float> bn1 = add("bn1", nn::BatchNorm2d<float>(32));
  nn::Conv2d<float> conv2 = add("conv2", nn::Conv2d<float>(32, 64, 3, {.padding = 1, .bias = false}));
  nn::BatchNorm2d<float> bn2 = add("bn2", nn::BatchNorm2d<float>(64));
  nn::Dropout dropout;
  nn::Linear<float> fc1 = add("fc1", nn::Linear<float>(64 * 7 * 7, 128));
  nn::Linear<float> fc2 = add("fc2", nn::Linear<float>(128, 10));
};

}  // namespace fashion
