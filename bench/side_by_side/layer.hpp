// A workload as a list of layers, for the peers that read no model format. layers.py makes it.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

/// Value 0 is the input, and value i + 1 is the result of layer i. Shapes are batch, channels, then `rank - 2` more.
struct Layer {
  /// convolution, transposed_convolution, max_pool, average_pool, batch_norm, group_norm, layer_norm or softmax.
  const char* kind;
  /// Applied last: none, relu, relu6, silu or gelu.
  const char* activation;
  std::int64_t source;
  /// Whether no later layer reads `source`.
  std::int64_t is_last_reader;
  /// A value that is added before the activation and never read again, or 0 for none.
  std::int64_t residual;
  std::int64_t rank;
  std::int64_t source_shape[5];
  std::int64_t shape[5];
  std::int64_t groups;
  std::int64_t kernel[3];
  std::int64_t stride[3];
  std::int64_t padding[3];
  std::int64_t dilation[3];
  float epsilon;
  /// In PyTorch's layouts. A batch norm's have its statistics folded in.
  const float* weight;
  const float* bias;
};

/// sides.py tells this from a failure by the start of its message.
[[noreturn]] inline void decline(const std::string& what) { throw std::runtime_error("not offered: " + what); }
