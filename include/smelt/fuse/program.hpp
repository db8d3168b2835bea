// Turns a graph into kernels and the buffers between them.
#pragma once

#include "smelt/fuse/block_chain.hpp"
#include "smelt/graph/graph.hpp"

namespace smelt::fuse {

/// How a tensor that the caller supplies lies in memory.
struct Placement {
  Strides strides = {};
  int alignment = 1;
};

struct Input {
  Placement placement = {};
  bool is_constant = false;
};

struct Output {
  graph::NodeId node = 0;
  Placement placement = {};
  core::Vector<int> same_as = {};   // inputs that are this very memory, element for element
  core::Vector<int> overlaps = {};  // inputs that share memory with it in any other way
  bool overlaps_output = false;
  bool must_survive = false;  // a run that meets a bad index leaves it as it was
};

/// Gives the time of a kernel. The buffers in `cached` pass between the kernels of a chain, and so stay in a core's
/// cache.
using Price = double (*)(const Kernel& kernel, const core::Vector<int>& cached);

/// Which two types of bytes a machine multiplies fastest.
enum class ByteSigns : std::uint8_t { any, mixed, equal };

/// What the operands of products should become; see narrow_products.hpp.
struct Products {
  ByteSigns signs = ByteSigns::any;
  bool rounds_to_bf16 = false;

  bool operator==(const Products&) const = default;
};

struct Request {
  const graph::Graph& graph;
  core::Vector<Input> inputs;
  core::Vector<Output> outputs;
  std::int64_t cache_bytes = 0;  // for the tiles of a CPU's chain; 0 makes none
  const target::FusionCosts* costs = &target::typical_cpu.fusion;
  bool fuses = true;      // or else every operator stores its result
  Price price = nullptr;  // without it, no fusion is priced; see pricing.hpp
  Products products = {};
  core::Vector<graph::NodeId> checks = {};  // made before any output that must survive is written; see checks.hpp
  core::Vector<Kernel> nests = {};          // for the graph's nodes of that name; see nests/nesting.hpp

  /// The nodes that it must compute.
  core::Vector<graph::NodeId> roots() const {
    core::Vector<graph::NodeId> all = checks;
    for (const Output& output : outputs) all.push_back(output.node);
    return all;
  }

  /// For each input, 1 if it is a constant.
  core::Vector<int> constant_inputs() const {
    core::Vector<int> flags;
    for (const Input& input : inputs) flags.push_back(input.is_constant ? 1 : 0);
    return flags;
  }

  /// The same request for a copy of the graph.
  Request on(const graph::Graph& copy, core::FunctionRef<graph::NodeId(graph::NodeId)> copy_of) const {
    Request moved{copy, inputs, outputs, cache_bytes, costs, fuses, price, products, checks, nests};
    for (Output& output : moved.outputs) output.node = copy_of(output.node);
    for (graph::NodeId& check : moved.checks) check = copy_of(check);
    return moved;
  }
};

struct Buffer {
  Index layout;  // the offset of an element; variable i is its position along axis i
  Parameter parameter;
};

/// The buffers start with the request's inputs and then its outputs. A kernel that writes a constant buffer needs to
/// run only once. The outputs get what they would if every input were read before any of them was written.
struct Program {
  core::Vector<Buffer> buffers;
  core::Vector<Kernel> kernels;
  core::Vector<BlockChain> block_chains;  // in the order of their first kernels
};

Program make_program(const Request& request);

}  // namespace smelt::fuse

#ifndef SMELT_COMPILED
#include "smelt/fuse/program.ipp"
#endif
