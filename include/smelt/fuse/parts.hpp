// Decides what is computed between one loop or host call and the next, and what is kept in memory across them.
#pragma once

#include "smelt/core/buffer.hpp"
#include "smelt/fuse/loops.hpp"

namespace smelt::fuse {

/// Where a value is: in a buffer, or else in a scalar argument.
struct Source {
  int buffer = -1;
  Input input = {};
  int scalar = -1;

  bool exists() const { return buffer >= 0 || scalar >= 0; }
};

/// A node to be written into a buffer.
struct Destination {
  int buffer = 0;
  Output output = {};
};

/// The program so far.
struct Assembly {
  LoopedProgram program = {};
  int scalar_count = 0;
  const target::FusionCosts* costs = nullptr;
  bool fuses = true;
  std::int64_t cache_bytes = 0;
  Price price = nullptr;
  Products products = {};

  Source new_buffer(const Shape& shape, bool is_constant = false) {
    return {program.buffer_count++, {{core::contiguous_strides(shape), core::buffer_alignment}, is_constant}};
  }
};

inline Destination destination_for(graph::NodeId id, const Source& source) {
  return {source.buffer, {id, source.input.placement}};
}

/// What is fused as one graph, and the loop or the host call that follows it.
struct Part {
  core::Vector<Destination> destinations = {};
  bool is_constant = false;
  graph::NodeId loop = -1;
  graph::NodeId host_call = -1;
  core::Vector<graph::NodeId> results = {};            // of the loop, in order; -1 for one that is not needed
  core::Vector<std::pair<Source, Source>> turns = {};  // for each carried operand: the first one read, and the other
  core::Vector<graph::NodeId> loaded = {};
  core::Vector<graph::NodeId> computed = {};  // each before its operands
};

/// The parts of one graph: the whole program's, or a body's.
class Partition {
 public:
  /// A body's one scalar is its step's number, in `step_scalar`. The whole program's scalars keep their numbers.
  /// The last part writes all of `destinations`, so that every loop has read the inputs that they overwrite.
  Partition(Assembly& assembly, const graph::Graph& graph, const core::Vector<Source>& inputs,
            const core::Vector<Destination>& destinations, int step_scalar)
      : assembly_(assembly),
        graph_(graph),
        sources_(graph.size()),
        is_constant_(graph.size(), 1),
        part_of_(graph.size(), -1),
        results_(graph.size()) {
    find_leaves(inputs, step_scalar);
    for (core::Vector<NodeId> cuts = find_cuts(destinations); !cuts.empty(); cuts.pop_back()) {
      if (graph_[cuts.back()].primitive == Primitive::loop) {
        plan_loop(cuts.back());
      } else {
        plan_host_call(cuts.back());
      }
    }
    add_part({.destinations = destinations});
  }

  const core::Vector<Part>& parts() const { return parts_; }
  const Source& source_of(graph::NodeId id) const { return sources_[id]; }

 private:
  using NodeId = graph::NodeId;
  using Primitive = graph::Primitive;
  using Role = graph::Loop::Role;

  /// Notes where the inputs and scalars are, and what is made from constant ones alone.
  void find_leaves(const core::Vector<Source>& inputs, int step_scalar) {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const graph::Node& node = graph_[id];
      if (node.primitive == Primitive::input) sources_[id] = inputs[node.argument];
      if (node.primitive == Primitive::scalar) sources_[id].scalar = step_scalar >= 0 ? step_scalar : node.argument;
      if (sources_[id].exists()) is_constant_[id] = sources_[id].input.is_constant ? 1 : 0;
      for (const Primitive runs_each_time :
           {Primitive::loop, Primitive::host_call, Primitive::check, Primitive::scatter}) {
        if (node.primitive == runs_each_time) is_constant_[id] = 0;
      }
      for (const NodeId operand : node.operands) is_constant_[id] &= is_constant_[operand];
    }
  }

  /// Gives a buffer to each result of a loop that is needed, and lists those loops, the last first. A host call is
  /// made even if nothing reads it, since another process may.
  core::Vector<NodeId> find_cuts(const core::Vector<Destination>& destinations) {
    core::Vector<NodeId> roots;
    for (const Destination& destination : destinations) roots.push_back(destination.output.node);
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (graph_[id].primitive == Primitive::host_call) roots.push_back(id);
    }
    core::Vector<NodeId> cuts;
    walk_back(graph_, roots, [&](NodeId id) {
      const graph::Node& node = graph_[id];
      const bool calls_host = node.primitive == Primitive::host_call;
      if (calls_host || node.primitive == Primitive::loop) cuts.push_back(id);
      if (calls_host || node.primitive == Primitive::loop_result) sources_[id] = assembly_.new_buffer(node.shape);
      if (node.primitive == Primitive::loop_result) {
        const graph::Loop& loop = *graph_[node.operands[0]].loop;
        results_[node.operands[0]].resize(loop.operands.size() + loop.stacked.size(), -1);
        results_[node.operands[0]][node.result] = id;
      }
      return true;
    });
    return cuts;
  }

  void store(NodeId id, Part& part) {
    sources_[id] = assembly_.new_buffer(graph_[id].shape, part.is_constant);
    part.destinations.push_back(destination_for(id, sources_[id]));
  }

  /// Whether an earlier part has computed a node that is better kept than computed again.
  bool is_inherited(NodeId id) const {
    const bool is_free = graph_[id].operands.empty() || graph_[id].primitive == Primitive::reindex;
    return part_of_[id] >= 0 && !is_free && !graph_[id].lineage.is_expanded && is_constant_[id] == 0;
  }

  void plan_loop(NodeId id) {
    const graph::Node& node = graph_[id];
    Part constants{.is_constant = true};
    Part before{.loop = id, .results = results_[id]};
    for (int index = 0; index < std::ssize(node.operands); ++index) {
      const NodeId operand = node.operands[index];
      if (node.loop->operands[index].role == Role::carried) {
        const NodeId result = before.results[index];
        const Source last = result >= 0 ? sources_[result] : assembly_.new_buffer(graph_[operand].shape);
        const Source other = assembly_.new_buffer(graph_[operand].shape);
        before.turns.push_back(node.loop->steps % 2 == 0 ? std::pair(last, other) : std::pair(other, last));
        before.destinations.push_back(destination_for(operand, before.turns.back().first));
      } else if (!sources_[operand].exists()) {
        store(operand, is_constant_[operand] != 0 ? constants
                       : is_inherited(operand)    ? parts_[part_of_[operand]]
                                                  : before);
      }
    }
    add_part(std::move(constants));
    add_part(std::move(before));
  }

  void plan_host_call(NodeId id) {
    Part before{.host_call = id};
    for (const NodeId part : std::span(graph_[id].operands).subspan(1)) {
      before.destinations.push_back(destination_for(part, assembly_.new_buffer(graph_[part].shape)));
    }
    add_part(std::move(before));
  }

  /// Finds what a part computes, and has earlier parts keep what it loads.
  void add_part(Part part) {
    const int position = static_cast<int>(parts_.size());
    core::Vector<NodeId> roots;
    for (const auto& [buffer, output] : part.destinations) {
      roots.push_back(output.node);
      if (sources_[output.node].buffer == buffer) part_of_[output.node] = position;
    }
    walk_back(graph_, roots, [&](NodeId id) {
      if (!sources_[id].exists() && is_inherited(id)) store(id, parts_[part_of_[id]]);
      const bool is_loaded = sources_[id].exists() && part_of_[id] != position;
      (is_loaded ? part.loaded : part.computed).push_back(id);
      if (!is_loaded) part_of_[id] = position;
      return !is_loaded;
    });
    parts_.push_back(std::move(part));
  }

  Assembly& assembly_;
  const graph::Graph& graph_;
  core::Vector<Source> sources_;  // of the nodes that some part leaves in memory
  core::Vector<int> is_constant_;
  core::Vector<int> part_of_;                   // the last part that computes each node
  core::Vector<core::Vector<NodeId>> results_;  // of each loop, as a part has them
  core::Vector<Part> parts_;
};

}  // namespace smelt::fuse
