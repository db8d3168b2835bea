// The operators of suite.py, written with Smelt.
#pragma once

#include "networks.hpp"

namespace suite {

template <class T>
struct Operator {
  using Activations = sm::Lazy<T>;
  using Inputs = std::vector<Activations>;

  std::string name;
  std::map<std::string, std::int64_t> options;
  Weights weights;
  bool channels_last = false;

  /// A channels-last result is given as [batch, spatial..., channels], so that every result is contiguous.
  Activations operator()(const Inputs& inputs) const {
    Activations result;
    if constexpr (sm::FloatElement<T>) {
      result = name.ends_with("_backward") ? backward(inputs) : forward(inputs);
    } else {
      result = quantized_layer(inputs.front());
    }
    if (!channels_last) return result;
    return sm::permute(result, result.rank() == 5 ? sm::Axes{0, 2, 3, 4, 1} : sm::Axes{0, 2, 3, 1});
  }

  Activations forward(const Inputs& inputs) const {
    const Activations& x = inputs.front();
    const InferenceLayers<T> layers{weights};
    const auto first_block = [&] { return conv_block(layers, x, "", options.at("stride"), options.at("groups")); };
    if (name == "batch_norm") return layers.norm(x, "");
    if (name == "batch_norm_relu") return sm::relu(layers.norm(x, ""));
    if (name == "transpose") return sm::transpose(x, 0, 1);
    if (name == "layer_norm_gelu") return sm::gelu(layer_norm(x));
    if (name == "group_norm_silu") return sm::silu(sm::group_norm(x, options.at("groups"), get("scale"), get("bias")));
    if (name == "softmax") return sm::softmax(x, -1);
    if (name == "sum") return sm::sum(x);
    if (name == "global_pool") return sm::mean(x, {2, 3});
    if (name == "max_pool") return max_pool(x);
    if (name == "avg_pool") return avg_pool(x);
    if (name == "conv_block") return first_block();
    if (name == "conv_pool") return sm::max_pool2d(first_block(), {.kernel = 2});
    if (name == "separable") return conv_block(layers, first_block(), "pointwise.");
    if (name == "deconv_block") return sm::relu(layers.norm(transposed_convolution(x), ""));
    if (name == "stem") return stem(layers, x, "");
    if (name == "matmul") return sm::matmul(x, inputs.at(1));
    if (name == "attention") return attention(inputs);
    if (name == "resnet50") return resnet50(layers, x);
    // Each type that a network is instantiated for adds to the build.
    if constexpr (std::is_same_v<T, sm::Float16>) {
      if (name == "vae_decoder") return VaeDecoder<T>(weights)(x);
      if (name == "training_step") return training_step(weights, x, static_cast<float>(options.at("loss_scale")));
    }
    throw unknown();
  }

  /// The last input is the gradient of the forward pass's result.
  Activations backward(const Inputs& inputs) const {
    const Activations& x = inputs.front();
    const Activations& dy = inputs.back();
    const auto gradient = [&](const Activations& y) { return std::get<0>(sm::vjp(y, dy, x)); };
    if (name == "layer_norm_backward") return gradient(layer_norm(x));
    if (name == "batch_norm_backward") return gradient(training_batch_norm(x));
    if (name == "max_pool_backward") return gradient(max_pool(x));
    if (name == "avg_pool_backward") return gradient(avg_pool(x));
    if (name == "attention_backward") {
      const Activations y = attention(inputs);
      const auto [dq, dk, dv] = sm::vjp(y, dy, inputs.at(0), inputs.at(1), inputs.at(2));
      return y + dq + dk + dv;
    }
    throw unknown();
  }

  Activations quantized_layer(const Activations& levels) const {
    if (name != "quantized_layer") throw unknown();
    const float scale = 1 / static_cast<float>(options.at("steps"));
    const std::int64_t zero_point = options.at("zero_point");
    const sm::Lazy<float> x = sm::dequantize(levels, scale, zero_point);
    const sm::Lazy<float> weight = sm::dequantize(get<std::int8_t>("weight"), get<float>("scale"), {.axis = 0});
    const sm::Lazy<float> y = x.rank() == 2
                                  ? sm::Lazy(sm::linear(x, weight, get<float>("bias")))
                                  : sm::conv2d(x, weight, get<float>("bias"), {.padding = options.at("padding")});
    return sm::quantize<T>(sm::relu(y), scale, zero_point);
  }

  Activations layer_norm(const Activations& x) const {
    return sm::layer_norm(x, {x.shape()[-1]}, get("scale"), get("bias"));
  }

  Activations training_batch_norm(const Activations& x) const {
    return sm::batch_norm_training(x, get<float>("mean"), get<float>("variance"), get<float>("scale"),
                                   get<float>("bias"))
        .output;
  }

  Activations max_pool(const Activations& x) const { return sm::max_pool2d(x, window<sm::MaxPoolOptions>()); }
  Activations avg_pool(const Activations& x) const { return sm::avg_pool2d(x, window<sm::AvgPoolOptions>()); }

  Activations transposed_convolution(const Activations& x) const {
    return sm::conv_transpose2d(x, get("weight"), {.stride = options.at("stride"), .padding = options.at("padding")});
  }

  Activations attention(const Inputs& inputs) const {
    return sm::scaled_dot_product_attention(inputs.at(0), inputs.at(1), inputs.at(2),
                                            {.is_causal = options.at("causal") != 0});
  }

  template <class Options>
  Options window() const {
    return {.kernel = options.at("kernel"), .stride = options.at("stride"), .padding = options.at("padding")};
  }

  template <class Element = T>
  sm::Constant<Element> get(const std::string& key) const {
    return weights.constant<Element>(key);
  }

  sm::Error unknown() const {
    return sm::Error(fmt::format("the suite has no operator {} for {}", name, sm::dtype_of<T>));
  }
};

}  // namespace suite
