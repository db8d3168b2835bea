#pragma once

#include "smelt/expr/compute.hpp"
#include "smelt/expr/tracing.hpp"
#include "smelt/graph/reindex.hpp"

namespace smelt::expr {

SMELT_INLINE IndexScope::IndexScope(const Shape& extents)
    : extents_(extents),
      outer_(tracing().scope),
      outer_depth_(outer_ != nullptr ? outer_->outer_depth_ + outer_->extents_.rank() : 0),
      is_empty_(extents.numel() == 0 || is_empty()) {
  tracing().scope = this;
}

SMELT_INLINE IndexScope::~IndexScope() { tracing().scope = outer_; }

SMELT_INLINE bool IndexScope::is_empty() { return tracing().scope != nullptr && tracing().scope->is_empty_; }

SMELT_INLINE graph::Index IndexScope::index(int axis) const {
  if (axis >= extents_.rank()) return 0;
  return graph::Variable{outer_depth_ + extents_.rank() - 1 - axis, extents_[axis]};
}

/// Indices over depths, rewritten over the axes of an element.
struct ElementAxes {
  explicit ElementAxes(const graph::Indices& by_depth) {
    graph::Variables used;
    int rank = 0;
    for (const graph::Index& index : by_depth) {
      index.for_each_atom([&](const graph::Atom& atom) {
        if (atom.kind == graph::Atom::Kind::variable) used.push_back(atom.variable);
        rank = std::max(rank, atom.variable.id + 1);
      });
    }
    std::vector<std::int64_t> extents(rank, 1);
    graph::Bindings to_axes;
    for (const auto [depth, extent] : used) {
      std::int64_t& known = extents[rank - 1 - depth];
      if (known != 1 && known != extent) reject_stray_index();
      known = extent;
      to_axes.bind({depth, extent}, graph::Variable{rank - 1 - depth, extent});
    }
    shape = extents;
    for (const graph::Index& index : by_depth) indices.push_back(index.substitute(to_axes));
  }

  [[noreturn]] static void reject_stray_index() {
    core::fail("compute: an index is used outside the formula that received it");
  }

  /// The values that an index takes. Its own bounds may be loose, so a small domain is searched.
  graph::Range exact_range(const graph::Index& index) const {
    constexpr std::int64_t most_points = 1 << 22;
    const Shape domain = graph::used_extents(shape, {index});
    if (domain.numel() > most_points) return index.range();
    graph::Range range{INT64_MAX, INT64_MIN};
    std::vector<std::int64_t> point(domain.rank(), 0);
    for (std::int64_t left = domain.numel(); left > 0; --left) {
      const std::int64_t value = index.evaluate(point);
      range = {std::min(range.low, value), std::max(range.high, value)};
      for (int axis = 0; axis < domain.rank() && ++point[axis] == domain[axis]; ++axis) point[axis] = 0;
    }
    return range;
  }

  Shape shape;
  graph::Indices indices;
};

inline graph::Value as_element(graph::Value value, bool is_element) { return {value.graph(), value.id(), is_element}; }

SMELT_INLINE graph::Value IndexValue::lower(graph::Graph& graph) const {
  const ElementAxes axes({index});
  return as_element(graph::iota(graph, axes.shape, axes.indices[0]), !index.is_constant());
}

SMELT_INLINE graph::Value ElementAt::lower(graph::Value x) const {
  if (std::ssize(indices) != x.rank()) {
    core::fail("compute: a tensor {} is read with {} indices", x.shape(), indices.size());
  }
  const ElementAxes axes(indices);
  for (int axis = 0; axis < x.rank() && !is_unread; ++axis) {
    if (graph::Mask().require_within(axes.indices[axis], x.shape()[axis]).always()) continue;
    const auto [low, high] = axes.exact_range(axes.indices[axis]);
    if (low >= 0 && high < x.shape()[axis]) continue;
    core::fail("compute: axis {} of a tensor {} is read from {} to {}; pad the tensor or clamp the index", axis,
               x.shape(), low, high);
  }
  return as_element(graph::reindex(x, axes.shape, axes.indices), axes.shape.rank() > 0);
}

/// The formula's value with an axis for each of `shape`, after `spare` axes of extent 1 and before the outer indices'.
inline graph::Value over_scope(graph::Value formula, const Shape& shape, int outer_depth, int spare) {
  if (!formula.is_element() && formula.rank() > 0) {
    core::fail("compute: the formula gives a whole tensor {}, not one element; index it", formula.shape());
  }
  std::vector<std::int64_t> extents(spare, 1);
  extents.insert(extents.end(), shape.begin(), shape.end());
  for (int back = outer_depth; back > 0; --back) extents.push_back(back <= formula.rank() ? formula.shape()[-back] : 1);
  if (!core::broadcasts_to(formula.shape(), extents)) ElementAxes::reject_stray_index();
  return broadcast_to(as_element(formula, false), extents);
}

inline int spare_axes(graph::Value formula, const Shape& shape, int outer_depth) {
  return std::max(formula.rank() - shape.rank() - outer_depth, 0);
}

SMELT_INLINE graph::Value Compute::lower(graph::Value formula) const {
  const graph::Value all = over_scope(formula, shape, outer_depth, spare_axes(formula, shape, outer_depth));
  if (all.shape().numel() != shape.numel()) core::fail("compute: a formula uses an index of the compute around it");
  return reshape(all, shape);
}

SMELT_INLINE graph::Value FoldOver::lower(graph::Value formula) const {
  if (shape.numel() == 0 && op != graph::MapOp::add) {
    core::fail("compute: there is no largest or smallest of no values, over {}", shape);
  }
  const int spare = spare_axes(formula, shape, outer_depth);
  graph::Value terms = over_scope(formula, shape, outer_depth, spare);
  // Nested folds are one, so that a convolution written as three sums is still seen as a contraction.
  if (const graph::Node& inner = terms.graph()[terms.id()];
      inner.primitive == graph::Primitive::reduce && inner.op == op && spare > 0) {
    terms = {terms.graph(), inner.operands[0]};
  }
  core::Vector<int> axes = axes_from(terms, 0);
  axes.resize(spare + shape.rank());
  const graph::Value folded = reduce(op, terms, axes);
  return outer_depth > 0 ? as_element(folded, true) : reshape(folded, {});
}

}  // namespace smelt::expr
