// Activations, and the functions over an axis of classes.
#pragma once

#include "smelt/io/onnx/operators/common.hpp"

namespace smelt::io::onnx {

/// Past the threshold it is x to within rounding, even in f64.
inline Value softplus(Value x) { return ops::Softplus{{.threshold = 40}}.lower(x); }

inline Value selu(const Call& call) {
  return ops::Selu{{call.real("gamma", SeluOptions{}.scale), call.real("alpha", SeluOptions{}.alpha)}}.lower(call[0]);
}

inline Value gelu(const Call& call, Value x) {
  const bool is_exact = call.choice("approximate", {"none", "tanh"}) == "none";
  return ops::Gelu{{is_exact ? GeluApproximation::none : GeluApproximation::tanh}}.lower(x);
}

inline Value hard_sigmoid(const Call& call) {
  return ops::Hardsigmoid{{call.real("alpha", 0.2), call.real("beta", 0.5)}}.lower(call[0]);
}

inline Value leaky_relu(const Call& call) { return ops::LeakyRelu{{call.real("alpha", 0.01)}}.lower(call[0]); }

inline Value scaled_swish(Value x, double alpha) { return x * ops::Sigmoid::lower(x * alpha); }
inline Value swish(const Call& call, Value x) { return scaled_swish(x, call.real("alpha", 1)); }

template <Value (*activation)(const Call&, Value)>
Value activated(const Call& call) {
  return cast(activation(call, widen(call[0])), call[0].dtype());
}

/// The activation of input 0, times input 1.
template <Value (*activation)(const Call&, Value)>
Value gated(const Call& call) {
  const Value linear = ops::require_shape(call.like_first(1), "input B", call[0].shape());
  return cast(activation(call, widen(call[0])) * widen(linear), call[0].dtype());
}

inline Value prelu(const Call& call) {
  const Value x = call[0];
  // Before opset 7 a list of slopes was for the channels.
  const Value slope = call.opset < 7 && call[1].rank() == 1 && x.rank() > 1 ? along(call[1], 1, x.rank()) : call[1];
  return where(x > 0, x, x * broadcast_to(slope, x.shape()));
}

inline Value shrink(const Call& call) {
  const Value x = as_real(call[0]);
  const double bias = call.real("bias", 0);
  const double limit = call.real("lambd", 0.5);
  return cast(where(x < -limit, x + bias, where(x > limit, x - bias, 0)), call[0].dtype());
}

/// Applies `function` along the axis. Before opset 13, that took in all axes after it too.
inline Value over_classes(Value x, int axis, std::int64_t opset, Value (*function)(Value, int)) {
  return opset >= 13 ? function(x, axis) : reshape(function(ops::Flatten{axis}.lower(x), axis), x.shape());
}

inline Value over_classes(const Call& call, Value (*function)(Value, int)) {
  return over_classes(call[0], call.axis(call[0], call.opset >= 13 ? -1 : 1), call.opset, function);
}

template <bool logarithmic>
Value softmax_along(Value x, int axis) {
  return ops::Softmax<logarithmic>{axis}.lower(x);
}

template <bool logarithmic>
Value softmax(const Call& call) {
  return over_classes(call, softmax_along<logarithmic>);
}

inline Value hardmax(const Call& call) {
  return over_classes(call, [](Value x, int axis) {
    return cast(equal(arg_reduce(MapOp::maximum, x, axis), positions(x, axis)), x.dtype());
  });
}

inline constexpr Operator activation_operators[] = {
    {"Relu", 1, Takes::numbers, "", lowered<ops::Relu>},
    {"Sigmoid", 1, Takes::floats, "", lowered<ops::Sigmoid>},
    {"HardSigmoid", 1, Takes::floats, "alpha beta", hard_sigmoid},
    {"HardSwish", 1, Takes::floats, "", lowered<ops::Hardswish>},
    {"Swish", 1, Takes::floats, "alpha", activated<swish>},
    {"SwiGLU", 2, Takes::floats, "alpha", gated<swish>},
    {"Mish", 1, Takes::floats, "", lowered<ops::Mish>},
    {"Gelu", 1, Takes::floats, "approximate", activated<gelu>},
    {"GeGLU", 2, Takes::floats, "approximate", gated<gelu>},
    {"Softplus", 1, Takes::floats, "", widened<softplus>},
    {"Softsign", 1, Takes::floats, "", lowered<ops::Softsign>},
    {"Selu", 1, Takes::floats, "alpha gamma", selu},
    {"Elu", 1, Takes::floats, "alpha",
     [](const Call& call) { return ops::Elu{{call.real("alpha", 1)}}.lower(call[0]); }},
    {"Celu", 1, Takes::floats, "alpha",
     [](const Call& call) { return ops::Celu{{call.real("alpha", 1)}}.lower(call[0]); }},
    {"LeakyRelu", 1, Takes::floats, "alpha", leaky_relu},
    {"ThresholdedRelu", 1, Takes::floats, "alpha",
     [](const Call& call) { return where(call[0] > call.real("alpha", 1), call[0], 0); }},
    {"PRelu", 2, Takes::numbers, "", prelu},
    {"Shrink", 1, Takes::numbers, "bias lambd", shrink},
    {"Softmax", 1, Takes::floats, "axis", softmax<false>},
    {"LogSoftmax", 1, Takes::floats, "axis", softmax<true>},
    {"Hardmax", 1, Takes::floats, "axis", hardmax},
};

}  // namespace smelt::io::onnx
