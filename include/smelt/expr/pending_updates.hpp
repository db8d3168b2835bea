// What a recording's updates will write, while it is replayed.
#pragma once

#include <unordered_set>

#include "smelt/graph/rewrite.hpp"

namespace smelt::expr {

class PendingUpdates {
 public:
  /// `positions` are the inputs that are updated.
  PendingUpdates(const graph::Graph& graph, const core::Vector<int>& positions)
      : graph_(graph), values_(positions.size()) {
    for (const int position : positions) positions_.insert(position);
  }

  /// An update of the input `old`, which starts from what the one before gave.
  void add(int position, graph::Value old, graph::Value source) {
    std::optional<graph::Value>& value = values_[position];
    const auto may_change = [&](graph::NodeId id) { return id >= old.id() && reads_updated(id); };
    value = value ? graph::substitute({source}, {old}, {*value}, may_change)[0] : source;
  }

  void append_to(graph::Values& roots) const {
    for (const std::optional<graph::Value>& value : values_) roots.push_back(*value);
  }

 private:
  /// So that a batch norm in each step of a long chain does not look back over all of it each time.
  bool reads_updated(graph::NodeId id) {
    while (std::ssize(reads_updated_) <= id) {
      const graph::Node& node = graph_[static_cast<graph::NodeId>(reads_updated_.size())];
      bool reads = node.primitive == graph::Primitive::input && positions_.contains(node.argument);
      for (const graph::NodeId operand : node.operands) reads |= reads_updated_[operand] != 0;
      reads_updated_.push_back(reads ? 1 : 0);
    }
    return reads_updated_[id] != 0;
  }

  const graph::Graph& graph_;
  std::unordered_set<std::uint64_t> positions_;
  core::Vector<std::optional<graph::Value>> values_;
  core::Vector<int> reads_updated_;
};

}  // namespace smelt::expr
