// Made-up weights for classify::ResNet18.
#pragma once

#include <functional>
#include <smelt/core/tensor_dict.hpp>
#include <smelt/smelt.hpp>

inline smelt::TensorDict resnet18_weights(const std::function<smelt::Tensor<float>(const smelt::Shape&)>& make) {
  smelt::TensorDict weights;
  const auto add = [&](const std::string& conv, const std::string& norm, const smelt::Shape& shape) {
    weights.set(conv + ".weight", make(shape));
    for (const char* part : {".weight", ".bias", ".running_mean", ".running_var"})
      weights.set(norm + part, make({shape[0]}));
  };
  add("conv1", "bn1", {64, 3, 7, 7});
  for (std::int64_t block = 0, inputs = 64; block < 8; ++block) {
    const std::int64_t outputs = 64 << block / 2;
    const std::string name = fmt::format("layer{}.{}.", 1 + block / 2, block % 2);
    add(name + "conv1", name + "bn1", {outputs, inputs, 3, 3});
    add(name + "conv2", name + "bn2", {outputs, outputs, 3, 3});
    if (inputs != outputs) add(name + "downsample.0", name + "downsample.1", {outputs, inputs, 1, 1});
    inputs = outputs;
  }
  weights.set("fc.weight", make({1000, 512}));
  weights.set("fc.bias", make({1000}));
  return weights;
}
