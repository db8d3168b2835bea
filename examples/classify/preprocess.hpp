#pragma once

#include <smelt/core/tensor.hpp>

#include "image.hpp"

namespace classify {

/// The input [1, 3, 224, 224] that timm makes for resnet18.a1_in1k, on the CPU: resized, cropped and normalised.
smelt::Tensor<float> preprocess(const Image& image);

}  // namespace classify
