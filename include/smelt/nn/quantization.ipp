#pragma once

#include "smelt/nn/quantization.hpp"

namespace smelt::nn::internal {

SMELT_INLINE void Calibration::observe(const ops::ModelCall& call) {
  if (!observer_) layers_ = ops::quantize_weights(call);
  const Tensor<float> ranges = ops::activation_ranges(call, std::ssize(layers_));
  if (!observer_) observer_.emplace(std::ssize(layers_), CalibrationOptions{.axis = 0}).to(ranges.device());
  smelt::eval((*observer_)(ranges));
}

SMELT_INLINE std::vector<ops::QuantizedLayer> Calibration::layers() const {
  if (!observer_) core::fail("quantize_static: there are no samples");
  const QuantizationParameters<std::uint8_t> parameters = observer_->quantization_parameters();
  const std::vector<float> scales = smelt::eval(parameters.scale).to_vector();
  std::vector<std::uint8_t> zero_points(scales.size());
  if (parameters.zero_point.defined()) zero_points = smelt::eval(parameters.zero_point).to_vector();
  std::vector<ops::QuantizedLayer> calibrated = layers_;
  for (std::size_t layer = 0; layer < calibrated.size(); ++layer) {
    calibrated[layer].scale = scales[layer];
    calibrated[layer].zero_point = zero_points[layer];
  }
  return calibrated;
}

}  // namespace smelt::nn::internal
