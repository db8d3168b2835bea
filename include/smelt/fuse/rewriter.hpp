// Copies a request's graph with some nodes replaced.
#pragma once

#include "smelt/fuse/program.hpp"
#include "smelt/fuse/traits.hpp"
#include "smelt/graph/rewrite.hpp"

namespace smelt::fuse {

/// Before anything is known to be stored.
inline core::Vector<Traits> traits_of(const Request& request) {
  return find_traits(request.graph, {}, request.constant_inputs(), core::Vector<int>(request.graph.size(), 0));
}

class Rewriter {
 public:
  explicit Rewriter(const Request& request) : request_(request) {}

  /// What an earlier node has become.
  graph::Value operator[](graph::NodeId id) { return {work_, copies_[id]}; }

  /// Adds a node like `node`, on other operands, whose type it takes.
  graph::Value on(graph::Node node, graph::Value operand) {
    node.dtype = operand.dtype();
    node.operands = {operand.id()};
    return {work_, work_.add(std::move(node))};
  }

  /// A cast of an earlier node, as part of that node's operator.
  graph::Value cast_in_place(graph::NodeId id, DType dtype) {
    const graph::Node& node = request_.graph[id];
    const graph::Node cast{.primitive = graph::Primitive::map,
                           .dtype = dtype,
                           .shape = node.shape,
                           .operands = {id},
                           .origin = node.origin,
                           .provenance = node.provenance};
    const graph::Provenance reader = work_.exchange_provenance({});
    const graph::NodeId added = add_copy(work_, cast, [&](graph::NodeId operand) { return copies_[operand]; });
    work_.exchange_provenance(reader);
    return {work_, added};
  }

  /// Asks what takes the place of each node in turn, which is broadcast to its shape. It leaves in `result` what is
  /// then needed. New nodes are taken to come from the operator of the one that they replace.
  Request run(graph::Graph& result, core::FunctionRef<std::optional<graph::Value>(graph::NodeId)> replace) {
    const auto copy_of = [&](graph::NodeId id) { return copies_[id]; };
    for (graph::NodeId id = 0; id < request_.graph.size(); ++id) {
      const graph::Node& node = request_.graph[id];
      work_.set_current_operator(node.origin);
      work_.exchange_provenance(node.provenance);
      const std::optional<graph::Value> other = replace(id);
      core::ensure(!other || other->dtype() == node.dtype, "what replaces a node has its type");
      copies_.push_back(other ? broadcast_to(*other, node.shape).id() : add_copy(work_, node, copy_of));
    }
    const Request whole = request_.on(work_, copy_of);
    const core::Vector<graph::NodeId> kept = graph::copy_needed(work_, whole.roots(), result);
    return whole.on(result, [&](graph::NodeId id) { return kept[id]; });
  }

 private:
  const Request& request_;
  graph::Graph work_;
  core::Vector<graph::NodeId> copies_;
};

}  // namespace smelt::fuse
