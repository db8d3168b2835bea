// The networks of networks.py, written with Smelt.
#pragma once

#include <smelt/nn/sgd.hpp>

#include "weights.hpp"

namespace suite {

/// Layers whose weights and statistics are constants.
template <class T>
struct InferenceLayers {
  using Activations = sm::Lazy<T>;

  const Weights& weights;

  sm::Constant<T> weight(const std::string& name) const { return weights.constant<T>(name); }

  Activations norm(const Activations& x, const std::string& prefix) const {
    const auto get = [&](const char* name) { return weights.constant<float>(prefix + name); };
    return sm::batch_norm(x, get("mean"), get("variance"), get("scale"), get("bias"));
  }
};

/// Layers that normalise by the batch's statistics, and note what a step must update.
template <class T>
struct TrainingLayers {
  using Activations = sm::Lazy<T>;

  const Weights& weights;
  std::vector<sm::nn::Parameter<T>> parameters = {};
  std::vector<sm::nn::Parameter<float>> norm_parameters = {};

  sm::nn::Parameter<T> weight(const std::string& name) { return parameters.emplace_back(weights.tensor<T>(name)); }

  Activations norm(const Activations& x, const std::string& prefix) {
    const auto get = [&](const char* name) { return weights.tensor<float>(prefix + name); };
    const sm::nn::Parameter<float> scale = norm_parameters.emplace_back(get("scale"));
    const sm::nn::Parameter<float> bias = norm_parameters.emplace_back(get("bias"));
    const auto [y, mean, variance] = sm::batch_norm_training(x, get("mean"), get("variance"), scale, bias);
    return sm::with_update(y, sm::assign(get("mean"), mean), sm::assign(get("variance"), variance));
  }
};

/// A convolution over two or three axes that pads by half its kernel, and a batch norm.
template <class Layers, class T>
sm::Lazy<T> conv_norm(Layers& layers, const sm::Lazy<T>& x, const std::string& prefix, std::int64_t stride = 1,
                      std::int64_t groups = 1) {
  const auto weight = layers.weight(prefix + "weight");
  const sm::ConvOptions options{.stride = stride, .padding = weight.shape()[-1] / 2, .groups = groups};
  if (weight.shape().rank() == 5) return layers.norm(sm::conv3d(x, weight, options), prefix);
  return layers.norm(sm::conv2d(x, weight, options), prefix);
}

template <class Layers, class T>
sm::Lazy<T> conv_block(Layers& layers, const sm::Lazy<T>& x, const std::string& prefix, std::int64_t stride = 1,
                       std::int64_t groups = 1) {
  return sm::relu(conv_norm(layers, x, prefix, stride, groups));
}

template <class Layers, class T>
sm::Lazy<T> stem(Layers& layers, const sm::Lazy<T>& x, const std::string& prefix) {
  return sm::max_pool2d(conv_block(layers, x, prefix, 2), {.kernel = 3, .stride = 2, .padding = 1});
}

template <class Layers, class T>
sm::Lazy<T> resnet50(Layers& layers, sm::Lazy<T> x) {
  x = stem(layers, x, "stem.");
  for (int stage = 0; stage < 4; ++stage) {
    for (int block = 0; layers.weights.has(fmt::format("{}.{}.reduce.weight", stage, block)); ++block) {
      const std::string prefix = fmt::format("{}.{}.", stage, block);
      const int stride = stage > 0 && block == 0 ? 2 : 1;
      sm::Lazy<T> hidden = conv_block(layers, x, prefix + "reduce.");
      hidden = conv_block(layers, hidden, prefix + "spatial.", stride);
      hidden = conv_norm(layers, hidden, prefix + "expand.");
      x = sm::relu(hidden + (block == 0 ? conv_norm(layers, x, prefix + "shortcut.", stride) : x));
    }
  }
  return sm::linear(sm::mean(x, {2, 3}), layers.weight("fc.weight"), layers.weight("fc.bias"));
}

/// The gradient of the stem's weight. Evaluating it takes a step of SGD with momentum. Image i has the label i.
template <class T>
sm::Lazy<T> training_step(const Weights& weights, const sm::Lazy<T>& images, float loss_scale) {
  const sm::Tensor<float> rate = weights.tensor<float>("rate");
  const auto labels = sm::arange<std::int64_t>(images.shape()[0], {.device = rate.device()});
  TrainingLayers<T> layers{weights};
  const sm::Lazy<float> loss = sm::cross_entropy(sm::cast<float>(resnet50(layers, images)), labels) * loss_scale;

  const sm::nn::SGD<T> optimizer(layers.parameters, {.momentum = 0.9});
  const sm::nn::SGD<float> norm_optimizer(layers.norm_parameters, {.momentum = 0.9});
  const std::vector<sm::Lazy<T>> gradients = optimizer.gradients(loss);
  return optimizer.step(norm_optimizer.step(gradients.front(), norm_optimizer.gradients(loss), rate), gradients, rate);
}

template <class T>
class VaeDecoder {
 public:
  using Activations = sm::Lazy<T>;

  explicit VaeDecoder(const Weights& weights) : weights_(weights) {}

  Activations operator()(const Activations& latent) const {
    Activations x = conv(conv(latent, "latent."), "in.");
    x = residual(attend(residual(x, "middle.0."), "attention."), "middle.1.");
    for (int stage = 0; stage < 4; ++stage) {
      if (stage > 0) x = conv(sm::interpolate(x, {.scale_factor = 2.0}), fmt::format("{}.upsample.", stage));
      for (int block = 0; weights_.has(fmt::format("{}.{}.first.weight", stage, block)); ++block) {
        x = residual(x, fmt::format("{}.{}.", stage, block));
      }
    }
    return norm_silu_conv(x, "out.");
  }

 private:
  sm::Constant<T> get(const std::string& name) const { return weights_.constant<T>(name); }

  Activations conv(const Activations& x, const std::string& prefix) const {
    const sm::Constant<T> weight = get(prefix + "weight");
    return sm::conv2d(x, weight, get(prefix + "bias"), {.padding = weight.shape()[-1] / 2});
  }

  Activations linear(const Activations& x, const std::string& prefix) const {
    return sm::linear(x, get(prefix + "weight"), get(prefix + "bias"));
  }

  Activations norm(const Activations& x, const std::string& prefix) const {
    return sm::group_norm(x, 32, get(prefix + "norm.scale"), get(prefix + "norm.bias"), {.eps = 1e-6});
  }

  Activations norm_silu_conv(const Activations& x, const std::string& prefix) const {
    return conv(sm::silu(norm(x, prefix)), prefix);
  }

  Activations residual(const Activations& x, const std::string& prefix) const {
    const Activations hidden = norm_silu_conv(norm_silu_conv(x, prefix + "first."), prefix + "second.");
    return hidden + (weights_.has(prefix + "shortcut.weight") ? conv(x, prefix + "shortcut.") : x);
  }

  /// One head, over the pixels.
  Activations attend(const Activations& x, const std::string& prefix) const {
    const Activations tokens = sm::transpose(sm::flatten(norm(x, prefix), 2), 1, 2);
    const Activations mixed = sm::scaled_dot_product_attention(
        linear(tokens, prefix + "query."), linear(tokens, prefix + "key."), linear(tokens, prefix + "value."));
    return x + sm::reshape(sm::transpose(linear(mixed, prefix + "out."), 1, 2), x.shape());
  }

  const Weights& weights_;
};

}  // namespace suite
