// Calibration, and the quantisation of a trained model to 8 bits.
#pragma once

#include "smelt/expr/updates.hpp"
#include "smelt/nn/module.hpp"
#include "smelt/ops/creation.hpp"
#include "smelt/ops/quantized_layers.hpp"
#include "smelt/ops/reduction.hpp"

namespace smelt::nn {

/// Keeps the range of all that passes through it, as PyTorch's MinMaxObserver and PerChannelMinMaxObserver do.
template <QuantizedElement Q = std::uint8_t>
class MinMaxObserver : public Module {
 public:
  /// For a whole tensor.
  explicit MinMaxObserver(const CalibrationOptions& options = {}) : MinMaxObserver(Shape{}, options) {
    if (options.axis) core::fail("MinMaxObserver: with an axis, the number of channels must come before the options");
  }
  /// For each of the channels along `options.axis`.
  MinMaxObserver(std::int64_t channels, const CalibrationOptions& options)
      : MinMaxObserver(ops::checked_shape("MinMaxObserver", {channels}), options) {
    if (!options.axis) core::fail("MinMaxObserver: with a number of channels, the options must have an axis");
  }

  /// `x`. Each evaluation of it widens the range.
  template <FloatOperand E>
  Lazy<typename E::value_type> operator()(const E& x) const {
    const Lazy whole = x;
    const Lazy<float> low = ops::make_expr(ops::Extreme{graph::MapOp::minimum, options_.axis}, whole);
    const Lazy<float> high = ops::make_expr(ops::Extreme{graph::MapOp::maximum, options_.axis}, whole);
    if (low.shape() != min_val.shape()) {
      core::fail("MinMaxObserver: the input {} must have {} channels along axis {}", whole.shape(), min_val.numel(),
                 options_.axis.value());
    }
    return with_update(whole, smelt::assign(min_val, minimum(min_val, low)),
                       smelt::assign(max_val, maximum(max_val, high)));
  }

  /// Constants for the range so far. Throws if it is empty or not finite.
  QuantizationParameters<Q> quantization_parameters() const {
    for (const float span : smelt::eval(max_val - min_val).to_vector()) {
      if (span < 0) core::fail("MinMaxObserver: it has observed nothing yet; evaluate what it returns");
      if (!__builtin_isfinite(span)) core::fail("MinMaxObserver: it has observed an infinity or a NaN");
    }
    const auto [scale, zero_point, layout] = ops::parameters_for_range<Q>(min_val, max_val, options_);
    QuantizationParameters<Q> fixed{constant(scale), {}, layout};
    if (zero_point.defined() && smelt::eval(any(zero_point != 0)).item()) fixed.zero_point = constant(zero_point);
    return fixed;
  }

  Buffer<float> min_val;
  Buffer<float> max_val;

 private:
  MinMaxObserver(const Shape& shape, const CalibrationOptions& options)
      : Module("MinMaxObserver"),
        min_val(add("min_val", Buffer(full<float>(shape, __builtin_inff())))),
        max_val(add("max_val", Buffer(full<float>(shape, -__builtin_inff())))),
        options_(options) {}

  CalibrationOptions options_;
};

namespace internal {

template <class Model, Operand... Inputs>
using ResultOfModel =
    Lazy<typename std::invoke_result_t<const Model&, const Lazy<typename Inputs::value_type>&...>::value_type>;

template <class Model, Operand... Inputs>
ops::ModelCall call_model(const char* caller, const Model& model, const Inputs&... inputs) {
  return [&](const auto&... erased) {
    return ops::ModelCall{caller, expr::erase(model(erased...)), {expr::erase(erased)...}};
  }(Lazy(inputs)...);
}

/// A sample is an input, or a tuple of them.
template <class Model, class Sample>
ops::ModelCall call_on_sample(const Model& model, const Sample& sample) {
  const auto call = [&](const auto&... inputs) { return internal::call_model("quantize_static", model, inputs...); };
  if constexpr (Operand<Sample>) {
    return call(sample);
  } else {
    return std::apply(call, sample);
  }
}

/// Finds a model's layers in the first call, and the ranges of their activations in all.
class Calibration {
 public:
  void observe(const ops::ModelCall& call);
  std::vector<ops::QuantizedLayer> layers() const;

 private:
  std::vector<ops::QuantizedLayer> layers_;
  std::optional<MinMaxObserver<>> observer_;  // with a channel for each layer
};

}  // namespace internal

/// A model whose convolutions and matrix products multiply u8 activations by i8 weights. It is called as the model is.
template <class Model>
class QuantizedModel {
 public:
  QuantizedModel(Model model, std::vector<ops::QuantizedLayer> layers)
      : model_(std::move(model)), layers_(std::move(layers)) {}

  template <Operand... Inputs>
  internal::ResultOfModel<Model, Inputs...> operator()(const Inputs&... inputs) const {
    const ops::ModelCall call = internal::call_model("quantized model", model_, inputs...);
    return expr::Walker::make_lazy<internal::ResultOfModel<Model, Inputs...>>(
        ops::with_quantized_layers(call, layers_));
  }

  /// How many layers are quantised.
  std::int64_t layers() const { return std::ssize(layers_); }

 private:
  Model model_;
  std::vector<ops::QuantizedLayer> layers_;
};

/// Quantises a module, or any function of `Lazy`s that gives an expression. The range of each activation is what the
/// samples gave it. A sample is a tensor, or for several inputs a tuple of them.
template <class Model, class Samples>
QuantizedModel<Model> quantize_static(Model model, Samples&& samples) {
  internal::Calibration calibration;
  for (const auto& sample : samples) calibration.observe(internal::call_on_sample(model, sample));
  return {std::move(model), calibration.layers()};
}

/// The same, but each run finds the range of each activation. The examples only show the model's layers.
template <class Model, Operand... Inputs>
QuantizedModel<Model> quantize_dynamic(Model model, const Inputs&... examples) {
  std::vector<ops::QuantizedLayer> layers =
      ops::quantize_weights(internal::call_model("quantize_dynamic", model, examples...));
  return {std::move(model), std::move(layers)};
}

}  // namespace smelt::nn

#ifndef SMELT_COMPILED
#include "smelt/nn/quantization.ipp"
#endif
