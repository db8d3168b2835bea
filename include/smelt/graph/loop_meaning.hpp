// The reference interpreter's part for loops. A `loop` node's elements are those of all its results, end to end.
#pragma once

#include <algorithm>

#include "smelt/graph/graph.hpp"

namespace smelt::graph {

/// Where a result starts among the elements of its loop. The index after the last one gives their count.
inline std::int64_t start_of_result(const Loop& loop, int index) {
  std::int64_t start = 0;
  const int operands = static_cast<int>(loop.operands.size());
  for (int earlier = 0; earlier < index; ++earlier) {
    if (earlier >= operands) {
      start += loop.steps * loop.body[loop.stacked[earlier - operands]].shape.numel();
    } else if (loop.operands[earlier].role == Loop::Role::carried) {
      start += loop.body[loop.operands[earlier].input].shape.numel();
    }
  }
  return start;
}

inline core::Vector<core::Number> slice_at(const core::Vector<core::Number>& whole, const Shape& shape, int axis,
                                           std::int64_t start, std::int64_t size) {
  const std::int64_t stride = core::contiguous_strides(shape)[axis];
  core::Vector<core::Number> part;
  for (std::int64_t flat = 0; flat < std::ssize(whole); ++flat) {
    const std::int64_t position = flat / stride % shape[axis];
    if (position >= start && position < start + size) part.push_back(whole[flat]);
  }
  return part;
}

/// `values` has the elements of the nodes before the loop. `run_body` gives those of every node of the body, from the
/// body's inputs and the step's number.
inline core::Vector<core::Number> interpret_loop(const Graph& graph, const Node& node, const Tensors& values,
                                                 core::FunctionRef<Tensors(const Tensors&, std::int64_t)> run_body) {
  const Loop& loop = *node.loop;
  const int operands = static_cast<int>(loop.operands.size());
  core::Vector<core::Number> results(start_of_result(loop, operands + static_cast<int>(loop.stacked.size())));
  Tensors inputs;
  for (const NodeId operand : node.operands) inputs.push_back(values[operand]);
  for (std::int64_t taken = 0; taken < loop.steps; ++taken) {
    const std::int64_t step = loop.is_reversed ? loop.steps - 1 - taken : taken;
    for (int index = 0; index < operands; ++index) {
      const auto [role, input, next, axis, start] = loop.operands[index];
      if (role != Loop::Role::sliced) continue;
      const std::int64_t size = loop.body[input].shape[axis];
      inputs[index] =
          slice_at(values[node.operands[index]], graph[node.operands[index]].shape, axis, start + step * size, size);
    }
    const Tensors inside = run_body(inputs, step);
    for (int index = 0; index < operands; ++index) {
      if (loop.operands[index].role != Loop::Role::carried) continue;
      inputs[index] = inside[loop.operands[index].next];
      std::copy(inputs[index].begin(), inputs[index].end(), results.begin() + start_of_result(loop, index));
    }
    for (int stack = 0; stack < std::ssize(loop.stacked); ++stack) {
      const core::Vector<core::Number>& layer = inside[loop.stacked[stack]];
      const std::int64_t start = start_of_result(loop, operands + stack) + step * std::ssize(layer);
      std::copy(layer.begin(), layer.end(), results.begin() + start);
    }
  }
  return results;
}

}  // namespace smelt::graph
