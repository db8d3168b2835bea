// Runs an expression on the reference interpreter.
#pragma once

#include <smelt/graph/interpreter.hpp>
#include <smelt/graph/sampler.hpp>

#include "support/checks.hpp"

/// The sampler must give a few elements exactly as the interpreter does.
inline Values interpret_both_ways(smelt::graph::Value result,
                                  const smelt::core::Vector<smelt::core::ArrayHandle>& inputs,
                                  const smelt::core::Vector<smelt::core::Number>& scalars) {
  using namespace smelt;
  const core::Vector<core::Number> whole = graph::interpret(result.graph(), result.id(), inputs, scalars);
  std::vector<double> elements;
  for (const core::Number number : whole) {
    elements.push_back(core::is_float(result.dtype()) ? number.real : static_cast<double>(number.integer));
  }
  if (whole.empty()) return {result.shape(), elements};

  const std::int64_t positions[] = {0, std::ssize(whole) / 2, std::ssize(whole) - 1};
  const auto sampled = interpret_at(result.graph(), result.id(), positions, inputs, scalars, {INT64_MAX, INT64_MAX});
  for (std::size_t i = 0; i < std::size(positions); ++i) {
    core::ensure(sampled.at(i).bits() == whole[positions[i]].bits(), "the sampler agrees with the interpreter");
  }
  return {result.shape(), elements};
}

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

  return interpret_both_ways(result, inputs, scalars);
}
