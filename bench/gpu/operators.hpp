// The operators of suite.py, written with Smelt.
#pragma once

#include <map>
#include <smelt/smelt.hpp>
#include <string>
#include <variant>

namespace suite {

namespace sm = smelt;

using AnyConstant = std::variant<sm::Constant<float>, sm::Constant<sm::Float16>, sm::Constant<sm::BFloat16>>;

/// Give it to `sm::compile`. Only a matrix product reads its second operand.
template <class T>
struct Operator {
  using Activations = sm::Lazy<T>;

  std::string name;
  std::map<std::string, std::int64_t> options;
  std::map<std::string, AnyConstant> constants;
  bool channels_last = false;

  /// A channels-last result is given as [batch, height, width, channels], so that every result is contiguous.
  Activations operator()(const Activations& x, const Activations& y) const {
    const Activations result = apply(x, y);
    return channels_last ? Activations(sm::permute(result, {0, 2, 3, 1})) : result;
  }

  Activations apply(const Activations& x, const Activations& y) const {
    if (name == "batch_norm") return norm(x, "");
    if (name == "batch_norm_relu") return relu(norm(x, ""));
    if (name == "transpose") return sm::transpose(x, 0, 1);
    if (name == "layer_norm_gelu") return sm::gelu(sm::layer_norm(x, {x.shape()[-1]}, get("scale"), get("bias")));
    if (name == "group_norm_silu") return sm::silu(sm::group_norm(x, options.at("groups"), get("scale"), get("bias")));
    if (name == "softmax") return sm::softmax(x, -1);
    if (name == "sum") return sm::sum(x);
    if (name == "global_pool") return sm::mean(x, {2, 3});
    if (name == "max_pool") return sm::max_pool2d(x, window<sm::MaxPoolOptions>());
    if (name == "avg_pool") return sm::avg_pool2d(x, window<sm::AvgPoolOptions>());
    if (name == "conv_block") return relu(conv_norm(x, "", options.at("stride"), options.at("groups")));
    if (name == "stem") return stem(x, "");
    if (name == "matmul") return sm::matmul(x, y);
    if (name == "resnet50") return resnet50(x);
    throw sm::Error(fmt::format("the suite has no operator {}", name));
  }

  Activations stem(const Activations& x, const std::string& prefix) const {
    return sm::max_pool2d(relu(conv_norm(x, prefix, 2)), {.kernel = 3, .stride = 2, .padding = 1});
  }

  Activations resnet50(Activations x) const {
    x = stem(x, "stem.");
    constexpr int blocks[] = {3, 4, 6, 3};
    for (int stage = 0; stage < 4; ++stage) {
      for (int block = 0; block < blocks[stage]; ++block) {
        const std::string prefix = fmt::format("{}.{}.", stage, block);
        const int stride = stage > 0 && block == 0 ? 2 : 1;
        const Activations hidden =
            relu(conv_norm(relu(conv_norm(x, prefix + "reduce.", 1)), prefix + "spatial.", stride));
        x = relu(conv_norm(hidden, prefix + "expand.", 1) +
                 (block == 0 ? conv_norm(x, prefix + "shortcut.", stride) : x));
      }
    }
    return sm::linear(sm::mean(x, {2, 3}), get("fc.weight"), get("fc.bias"));
  }

  Activations conv_norm(const Activations& x, const std::string& prefix, std::int64_t stride,
                        std::int64_t groups = 1) const {
    const sm::Constant<T> weight = get(prefix + "weight");
    return norm(sm::conv2d(x, weight, {.stride = stride, .padding = weight.shape()[-1] / 2, .groups = groups}), prefix);
  }

  Activations norm(const Activations& x, const std::string& prefix) const {
    return sm::batch_norm(x, get<float>(prefix + "mean"), get<float>(prefix + "variance"), get<float>(prefix + "scale"),
                          get<float>(prefix + "bias"));
  }

  static Activations relu(const Activations& x) { return sm::relu(x); }

  template <class Options>
  Options window() const {
    return {.kernel = options.at("kernel"), .stride = options.at("stride"), .padding = options.at("padding")};
  }

  template <class Element = T>
  sm::Constant<Element> get(const std::string& key) const {
    return std::get<sm::Constant<Element>>(constants.at(key));
  }
};

}  // namespace suite
