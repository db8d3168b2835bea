// The tensor program: a list of primitives, each after its operands.
#pragma once

#include <memory>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "smelt/graph/index.hpp"
#include "smelt/graph/operations.hpp"

namespace smelt::graph {

using NodeId = int;

enum class Primitive : std::uint8_t {
  input,    ///< The tensor in `slot`.
  scalar,   ///< The run-time number in `slot`.
  literal,  ///< `number`.
  iota,     ///< `indices[0]`, as an i64.
  map,      ///< `op` on operands that broadcast to `shape`.
  reindex,  ///< The operand at `indices` where `mask` holds, and `number` elsewhere.
  reduce,   ///< The operand folded with `op` along the axes at which `shape` has 1.
};

/// In `indices` and `mask`, variable i is the position along the node's own axis i.
struct Node {
  Primitive primitive = Primitive::literal;
  DType dtype = DType::f32;
  Shape shape = {};
  std::vector<NodeId> operands = {};
  MapOp op = MapOp::cast;
  int slot = 0;
  core::Number number = {};
  Indices indices = {};
  Mask mask = {};
  std::string_view origin = {};  // the operator that made the node; for messages only
};

class Graph {
 public:
  /// Adds a node, or finds the one that is equal to it.
  NodeId add(Node node);

  const Node& operator[](NodeId id) const { return *nodes_[id]; }
  int size() const { return static_cast<int>(nodes_.size()); }

  /// The operator being lowered. Errors and new nodes carry its name, which must outlive the graph.
  std::string_view current_operator() const { return current_operator_; }
  void set_current_operator(std::string_view name) { current_operator_ = name; }

 private:
  std::vector<std::unique_ptr<const Node>> nodes_;
  std::unordered_map<core::Words, NodeId, core::WordsHash> known_;
  std::string_view current_operator_;
};

/// The variables that stand for the axes of a node of this shape.
Variables axes_of(const Shape& shape);

}  // namespace smelt::graph

#ifndef SMELT_COMPILED
#include "smelt/graph/graph.ipp"
#endif
