#pragma once

#include <algorithm>

#include "smelt/core/host_elements.hpp"
#include "smelt/fuse/narrow_products.hpp"
#include "smelt/fuse/rewriter.hpp"

namespace smelt::fuse {

/// A contraction does, and so does a product of one row with a constant matrix, whose time is that of reading it.
inline bool gains_from_bf16(const graph::Graph& graph, const core::Vector<Traits>& traits, graph::NodeId id) {
  constexpr std::int64_t least_k = 16;
  constexpr std::int64_t least_matrix = 1 << 16;
  const graph::Node& sum = graph[id];
  if (sum.primitive != graph::Primitive::reduce || sum.dtype != DType::f32 || !sums_products(graph, sum)) return false;
  const graph::Node& product = graph[sum.operands[0]];
  const std::int64_t terms = product.shape.numel();
  const auto is_matrix = [&](graph::NodeId operand) {
    const bool is_kept = traits[operand].is_foldable || (traits[operand].is_constant && traits[operand].cost == 0);
    return is_kept && graph[operand].lineage.source_elements == terms && terms >= least_matrix;
  };
  const auto is_wide = [&](graph::NodeId operand) { return !widens_narrow_float(graph, operand); };
  const bool streams_matrix = sum.shape.numel() >= least_k && std::ranges::any_of(product.operands, is_matrix);
  return (traits[id].is_contraction || streams_matrix) && terms >= least_k * sum.shape.numel() &&
         std::ranges::any_of(product.operands, is_wide);
}

inline graph::Value rounded_to_bf16(const graph::Graph& graph, Rewriter& copies, graph::NodeId id) {
  core::Vector<graph::NodeId> views;
  for (; graph[id].primitive == graph::Primitive::reindex; id = graph[id].operands[0]) views.push_back(id);
  const bool is_rounded = widens_narrow_float(graph, id) && graph[graph[id].operands[0]].dtype == DType::bf16;
  graph::Value value = is_rounded ? copies[graph[id].operands[0]] : copies.cast_in_place(id, DType::bf16);
  for (; !views.empty(); views.pop_back()) {
    graph::Node view = graph[views.back()];
    view.number = core::rounded_to(DType::bf16, view.number);
    value = copies.on(std::move(view), value);
  }
  return widen(value);
}

SMELT_INLINE std::optional<Request> with_bf16_products(const Request& request, graph::Graph& result) {
  if (!request.products.rounds_to_bf16) return std::nullopt;
  const graph::Graph& graph = request.graph;
  const core::Vector<Traits> traits = traits_of(request);
  Rewriter copies(request);
  return copies.run(result, [&](graph::NodeId id) -> std::optional<graph::Value> {
    if (!gains_from_bf16(graph, traits, id)) return std::nullopt;
    const core::Vector<graph::NodeId>& operands = graph[graph[id].operands[0]].operands;
    const graph::Value a = rounded_to_bf16(graph, copies, operands[0]);
    return copies.on(graph[id], a * rounded_to_bf16(graph, copies, operands[1]));
  });
}

}  // namespace smelt::fuse
