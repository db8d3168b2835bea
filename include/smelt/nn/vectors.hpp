// All of a model's parameters as one vector.
#pragma once

#include "smelt/nn/overwrite.hpp"
#include "smelt/nn/parameter.hpp"
#include "smelt/ops/padding.hpp"
#include "smelt/ops/views.hpp"

namespace smelt::nn {

/// Their elements, one parameter after another.
template <FloatElement T>
Lazy<T> parameters_to_vector(const std::vector<Parameter<T>>& parameters) {
  if (parameters.empty()) core::fail("parameters_to_vector: there are no parameters");
  std::vector<Lazy<T>> parts;
  parts.reserve(parameters.size());
  for (const Parameter<T>& parameter : parameters) parts.emplace_back(flatten(parameter));
  return concat(parts);
}

/// The reverse, into the parameters' memory. The vector may be an expression of them.
template <FloatElement T>
void vector_to_parameters(const OperandOf<T> auto& vector, const std::vector<Parameter<T>>& parameters) {
  std::int64_t count = 0;
  for (const Parameter<T>& parameter : parameters) count += memory_of(parameter)->shape.numel();
  if (vector.shape() != Shape{count}) {
    core::fail("vector_to_parameters: the vector is {}, but the parameters need [{}]", vector.shape(), count);
  }
  const Tensor<T> values = eval(vector);
  std::int64_t start = 0;
  for (const Parameter<T>& parameter : parameters) {
    const Tensor<T> part = values.slice(0, {start, start + parameter.numel()}).view(parameter.shape());
    internal::overwrite(memory_of(parameter), core::Access::array(part));
    start += parameter.numel();
  }
}

}  // namespace smelt::nn
