// Builds one product, with its epilogue, whose columns are those of several.
#pragma once

#include "smelt/fuse/epilogues.hpp"
#include "smelt/graph/concatenate.hpp"
#include "smelt/graph/rewrite.hpp"

namespace smelt::fuse {

/// It works on lists that have the corresponding node of each product. Axes count from the end, as broadcasting does.
class ProductJoiner {
 public:
  using NodeId = graph::NodeId;
  using Nodes = core::Vector<NodeId>;

  /// The `sums` differ only in one operand of their products, and in that only along `axis`. The new nodes go into
  /// `graph`, which has those that `epilogues` knows under the same numbers.
  ProductJoiner(graph::Graph& graph, const Epilogues& epilogues, bool stores_operands, const Nodes& sums,
                int own_operand, int axis)
      : graph_(graph), epilogues_(epilogues), stores_operands_(stores_operands), ends_(sums), axis_(axis) {
    for (const NodeId sum : sums) extents_.push_back(graph_[sum].shape[axis]);
    const Nodes products = operands_of(sums, 0);
    Nodes operands = graph_[products[0]].operands;
    operands[own_operand] = join_given(operands_of(products, own_operand), axis);
    joined_ = add_like(sums, axis, {add_like(products, axis, operands)});
    while (join_alike_steps() || join_some_steps(graph::MapOp::add, -0.0) ||
           join_some_steps(graph::MapOp::multiply, 1)) {
    }
  }

  /// For each product, the last node of its epilogue that was joined.
  const Nodes& ends() const { return ends_; }

  /// The columns of the joined result that equal one of the ends.
  NodeId slice(std::size_t which) const {
    const Shape& shape = graph_[ends_[which]].shape;
    graph::Indices indices = graph::own_axes(shape);
    Index& column = indices[shape.rank() + axis_];
    for (std::size_t before = 0; before < which; ++before) column = column + extents_[before];
    return graph::reindex({graph_, joined_}, shape, indices).id();
  }

 private:
  using Primitive = graph::Primitive;

  Nodes operands_of(const Nodes& nodes, std::size_t position) const {
    Nodes operands;
    for (const NodeId id : nodes) operands.push_back(graph_[id].operands[position]);
    return operands;
  }

  /// Whether the nodes are one operation, on shapes that have the products' extents along `axis`.
  bool are_alike(const Nodes& nodes, int axis) const {
    const graph::Node& first = graph_[nodes[0]];
    const int along = first.shape.rank() + axis;
    for (std::size_t which = 0; which < nodes.size(); ++which) {
      const graph::Node& node = graph_[nodes[which]];
      const bool is_same = node.primitive == first.primitive && node.op == first.op && node.dtype == first.dtype &&
                           node.indices == first.indices && node.mask.always();
      if (!is_same || along < 0 || node.shape != graph::with_extent(first.shape, along, extents_[which])) return false;
      if (!node.operands.empty() && graph_[node.operands[0]].dtype != graph_[first.operands[0]].dtype) return false;
    }
    return true;
  }

  /// The axis of their operands that alike views pass on, whole and unchanged, as their `axis`; or 0.
  int source_axis(const Nodes& views, int axis) const {
    const graph::Node& view = graph_[views[0]];
    if (view.primitive != Primitive::reindex) return 0;
    const Variable column{view.shape.rank() + axis, extents_[0]};
    int source = 0;
    for (int position = -static_cast<int>(view.indices.size()); position < 0; ++position) {
      const Index& index = view.indices[view.indices.size() + position];
      if (!index.depends_on(column)) continue;
      if (source != 0 || index != column) return 0;
      source = position;
    }
    const Shape& first = graph_[view.operands[0]].shape;
    for (std::size_t which = 0; source != 0 && which < views.size(); ++which) {
      const Shape& shape = graph_[graph_[views[which]].operands[0]].shape;
      if (shape != graph::with_extent(first, first.rank() + source, extents_[which])) return 0;
    }
    return source;
  }

  /// Adds the operation of alike nodes, with all their columns and their labels.
  NodeId add_like(const Nodes& nodes, int axis, Nodes operands) {
    graph::Node node = graph_[nodes[0]];
    Variable column{node.shape.rank() + axis, 0};
    for (const std::int64_t extent : extents_) column.extent += extent;
    node.shape = graph::with_extent(node.shape, column.id, column.extent);
    node.indices = graph::substituted(node.indices, {column, column});
    node.operands = std::move(operands);
    node.provenance.label = list_names(nodes, &graph::Provenance::label);
    node.provenance.scope = list_names(nodes, &graph::Provenance::scope);
    return add_copy(graph_, std::move(node), [](NodeId id) { return id; });
  }

  using Name = std::shared_ptr<const std::string>;

  Name list_names(const Nodes& nodes, Name graph::Provenance::* field) const {
    std::string list;
    const std::string* previous = nullptr;
    for (const NodeId id : nodes) {
      const std::string* name = (graph_[id].provenance.*field).get();
      if (name == nullptr || (previous != nullptr && *name == *previous)) continue;
      list += (std::exchange(previous, name) != nullptr ? ", " : "") + *name;
    }
    return previous != nullptr ? std::make_shared<const std::string>(list) : nullptr;
  }

  /// Weights are joined behind their views and conversions, so that they keep their layout and their type.
  NodeId join_given(const Nodes& nodes, int axis, int most_steps = 8) {
    const graph::Node& first = graph_[nodes[0]];
    const bool is_one = std::ranges::count(nodes, nodes[0]) == std::ssize(nodes);
    if (is_one && (first.shape.rank() < -axis || first.shape[axis] == 1)) return nodes[0];
    if (most_steps > 0 && are_alike(nodes, axis)) {
      const bool converts = first.primitive == Primitive::map && first.op == graph::MapOp::cast;
      if (const int source = converts ? axis : source_axis(nodes, axis); source != 0) {
        return add_like(nodes, axis, {join_given(operands_of(nodes, 0), source, most_steps - 1)});
      }
    }
    Shape common = std::vector<std::int64_t>(-axis, 1);
    for (const NodeId id : nodes) {
      const Shape& shape = graph_[id].shape;
      common = core::broadcast_shapes("", common,
                                      shape.rank() < -axis ? shape : graph::with_extent(shape, shape.rank() + axis, 1));
    }
    const int along = common.rank() + axis;
    graph::Values parts;
    for (const NodeId id : nodes) {
      parts.push_back(graph::broadcast_to({graph_, id}, graph::with_extent(common, along, extents_[parts.size()])));
    }
    const graph::Value whole = graph::concatenate(parts, along);
    const auto is_constant = [&](NodeId id) {
      return graph_[id].primitive == Primitive::literal || epilogues_.is_constant(id);
    };
    return (stores_operands_ && std::ranges::all_of(nodes, is_constant) ? graph::materialize(whole) : whole).id();
  }

  /// Joins pointwise work on the ends, or gives -1. `known` has what became of each first node.
  NodeId join_maps(const Nodes& nodes, core::Vector<std::pair<Nodes, NodeId>>& known) {
    for (const auto& [parts, whole] : known) {
      if (parts == nodes) return whole;
    }
    const auto is_given = [&](NodeId id) { return epilogues_.is_given(id); };
    if (std::ranges::all_of(nodes, is_given)) return have_one_type(nodes) ? join_given(nodes, axis_) : -1;
    for (std::size_t which = 0; which < nodes.size(); ++which) {
      if (nodes[which] <= ends_[which] || is_given(nodes[which])) return -1;
    }
    if (graph_[nodes[0]].primitive != Primitive::map || !are_alike(nodes, axis_)) return -1;
    Nodes operands;
    while (operands.size() < graph_[nodes[0]].operands.size()) {
      operands.push_back(join_maps(operands_of(nodes, operands.size()), known));
      if (operands.back() < 0) return -1;
    }
    known.push_back({nodes, add_like(nodes, axis_, operands)});
    return known.back().second;
  }

  bool have_one_type(const Nodes& nodes) const {
    return std::ranges::all_of(nodes, [&](NodeId id) { return graph_[id].dtype == graph_[nodes[0]].dtype; });
  }

  /// Joins the next step of every epilogue, if they are all alike.
  bool join_alike_steps() {
    Nodes next;
    for (const NodeId end : ends_) next.push_back(epilogues_.step_after(end, extents_[next.size()]));
    if (std::ranges::count(next, -1) > 0) return false;
    core::Vector<std::pair<Nodes, NodeId>> known(1, {ends_, joined_});
    NodeId whole = join_maps(next, known);
    for (int axis = -graph_[next[0]].shape.rank(); whole < 0 && axis < 0; ++axis) {
      if (!are_alike(next, axis) || source_axis(next, axis) != axis_) continue;
      whole = add_like(next, axis, {joined_});
      axis_ = axis;
    }
    if (whole < 0) return false;
    ends_ = next;
    joined_ = whole;
    return true;
  }

  /// Joins a bias or a scale that only some epilogues have next. The others get the `neutral` number.
  bool join_some_steps(graph::MapOp op, double neutral) {
    const graph::Value whole(graph_, joined_);
    if (!core::is_float(whole.dtype())) return false;
    Nodes steps;
    Nodes others;
    for (NodeId& end : ends_) {
      const NodeId next = epilogues_.step_after(end, extents_[others.size()]);
      others.push_back(whole.literal(neutral).id());
      if (next < 0 || graph_[next].primitive != Primitive::map || graph_[next].op != op) continue;
      const Nodes& operands = graph_[next].operands;
      const NodeId other = operands[operands[0] == end ? 1 : 0];
      if (std::ranges::count(operands, end) == 0 || !epilogues_.is_given(other) ||
          graph_[next].shape != graph_[end].shape)
        continue;
      others.back() = other;
      steps.push_back(end = next);
    }
    if (steps.empty()) return false;
    graph::Node node = graph_[steps[0]];
    node.shape = whole.shape();
    node.operands = {joined_, join_given(others, axis_)};
    joined_ = add_copy(graph_, std::move(node), [](NodeId id) { return id; });
    return true;
  }

  graph::Graph& graph_;
  const Epilogues& epilogues_;
  bool stores_operands_;
  std::vector<std::int64_t> extents_;  // the columns of each product
  Nodes ends_;
  int axis_;  // that of the columns in the ends
  NodeId joined_ = -1;
};

}  // namespace smelt::fuse
