// Turns a group's instances into a kernel's terms and stages.
#pragma once

#include <algorithm>

#include "smelt/core/fault_flags.hpp"
#include "smelt/fuse/chain_cutter.hpp"
#include "smelt/fuse/geometry.hpp"
#include "smelt/fuse/labels.hpp"
#include "smelt/fuse/readers.hpp"

namespace smelt::fuse {

/// Whether `index` is an element of `shape`. Under padding it need not be.
inline Mask exists(const Shape& shape, const graph::Indices& index) {
  Mask mask;
  for (int axis = 0; axis < shape.rank(); ++axis) mask.require_within(index[axis], shape[axis]);
  return mask;
}

/// The kernel's parameter for a buffer, which is added if it has none.
inline int parameter_for(Kernel& kernel, const Buffer& buffer) {
  for (int position = 0; position < std::ssize(kernel.parameters); ++position) {
    if (kernel.parameters[position].buffer == buffer.parameter.buffer) return position;
  }
  kernel.parameters.push_back(buffer.parameter);
  return static_cast<int>(kernel.parameters.size()) - 1;
}

class Translator {
 public:
  /// `buffer_of` tells which of `buffers` has each node that is stored. Both may grow between kernels.
  Translator(const Request& request, const Grouping& grouping, const Readers& readers,
             const core::Vector<Buffer>& buffers, const core::Vector<int>& buffer_of)
      : graph_(request.graph),
        costs_(*request.costs),
        nests_(request.nests),
        grouping_(grouping),
        readers_(readers),
        buffers_(buffers),
        buffer_of_(buffer_of),
        term_of_(grouping.instances.size()) {
    find_final_reshapes();
  }

  /// A scatter's updates go to its buffer. Any other kernel has a store for each root, at its row-major position in
  /// the group's shape, and as yet to no buffer. Those of a nest have no position either.
  Kernel translate(const Group& group) {
    kernel_ = {};
    kernel_.costs = &costs_;
    reads_.clear();
    kernel_.shape = graph_[shown_as_[grouping_.root_of(group)]].shape;
    kernel_.barrier = group.barrier;
    kernel_.variable_count = group.variable_count;
    kernel_.tiles = group.tiles;
    kernel_.feeds_next = group.feeds_next;
    for (std::size_t left = group.instances.size(); left-- > 0;) {
      const int instance = group.instances[left];
      term_of_[instance] = term_for(grouping_.instances[instance]);
      if (is_work(grouping_.instances[instance])) note_operator(kernel_, graph_[grouping_.instances[instance].node]);
    }
    if (kernel_.labels.empty()) note_labels(kernel_, graph_[grouping_.root_of(group)].provenance);
    if (group.nests) {
      kernel_.geometry = std::make_shared<const Geometry>(nested_geometry(kernel_));
      return std::move(kernel_);
    }
    if (group.scatters) {
      add_updates(group);
      return std::move(kernel_);
    }
    if (!kernel_.stages.empty()) {
      kernel_.geometry =
          std::make_shared<const Geometry>(read_geometry(kernel_, graph::axes_of(group.shape), reads_, sweep_));
    }
    note_large_output(group);
    add_last_stage(group);
    return std::move(kernel_);
  }

  /// A kernel that copies a stored node.
  Kernel copy(graph::NodeId id, const Buffer& destination) {
    kernel_ = {};
    kernel_.costs = &costs_;
    kernel_.shape = graph_[id].shape;
    kernel_.outer = graph::axes_of(kernel_.shape);
    kernel_.variable_count = kernel_.shape.rank();
    const TermId value = load(buffer_of_[id], graph_[id], graph::own_axes(kernel_.shape));
    kernel_.stages.push_back({.stores = {{parameter_for(kernel_, destination), destination.layout, value}}});
    return std::move(kernel_);
  }

 private:
  using Kind = Term::Kind;
  using Primitive = graph::Primitive;

  /// An operator may end by reshaping a reduction. People know the result by that shape, and it is no work of its own.
  void find_final_reshapes() {
    for (graph::NodeId id = 0; id < graph_.size(); ++id) {
      shown_as_.push_back(id);
      if (graph_[id].primitive != Primitive::reindex) continue;
      const graph::Node& operand = graph_[graph_[id].operands[0]];
      if (operand.origin == graph_[id].origin && !operand.operands.empty() &&
          operand.shape.numel() == graph_[id].shape.numel()) {
        shown_as_[graph_[id].operands[0]] = id;
      }
    }
  }

  TermId load(int buffer, const graph::Node& node, const graph::Indices& index) {
    Term term{.kind = Kind::load, .dtype = node.dtype, .parameter = parameter_for(kernel_, buffers_[buffer])};
    term.index = buffers_[buffer].layout.substitute(Bindings(index));
    term.mask = exists(node.shape, index);
    Strides strides;
    for (const Variable axis : graph::axes_of(node.shape)) {
      strides.push_back(first_step(buffers_[buffer].layout, axis));
    }
    reads_.push_back({kernel_.add(std::move(term)), node.shape, std::move(strides), index});
    return reads_.back().term;
  }

  /// A chain's tile holds all that is read of it. So its load needs no mask for the reader's own results that lie
  /// outside the whole, which nothing uses.
  TermId load_stored(const Instance& instance) {
    const int buffer = buffer_of_[instance.node];
    const TermId id = load(buffer, graph_[instance.node], instance.index);
    if (!buffers_[buffer].parameter.is_tile) return id;
    const Group& group = grouping_.groups[instance.group];
    const Mask is_used = exists(graph_[grouping_.root_of(group)].shape, positions_of(group));
    Mask& mask = kernel_.terms[id].mask;
    const Mask bounds = std::exchange(mask, {});
    for (const Index& condition : bounds.conditions()) {
      if (std::ranges::count(is_used.conditions(), condition) == 0) mask.require_nonnegative(condition);
    }
    return id;
  }

  int fault_flag_of(std::string_view origin) {
    const std::string_view name = origin.empty() ? "an operator" : origin;
    for (int position = 0; position < std::ssize(kernel_.parameters); ++position) {
      if (kernel_.parameters[position].fault_of == name) return position;
    }
    kernel_.parameters.push_back({.dtype = DType::u8, .offsets = {0, core::fault_flag_count}, .fault_of = name});
    return static_cast<int>(kernel_.parameters.size()) - 1;
  }

  /// Whether an instance exists. A chain's tile may also reach past its roots, to elements that nothing asked for.
  Mask is_wanted(const Instance& instance) const {
    const Group& group = grouping_.groups[instance.group];
    const Shape& whole = graph_[grouping_.root_of(group)].shape;
    Mask mask = exists(graph_[instance.node].shape, instance.index);
    for (int axis = 0; axis < std::ssize(group.origin); ++axis) {
      const Index position = group.origin[axis] + Variable{axis, group.shape[axis]};
      bool moves = false;
      position.for_each_atom([&](const graph::Atom& atom) { moves |= depends_on(instance.index, atom.variable); });
      if (moves) mask.require_within(position, whole[axis]);
    }
    return mask;
  }

  TermId term_for(const Instance& instance) {
    const graph::Node& node = graph_[instance.node];
    if (!instance.is_inlined) return load_stored(instance);
    Term term{.dtype = node.dtype, .op = node.op, .number = node.number};
    for (const int operand : instance.operands) term.operands.push_back(term_of_[operand]);
    switch (node.primitive) {
      case Primitive::input: return load(node.argument, node, instance.index);
      case Primitive::reindex:
        return kernel_.guard(term.operands[0], node.mask.substitute(Bindings(instance.index)), node.number);
      case Primitive::host_call:
      case Primitive::loop:
      case Primitive::loop_result:
        core::throw_internal_error("a graph is cut at its loops and host calls before it is fused");
      case Primitive::placeholder:
      case Primitive::custom_gradient:
      case Primitive::dependent:
      case Primitive::recomputed:
      case Primitive::bundle: core::throw_internal_error("a graph loses its markers before it is fused");
      case Primitive::nest: add_nest(nests_[node.identity], term.operands); return -1;
      case Primitive::nest_result: return -1;
      case Primitive::scalar:
        term.kind = Kind::scalar;
        term.scalar = node.argument;
        break;
      case Primitive::literal: term.kind = Kind::literal; break;
      case Primitive::map: term.kind = Kind::map; break;
      case Primitive::iota:
        term.kind = Kind::index;
        term.index = node.indices[0].substitute(Bindings(instance.index));
        break;
      case Primitive::random:
        term.kind = Kind::random;
        term.stream = node.stream;
        term.index = node.indices[0].substitute(Bindings(instance.index));
        break;
      case Primitive::gather:
        // It takes the place of its source's load. Any element that exists, at any position in range, is in bounds.
        term.kind = Kind::gather;
        term.parameter = kernel_.terms[term.operands[0]].parameter;
        term.index = kernel_.terms[term.operands[0]].index;
        term.mask = is_wanted(instance);
        term.operands.erase(term.operands.begin());
        break;
      case Primitive::check:
        term.kind = Kind::check;
        term.parameter = fault_flag_of(node.origin);
        term.mask = is_wanted(instance);
        break;
      case Primitive::materialize:
      case Primitive::scatter: return term.operands.back();
      case Primitive::reduce:
        kernel_.workspace_limit = std::min(kernel_.workspace_limit, node.workspace_limit);
        if (kernel_.stages.empty()) sweep_ = node.sweep.get();
        return add_reduction(kernel_, instance.reduced, instance.folding, term.operands[0], node.dtype);
    }
    return kernel_.add(std::move(term));
  }

  /// Whether an instance is work of its operator's.
  bool is_work(const Instance& instance) const {
    const graph::Node& node = graph_[instance.node];
    // Work on literals alone is one node for all the operators that ask for it.
    const auto is_literal = [&](graph::NodeId id) { return graph_[id].primitive == Primitive::literal; };
    if (node.shape.rank() == 0 && std::ranges::all_of(node.operands, is_literal)) return false;
    return instance.is_inlined && !node.operands.empty() && shown_as_[node.operands[0]] != instance.node &&
           node.primitive != Primitive::materialize && node.primitive < Primitive::nest;
  }

  /// Adds a nest's terms and stages, with `operands` in place of its loads.
  void add_nest(const Kernel& body, const core::Vector<TermId>& operands) {
    core::Vector<TermId> copies;
    for (Term term : body.terms) {
      for (TermId& operand : term.operands) operand = copies[operand];
      copies.push_back(term.kind == Kind::load ? operands[term.parameter] : kernel_.add(std::move(term)));
    }
    kernel_.stages = body.stages;
    for (Stage& stage : kernel_.stages) {
      if (stage.value >= 0) stage.value = copies[stage.value];
      for (Store& store : stage.stores) store.value = copies[store.value];
    }
    kernel_.family = Family::nested;
    kernel_.outer = body.outer;
    kernel_.variable_count = body.variable_count;
    for (const std::string_view name : body.operators) add_once(kernel_.operators, name);
    for (const std::string& label : body.labels) add_once(kernel_.labels, label);
  }

  /// Axes along which the reductions' results change are outer. The rest are the last stage's.
  void add_last_stage(const Group& group) {
    Stage last;
    Bindings split;
    for (const Variable axis : graph::axes_of(group.shape)) {
      const std::int64_t run = group.sharing ? (*group.sharing)[axis.id] : 1;
      const Variable high = kernel_.new_variable(axis.extent / run);
      const Variable low = kernel_.new_variable(run);
      if (high.extent > 1) kernel_.outer.push_back(high);
      if (low.extent > 1) last.axes.push_back(low);
      split.bind(axis, high * run + low);
    }
    for (const int root : group.roots) last.stores.push_back({0, flatten(graph::axes_of(group.shape)), term_of_[root]});
    kernel_.stages.push_back(std::move(last));
    kernel_.substitute(split);
  }

  void add_updates(const Group& group) {
    const Instance& root = grouping_.instances[group.roots[0]];
    const graph::Node& node = graph_[root.node];
    const int buffer = buffer_of_[root.node];
    const std::int64_t extent = node.shape[node.axis];
    kernel_.family = Family::scatter;
    kernel_.outer = graph::axes_of(group.shape);
    const Variable axis = kernel_.outer[node.axis];
    core::erase(kernel_.outer, axis);
    const Store store{parameter_for(kernel_, buffers_[buffer]),
                      buffers_[buffer].layout.substitute({axis, graph::picked(extent)}), term_of_[root.operands[1]]};
    kernel_.stages.push_back({Variables(1, axis), node.op, term_of_[root.operands[0]], {store}, extent});
  }

  /// How best to store such an output depends on the machine, so even a kernel without a reduction gets a key.
  void note_large_output(const Group& group) {
    const graph::NodeId id = grouping_.root_of(group);
    if (readers_.is_loaded(id) || graph_[id].shape.numel() * size_of(graph_[id].dtype) < costs_.large_output_bytes)
      return;
    for (const Read& read : reads_) {
      if (read.shape.numel() < graph_[id].shape.numel() || kernel_.writes_large_output) continue;
      kernel_.writes_large_output = true;
      if (kernel_.geometry != nullptr) continue;
      kernel_.geometry = std::make_shared<const Geometry>(
          Geometry{.dtype = kernel_.terms[read.term].dtype, .input = read, .m = group.shape.numel(), .k = 0});
    }
  }

  const graph::Graph& graph_;
  const target::FusionCosts& costs_;
  const core::Vector<Kernel>& nests_;
  const Grouping& grouping_;
  const Readers& readers_;
  const core::Vector<Buffer>& buffers_;
  const core::Vector<int>& buffer_of_;
  core::Vector<graph::NodeId> shown_as_;
  core::Vector<TermId> term_of_;
  Kernel kernel_;
  core::Vector<Read> reads_;             // its loads
  const graph::Sweep* sweep_ = nullptr;  // the note on its first reduction
};

}  // namespace smelt::fuse
