// The shape that a model declares for an input.
#pragma once

#include <algorithm>

#include "smelt/core/join.hpp"
#include "smelt/core/vector.hpp"
#include "smelt/io/onnx.hpp"

namespace smelt::io::onnx {

inline bool allows(const OnnxTensorInfo& input, const Shape& shape) {
  const auto fits = [](const OnnxExtent& declared, std::int64_t size) { return declared.size.value_or(size) == size; };
  return !input.shape || std::equal(input.shape->begin(), input.shape->end(), shape.begin(), shape.end(), fits);
}

/// Such as `[batch, 3, ?]`.
inline std::string describe(const std::vector<OnnxExtent>& shape) {
  core::Vector<std::string> extents;
  for (const auto& [size, symbol] : shape) {
    extents.push_back(size ? std::to_string(*size) : symbol.empty() ? "?" : symbol);
  }
  return core::format("[{}]", fmt::join(extents, ", "));
}

}  // namespace smelt::io::onnx
