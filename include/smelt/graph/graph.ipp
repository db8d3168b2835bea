#pragma once

#include "smelt/graph/graph.hpp"

namespace smelt::graph {

SMELT_INLINE NodeId Graph::add(Node node) {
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

  const auto [entry, is_new] = known_.try_emplace(key, size());
  if (is_new) {
    node.origin = current_operator_;
    nodes_.push_back(std::make_unique<const Node>(std::move(node)));
  }
  return entry->second;
}

SMELT_INLINE Variables axes_of(const Shape& shape) {
  Variables axes;
  for (int axis = 0; axis < shape.rank(); ++axis) axes.push_back({axis, shape[axis]});
  return axes;
}

}  // namespace smelt::graph
