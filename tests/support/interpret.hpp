// Runs an expression on the reference interpreter.
#pragma once

#include <smelt/graph/interpreter.hpp>

#include "support/checks.hpp"

template <smelt::Operand E>
Values interpreted(const E& expression) {
  using namespace smelt;
  expr::Recording recording;
  expr::record(recording, expression);
  recording.finish();
  graph::Graph graph;
  const graph::Value result = recording.lower(graph).front();

  smelt::core::Vector<core::ArrayHandle> inputs(recording.tensors.size());
  smelt::core::Vector<core::Number> scalars(recording.scalars.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = std::make_shared<const core::Array>(*recording.tensors[i]);
  }
  for (std::size_t i = 0; i < scalars.size(); ++i) scalars[i] = recording.scalars[i]->number;

  std::vector<double> elements;
  for (const core::Number number : graph::interpret(graph, result.id(), inputs, scalars)) {
    elements.push_back(core::is_float(result.dtype()) ? number.real : static_cast<double>(number.integer));
  }
  return {result.shape(), elements};
}
