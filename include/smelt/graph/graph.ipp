#pragma once

#include <algorithm>
#include <memory>

#include "smelt/graph/graph.hpp"
#include "smelt/graph/window.hpp"

namespace smelt::graph {

SMELT_INLINE core::Words key_of(const Node& node) {
  core::Words key{static_cast<int>(node.primitive),
                  static_cast<int>(node.dtype),
                  static_cast<int>(node.op),
                  node.argument | node.axis | node.stream | node.result | int{node.is_carried},
                  node.identity,
                  node.number.bits(),
                  node.shape.rank(),
                  std::ssize(node.operands)};
  for (const std::int64_t extent : node.shape) key.push_back(extent);
  for (const NodeId operand : node.operands) key.push_back(operand);
  node.mask.encode(key);
  for (const Index& index : node.indices) index.encode(key);
  if (node.workspace_limit != INT64_MAX) key.push_back(node.workspace_limit);
  if (node.host_function != nullptr) key.push_back(reinterpret_cast<std::intptr_t>(node.host_function));
  if (node.loop != nullptr) key.insert(key.end(), node.loop->key.begin(), node.loop->key.end());
  return key;
}

SMELT_INLINE core::Words key_of(const Loop& loop) {
  core::Words key{loop.steps, loop.is_reversed ? 1 : 0, std::ssize(loop.operands), std::ssize(loop.stacked)};
  for (const Loop::Operand& operand : loop.operands) {
    key.insert(key.end(), {static_cast<int>(operand.role), operand.axis, operand.start, operand.next});
  }
  key.insert(key.end(), loop.stacked.begin(), loop.stacked.end());
  for (NodeId id = 0; id < loop.body.size(); ++id) {
    const core::Words words = key_of(loop.body[id]);
    key.push_back(std::ssize(words));
    key.insert(key.end(), words.begin(), words.end());
  }
  return key;
}

inline Lineage lineage_of(const Graph& graph, const Node& node) {
  const std::int64_t elements = node.shape.numel();
  const bool is_elementwise = node.primitive == Primitive::map || node.primitive == Primitive::reindex;
  const bool is_source = !is_elementwise && node.primitive != Primitive::iota && node.primitive != Primitive::check;
  Lineage lineage{.source_elements = is_source ? elements : 1,
                  .is_pointwise = is_elementwise || node.operands.empty() || node.primitive == Primitive::loop_result,
                  .reads_stand_in = node.primitive == Primitive::placeholder && node.identity != 0};
  for (const NodeId id : node.operands) {
    const Lineage& operand = graph[id].lineage;
    lineage.source_elements = std::min(std::max(lineage.source_elements, operand.source_elements), elements);
    if (operand.reads_stand_in) lineage.reads_stand_in = true;
    if (is_elementwise && !operand.is_pointwise && graph[id].shape.numel() >= elements) lineage.is_pointwise = false;
  }
  lineage.is_expanded = elements > lineage.source_elements;
  return lineage;
}

SMELT_INLINE NodeId Graph::add(Node node) {
  node.lineage = lineage_of(*this, node);
  const auto [entry, is_new] = known_.try_emplace(key_of(node), size());
  if (is_new) {
    node.origin = current_operator_;
    if (node.provenance.label == nullptr) node.provenance.label = provenance_.label;
    if (node.provenance.scope == nullptr) node.provenance.scope = provenance_.scope;
    if (provenance_.is_gradient) node.provenance.is_gradient = true;
    nodes_.push_back(std::make_unique<Node>(std::move(node)));
  }
  return entry->second;
}

SMELT_INLINE void Graph::note_sweep(NodeId first, Sweep sweep) {
  const std::shared_ptr<const Sweep> shared = std::make_shared<const Sweep>(std::move(sweep));
  for (NodeId id = first; id < size(); ++id) {
    if (nodes_[id]->primitive == Primitive::reduce) nodes_[id]->sweep = shared;
  }
}

SMELT_INLINE void Graph::note_label(NodeId root, const std::string& label) {
  const std::shared_ptr<const std::string> shared = std::make_shared<const std::string>(label);
  walk_back(*this, {root}, [&](NodeId id) {
    if (nodes_[id]->provenance.label != nullptr) return false;
    nodes_[id]->provenance.label = shared;
    return true;
  });
}

SMELT_INLINE void walk_back(const Graph& graph, core::Vector<NodeId> roots, core::FunctionRef<bool(NodeId)> visit) {
  core::Vector<NodeId> heap = std::move(roots);
  std::make_heap(heap.begin(), heap.end());
  for (NodeId previous = -1; !heap.empty();) {
    std::pop_heap(heap.begin(), heap.end());
    const NodeId id = heap.back();
    heap.pop_back();
    if (std::exchange(previous, id) == id || !visit(id)) continue;
    for (const NodeId operand : graph[id].operands) {
      heap.push_back(operand);
      std::push_heap(heap.begin(), heap.end());
    }
  }
}

SMELT_INLINE bool sums_products(const Graph& graph, const Node& reduction) {
  const Node& terms = graph[reduction.operands[0]];
  return reduction.op == MapOp::add && terms.primitive == Primitive::map && terms.op == MapOp::multiply;
}

SMELT_INLINE Variables axes_of(const Shape& shape) {
  Variables axes;
  for (int axis = 0; axis < shape.rank(); ++axis) axes.push_back({axis, shape[axis]});
  return axes;
}

SMELT_INLINE Indices own_axes(const Shape& shape) {
  const Variables axes = axes_of(shape);
  return {axes.begin(), axes.end()};
}

SMELT_INLINE Shape with_extent(const Shape& shape, int axis, std::int64_t extent) {
  std::vector<std::int64_t> extents = shape.extents();
  extents[axis] = extent;
  return extents;
}

}  // namespace smelt::graph
