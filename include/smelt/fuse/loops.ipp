#pragma once

#include <algorithm>

#include "smelt/fuse/checks.hpp"
#include "smelt/fuse/labels.hpp"
#include "smelt/fuse/layout.hpp"
#include "smelt/fuse/loops.hpp"
#include "smelt/fuse/parts.hpp"
#include "smelt/fuse/statistics.hpp"
#include "smelt/graph/rewrite.hpp"

namespace smelt::fuse {

/// Writes the kernels of one graph's parts, with those of its loops between them.
class PartWriter {
 public:
  PartWriter(Assembly& assembly, const graph::Graph& graph, const core::Vector<Source>& inputs,
             const core::Vector<Destination>& destinations, int step_scalar = -1)
      : assembly_(assembly),
        graph_(graph),
        inputs_(inputs),
        partition_(assembly, graph, inputs, destinations, step_scalar) {}

  void write() {
    for (const Part& part : partition_.parts()) {
      if (!part.destinations.empty()) write_kernels(part);
      if (part.loop >= 0) write_loop(part);
      if (part.host_call >= 0) write_host_call(part);
    }
  }

 private:
  using NodeId = graph::NodeId;
  using Role = graph::Loop::Role;

  void write_kernels(const Part& part) {
    graph::Graph graph;
    Request request{graph,
                    {},
                    {},
                    part.is_constant ? 0 : assembly_.cache_bytes,
                    assembly_.costs,
                    assembly_.fuses,
                    assembly_.price,
                    assembly_.products};
    core::Vector<int> buffers;                   // the program's number for each of the request's
    std::unordered_map<int, int> input_numbers;  // and the other way round, for its inputs
    const auto input_for = [&](const Source& source) {
      const auto [entry, is_new] = input_numbers.try_emplace(source.buffer, static_cast<int>(buffers.size()));
      if (is_new) {
        request.inputs.push_back(source.input);
        buffers.push_back(source.buffer);
      }
      return entry->second;
    };

    graph::NodeMap copies;
    const auto copy_of = [&](NodeId id) { return copies[id]; };
    for (const NodeId id : part.loaded) {
      const graph::Node& node = graph_[id];
      const Source& source = partition_.source_of(id);
      copies[id] = source.scalar >= 0 ? graph::scalar(graph, source.scalar, node.dtype).id()
                                      : graph::input(graph, input_for(source), node.dtype, node.shape).id();
    }
    for (std::size_t left = part.computed.size(); left-- > 0;) {
      copies[part.computed[left]] = add_copy(graph, graph_[part.computed[left]], copy_of);
    }
    for (const Destination& destination : part.destinations) {
      Output& output = request.outputs.emplace_back(destination.output);
      output.node = copy_of(output.node);
      for (int& input : output.same_as) input = input_for(inputs_[input]);
      for (int& input : output.overlaps) input = input_for(inputs_[input]);
    }
    for (const Destination& destination : part.destinations) buffers.push_back(destination.buffer);

    Program program = make_program(request);
    while (buffers.size() < program.buffers.size()) buffers.push_back(assembly_.program.buffer_count++);
    const auto adopt = [&](Kernel& kernel) {
      for (Parameter& parameter : kernel.parameters) {
        if (parameter.buffer >= 0) parameter.buffer = buffers[parameter.buffer];
        if (part.is_constant) parameter.is_constant = true;
      }
      if (part.is_constant && kernel.contraction) kernel.contraction->b_is_constant = true;
    };
    for (BlockChain& chain : program.block_chains) {
      for (int& position : chain.kernels) position += static_cast<int>(assembly_.program.kernels.size());
      for (Kernel& kernel : chain.readers) adopt(kernel);
      assembly_.program.block_chains.push_back(std::move(chain));
    }
    for (Kernel& kernel : program.kernels) {
      adopt(kernel);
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
                  .context_scalar = partition_.source_of(node.operands[0]).scalar,
                  .message = parameter_of(partition_.source_of(part.host_call), node)};
    // The other destinations are what later parts inherit.
    for (const auto& [buffer, output] : std::span(part.destinations).first(node.operands.size() - 1)) {
      call.parts.push_back(parameter_of({buffer, {output.placement}}, graph_[output.node]));
    }
    assembly_.program.host_calls.push_back(std::move(call));
  }

  /// The buffer that is `start + step * size` positions along `axis` of the node `whole`.
  Source slide(Repetition& loop, NodeId whole, int axis, std::int64_t start, std::int64_t size) {
    Placement placement = partition_.source_of(whole).input.placement;
    const std::int64_t bytes = placement.strides[axis] * size_of(graph_[whole].dtype);
    placement.alignment =
        1 << std::countr_zero(static_cast<std::uint64_t>(placement.alignment | start * bytes | size * bytes));
    const Parameter base = parameter_of(partition_.source_of(whole), graph_[whole]);
    loop.moving.push_back({assembly_.program.buffer_count++, base, base, start * bytes, size * bytes});
    return {loop.moving.back().buffer, {placement}};
  }

  /// The buffer that is `first` in the first step taken, `second` in the next one, and so on.
  Source alternate(Repetition& loop, const graph::Node& node, const Source& first, const Source& second) {
    const bool starts_odd = loop.is_reversed && loop.steps % 2 == 0;
    loop.moving.push_back({assembly_.program.buffer_count++, parameter_of(starts_odd ? second : first, node),
                           parameter_of(starts_odd ? first : second, node)});
    return {loop.moving.back().buffer, first.input};
  }

  void write_loop(const Part& part) {
    const graph::Node& node = graph_[part.loop];
    const graph::Loop& loop = *node.loop;
    Repetition repetition{.first_kernel = static_cast<int>(assembly_.program.kernels.size()),
                          .steps = loop.steps,
                          .is_reversed = loop.is_reversed,
                          .step_scalar = assembly_.scalar_count++};
    core::Vector<Source> inputs;
    core::Vector<Destination> destinations;
    auto turns = part.turns.begin();
    for (std::size_t index = 0; index < node.operands.size(); ++index) {
      const auto [role, input, next, axis, start] = loop.operands[index];
      const graph::Node& inside = loop.body[input];
      if (role == Role::carried) {
        const auto& [first, second] = *turns++;
        inputs.push_back(alternate(repetition, inside, first, second));
        destinations.push_back(destination_for(next, alternate(repetition, inside, second, first)));
      } else {
        inputs.push_back(role == Role::sliced ? slide(repetition, node.operands[index], axis, start, inside.shape[axis])
                                              : partition_.source_of(node.operands[index]));
      }
    }
    for (std::size_t stack = 0; stack < loop.stacked.size(); ++stack) {
      const NodeId result = part.results[node.operands.size() + stack];
      if (result < 0) continue;
      destinations.push_back(destination_for(loop.stacked[stack], slide(repetition, result, 0, 0, 1)));
      Strides& strides = destinations.back().output.placement.strides;
      strides.erase(strides.begin());
    }

    const std::size_t position = assembly_.program.loops.size();
    assembly_.program.loops.push_back(repetition);
    PartWriter(assembly_, loop.body, inputs, destinations, repetition.step_scalar).write();
    core::Vector<Kernel>& kernels = assembly_.program.kernels;
    assembly_.program.loops[position].end_kernel = static_cast<int>(kernels.size());
    for (int kernel = repetition.first_kernel; kernel < std::ssize(kernels); ++kernel) {
      note_labels(kernels[kernel], node.provenance);
    }
  }

  Assembly& assembly_;
  const graph::Graph& graph_;
  const core::Vector<Source>& inputs_;
  const Partition partition_;
};

inline LoopedProgram fuse_parts(const Request& request) {
  Assembly assembly{.costs = request.costs,
                    .fuses = request.fuses,
                    .cache_bytes = request.cache_bytes,
                    .price = request.price,
                    .products = request.products};
  bool is_plain = true;
  for (graph::NodeId id = 0; id < request.graph.size(); ++id) {
    const graph::Node& node = request.graph[id];
    if (node.primitive == graph::Primitive::loop || node.primitive == graph::Primitive::host_call) is_plain = false;
    if (node.primitive == graph::Primitive::scalar)
      assembly.scalar_count = std::max(assembly.scalar_count, node.argument + 1);
  }
  if (is_plain) {
    Program program = make_program(request);
    return {
        std::move(program.kernels), {}, {}, std::move(program.block_chains), static_cast<int>(program.buffers.size())};
  }

  core::Vector<Source> inputs;
  core::Vector<Destination> destinations;
  inputs.reserve(request.inputs.size());
  destinations.reserve(request.outputs.size());
  for (const Input& input : request.inputs) inputs.push_back({assembly.program.buffer_count++, input});
  for (const Output& output : request.outputs) destinations.push_back({assembly.program.buffer_count++, output});
  PartWriter(assembly, request.graph, inputs, destinations).write();
  return std::move(assembly.program);
}

SMELT_INLINE LoopedProgram make_looped_program(const Request& request) {
  LoopedProgram program = fuse_parts(request);
  gate_kernels(request, program.kernels);
  offer_statistics(program);
  return program;
}

}  // namespace smelt::fuse
