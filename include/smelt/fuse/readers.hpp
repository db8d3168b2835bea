// Who reads each result and each input from memory, once nodes are grouped.
#pragma once

#include <algorithm>

#include "smelt/fuse/grouping.hpp"
#include "smelt/fuse/program.hpp"

namespace smelt::fuse {

/// It holds instances, so it stays true when their groups are put in another order.
class Readers {
 public:
  Readers(const Request& request, const Grouping& grouping, const core::Vector<graph::NodeId>& cuts)
      : grouping_(grouping),
        loads_(request.graph.size()),
        outputs_(request.graph.size()),
        is_materialized_(request.graph.size(), 0),
        input_reads_(request.inputs.size()) {
    for (const graph::NodeId cut : cuts) is_materialized_[cut] = 1;
    for (int id = 0; id < std::ssize(grouping.instances); ++id) {
      const Instance& instance = grouping.instances[id];
      const graph::Node& node = request.graph[instance.node];
      if (!instance.is_inlined) loads_[instance.node].push_back(id);
      if (node.primitive == graph::Primitive::materialize) is_materialized_[node.operands[0]] = 1;
      if (node.primitive == graph::Primitive::input) input_reads_[node.argument].push_back(id);
    }
    for (int output = 0; output < std::ssize(request.outputs); ++output) {
      outputs_[request.outputs[output].node].push_back(output);
    }
  }

  /// Whether any group loads what another has stored for the node.
  bool is_loaded(graph::NodeId id) const { return !loads_[id].empty(); }

  /// The last group to load a node; or -1 if none does, or it is stored whole: an output, a cut or what is
  /// materialized.
  int last_reader(graph::NodeId id) const {
    if (!is_loaded(id) || !outputs_[id].empty() || is_materialized_[id] != 0) return -1;
    int last = INT32_MAX;
    for (const int load : loads_[id]) last = std::min(last, grouping_.instances[load].group);
    return last;
  }

  /// The positions of the request's outputs that get a node.
  const core::Vector<int>& outputs_of(graph::NodeId id) const { return outputs_[id]; }

  /// Whether `holds` is true of every instance of the inputs in `inputs`.
  bool all_reads_of(const core::Vector<int>& inputs, core::FunctionRef<bool(const Instance&)> holds) const {
    for (const int input : inputs) {
      for (const int read : input_reads_[input]) {
        if (!holds(grouping_.instances[read])) return false;
      }
    }
    return true;
  }

 private:
  const Grouping& grouping_;
  core::Vector<core::Vector<int>> loads_;
  core::Vector<core::Vector<int>> outputs_;
  core::Vector<int> is_materialized_;
  core::Vector<core::Vector<int>> input_reads_;
};

}  // namespace smelt::fuse
