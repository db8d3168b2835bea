// Follows the pointwise work after a contraction forwards, through its readers.
#pragma once

#include <algorithm>

#include "smelt/fuse/users.hpp"

namespace smelt::fuse {

class Epilogues {
 public:
  using NodeId = graph::NodeId;

  explicit Epilogues(const Request& request) : graph_(request.graph), users_(request), facts_(graph_.size()) {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const graph::Node& node = graph_[id];
      Facts& facts = facts_[id];
      const bool is_input = node.primitive == Primitive::input;
      const bool is_number = node.primitive == Primitive::scalar || node.primitive == Primitive::literal;
      facts.is_given = is_input ? core::is_float(node.dtype) : is_number || is_elementwise(node);
      facts.is_constant = is_input ? request.inputs[node.argument].is_constant : node.primitive != Primitive::scalar;
      for (const NodeId operand : node.operands) {
        facts.is_given &= facts_[operand].is_given && users_.is_root[operand] == 0;
        facts.is_constant &= facts_[operand].is_constant;
      }
    }
  }

  bool is_live(NodeId id) const { return users_.is_root[id] != 0 || !users_.of[id].empty(); }
  /// Whether it is made element by element from numbers and inputs of floats, as a weight or a bias is. A quantised
  /// weight is not, since it must stay compressed.
  bool is_given(NodeId id) const { return facts_[id].is_given; }
  bool is_constant(NodeId id) const { return facts_[id].is_constant; }

  /// The next node through which all readers of `from` pass, or -1. It is a view of `from`, or else the way to it is
  /// pointwise, and reads besides only what is given and has at most so many `elements`.
  NodeId step_after(NodeId from, std::int64_t elements) const {
    constexpr std::size_t most_nodes = 32;
    core::Vector<NodeId> passed(1, from);
    core::Vector<NodeId> waiting;
    const auto is_known = [&](NodeId id) {
      return std::ranges::count(passed, id) > 0 || (is_given(id) && graph_[id].shape.numel() <= elements);
    };
    while (passed.size() < most_nodes && users_.is_root[passed.back()] == 0) {
      for (const NodeId reader : users_.of[passed.back()]) {
        if (std::ranges::count(waiting, reader) == 0) waiting.push_back(reader);
      }
      const NodeId id = std::ranges::min(waiting);
      core::erase(waiting, id);
      const graph::Node& node = graph_[id];
      if (!is_elementwise(node) || node.shape.numel() != graph_[from].shape.numel()) break;
      if (node.primitive == Primitive::reindex) return passed.size() == 1 && waiting.empty() ? id : -1;
      if (!std::ranges::all_of(node.operands, is_known)) break;
      if (waiting.empty()) return id;
      passed.push_back(id);
    }
    return -1;
  }

  /// Whether a contraction loses next to nothing if its kernel ends at `id`: what could have followed in that kernel
  /// is a few instructions, and leads neither to an output nor to a reduction that could have gone with it.
  bool may_end_at(NodeId id) const {
    constexpr int most_instructions = 4;
    constexpr int most_steps = 16;
    const auto reduces = [&](NodeId reader) { return graph_[reader].primitive == Primitive::reduce; };
    int instructions = 0;
    for (int step = 0; step < most_steps && instructions <= most_instructions; ++step) {
      const core::Vector<NodeId>& readers = users_.of[id];
      const std::int64_t elements = graph_[id].shape.numel();
      if (users_.is_root[id] != 0 || std::ranges::any_of(readers, reduces)) return false;
      const NodeId next = step_after(id, elements);
      if (readers.size() > 1) return next < 0;
      const graph::Node& reader = graph_[readers[0]];
      if (!is_elementwise(reader) || reader.shape.numel() > elements) return true;
      if (reader.primitive == Primitive::map && next < 0) return false;
      instructions += reader.primitive == Primitive::map ? cost_of(reader.op) : 0;
      id = readers[0];
    }
    return false;
  }

 private:
  using Primitive = graph::Primitive;

  struct Facts {
    bool is_given = false;
    bool is_constant = false;
  };

  static bool is_elementwise(const graph::Node& node) {
    return node.primitive == Primitive::map || node.primitive == Primitive::reindex;
  }

  const graph::Graph& graph_;
  const Users users_;
  core::Vector<Facts> facts_;
};

}  // namespace smelt::fuse
