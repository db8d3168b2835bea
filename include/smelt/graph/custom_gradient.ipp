#pragma once

#include "smelt/graph/custom_gradient.hpp"
#include "smelt/graph/reindex.hpp"
#include "smelt/graph/rewrite.hpp"

namespace smelt::graph {

inline bool can_have_gradient(Value y) {
  const Graph& graph = y.graph();
  return graph.is_differentiated() && core::is_float(y.dtype()) && (y.shape().numel() > 0 || graph.calls_host());
}

inline Value mark(Value y, const Values& inputs, Value cotangent, const Values& gradients, int identity) {
  if (!can_have_gradient(y)) return y;
  core::ensure(gradients.size() == inputs.size(), "a rule gives a gradient for each input");
  Node node{.primitive = Primitive::custom_gradient,
            .dtype = y.dtype(),
            .shape = y.shape(),
            .operands = {y.id(), cotangent.id()},
            .identity = identity};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    node.operands.insert(node.operands.end(), {inputs[i].id(), gradients[i].id()});
  }
  return {y.graph(), y.graph().add(std::move(node)), y.is_element()};
}

SMELT_INLINE Value with_gradient(Value y, const Values& inputs, Value cotangent, const Values& gradients) {
  return mark(y, inputs, cotangent, gradients, -1);
}

SMELT_INLINE Value with_gradient(Value y, const Values& inputs, core::FunctionRef<Values(Value)> rule) {
  if (!can_have_gradient(y)) return y;
  const Value cotangent = placeholder(y);
  if (y.shape().numel() > 0) return with_gradient(y, inputs, cotangent, rule(cotangent));
  Values zeros;
  for (const Value input : inputs) zeros.push_back(in_place_of(input.literal(0), {cotangent}));
  return with_gradient(y, inputs, cotangent, zeros);
}

SMELT_INLINE Value stop_gradient(Value x) {
  return with_gradient(x, {}, [](Value) { return Values(); });
}

SMELT_INLINE Value watch(Value x, int identity) {
  if (!can_have_gradient(x)) return x;
  const Value cotangent = placeholder(x);
  return mark(x, {x}, cotangent, {cotangent}, identity);
}

SMELT_INLINE bool is_watched(const Node& node) {
  return node.primitive == Primitive::custom_gradient && node.identity >= 0;
}

}  // namespace smelt::graph
