#pragma once

#include <algorithm>
#include <span>

#include "smelt/graph/loop.hpp"
#include "smelt/graph/rewrite.hpp"

namespace smelt::expr {

/// Copies into a loop's body what depends on its stand-ins, and captures the rest.
class BodyCopier {
 public:
  BodyCopier(graph::Graph& outside, graph::LoopBuilder& loop) : outside_(outside), loop_(loop) {}

  void bind(graph::Value stand_in, graph::Value inside) { copies_[stand_in.id()] = inside.id(); }

  graph::Values copy(std::span<const graph::Value> roots) {
    const core::Vector<NodeId> ids = graph::ids_of(roots);
    find_varying(suspects_behind(ids));
    core::Vector<NodeId> needed;
    walk_back(outside_, ids, [&](NodeId id) {
      if (varies(id) && copies_[id] != uncopied) return false;
      needed.push_back(id);
      return varies(id);
    });

    graph::Graph& body = loop_.step().graph();
    const auto copy_of = [&](NodeId id) { return copies_[id]; };
    for (; !needed.empty(); needed.pop_back()) {
      const NodeId id = needed.back();
      copies_[id] = varies(id) ? add_copy(body, outside_[id], copy_of) : loop_.capture({outside_, id}).id();
    }
    graph::Values copies;
    for (const NodeId id : ids) copies.emplace_back(body, copy_of(id));
    return copies;
  }

 private:
  using NodeId = graph::NodeId;

  static constexpr NodeId uncopied = -1;

  bool varies(NodeId id) const { return copies_.contains(id); }

  /// The cotangent's placeholder if the node is a custom gradient, or else the node.
  NodeId cotangent_of(NodeId id) const {
    return outside_[id].primitive == graph::Primitive::custom_gradient ? outside_[id].operands[1] : id;
  }

  /// The nodes that might vary, from the last back. Leaving out the others keeps a chain of loops linear.
  core::Vector<NodeId> suspects_behind(const core::Vector<NodeId>& roots) const {
    core::Vector<NodeId> suspects;
    NodeId first_cotangent = outside_.size();
    walk_back(outside_, roots, [&](NodeId id) {
      if (!outside_[id].lineage.reads_stand_in && id < first_cotangent) return false;
      first_cotangent = std::min(first_cotangent, cotangent_of(id));
      suspects.push_back(id);
      return true;
    });
    return suspects;
  }

  void find_varying(const core::Vector<NodeId>& suspects) {
    for (std::size_t left = suspects.size(); left-- > 0;) {
      const NodeId id = suspects[left];
      for (const NodeId operand : outside_[id].operands) {
        if (varies(operand)) copies_.try_emplace(id, uncopied);
      }
      // A custom gradient takes its cotangent along, and so all that is made from that.
      if (!varies(id) || varies(cotangent_of(id))) continue;
      copies_[cotangent_of(id)] = uncopied;
      while (suspects[left] != cotangent_of(id)) ++left;
    }
  }

  graph::Graph& outside_;
  graph::LoopBuilder& loop_;
  graph::NodeMap copies_;  // of the nodes that vary, and at the end also of those that are captured
};

}  // namespace smelt::expr
