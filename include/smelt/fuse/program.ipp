// Writes each group out as a kernel, and gives each result its buffer.
#pragma once

#include <algorithm>

#include "smelt/core/buffer.hpp"
#include "smelt/fuse/axes.hpp"
#include "smelt/fuse/chains.hpp"
#include "smelt/fuse/geometry.hpp"
#include "smelt/fuse/grouping.hpp"
#include "smelt/fuse/layout.hpp"
#include "smelt/fuse/ordering.hpp"
#include "smelt/fuse/padding.hpp"
#include "smelt/fuse/program.hpp"

namespace smelt::fuse {

class ProgramWriter {
 public:
  explicit ProgramWriter(const Request& request)
      : request_(request), graph_(request.graph), buffer_of_(graph_.size(), -1) {
    core::Vector<graph::NodeId> outputs;
    core::Vector<int> constant_inputs;
    outputs.reserve(request.outputs.size());
    constant_inputs.reserve(request.inputs.size());
    for (const Output& output : request.outputs) outputs.push_back(output.node);
    for (const Input& input : request.inputs) constant_inputs.push_back(input.is_constant ? 1 : 0);
    grouping_ = group_nodes(graph_, outputs, constant_inputs, request.fuses);
    Orderer(request, grouping_).run();
    for (const Output& output : request.outputs)
      is_in_place_ = is_in_place_ || !output.same_as.empty() || !output.overlaps.empty();
    if (request.cache_bytes > 0 && !is_in_place_) chain_groups(graph_, outputs, request.cache_bytes, grouping_);
    term_of_.resize(grouping_.instances.size());
  }

  Program write() {
    find_final_reshapes();
    add_supplied_buffers();
    for (int group = static_cast<int>(grouping_.groups.size()) - 1; group >= 0; --group) write_kernel(group);
    std::sort(postponed_.begin(), postponed_.end());
    for (const int output : postponed_) write_copy(output);
    if (!is_in_place_) note_single_readers();
    return std::move(program_);
  }

 private:
  using Kind = Term::Kind;
  using Primitive = graph::Primitive;

  int output_buffer(int output) const { return static_cast<int>(request_.inputs.size()) + output; }

  void set_buffer(int id, DType dtype, const Index& layout, int alignment, bool is_constant) {
    program_.buffers[id] = {layout, {id, dtype, layout.range(), alignment, is_constant}};
  }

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

  void add_supplied_buffers() {
    program_.buffers.resize(request_.inputs.size() + request_.outputs.size());
    const auto supply = [&](int id, const graph::Node& node, const Placement& placement, bool is_constant) {
      set_buffer(id, node.dtype, strided_layout(node.shape, placement.strides), placement.alignment, is_constant);
    };
    for (graph::NodeId id = 0; id < graph_.size(); ++id) {
      if (graph_[id].primitive != Primitive::input) continue;
      const Input& input = request_.inputs[graph_[id].slot];
      supply(graph_[id].slot, graph_[id], input.placement, input.is_constant);
    }
    for (int output = 0; output < std::ssize(request_.outputs); ++output) {
      supply(output_buffer(output), graph_[request_.outputs[output].node], request_.outputs[output].placement, false);
    }
  }

  /// Whether `group` may write an output at once: nothing reads the old contents later, nor another element of them
  /// meanwhile.
  bool can_write_now(const Output& output, int group) const {
    if (output.overlaps_output) return false;
    if (output.same_as.empty() && output.overlaps.empty()) return true;
    const Variables axes = graph::axes_of(grouping_.groups[group].shape);
    for (const Instance& read : grouping_.instances) {
      const graph::Node& node = graph_[read.node];
      if (node.primitive != Primitive::input || read.group > group) continue;
      if (std::count(output.overlaps.begin(), output.overlaps.end(), node.slot) > 0) return false;
      if (std::count(output.same_as.begin(), output.same_as.end(), node.slot) == 0) continue;
      if (read.group < group || read.index != graph::Indices(axes.begin(), axes.end())) return false;
    }
    return true;
  }

  int parameter_for(int buffer) {
    for (int slot = 0; slot < std::ssize(kernel_.parameters); ++slot) {
      if (kernel_.parameters[slot].buffer == buffer) return slot;
    }
    kernel_.parameters.push_back(program_.buffers[buffer].parameter);
    return static_cast<int>(kernel_.parameters.size()) - 1;
  }

  TermId load(int buffer, const graph::Node& node, const graph::Indices& index) {
    Term term{.kind = Kind::load, .dtype = node.dtype, .slot = parameter_for(buffer)};
    term.index = program_.buffers[buffer].layout.substitute(Bindings(index));
    term.mask = exists(node.shape, index);
    Strides strides;
    for (const Variable axis : graph::axes_of(node.shape)) {
      strides.push_back(first_step(program_.buffers[buffer].layout, axis));
    }
    reads_.push_back({kernel_.add(std::move(term)), node.shape, std::move(strides), index});
    return reads_.back().term;
  }

  int fault_flag_of(std::string_view origin) {
    const std::string_view name = origin.empty() ? "an operator" : origin;
    for (int slot = 0; slot < std::ssize(kernel_.parameters); ++slot) {
      if (kernel_.parameters[slot].fault_of == name) return slot;
    }
    kernel_.parameters.push_back({.dtype = DType::i32, .alignment = 4, .fault_of = name});
    return static_cast<int>(kernel_.parameters.size()) - 1;
  }

  /// Whether `index` is an element of `shape`. Under padding it need not be.
  static Mask exists(const Shape& shape, const graph::Indices& index) {
    Mask mask;
    for (int axis = 0; axis < shape.rank(); ++axis) mask.require_within(index[axis], shape[axis]);
    return mask;
  }

  /// The same for an instance. A chain's tile may also reach past its roots, to elements that nothing asked for.
  Mask is_wanted(const Instance& instance) const {
    const Group& group = grouping_.groups[instance.group];
    const Shape& whole = graph_[grouping_.instances[group.roots[0]].node].shape;
    Mask mask = exists(graph_[instance.node].shape, instance.index);
    for (int axis = 0; axis < std::ssize(group.origin); ++axis) {
      const Index position = group.origin[axis] + Variable{axis, group.shape[axis]};
      bool moves = false;
      position.for_each_atom([&](const graph::Atom& atom) {
        for (const Index& index : instance.index) moves = moves || index.depends_on(atom.variable);
      });
      if (moves) mask.require_within(position, whole[axis]);
    }
    return mask;
  }

  TermId translate(const Instance& instance) {
    const graph::Node& node = graph_[instance.node];
    if (!instance.is_inlined) return load(buffer_of_[instance.node], node, instance.index);
    Term term{.dtype = node.dtype, .op = node.op, .slot = node.slot, .number = node.number};
    for (const int operand : instance.operands) term.operands.push_back(term_of_[operand]);
    switch (node.primitive) {
      case Primitive::input: return load(node.slot, node, instance.index);
      case Primitive::reindex:
        return kernel_.guard(term.operands[0], node.mask.substitute(Bindings(instance.index)), node.number);
      case Primitive::host_call:
      case Primitive::loop:
      case Primitive::loop_result:
        core::throw_internal_error("a graph is cut at its loops and host calls before it is fused");
      case Primitive::placeholder:
      case Primitive::custom_gradient:
      case Primitive::dependent:
      case Primitive::bundle: core::throw_internal_error("a graph loses its markers before it is fused");
      case Primitive::scalar: term.kind = Kind::scalar; break;
      case Primitive::literal: term.kind = Kind::literal; break;
      case Primitive::map: term.kind = Kind::map; break;
      case Primitive::iota:
        term.kind = Kind::index;
        term.index = node.indices[0].substitute(Bindings(instance.index));
        break;
      case Primitive::random:
        term.kind = Kind::random;
        term.index = node.indices[0].substitute(Bindings(instance.index));
        break;
      case Primitive::gather:
        // It takes the place of its source's load. Any element that exists, at any position in range, is in bounds.
        term.kind = Kind::gather;
        term.slot = kernel_.terms[term.operands[0]].slot;
        term.index = kernel_.terms[term.operands[0]].index;
        term.mask = is_wanted(instance);
        term.operands.erase(term.operands.begin());
        break;
      case Primitive::check:
        term.kind = Kind::check;
        term.slot = fault_flag_of(node.origin);
        term.mask = is_wanted(instance);
        break;
      case Primitive::scatter: return term.operands.back();
      case Primitive::reduce:
        kernel_.workspace_limit = std::min(kernel_.workspace_limit, INT64_MAX - node.number.integer);
        if (kernel_.stages.empty()) sweep_ = node.sweep.get();
        term.kind = Kind::stage;
        term.slot = static_cast<int>(kernel_.stages.size());
        kernel_.stages.push_back({instance.reduced, node.op, term.operands[0]});
        term.operands.clear();
    }
    return kernel_.add(std::move(term));
  }

  void note_operator(const Instance& instance) {
    const graph::Node& node = graph_[instance.node];
    core::Vector<std::string_view>& names = kernel_.operators;
    if (!instance.is_inlined || node.operands.empty() || node.origin.empty()) return;
    if (shown_as_[node.operands[0]] == instance.node) return;
    if (std::find(names.begin(), names.end(), node.origin) == names.end()) names.push_back(node.origin);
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

  int add_temporary(const graph::Node& node, const Group& group) {
    const int id = static_cast<int>(program_.buffers.size());
    Buffer& buffer = program_.buffers.emplace_back();
    const Index layout = natural_layout(kernel_, group.shape, group.feeds_next ? group.shape : node.shape);
    set_buffer(id, node.dtype, layout, core::buffer_alignment, group.is_constant);
    if (!group.feeds_next) return id;
    const std::int64_t part = core::round_up(group.shape.numel(), core::buffer_alignment);
    buffer.layout = layout - layout.substitute(Bindings(group.origin)) + flatten(group.tiles) * part;
    buffer.parameter.offsets = {0, volume(group.tiles) * part - 1};
    return id;
  }

  /// Turns a store at a row-major position in the group's shape into one to `buffer`.
  Store store_to(int buffer, const Store& row_major, const Group& group, const Shape& whole) {
    const Variables axes = graph::axes_of(group.shape);
    const Bindings digits = Bindings().bind_digits(axes, row_major.offset);
    graph::Indices index;
    for (const Variable axis : axes)
      index.push_back(*digits.find(axis) + (group.tiles.empty() ? 0 : group.origin[axis.id]));
    const bool may_overrun = !group.tiles.empty() && !group.feeds_next;
    return {parameter_for(buffer), program_.buffers[buffer].layout.substitute(Bindings(index)), row_major.value,
            may_overrun ? exists(whole, index) : Mask()};
  }

  /// The buffers that get a root: the outputs that can take it now, and a new one if it must wait or is no output.
  core::Vector<int> destinations(graph::NodeId id, int group) {
    core::Vector<int> buffers;
    bool must_wait = false;
    for (int output = 0; output < std::ssize(request_.outputs); ++output) {
      if (request_.outputs[output].node != id) continue;
      // A scatter's updates go to one buffer.
      const bool is_taken = graph_[id].primitive == Primitive::scatter && !buffers.empty();
      if (!is_taken && can_write_now(request_.outputs[output], group)) {
        buffers.push_back(output_buffer(output));
        read_in_place(output);
      } else {
        postponed_.push_back(output);
        must_wait = true;
      }
    }
    if (must_wait && graph_[id].primitive == Primitive::scatter && !buffers.empty()) {
      postponed_.push_back(buffers[0] - output_buffer(0));
      buffers.clear();
    }
    if (buffers.empty() || must_wait) buffers.push_back(add_temporary(graph_[id], grouping_.groups[group]));
    buffer_of_[id] = buffers.back();
    return buffers;
  }

  /// Parameters are promised not to alias, so memory that is both read and written must be a single one.
  void read_in_place(int output) {
    const core::Vector<int>& same = request_.outputs[output].same_as;
    for (Term& term : kernel_.terms) {
      if (term.reads_memory() && std::count(same.begin(), same.end(), kernel_.parameters[term.slot].buffer) > 0) {
        term.slot = parameter_for(output_buffer(output));
      }
    }
  }

  /// How best to store such an output depends on the machine, so even a kernel without a reduction gets a key.
  void note_large_output(const Group& group) {
    constexpr std::int64_t large = 2 << 20;
    const graph::NodeId id = grouping_.instances[group.roots[0]].node;
    if (group.feeds_next || graph_[id].shape.numel() * size_of(graph_[id].dtype) < large) return;
    for (const Instance& instance : grouping_.instances) {
      if (instance.node == id && !instance.is_inlined) return;
    }
    for (const Read& read : reads_) {
      if (read.shape.numel() < graph_[id].shape.numel() || kernel_.writes_large_output) continue;
      kernel_.writes_large_output = true;
      if (kernel_.geometry != nullptr) continue;
      kernel_.geometry = std::make_shared<const Geometry>(
          Geometry{.dtype = kernel_.terms[read.term].dtype, .input = read, .rows = group.shape.numel(), .depth = 0});
    }
  }

  void write_kernel(int id) {
    const Group& group = grouping_.groups[id];
    kernel_ = {};
    reads_.clear();
    kernel_.shape = graph_[shown_as_[grouping_.instances[group.roots[0]].node]].shape;
    kernel_.barrier = group.barrier;
    kernel_.variable_count = group.variable_count;
    kernel_.tiles = group.tiles;
    kernel_.feeds_next = group.feeds_next;
    for (std::size_t left = group.instances.size(); left-- > 0;) {
      const int instance = group.instances[left];
      term_of_[instance] = translate(grouping_.instances[instance]);
      note_operator(grouping_.instances[instance]);
    }
    if (group.scatters) return write_updates(group);
    if (!kernel_.stages.empty()) {
      kernel_.geometry =
          std::make_shared<const Geometry>(read_geometry(kernel_, graph::axes_of(group.shape), reads_, sweep_));
    }
    note_large_output(group);
    add_last_stage(group);
    crop_taps(kernel_);
    split_axes(kernel_);

    core::Vector<Store> stores;
    for (std::size_t root = 0; root < group.roots.size(); ++root) {
      const graph::NodeId node = grouping_.instances[group.roots[root]].node;
      for (const int buffer : destinations(node, id)) {
        stores.push_back(store_to(buffer, kernel_.stages.back().stores[root], group, graph_[node].shape));
      }
    }
    kernel_.stages.back().stores = std::move(stores);
    if (graph_[grouping_.instances[group.roots[0]].node].primitive == Primitive::scatter && changes_nothing()) return;
    finish_kernel();
  }

  /// As when a scatter is assigned to its own base, which then takes time only for the updates.
  bool changes_nothing() const {
    bool is_idle = true;
    for (const Store& store : kernel_.stages.back().stores) {
      const Term& term = kernel_.terms[store.value];
      is_idle = is_idle && term.kind == Kind::load && term.slot == store.parameter && term.index == store.offset &&
                term.mask.always();
    }
    return is_idle;
  }

  void write_updates(const Group& group) {
    const Instance& root = grouping_.instances[group.roots[0]];
    const graph::Node& node = graph_[root.node];
    const int buffer = buffer_of_[root.node];
    const std::int64_t extent = node.shape[node.slot];
    kernel_.family = Family::scatter;
    kernel_.outer = graph::axes_of(group.shape);
    const Variable axis = kernel_.outer[node.slot];
    core::erase(kernel_.outer, axis);
    const Store store{parameter_for(buffer), program_.buffers[buffer].layout.substitute({axis, graph::picked(extent)}),
                      term_of_[root.operands[1]]};
    kernel_.stages.push_back({Variables(1, axis), node.op, term_of_[root.operands[0]], {store}, extent});
    finish_kernel();
  }

  void write_copy(int output) {
    const graph::NodeId id = request_.outputs[output].node;
    kernel_ = {};
    kernel_.shape = graph_[id].shape;
    kernel_.outer = graph::axes_of(kernel_.shape);
    kernel_.variable_count = kernel_.shape.rank();
    const TermId value = load(buffer_of_[id], graph_[id], {kernel_.outer.begin(), kernel_.outer.end()});
    const int buffer = output_buffer(output);
    kernel_.stages.push_back({.stores = {{parameter_for(buffer), program_.buffers[buffer].layout, value}}});
    finish_kernel();
  }

  void note_single_readers() {
    core::Vector<int> users(program_.buffers.size(), 0);
    for (const Kernel& kernel : program_.kernels) {
      for (const Parameter& parameter : kernel.parameters) {
        if (parameter.buffer >= output_buffer(static_cast<int>(request_.outputs.size()))) ++users[parameter.buffer];
      }
    }
    for (Kernel& kernel : program_.kernels) {
      kernel.has_one_reader = kernel.stages.back().stores.size() == 1 && users[kernel.result().buffer] == 2;
    }
  }

  void finish_kernel() {
    arrange_axes(kernel_);
    program_.kernels.push_back(std::move(kernel_));
  }

  const Request& request_;
  const graph::Graph& graph_;
  Grouping grouping_;
  // Kernels that run tile by tile take turns, so the last would overwrite what the first has yet to read.
  bool is_in_place_ = false;
  core::Vector<int> buffer_of_;
  core::Vector<graph::NodeId> shown_as_;
  core::Vector<TermId> term_of_;
  core::Vector<int> postponed_;  // outputs that are copied into place at the end
  Kernel kernel_;
  core::Vector<Read> reads_;             // its loads
  const graph::Sweep* sweep_ = nullptr;  // the note on its first reduction
  Program program_;
};

SMELT_INLINE Program make_program(const Request& request) { return ProgramWriter(request).write(); }

}  // namespace smelt::fuse
