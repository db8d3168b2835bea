// Gives each result its buffer and its layout, and each kernel its stores.
#pragma once

#include <algorithm>

#include "smelt/core/buffer.hpp"
#include "smelt/fuse/axes.hpp"
#include "smelt/fuse/block_chains.hpp"
#include "smelt/fuse/chains.hpp"
#include "smelt/fuse/checks.hpp"
#include "smelt/fuse/grouping.hpp"
#include "smelt/fuse/layout.hpp"
#include "smelt/fuse/narrow_products.hpp"
#include "smelt/fuse/nests/nesting.hpp"
#include "smelt/fuse/ordering.hpp"
#include "smelt/fuse/padding.hpp"
#include "smelt/fuse/pricing.hpp"
#include "smelt/fuse/program.hpp"
#include "smelt/fuse/shared_operands.hpp"
#include "smelt/fuse/translator.hpp"

namespace smelt::fuse {

inline Grouping group_nodes(const Request& request, const core::Vector<graph::NodeId>& cuts) {
  return group_nodes(request.graph, request.roots(), request.constant_inputs(), *request.costs, request.fuses, cuts);
}

class ProgramWriter {
 public:
  ProgramWriter(const Request& request, const core::Vector<graph::NodeId>& cuts)
      : request_(request), grouping_(group_nodes(request, cuts)), readers_(request, grouping_, cuts) {}

  Draft write() {
    // The second round moves an update that had to wait for a reader which the first has moved.
    for (int round = 0; round < 2; ++round) Orderer(request_, readers_, grouping_).run();
    groups_after_checks_ = run_checks_first(request_, grouping_);
    if (request_.cache_bytes > 0) chain_groups(request_, readers_, grouping_);
    add_supplied_buffers();
    for (int group = static_cast<int>(grouping_.groups.size()) - 1; group >= 0; --group) {
      const auto next = static_cast<int>(program_.kernels.size());
      write_kernel(group);
      if (next < std::ssize(program_.kernels)) kernel_of_[group] = next;
    }
    if (request_.costs->block_rows > 0) offer_block_chains();
    for (int output = 0; output < std::ssize(request_.outputs); ++output) {
      if (is_postponed_[output] == 0) continue;
      kernel_ = translator_.copy(request_.outputs[output].node, program_.buffers[output_buffer(output)]);
      finish_kernel();
    }
    return {std::move(program_), std::move(grouping_), std::move(buffer_of_), std::move(kernel_of_)};
  }

 private:
  using Primitive = graph::Primitive;

  int output_buffer(int output) const { return static_cast<int>(request_.inputs.size()) + output; }

  void set_buffer(int id, DType dtype, const Index& layout, int alignment, bool is_constant) {
    program_.buffers[id] = {layout, {id, dtype, layout.range(), alignment, is_constant}};
  }

  void add_supplied_buffers() {
    program_.buffers.resize(request_.inputs.size() + request_.outputs.size());
    const auto supply = [&](int id, const graph::Node& node, const Placement& placement, bool is_constant) {
      set_buffer(id, node.dtype, strided_layout(node.shape, placement.strides), placement.alignment, is_constant);
    };
    for (graph::NodeId id = 0; id < graph_.size(); ++id) {
      if (graph_[id].primitive != Primitive::input) continue;
      const Input& input = request_.inputs[graph_[id].argument];
      supply(graph_[id].argument, graph_[id], input.placement, input.is_constant);
    }
    for (int output = 0; output < std::ssize(request_.outputs); ++output) {
      supply(output_buffer(output), graph_[request_.outputs[output].node], request_.outputs[output].placement, false);
    }
  }

  /// Whether `group` may write an output at once: nothing reads the old contents later, nor another element of them
  /// meanwhile, and no check is left that they must survive.
  bool can_write_now(const Output& output, int group) const {
    if (output.must_survive && group >= groups_after_checks_) return false;
    const auto is_earlier = [&](const Instance& read) { return read.group > group; };
    const auto is_earlier_or_in_step = [&](const Instance& read) {
      return is_earlier(read) || (read.group == group && read.index == positions_of(grouping_.groups[group]));
    };
    return !output.overlaps_output && readers_.all_reads_of(output.overlaps, is_earlier) &&
           readers_.all_reads_of(output.same_as, is_earlier_or_in_step);
  }

  int add_temporary(const graph::Node& node, const Group& group) {
    const int id = static_cast<int>(program_.buffers.size());
    Buffer& buffer = program_.buffers.emplace_back();
    const Index layout = group.nests
                             ? flatten(graph::axes_of(node.shape))
                             : natural_layout(kernel_, group.shape, group.feeds_next ? group.shape : node.shape);
    set_buffer(id, node.dtype, layout, core::buffer_alignment, group.is_constant);
    if (!group.feeds_next) return id;
    const std::int64_t part = core::round_up(group.shape.numel(), core::buffer_alignment);
    buffer.layout = layout - layout.substitute(Bindings(group.origin)) + flatten(group.tiles) * part;
    buffer.parameter.offsets = {0, volume(group.tiles) * part - 1};
    buffer.parameter.is_tile = true;
    return id;
  }

  /// Turns a store at a row-major position in the group's shape into one to `buffer`.
  Store store_to(int buffer, const Store& row_major, const Group& group, const Shape& whole) {
    const Bindings digits = Bindings().bind_digits(graph::axes_of(group.shape), row_major.offset);
    const graph::Indices index = substituted(positions_of(group), digits);
    const bool may_overrun = !group.tiles.empty() && !group.feeds_next;
    return {parameter_for(kernel_, program_.buffers[buffer]),
            program_.buffers[buffer].layout.substitute(Bindings(index)), row_major.value,
            may_overrun ? exists(whole, index) : Mask()};
  }

  /// The buffers that get a root: the outputs that can take it now, and a new one if it must wait or is no output.
  core::Vector<int> choose_destinations(graph::NodeId id, int group) {
    core::Vector<int> buffers;
    bool must_wait = false;
    for (const int output : readers_.outputs_of(id)) {
      // A scatter's updates go to one buffer.
      const bool is_taken = graph_[id].primitive == Primitive::scatter && !buffers.empty();
      if (!is_taken && can_write_now(request_.outputs[output], group)) {
        buffers.push_back(output_buffer(output));
      } else {
        is_postponed_[output] = 1;
        must_wait = true;
      }
    }
    if (must_wait && graph_[id].primitive == Primitive::scatter && !buffers.empty()) {
      is_postponed_[buffers[0] - output_buffer(0)] = 1;
      buffers.clear();
    }
    if (buffers.empty() || must_wait) buffers.push_back(add_temporary(graph_[id], grouping_.groups[group]));
    buffer_of_[id] = buffers.back();
    return buffers;
  }

  /// The same each time that a group's kernel is made.
  const core::Vector<int>& destinations(graph::NodeId id, int group) {
    if (destinations_[id].empty()) destinations_[id] = choose_destinations(id, group);
    for (const int buffer : destinations_[id]) {
      if (const int output = buffer - output_buffer(0); output < std::ssize(request_.outputs)) read_in_place(output);
    }
    return destinations_[id];
  }

  /// Parameters are promised not to alias, so memory that is both read and written must be a single one.
  void read_in_place(int output) {
    const core::Vector<int>& same = request_.outputs[output].same_as;
    for (Term& term : kernel_.terms) {
      if (term.reads_memory() && std::count(same.begin(), same.end(), kernel_.parameters[term.parameter].buffer) > 0) {
        term.parameter = parameter_for(kernel_, program_.buffers[output_buffer(output)]);
      }
    }
  }

  /// Makes `kernel_` a group's kernel, with its axes yet to be arranged.
  void translate(int id) {
    const Group& group = grouping_.groups[id];
    kernel_ = translator_.translate(group);
    if (group.scatters || group.nests) return;
    crop_taps(kernel_);
    split_axes(kernel_);

    core::Vector<Store> stores;
    for (std::size_t which = 0; which < group.roots.size(); ++which) {
      const graph::NodeId node = grouping_.instances[group.roots[which]].node;
      for (const int buffer : destinations(node, id)) {
        stores.push_back(store_to(buffer, kernel_.stages.back().stores[which], group, graph_[node].shape));
      }
    }
    kernel_.stages.back().stores = std::move(stores);
  }

  void write_kernel(int id) {
    const Group& group = grouping_.groups[id];
    translate(id);
    if (group.nests) return write_nest(id);
    const bool is_base = !group.scatters && graph_[grouping_.root_of(group)].primitive == Primitive::scatter;
    if (is_base && changes_nothing()) return;
    finish_kernel();
  }

  void write_nest(int id) {
    core::Vector<Store> stores;
    for (const int root : grouping_.groups[id].roots) {
      const Instance& result = grouping_.instances[root];
      const TermId value = kernel_.stages.back().stores[graph_[result.node].result].value;
      if (graph_[result.node].shape.numel() > kernel_.shape.numel()) kernel_.shape = graph_[result.node].shape;
      for (const int buffer : destinations(result.node, id)) {
        const Buffer& target = program_.buffers[buffer];
        stores.push_back({parameter_for(kernel_, target), target.layout.substitute(Bindings(result.index)), value});
      }
    }
    kernel_.stages.back().stores = std::move(stores);
    program_.kernels.push_back(std::move(kernel_));
  }

  void offer_block_chains() {
    BlockChainWriter(request_, readers_, grouping_, program_, kernel_of_, buffer_of_).write([&](int group) {
      translate(group);
      arrange_axes(kernel_);
      return std::move(kernel_);
    });
  }

  /// As when a scatter is assigned to its own base, which then takes time only for the updates.
  bool changes_nothing() const {
    return std::ranges::all_of(kernel_.stages.back().stores, [&](const Store& store) {
      const Term& term = kernel_.terms[store.value];
      return term.kind == Term::Kind::load && term.parameter == store.parameter && term.index == store.offset &&
             term.mask.always();
    });
  }

  void finish_kernel() {
    arrange_axes(kernel_);
    program_.kernels.push_back(std::move(kernel_));
  }

  const Request& request_;
  const graph::Graph& graph_ = request_.graph;
  Grouping grouping_;
  const Readers readers_;
  Program program_;
  core::Vector<int> buffer_of_ = core::Vector<int>(graph_.size(), -1);
  Translator translator_{request_, grouping_, readers_, program_.buffers, buffer_of_};
  core::Vector<core::Vector<int>> destinations_ = core::Vector<core::Vector<int>>(graph_.size());
  core::Vector<int> kernel_of_ = core::Vector<int>(grouping_.groups.size(), -1);
  int groups_after_checks_ = 0;
  // The outputs that are copied into place at the end.
  core::Vector<int> is_postponed_ = core::Vector<int>(request_.outputs.size(), 0);
  Kernel kernel_;
};

SMELT_INLINE Program make_program(const Request& request) {
  // Each pass may leave a new graph, on which the next works.
  constexpr std::array passes{with_integer_products, with_products_joined, with_bf16_products, with_checks_apart,
                              with_nests};
  std::array<graph::Graph, passes.size()> graphs;
  std::optional<Request> current = request;
  for (std::size_t pass = 0; pass < passes.size(); ++pass) {
    if (std::optional<Request> changed = passes[pass](*current, graphs[pass])) current.emplace(std::move(*changed));
  }
  return cheapest_program(*current, [](const Request& part, const core::Vector<graph::NodeId>& cuts) {
    return ProgramWriter(part, cuts).write();
  });
}

}  // namespace smelt::fuse
