#pragma once

#include <algorithm>

#include "smelt/fuse/contraction.hpp"
#include "smelt/fuse/traits.hpp"

namespace smelt::fuse {

/// Many rows may be longer than few, or than columns, since each is summed in many lanes.
inline bool is_long_sum(const graph::Graph& graph, graph::NodeId reduction) {
  constexpr std::int64_t many = 16;

  constexpr std::int64_t long_row = 1 << 19;
  const Shape& results = graph[reduction].shape;
  const Shape& terms = graph[graph[reduction].operands[0]].shape;
  int last = terms.rank() - 1;
  while (terms[last] == 1) --last;
  const bool has_many_rows = results.numel() >= many && results[last] == 1;
  return terms.numel() / results.numel() > (has_many_rows ? long_row : longest_chain);
}

inline int dequantizing_steps(const graph::Graph& graph, const graph::Node& node, const core::Vector<Traits>& all) {
  constexpr int most = 4;
  if (node.primitive != graph::Primitive::map) return 0;
  const graph::NodeId first = node.operands[0];
  if (node.op == graph::MapOp::cast) return core::is_byte(graph[first].dtype) && size_of(node.dtype) > 1 ? 1 : 0;
  const int steps = all[first].dequantizing_steps;
  const bool goes_on = (node.op == graph::MapOp::subtract || node.op == graph::MapOp::multiply) && steps > 0 &&
                       steps < most && 4 * graph[node.operands[1]].shape.numel() <= graph[first].shape.numel();
  return goes_on ? steps + 1 : 0;
}

SMELT_INLINE core::Vector<Traits> find_traits(const graph::Graph& graph, const core::Vector<graph::NodeId>& outputs,
                                              const core::Vector<int>& constant_inputs,
                                              const core::Vector<int>& stored) {
  using graph::Primitive;
  constexpr std::int64_t most_cost = 1 << 20;

  constexpr std::int64_t negligible_bytes = 1 << 16;
  constexpr std::int64_t varies = INT64_MAX;

  core::Vector<Traits> all(graph.size());
  for (const graph::NodeId output : outputs) all[output].is_output = true;
  std::vector<std::int64_t> constant_bytes(graph.size(), 0);  // of the largest constant upstream

  for (graph::NodeId id = 0; id < graph.size(); ++id) {
    const graph::Node& node = graph[id];
    const std::int64_t elements = node.shape.numel();
    const std::int64_t bytes = elements * size_of(node.dtype);
    Traits& traits = all[id];
    if (node.primitive == Primitive::map) traits.cost = cost_of(node.op);
    traits.dequantizing_steps = dequantizing_steps(graph, node, all);
    if (node.primitive == Primitive::gather) traits.cost = target::instructions::indexed_load;
    if (node.primitive == Primitive::random) {
      // Lanes with seeds of their own cannot share the four numbers of a call.
      traits.cost = target::instructions::random * (graph[node.operands[0]].shape.numel() > 1 ? 4 : 1);
    }

    graph::NodeId previous = -1;
    for (const graph::NodeId operand : node.operands) {
      if (std::exchange(previous, operand) == operand) continue;
      constant_bytes[id] = std::max(constant_bytes[id], constant_bytes[operand]);
      traits.latest_contraction = std::max(traits.latest_contraction, all[operand].latest_contraction);
      const bool is_gathered = node.primitive == Primitive::gather && operand == node.operands[0];
      if (is_gathered && all[operand].is_output) constant_bytes[id] = varies;
      if (is_gathered || node.primitive == Primitive::scatter) continue;
      if (node.primitive == Primitive::materialize && !traits.is_output) continue;
      // An operand that is repeated here is priced on its own account.
      if (graph[operand].shape.numel() < elements) continue;
      traits.follows_stored |= stored[operand] != 0 || all[operand].follows_stored;
      if (stored[operand] != 0) continue;
      traits.cost = std::min(traits.cost + all[operand].cost, most_cost);
      const graph::NodeId reduction = all[operand].reduction;
      if (reduction >= 0 && (traits.reduction < 0 || all[reduction].is_contraction)) traits.reduction = reduction;
    }

    if (node.primitive == Primitive::reduce) {
      traits.cost = 0;
      traits.reduction = id;
      traits.is_contraction = is_contraction(graph, id);
      traits.is_exclusive = traits.is_contraction || is_long_sum(graph, id);
      if (traits.is_contraction) traits.latest_contraction = id;
    }
    if (node.primitive == Primitive::nest) {
      traits = {.latest_contraction = id};
      constant_bytes[id] = varies;
    }
    if (node.primitive == Primitive::input) constant_bytes[id] = constant_inputs[node.argument] != 0 ? bytes : varies;
    // A bad index is reported by every run.
    const bool runs_each_time = node.primitive == Primitive::check || node.primitive == Primitive::scatter;
    if (node.primitive == Primitive::scalar || runs_each_time || (traits.is_output && !node.operands.empty())) {
      constant_bytes[id] = varies;
    }
    traits.is_constant = constant_bytes[id] != varies && !traits.is_output;
    // Stored wider, a constant would cost more to load than to convert.
    const bool only_widens = node.primitive == Primitive::map && node.op == graph::MapOp::cast &&
                             size_of(node.dtype) > size_of(graph[node.operands[0]].dtype);
    traits.is_foldable = !only_widens && (node.primitive == Primitive::map || node.primitive == Primitive::reduce) &&
                         traits.is_constant && constant_bytes[id] > 0 &&
                         bytes <= std::max(constant_bytes[id], negligible_bytes);
  }
  return all;
}

}  // namespace smelt::fuse
