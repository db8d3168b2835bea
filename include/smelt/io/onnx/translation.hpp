// Walks a body's nodes in order, and has each add its part to the graph.
#pragma once

#include "smelt/io/onnx/operator.hpp"

namespace smelt::io::onnx {

inline Datum look_up(const Scope& innermost, const std::string& name) {
  if (name.empty()) return {};
  for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
    if (const auto found = scope->values.find(name); found != scope->values.end()) return found->second;
  }
  core::fail("nothing defines the value '{}'", name);
}

inline void require_type(Takes takes, DType dtype) {
  const bool is_float = core::is_float(dtype);
  const bool is_boolean = dtype == DType::boolean;
  if (takes == Takes::numbers && is_boolean) core::fail("it takes numbers, not {}", dtype);
  if (takes == Takes::floats && !is_float) core::fail("it takes floats, not {}", dtype);
  if (takes == Takes::integers && (is_float || is_boolean)) core::fail("it takes integers, not {}", dtype);
  if (takes == Takes::booleans && !is_boolean) core::fail("it takes bool, not {}", dtype);
}

inline Data apply_builtin(const Operator& builtin, const Call& call) {
  if (call.inputs() > builtin.most_inputs) {
    core::fail("it has {} inputs, but takes at most {}", call.inputs(), builtin.most_inputs);
  }
  if (builtin.takes != Takes::anything) require_type(builtin.takes, call[0].dtype());
  call.builder.graph().set_current_operator(builtin.name);
  const auto [one, several] = builtin.translation;
  Data results = one != nullptr ? Data{one(call)} : several(call);
  // These only move elements, so packed integers stay of their type.
  if (one != nullptr && builtin.takes == Takes::anything && call.has(0) && call.datum(0).bits != 0 &&
      results[0].as_tensor().dtype() == call[0].dtype()) {
    results[0].bits = call.datum(0).bits;
  }
  for (Datum& result : results) {
    if (!result.tensor) continue;
    if (result.tensor->rank() > max_rank) core::fail("its result has more than {} axes", max_rank);
    result.tensor = call.builder.folded(*result.tensor);
  }
  return results;
}

inline Data apply_function(const Function& function, const Call& call, const Scope& scope) {
  if (call.inputs() > std::ssize(function.body.inputs)) {
    core::fail("it has {} inputs, but takes at most {}", call.inputs(), function.body.inputs.size());
  }
  const std::int64_t opset = function.opset != 0 ? function.opset : scope.opset;
  return translate(function.body, {scope.builder, opset, nullptr, &call, scope.depth + 1}, call.data_from(0));
}

/// While it lives, what is added to the graph goes by a node's name, or without one by that of the node around it.
class NodeName {
 public:
  NodeName(graph::Graph& graph, const std::string& name) : graph_(graph) {
    if (!name.empty()) outer_ = graph.exchange_provenance({.scope = std::make_shared<const std::string>(name)});
  }
  NodeName(const NodeName&) = delete;
  NodeName& operator=(const NodeName&) = delete;
  ~NodeName() {
    if (outer_) graph_.exchange_provenance(std::move(*outer_));
  }

 private:
  graph::Graph& graph_;
  std::optional<graph::Provenance> outer_;
};

inline void translate_node(const Node& node, Scope& scope) {
  scope.builder.allowance.spend_node();
  scope.builder.allowance.spend_tensors(std::ssize(node.inputs) + std::ssize(node.outputs));
  Data inputs;
  for (const std::string& name : node.inputs) inputs.push_back(look_up(scope, name));
  const Call call(node, scope, std::move(inputs));
  const NodeName name(scope.builder.graph(), node.name);
  const Data results =
      node.builtin != nullptr ? apply_builtin(*node.builtin, call) : apply_function(*node.function, call, scope);
  for (int output = 0; output < call.outputs(); ++output) {
    if (!call.wants(output)) continue;
    if (output >= std::ssize(results)) core::fail("it has {} outputs, but gives {}", call.outputs(), results.size());
    scope.values[node.outputs[output]] = results[output];
  }
}

inline Data translate(const Body& body, Scope scope, const Data& inputs) {
  if (scope.depth > 2 * deepest_nesting) {
    core::fail("graphs and calls are nested more than {} deep in all", 2 * deepest_nesting);
  }
  scope.builder.allowance.spend_tensors(1 + std::ssize(body.initializers) + std::ssize(body.inputs) +
                                        std::ssize(body.outputs));
  for (const auto& weight : body.initializers) scope.values[weight->name] = datum_of(scope.builder, *weight);
  for (std::size_t input = 0; input < body.inputs.size(); ++input) {
    Datum& value = scope.values[body.inputs[input].info.name];
    if (input < inputs.size() && inputs[input].is_present()) value = inputs[input];
  }
  for (const Node& node : body.nodes) {
    try {
      translate_node(node, scope);
    } catch (const InternalError&) {
      throw;
    } catch (const Error& error) {
      std::string_view cause = error.what();
      if (cause.starts_with(node.type + ": ")) cause.remove_prefix(node.type.size() + 2);
      core::fail("{}: {}", describe(node), cause);
    }
  }
  Data outputs;
  for (const Port& output : body.outputs) outputs.push_back(look_up(scope, output.info.name));
  return outputs;
}

}  // namespace smelt::io::onnx
