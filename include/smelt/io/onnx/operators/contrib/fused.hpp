// The float operators into which ONNX Runtime's optimiser joins several standard ones.
#pragma once

#include "smelt/io/onnx/operators/activations.hpp"
#include "smelt/io/onnx/operators/convolution.hpp"
#include "smelt/io/onnx/operators/matrices.hpp"
#include "smelt/io/onnx/operators/normalization.hpp"

namespace smelt::io::onnx {

/// `x`, a widened value, plus an input if there is one.
inline Value plus_input(const Call& call, Value x, int input) {
  return call.has(input) ? x + broadcast_to(widen(call.like_first(input)), x.shape()) : x;
}

template <GeluApproximation approximation>
Value biased_gelu(const Call& call) {
  return cast(ops::Gelu{{approximation}}.lower(plus_input(call, widen(call[0]), 1)), call[0].dtype());
}

inline Value quick_gelu(const Call& call, Value x) { return scaled_swish(x, call.real("alpha", 1.702)); }

inline Data simplified_layer_normalization(const Call& call) {
  const Data results = normalized(call, false, epsilon_of(call), call[1].dtype());
  return {results[0], results[2]};
}

/// The norm of the input plus the skip and a bias. That sum is its last output.
template <bool subtracts_mean>
Data skip_normalization(const Call& call) {
  call.datum(1);
  const Value total = plus_input(call, plus_input(call, widen(call[0]), 1), subtracts_mean ? 4 : 3);
  Data inputs{total, call[2]};
  if (subtracts_mean && call.has(3)) inputs.emplace_back(call[3]);
  Data results = normalized(call.with_inputs(inputs), subtracts_mean, call.real("epsilon", 1e-12), call[0].dtype());
  results.emplace_back(cast(total, call[0].dtype()));
  return results;
}

inline Value fused_matmul(const Call& call) {
  const auto operand = [&](int input, const char* is_transposed, const char* has_rows_first) {
    Value x = call[input];
    if (call.flag(has_rows_first)) x = move_axis(call.ranked(input, 3), 0, x.rank() - 2);
    return call.flag(is_transposed) && x.rank() > 1 ? transpose(x, -2, -1) : x;
  };
  const Value y = ops::Matmul::lower(operand(0, "transA", "transBatchA"), operand(1, "transB", "transBatchB"));
  const double alpha = call.real("alpha", 1);
  return alpha == 1 ? y : cast(widen(y) * alpha, y.dtype());
}

/// The activation that the attribute names, with the numbers that ONNX's own operator has as attributes or inputs.
inline Value fused_activation(const Call& call, Value x, const Reals& numbers) {
  const auto number = [&](std::size_t position) {
    if (position >= numbers.size()) core::fail("the activation {} has too few parameters", call.text("activation"));
    return numbers[position];
  };
  const std::string_view name =
      call.choice("activation", {"", "Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSigmoid", "HardSwish", "Clip"});
  if (name == "Relu") return ops::Relu::lower(x);
  if (name == "Sigmoid") return ops::Sigmoid::lower(x);
  if (name == "Tanh") return tanh(x);
  if (name == "LeakyRelu") return ops::LeakyRelu{{number(0)}}.lower(x);
  if (name == "HardSigmoid") return ops::Hardsigmoid{{number(0), number(1)}}.lower(x);
  if (name == "HardSwish") return ops::Hardswish::lower(x);
  if (name == "Clip") return ops::Clamp::lower(x, x.literal(number(0)), x.literal(number(1)));
  return x;
}

inline Value fused_conv(const Call& call) {
  const Value y = plus_input(call, widen(convolve(call, call[0], call[1], call.optional(2))), 3);
  return cast(fused_activation(call, y, call.reals("activation_params")), call[0].dtype());
}

inline Value fused_gemm(const Call& call) {
  const bool is_leaky = call.has("activation") && call.text("activation") == "LeakyRelu";
  return fused_activation(call, gemm(call),
                          {call.real("activation_alpha", is_leaky ? 0.01 : 0.2), call.real("activation_beta", 0.5)});
}

inline constexpr Operator fused_operators[] = {
    {"com.microsoft.Gelu", 1, Takes::floats, "", biased_gelu<GeluApproximation::none>},
    {"com.microsoft.BiasGelu", 2, Takes::floats, "", biased_gelu<GeluApproximation::none>},
    {"com.microsoft.FastGelu", 2, Takes::floats, "", biased_gelu<GeluApproximation::tanh>},
    {"com.microsoft.QuickGelu", 1, Takes::floats, "alpha", activated<quick_gelu>},
    // ONNX Runtime has this one in the standard's domain.
    {"SimplifiedLayerNormalization", 2, Takes::floats, "axis epsilon stash_type", simplified_layer_normalization},
    {"com.microsoft.SkipLayerNormalization", 5, Takes::floats, "epsilon", skip_normalization<true>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 4, Takes::floats, "epsilon", skip_normalization<false>},
    {"com.microsoft.FusedMatMul", 2, Takes::floats, "alpha transA transB transBatchA transBatchB", fused_matmul},
    {"com.microsoft.FusedConv", 4, Takes::floats,
     "activation activation_params auto_pad dilations group kernel_shape pads strides", fused_conv},
    {"com.microsoft.FusedGemm", 3, Takes::floats,
     "activation activation_alpha activation_beta alpha beta transA transB", fused_gemm},
};

}  // namespace smelt::io::onnx
