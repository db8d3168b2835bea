// Quantises the layers of a finished expression. A layer is found in the graph, and not by its operator: it is a sum of
// f32 products in which one operand, the activation, depends on the model's inputs, and the other, the weight, does
// not.
//
//   sum(view(x) * w)   becomes   sum(view(dequantize(quantize(x))) * dequantize(constant i8 weight))
#pragma once

#include "smelt/ops/linear_quantization.hpp"

namespace smelt::ops {

/// What a model gives for some inputs.
struct ModelCall {
  /// The operator that the user called.
  const char* caller;
  expr::AnyTree output;
  std::vector<expr::AnyTree> inputs;
};

struct QuantizedLayer {
  Constant<std::int8_t> weight;
  Constant<float> weight_scale;
  /// Of its activation, in u8. A scale of 0 has each run find both.
  float scale = 0;
  std::uint8_t zero_point = 0;
};

/// The layers in order, each with a snapshot of its weight and a scale for each output channel. Throws if there is
/// none.
std::vector<QuantizedLayer> quantize_weights(const ModelCall& call);

/// The least and the greatest element of each layer's activation, as [layers, 2].
Lazy<float> activation_ranges(const ModelCall& call, std::int64_t layers);

/// The output with those layers quantised.
expr::AnyTree with_quantized_layers(const ModelCall& call, const std::vector<QuantizedLayer>& layers);

}  // namespace smelt::ops

#ifndef SMELT_COMPILED
#include "smelt/ops/quantized_layers.ipp"
#endif
