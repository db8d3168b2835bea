#pragma once

#include <algorithm>

#include "smelt/core/buffer.hpp"
#include "smelt/fuse/layout.hpp"
#include "smelt/fuse/loops.hpp"
#include "smelt/graph/loop.hpp"

namespace smelt::fuse {

/// Where a value is: in a buffer, or else in a scalar slot.
struct Source {
  int buffer = -1;
  Input input = {};
  int scalar = -1;

  bool exists() const { return buffer >= 0 || scalar >= 0; }
};

/// A node to be written into a buffer.
struct Target {
  int buffer = 0;
  Output output = {};
};

/// The program so far.
struct Assembly {
  LoopedProgram program = {};
  int buffer_count = 0;
  int scalar_count = 0;
  bool fuses = true;

  Source new_buffer(const Shape& shape, bool is_constant = false) {
    return {buffer_count++, {{core::contiguous_strides(shape), core::buffer_alignment}, is_constant}};
  }
};

/// Writes the kernels of one graph: the whole program's, or a body's.
class GraphCutter {
 public:
  /// A body's one scalar is its step's number, in `step_slot`. The whole program's scalars keep their slots.
  GraphCutter(Assembly& assembly, const graph::Graph& graph, const core::Vector<Source>& inputs, int step_slot = -1)
      : assembly_(assembly),
        graph_(graph),
        inputs_(inputs),
        bulks_(graph::find_bulks(graph)),
        sources_(graph.size()),
        is_constant_(graph.size(), 1),
        part_of_(graph.size(), -1) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      const graph::Node& node = graph[id];
      if (node.primitive == Primitive::input) sources_[id] = inputs[node.slot];
      if (node.primitive == Primitive::scalar) sources_[id].scalar = step_slot >= 0 ? step_slot : node.slot;
      if (sources_[id].exists()) is_constant_[id] = sources_[id].input.is_constant ? 1 : 0;
      for (const Primitive runs_each_time :
           {Primitive::loop, Primitive::host_call, Primitive::check, Primitive::scatter}) {
        if (node.primitive == runs_each_time) is_constant_[id] = 0;
      }
      for (const NodeId operand : node.operands) is_constant_[id] &= is_constant_[operand];
    }
  }

  /// The last part writes all of `targets`, so that every loop has read the inputs that they overwrite.
  void write(const core::Vector<Target>& targets) {
    for (const NodeId cut : find_cuts(targets)) {
      if (graph_[cut].primitive == Primitive::loop) {
        plan_loop(cut);
      } else {
        plan_host_call(cut);
      }
    }
    add_part({.targets = targets});
    for (const Part& part : parts_) {
      write_kernels(part);
      if (part.loop >= 0) write_loop(part);
      if (part.host_call >= 0) write_host_call(part);
    }
  }

 private:
  using NodeId = graph::NodeId;
  using Primitive = graph::Primitive;
  using Role = graph::Loop::Role;

  /// What is fused as one graph, and the loop or the host call that follows it.
  struct Part {
    core::Vector<Target> targets = {};
    bool is_constant = false;
    NodeId loop = -1;
    NodeId host_call = -1;
    core::Vector<std::pair<Source, Source>> turns = {};  // for each carried operand: the first one read, and the other
    core::Vector<NodeId> loaded = {};
    core::Vector<NodeId> computed = {};  // each before its operands
  };

  /// Gives a buffer to each result of a loop that is needed, and lists those loops. A host call is made even if
  /// nothing reads it, since another process may.
  core::Vector<NodeId> find_cuts(const core::Vector<Target>& targets) {
    core::Vector<int> is_wanted = roots_of(targets);
    core::Vector<NodeId> cuts;
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      const graph::Node& node = graph_[id];
      const bool calls_host = node.primitive == Primitive::host_call;
      if (is_wanted[id] == 0 && !calls_host) continue;
      for (const NodeId operand : node.operands) is_wanted[operand] = 1;
      if (calls_host || node.primitive == Primitive::loop) cuts.insert(cuts.begin(), id);
      if (calls_host || node.primitive == Primitive::loop_result) sources_[id] = assembly_.new_buffer(node.shape);
    }
    return cuts;
  }

  core::Vector<int> roots_of(const core::Vector<Target>& targets) const {
    core::Vector<int> is_root(graph_.size(), 0);
    for (const Target& target : targets) is_root[target.output.node] = 1;
    return is_root;
  }

  /// The node of a loop's result if it is needed, or -1.
  NodeId result_of(NodeId loop, int slot) const {
    for (NodeId id = loop + 1; id < graph_.size(); ++id) {
      const graph::Node& node = graph_[id];
      if (node.primitive != Primitive::loop_result || node.operands[0] != loop || node.slot != slot) continue;
      return sources_[id].exists() ? id : -1;
    }
    return -1;
  }

  static Target target_for(NodeId id, const Source& source) { return {source.buffer, {id, source.input.placement}}; }

  void store(NodeId id, Part& part) {
    sources_[id] = assembly_.new_buffer(graph_[id].shape, part.is_constant);
    part.targets.push_back(target_for(id, sources_[id]));
  }

  /// Whether an earlier part has computed a node that is better kept than computed again.
  bool is_inherited(NodeId id) const {
    const bool is_free = graph_[id].operands.empty() || graph_[id].primitive == Primitive::reindex;
    return part_of_[id] >= 0 && !is_free && !bulks_[id].is_expanded && is_constant_[id] == 0;
  }

  void plan_loop(NodeId id) {
    const graph::Node& node = graph_[id];
    Part constants{.is_constant = true};
    Part before{.loop = id};
    for (int slot = 0; slot < std::ssize(node.operands); ++slot) {
      const NodeId operand = node.operands[slot];
      if (node.loop->operands[slot].role == Role::carried) {
        const NodeId result = result_of(id, slot);
        const Source last = result >= 0 ? sources_[result] : assembly_.new_buffer(graph_[operand].shape);
        const Source other = assembly_.new_buffer(graph_[operand].shape);
        before.turns.push_back(node.loop->steps % 2 == 0 ? std::pair(last, other) : std::pair(other, last));
        before.targets.push_back(target_for(operand, before.turns.back().first));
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
      before.targets.push_back(target_for(part, assembly_.new_buffer(graph_[part].shape)));
    }
    add_part(std::move(before));
  }

  /// Finds what a part computes, and has earlier parts keep what it loads.
  void add_part(Part part) {
    core::Vector<int> is_wanted = roots_of(part.targets);
    core::Vector<int> is_own(graph_.size(), 0);
    for (const Target& target : part.targets) {
      if (sources_[target.output.node].buffer == target.buffer) is_own[target.output.node] = 1;
    }
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      if (is_wanted[id] == 0) continue;
      if (!sources_[id].exists() && is_inherited(id)) store(id, parts_[part_of_[id]]);
      if (sources_[id].exists() && is_own[id] == 0) {
        part.loaded.push_back(id);
        continue;
      }
      part.computed.push_back(id);
      part_of_[id] = static_cast<int>(parts_.size());
      for (const NodeId operand : graph_[id].operands) is_wanted[operand] = 1;
    }
    parts_.push_back(std::move(part));
  }

  void write_kernels(const Part& part) {
    if (part.targets.empty()) return;
    graph::Graph graph;
    Request request{graph, {}, {}, 0, assembly_.fuses};
    core::Vector<int> buffers;  // the program's number for each of the request's
    const auto add_input = [&](const Source& source) {
      request.inputs.push_back(source.input);
      buffers.push_back(source.buffer);
      return static_cast<int>(buffers.size()) - 1;
    };
    // The inputs keep their slots, by which a target names those that it overlaps.
    for (const Source& input : inputs_) add_input(input);

    core::Vector<NodeId> copy_of(graph_.size(), -1);
    for (const NodeId id : part.loaded) {
      const graph::Node& node = graph_[id];
      const Source& source = sources_[id];
      const bool is_input = node.primitive == Primitive::input;
      copy_of[id] = source.scalar >= 0
                        ? graph::scalar(graph, source.scalar, node.dtype).id()
                        : graph::input(graph, is_input ? node.slot : add_input(source), node.dtype, node.shape).id();
    }
    for (std::size_t left = part.computed.size(); left-- > 0;) {
      const NodeId id = part.computed[left];
      graph::Node node = graph_[id];
      for (NodeId& operand : node.operands) operand = copy_of[operand];
      graph.set_current_operator(node.origin);
      copy_of[id] = graph.add(std::move(node));
    }
    for (const auto& [buffer, output] : part.targets) {
      request.outputs.push_back(output);
      request.outputs.back().node = copy_of[output.node];
      buffers.push_back(buffer);
    }

    Program program = make_program(request);
    while (buffers.size() < program.buffers.size()) buffers.push_back(assembly_.buffer_count++);
    for (Kernel& kernel : program.kernels) {
      for (Parameter& parameter : kernel.parameters) {
        if (parameter.buffer >= 0) parameter.buffer = buffers[parameter.buffer];
        if (part.is_constant) parameter.is_constant = true;
      }
      assembly_.program.kernels.push_back(std::move(kernel));
    }
  }

  static Parameter parameter_of(const Source& source, const graph::Node& node) {
    const auto& [strides, alignment] = source.input.placement;
    return {source.buffer, node.dtype, strided_layout(node.shape, strides).range(), alignment,
            source.input.is_constant};
  }

  void write_host_call(const Part& part) {
    const graph::Node& node = graph_[part.host_call];
    HostCall call{.after_kernel = static_cast<int>(assembly_.program.kernels.size()) - 1,
                  .function = node.host_function,
                  .context_slot = sources_[node.operands[0]].scalar,
                  .message = parameter_of(sources_[part.host_call], node)};
    // The other targets are what later parts inherit.
    for (const auto& [buffer, output] : std::span(part.targets).first(node.operands.size() - 1)) {
      call.parts.push_back(parameter_of({buffer, {output.placement}}, graph_[output.node]));
    }
    assembly_.program.host_calls.push_back(std::move(call));
  }

  /// The buffer that is `start + step * size` positions along `axis` of the node `whole`.
  Source slide(Repetition& loop, NodeId whole, int axis, std::int64_t start, std::int64_t size) {
    Placement placement = sources_[whole].input.placement;
    const std::int64_t bytes = placement.strides[axis] * size_of(graph_[whole].dtype);
    placement.alignment =
        1 << std::countr_zero(static_cast<std::uint64_t>(placement.alignment | start * bytes | size * bytes));
    const Parameter base = parameter_of(sources_[whole], graph_[whole]);
    loop.moving.push_back({assembly_.buffer_count++, base, base, start * bytes, size * bytes});
    return {loop.moving.back().buffer, {placement}};
  }

  /// The buffer that is `first` in the first step taken, `second` in the next one, and so on.
  Source alternate(Repetition& loop, const graph::Node& node, const Source& first, const Source& second) {
    const bool starts_odd = loop.is_reversed && loop.steps % 2 == 0;
    loop.moving.push_back({assembly_.buffer_count++, parameter_of(starts_odd ? second : first, node),
                           parameter_of(starts_odd ? first : second, node)});
    return {loop.moving.back().buffer, first.input};
  }

  void write_loop(const Part& part) {
    const graph::Node& node = graph_[part.loop];
    const graph::Loop& loop = *node.loop;
    Repetition repetition{.first_kernel = static_cast<int>(assembly_.program.kernels.size()),
                          .steps = loop.steps,
                          .is_reversed = loop.is_reversed,
                          .step_slot = assembly_.scalar_count++};
    core::Vector<Source> inputs;
    core::Vector<Target> targets;
    auto turns = part.turns.begin();
    for (std::size_t slot = 0; slot < node.operands.size(); ++slot) {
      const auto [role, input, next, axis, start] = loop.operands[slot];
      const graph::Node& inside = loop.body[input];
      if (role == Role::carried) {
        const auto& [first, second] = *turns++;
        inputs.push_back(alternate(repetition, inside, first, second));
        targets.push_back(target_for(next, alternate(repetition, inside, second, first)));
      } else {
        inputs.push_back(role == Role::sliced ? slide(repetition, node.operands[slot], axis, start, inside.shape[axis])
                                              : sources_[node.operands[slot]]);
      }
    }
    for (std::size_t stack = 0; stack < loop.stacked.size(); ++stack) {
      const NodeId result = result_of(part.loop, static_cast<int>(node.operands.size() + stack));
      if (result < 0) continue;
      targets.push_back(target_for(loop.stacked[stack], slide(repetition, result, 0, 0, 1)));
      Strides& strides = targets.back().output.placement.strides;
      strides.erase(strides.begin());
    }

    const std::size_t position = assembly_.program.loops.size();
    assembly_.program.loops.push_back(repetition);
    GraphCutter(assembly_, loop.body, inputs, repetition.step_slot).write(targets);
    assembly_.program.loops[position].end_kernel = static_cast<int>(assembly_.program.kernels.size());
  }

  Assembly& assembly_;
  const graph::Graph& graph_;
  const core::Vector<Source>& inputs_;
  core::Vector<graph::Bulk> bulks_;
  core::Vector<Source> sources_;  // of the nodes that some part leaves in memory
  core::Vector<int> is_constant_;
  core::Vector<int> part_of_;  // the last part that computes each node
  core::Vector<Part> parts_;
};

SMELT_INLINE LoopedProgram make_looped_program(const Request& request) {
  Assembly assembly;
  assembly.fuses = request.fuses;
  bool is_plain = true;
  for (graph::NodeId id = 0; id < request.graph.size(); ++id) {
    const graph::Node& node = request.graph[id];
    is_plain = is_plain && node.primitive != graph::Primitive::loop && node.primitive != graph::Primitive::host_call;
    if (node.primitive == graph::Primitive::scalar)
      assembly.scalar_count = std::max(assembly.scalar_count, node.slot + 1);
  }
  if (is_plain) return {make_program(request).kernels, {}};

  core::Vector<Source> inputs;
  core::Vector<Target> targets;
  inputs.reserve(request.inputs.size());
  targets.reserve(request.outputs.size());
  for (const Input& input : request.inputs) inputs.push_back({assembly.buffer_count++, input});
  for (const Output& output : request.outputs) targets.push_back({assembly.buffer_count++, output});
  GraphCutter(assembly, request.graph, inputs).write(targets);
  return std::move(assembly.program);
}

}  // namespace smelt::fuse
