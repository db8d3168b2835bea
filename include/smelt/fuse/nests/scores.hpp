// Finds a matrix of scores in a graph: a short contraction, all that is computed from it element by element, and the
// reductions along either of its sides in which those end.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "smelt/fuse/contraction.hpp"
#include "smelt/fuse/users.hpp"

namespace smelt::fuse {

using graph::Indices;
using graph::NodeId;

inline bool is_map_or_view(const graph::Node& node) {
  return node.primitive == graph::Primitive::map || (node.primitive == graph::Primitive::reindex && node.mask.always());
}

/// The index at which a map, a view or a product at `index` reads an operand.
inline Indices index_of_operand(const graph::Node& reader, const Indices& index, const Shape& operand) {
  const int added_axes = reader.shape.rank() - operand.rank();
  const bool is_view = reader.primitive == graph::Primitive::reindex;
  Indices read;
  for (int axis = 0; axis < operand.rank(); ++axis) {
    read.push_back(operand[axis] == 1 ? Index(0)
                   : is_view          ? reader.indices[axis].substitute(Bindings(index))
                                      : index[axis + added_axes]);
  }
  return read;
}

/// The other way round, if `reader` is a map or a view that reads each element of the operand once.
inline std::optional<Indices> index_of_reader(const graph::Node& reader, const Shape& operand, const Indices& index) {
  if (!is_map_or_view(reader) || reader.shape.numel() != operand.numel()) return std::nullopt;
  const Index row_major = flatten(graph::axes_of(operand));
  const Index read = row_major.substitute(Bindings(index_of_operand(reader, graph::own_axes(reader.shape), operand)));
  const Index position = row_major.substitute(Bindings(index));
  Variables digits = graph::axes_of(reader.shape);
  core::sort_by(digits, [&](Variable axis) { return -read.stride(axis).value_or(0); });
  if (read != flatten(digits)) return std::nullopt;
  Indices found(digits.size());
  std::int64_t step = operand.numel();
  for (const Variable axis : digits) found[axis.id] = position / (step /= axis.extent) % axis.extent;
  return found;
}

/// A node at an index in the variables of a matrix of scores.
struct Element {
  NodeId node = -1;
  Indices index = {};
};

/// A reduction of `weights` along one side of the scores. If it is a product, each weight scales a row of `factor`.
struct Fold {
  Element result;
  Element weights;
  Variable along;
  Variables tile;  // the other side, and then the axis of the factor's rows
  Element factor = {};
};

/// The axes that a reduction folds, as those of its operand.
inline Variables folded_axes(const graph::Graph& graph, const graph::Node& reduction) {
  Variables axes = graph::axes_of(graph[reduction.operands[0]].shape);
  core::erase_if(axes, [&](Variable axis) { return reduction.shape[axis.id] == axis.extent; });
  return axes;
}

inline bool is_short_contraction(const graph::Graph& graph, NodeId id) {
  return graph[id].primitive == graph::Primitive::reduce && core::is_float(graph[id].dtype) &&
         is_contraction(graph, id) && volume(folded_axes(graph, graph[id])) <= graph::most_nested_features;
}

class Scores {
 public:
  /// Nothing if anything but a fold needs the scores, which then have to be stored anyway.
  static std::optional<Scores> find(const graph::Graph& graph, const Users& users, NodeId contraction) {
    Scores scores(graph, contraction);
    return scores.follow(users, contraction) ? std::optional(std::move(scores)) : std::nullopt;
  }

  Variables batch;
  std::array<Variable, 2> sides;
  int variable_count = 0;
  core::Vector<Fold> folds;  // in the order of the graph

 private:
  /// With fewer rows or columns, the scores take no more memory than the operands, and would leave a tile idle.
  static constexpr std::int64_t shortest_side = 8;
  static constexpr std::size_t most_nodes = 128;

  /// The last axis of M and the last of N are the sides. The variables of both and of the batch are the result's axes.
  Scores(const graph::Graph& graph, NodeId contraction) : graph_(&graph) {
    const graph::Node& sum = graph[contraction];
    const AxisRoles roles = roles_of(graph, contraction);
    sides = {roles.m.back(), roles.n.back()};
    batch = graph::axes_of(sum.shape);
    core::erase_if(batch, [&](Variable axis) { return axis.extent == 1 || axis == sides[0] || axis == sides[1]; });
    variable_count = sum.shape.rank();
  }

  bool follow(const Users& users, NodeId contraction) {
    if (std::min(sides[0].extent, sides[1].extent) < shortest_side) return false;
    core::Vector<Element> reached{{contraction, graph::own_axes((*graph_)[contraction].shape)}};
    for (std::size_t next = 0; next < reached.size(); ++next) {
      const Element element = reached[next];
      if (users.is_root[element.node] != 0 || next == most_nodes) return false;
      for (const NodeId user : users.of[element.node]) {
        const graph::Node& node = (*graph_)[user];
        const std::optional<Indices> index = index_of_reader(node, (*graph_)[element.node].shape, element.index);
        const auto known = std::ranges::find(reached, user, &Element::node);
        if (known != reached.end()) {
          if (index != known->index) return false;
        } else if (index) {
          reached.push_back({user, *index});
        } else if (!(node.primitive == graph::Primitive::reduce ? add_fold(user, element, element.index)
                                                                : add_product(user, users.sole(user), element))) {
          return false;
        }
      }
    }
    core::sort_by(folds, [](const Fold& fold) { return fold.result.node; });
    const auto reads_scores = [&](const Fold& fold) {
      return std::ranges::count(reached, fold.factor.node, &Element::node) > 0;
    };
    return std::ranges::none_of(folds, reads_scores);
  }

  /// `index` is that of the reduction's operand.
  bool add_fold(NodeId id, const Element& weights, Indices index) {
    const graph::Node& reduction = (*graph_)[id];
    if (!core::is_float(reduction.dtype) || (reduction.op != MapOp::add && reduction.op != MapOp::maximum))
      return false;
    const Variables axes = folded_axes(*graph_, reduction);
    const Index position = flatten(axes).substitute(Bindings(index));
    const int side = position == sides[0] ? 0 : 1;
    for (const Variable axis : axes) index[axis.id] = 0;
    if (position != sides[side] || depends_on(index, sides[side])) return false;
    folds.push_back({{id, std::move(index)}, weights, sides[side], {sides[1 - side]}});
    return true;
  }

  bool add_product(NodeId id, NodeId sum, const Element& weights) {
    const graph::Node& product = (*graph_)[id];
    if (sum < 0 || (*graph_)[sum].primitive != graph::Primitive::reduce || !sums_products(*graph_, (*graph_)[sum])) {
      return false;
    }
    const Shape& shape = (*graph_)[weights.node].shape;
    const int added_axes = product.shape.rank() - shape.rank();
    Indices index(added_axes);
    index.insert(index.end(), weights.index.begin(), weights.index.end());
    Variables spread = graph::axes_of(product.shape);
    core::erase_if(
        spread, [&](Variable axis) { return axis.extent == (axis.id < added_axes ? 1 : shape[axis.id - added_axes]); });
    const Variable across{variable_count++, volume(spread)};
    const Bindings digits = Bindings().bind_digits(spread, across);
    for (const Variable axis : spread) index[axis.id] = *digits.find(axis);
    if (across.extent > graph::most_nested_features || !add_fold(sum, weights, index)) return false;

    Fold& fold = folds.back();
    const NodeId factor = product.operands[product.operands[0] == weights.node ? 1 : 0];
    fold.factor = {factor, index_of_operand(product, index, (*graph_)[factor].shape)};
    fold.tile.push_back(across);
    return !depends_on(fold.factor.index, fold.tile[0]);
  }

  const graph::Graph* graph_;
};

}  // namespace smelt::fuse
