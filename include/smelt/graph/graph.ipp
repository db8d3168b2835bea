#pragma once

#include "smelt/graph/graph.hpp"
#include "smelt/graph/window.hpp"

namespace smelt::graph {

SMELT_INLINE core::Words key_of(const Node& node) {
  core::Words key{static_cast<int>(node.primitive),
                  static_cast<int>(node.dtype),
                  static_cast<int>(node.op),
                  node.slot,
                  node.number.bits(),
                  node.shape.rank(),
                  std::ssize(node.operands)};
  for (const std::int64_t extent : node.shape) key.push_back(extent);
  for (const NodeId operand : node.operands) key.push_back(operand);
  node.mask.encode(key);
  for (const Index& index : node.indices) index.encode(key);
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

SMELT_INLINE NodeId Graph::add(Node node) {
  const auto [entry, is_new] = known_.try_emplace(key_of(node), size());
  if (is_new) {
    node.origin = current_operator_;
    nodes_.push_back(std::make_unique<Node>(std::move(node)));
  }
  return entry->second;
}

SMELT_INLINE void Graph::note_sweep(NodeId first, Sweep sweep) {
  const core::Shared<Sweep> shared = std::make_shared<const Sweep>(std::move(sweep));
  for (NodeId id = first; id < size(); ++id) {
    if (nodes_[id]->primitive == Primitive::reduce) nodes_[id]->sweep = shared;
  }
}

SMELT_INLINE Variables axes_of(const Shape& shape) {
  Variables axes;
  for (int axis = 0; axis < shape.rank(); ++axis) axes.push_back({axis, shape[axis]});
  return axes;
}

SMELT_INLINE Shape with_extent(const Shape& shape, int axis, std::int64_t extent) {
  std::vector<std::int64_t> extents = shape.extents();
  extents[axis] = extent;
  return extents;
}

}  // namespace smelt::graph
