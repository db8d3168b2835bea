#pragma once

#include <span>

#include "smelt/graph/loop.hpp"
#include "smelt/graph/rewrite.hpp"

namespace smelt::expr {

/// Copies into a loop's body what depends on its stand-ins, and captures the rest.
class BodyCopier {
 public:
  BodyCopier(graph::Graph& outside, graph::LoopBuilder& loop)
      : outside_(outside), loop_(loop), varies_(outside.size(), 0), copy_of_(outside.size(), -1) {}

  void bind(graph::Value stand_in, graph::Value inside) {
    varies_[stand_in.id()] = 1;
    copy_of_[stand_in.id()] = inside.id();
  }

  graph::Values copy(std::span<const graph::Value> roots) {
    find_varying();
    graph::Graph& body = loop_.step().graph();
    const core::Vector<int> is_needed = needed_by(roots);
    for (graph::NodeId id = 0; id < std::ssize(is_needed); ++id) {
      if (is_needed[id] == 0 || copy_of_[id] >= 0) continue;
      copy_of_[id] = varies_[id] != 0 ? add_copy(body, outside_[id], copy_of_) : loop_.capture({outside_, id}).id();
    }
    graph::Values copies;
    for (const graph::Value root : roots) copies.emplace_back(body, copy_of_[root.id()]);
    return copies;
  }

 private:
  void find_varying() {
    for (graph::NodeId id = 0; id < std::ssize(varies_); ++id) {
      const graph::Node& node = outside_[id];
      for (const graph::NodeId operand : node.operands) varies_[id] |= varies_[operand];
      // A custom gradient takes its cotangent along, and so all that is made from that.
      if (node.primitive == graph::Primitive::custom_gradient && varies_[id] != 0 && varies_[node.operands[1]] == 0) {
        id = node.operands[1];
        varies_[id] = 1;
      }
    }
  }

  core::Vector<int> needed_by(std::span<const graph::Value> roots) const {
    core::Vector<int> is_needed(varies_.size(), 0);
    for (const graph::Value root : roots) is_needed[root.id()] = 1;
    for (auto id = static_cast<graph::NodeId>(varies_.size()) - 1; id >= 0; --id) {
      if (is_needed[id] == 0 || varies_[id] == 0 || copy_of_[id] >= 0) continue;
      for (const graph::NodeId operand : outside_[id].operands) is_needed[operand] = 1;
    }
    return is_needed;
  }

  graph::Graph& outside_;
  graph::LoopBuilder& loop_;
  core::Vector<int> varies_;
  core::Vector<graph::NodeId> copy_of_;
};

}  // namespace smelt::expr
