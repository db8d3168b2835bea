// ResNet-18 (He et al., 2015) for inference, with its weights under the names that torchvision and timm use.
#pragma once

#include <smelt/io/tensor_dict.hpp>
#include <smelt/smelt.hpp>
#include <string>

namespace classify {

namespace sm = smelt;

/// Maps images [batch, 3, height, width] to logits [batch, classes]. Give it to `sm::compile`. It computes in `T`,
/// but the norms keep their statistics in f32.
template <class T = float>
class ResNet18 {
 public:
  using Activations = sm::Lazy<T>;

  ResNet18(sm::TensorDict weights, sm::Device device) : weights_(std::move(weights)), device_(device) {}

  sm::Lazy<float> operator()(const sm::Lazy<float>& images) const {
    Activations x = sm::relu(norm(conv(sm::cast<T>(images), "conv1", 2), "bn1"));
    x = sm::max_pool2d(x, {.kernel = 3, .stride = 2, .padding = 1});
    for (const int layer : {1, 2, 3, 4}) {
      x = block(x, fmt::format("layer{}.0", layer), layer == 1 ? 1 : 2);
      x = block(x, fmt::format("layer{}.1", layer), 1);
    }
    return sm::cast<float>(sm::linear(sm::mean(x, {2, 3}), converted("fc.weight"), converted("fc.bias")));
  }

 private:
  Activations block(const Activations& x, const std::string& name, int stride) const {
    const auto hidden = sm::relu(norm(conv(x, name + ".conv1", stride), name + ".bn1"));
    const auto residual = norm(conv(hidden, name + ".conv2", 1), name + ".bn2");
    const auto shortcut = stride == 1 ? x : norm(conv(x, name + ".downsample.0", stride), name + ".downsample.1");
    return sm::relu(residual + shortcut);
  }

  Activations conv(const Activations& x, const std::string& name, int stride) const {
    const auto weight = converted(name + ".weight");
    return sm::conv2d(x, weight, {.stride = stride, .padding = weight.shape()[-1] / 2});
  }

  Activations norm(const Activations& x, const std::string& name) const {
    return sm::batch_norm(x, parameter(name + ".running_mean"), parameter(name + ".running_var"),
                          parameter(name + ".weight"), parameter(name + ".bias"));
  }

  sm::Constant<float> parameter(const std::string& name) const {
    return sm::constant(weights_.get<float>(name).to(device_));
  }

  Activations converted(const std::string& name) const { return sm::cast<T>(parameter(name)); }

  sm::TensorDict weights_;
  sm::Device device_;
};

}  // namespace classify
