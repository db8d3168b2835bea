// The table of all operators. Each family's file ends in its part of it.
#pragma once

#include "smelt/io/onnx/operators/activations.hpp"
#include "smelt/io/onnx/operators/arithmetic.hpp"
#include "smelt/io/onnx/operators/attention.hpp"
#include "smelt/io/onnx/operators/contrib/attention.hpp"
#include "smelt/io/onnx/operators/contrib/fused.hpp"
#include "smelt/io/onnx/operators/contrib/quantized.hpp"
#include "smelt/io/onnx/operators/contrib/weight_only.hpp"
#include "smelt/io/onnx/operators/control.hpp"
#include "smelt/io/onnx/operators/convolution.hpp"
#include "smelt/io/onnx/operators/creation.hpp"
#include "smelt/io/onnx/operators/indexing.hpp"
#include "smelt/io/onnx/operators/matrices.hpp"
#include "smelt/io/onnx/operators/normalization.hpp"
#include "smelt/io/onnx/operators/pooling.hpp"
#include "smelt/io/onnx/operators/quantization.hpp"
#include "smelt/io/onnx/operators/random.hpp"
#include "smelt/io/onnx/operators/recurrent.hpp"
#include "smelt/io/onnx/operators/reductions.hpp"
#include "smelt/io/onnx/operators/resizing.hpp"
#include "smelt/io/onnx/operators/sampling.hpp"
#include "smelt/io/onnx/operators/selection.hpp"
#include "smelt/io/onnx/operators/sequences.hpp"
#include "smelt/io/onnx/operators/shapes.hpp"
#include "smelt/io/onnx/operators/signals.hpp"
#include "smelt/io/onnx/operators/trigonometry.hpp"

namespace smelt::io::onnx {

inline const std::map<std::string_view, const Operator*>& operator_table() {
  static const auto* const table = [] {
    auto* const all = new std::map<std::string_view, const Operator*>;
    const std::span<const Operator> families[] = {
        activation_operators,    arithmetic_operators,        attention_operators,    control_operators,
        convolution_operators,   creation_operators,          indexing_operators,     matrix_operators,
        normalization_operators, pooling_operators,           quantization_operators, random_operators,
        recurrent_operators,     reduction_operators,         resizing_operators,     sampling_operators,
        selection_operators,     sequence_operators,          shape_operators,        signal_operators,
        trigonometric_operators, contrib_attention_operators, fused_operators,        qlinear_operators,
        weight_only_operators};
    for (const std::span<const Operator> family : families) {
      for (const Operator& entry : family) all->emplace(entry.name, &entry);
    }
    return all;
  }();
  return *table;
}

inline const Operator* find_operator(std::string_view name) {
  const auto found = operator_table().find(name);
  return found != operator_table().end() ? found->second : nullptr;
}

}  // namespace smelt::io::onnx
