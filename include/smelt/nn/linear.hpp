#pragma once

#include "smelt/nn/init.hpp"
#include "smelt/nn/sizes.hpp"
#include "smelt/ops/linear.hpp"

namespace smelt::nn {

struct LinearOptions {
  bool bias = true;
};

/// `linear` of x [..., in_features].
template <FloatElement T = float>
class Linear : public Module {
 public:
  Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options = {})
      : Module(internal::sized_module("Linear", {{"in_features", in_features}, {"out_features", out_features}},
                                      options.bias ? "" : ", bias=false")),
        weight(add("weight", internal::uniform_parameter<T>({out_features, in_features}, in_features))),
        bias(add("bias", internal::uniform_parameter_if<T>(options.bias, {out_features}, in_features))) {}

  Lazy<T> operator()(const Lazy<T>& x) const {
    if (bias.defined()) return linear(x, weight, bias);
    return linear(x, weight);
  }

  Parameter<T> weight;  ///< [out_features, in_features].
  Parameter<T> bias;
};

/// `bilinear` of a [..., in1_features] and b [..., in2_features].
template <FloatElement T = float>
class Bilinear : public Module {
 public:
  Bilinear(std::int64_t in1_features, std::int64_t in2_features, std::int64_t out_features,
           const LinearOptions& options = {})
      : Module(internal::sized_module(
            "Bilinear",
            {{"in1_features", in1_features}, {"in2_features", in2_features}, {"out_features", out_features}},
            options.bias ? "" : ", bias=false")),
        weight(add("weight", internal::uniform_parameter<T>({out_features, in1_features, in2_features}, in1_features))),
        bias(add("bias", internal::uniform_parameter_if<T>(options.bias, {out_features}, in1_features))) {}

  Lazy<T> operator()(const Lazy<T>& a, const Lazy<T>& b) const {
    if (bias.defined()) return bilinear(a, b, weight, bias);
    return bilinear(a, b, weight);
  }

  Parameter<T> weight;  ///< [out_features, in1_features, in2_features].
  Parameter<T> bias;
};

}  // namespace smelt::nn
