#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "smelt/fuse/tuples.hpp"

namespace smelt::fuse {

inline std::int64_t terms_a_result(const graph::Graph& graph, const graph::Node& reduction) {
  return graph[reduction.operands[0]].shape.numel() / reduction.shape.numel();
}

/// Looks at what lies behind the terms of one reduction.
class TupleMatcher {
 public:
  TupleMatcher(const graph::Graph& graph, const graph::Node& reduction)
      : graph_(graph),
        shape_(graph[reduction.operands[0]].shape),
        results_(reduction.shape),
        terms_{reduction.operands[0], in_place(shape_)} {}

  /// The x of `where(x == extreme of x | x != x, position, no less than the last position)`.
  std::optional<Folding> match_position() const {
    if (!is_map(terms_, MapOp::select) || !is_position(operand(terms_, 1), operand(terms_, 2))) return std::nullopt;
    const Element condition = operand(terms_, 0);
    const bool takes_nan = is_map(condition, MapOp::logical_or);
    for (const int side : {0, 1}) {
      const Element test = takes_nan ? operand(condition, side) : condition;
      for (const int which : {0, 1}) {
        if (!is_map(test, MapOp::equal)) continue;
        const Element x = operand(test, which);
        const bool is_complete =
            takes_nan ? is_nan_of(operand(condition, 1 - side), x) : !core::is_float(graph_[x.node].dtype);
        for (const MapOp op : {MapOp::maximum, MapOp::minimum}) {
          if (is_complete && is_each_term(x) && folded_by(operand(test, 1 - which), op) == x)
            return Folding{x.node, op, Combiner::position};
        }
      }
    }
    return std::nullopt;
  }

  /// The x of `(x - mean of x)^2`.
  std::optional<Folding> match_moments() const {
    if (!is_map(terms_, MapOp::multiply) || !core::is_float(graph_[terms_.node].dtype)) return std::nullopt;
    const Element deviation = operand(terms_, 0);
    if (deviation != operand(terms_, 1) || !is_map(deviation, MapOp::subtract)) return std::nullopt;
    for (const int side : {0, 1}) {
      const Element x = operand(deviation, side);
      if (is_each_term(x) && is_centre_of(operand(deviation, 1 - side), x))
        return Folding{x.node, MapOp::add, Combiner::moments, deviation.node};
    }
    return std::nullopt;
  }

 private:
  /// A node, at indices over the axes of the reduction's terms.
  struct Element {
    graph::NodeId node = 0;
    graph::Indices index = {};

    bool operator==(const Element&) const = default;
  };

  /// The indices of a node that has the rank of the terms, and is broadcast to them.
  static graph::Indices in_place(const Shape& shape) {
    graph::Indices index;
    for (const Variable axis : graph::axes_of(shape)) index.push_back(axis.extent > 1 ? Index(axis) : Index());
    return index;
  }

  /// It stops at a node that has an element for each term, since that can be folded as it is.
  Element through_views(Element element) const {
    while (graph_[element.node].primitive == graph::Primitive::reindex && graph_[element.node].mask.always() &&
           !is_each_term(element)) {
      const graph::Node& view = graph_[element.node];
      element = {view.operands[0], substituted(view.indices, Bindings(element.index))};
    }
    return element;
  }

  Element operand(const Element& map, int position) const {
    const graph::NodeId id = graph_[map.node].operands[position];
    const Shape& shape = graph_[id].shape;
    graph::Indices index(map.index.end() - shape.rank(), map.index.end());
    for (int axis = 0; axis < shape.rank(); ++axis) index[axis] = shape[axis] > 1 ? index[axis] : Index();
    return through_views({id, std::move(index)});
  }

  bool is_map(const Element& element, MapOp op) const {
    return graph_[element.node].primitive == graph::Primitive::map && graph_[element.node].op == op;
  }

  std::optional<double> literal_of(const Element& element) const {
    const graph::Node& node = graph_[element.node];
    if (node.primitive != graph::Primitive::literal) return std::nullopt;
    return core::is_float(node.dtype) ? node.number.real : static_cast<double>(node.number.integer);
  }

  bool is_each_term(const Element& element) const {
    return graph_[element.node].shape == shape_ && element.index == in_place(shape_);
  }

  /// What an element folds with `op`, if it does so over the same terms as the reduction.
  std::optional<Element> folded_by(const Element& element, MapOp op) const {
    const graph::Node& node = graph_[element.node];
    const bool is_alike = node.primitive == graph::Primitive::reduce && node.op == op && node.shape == results_ &&
                          graph_[node.operands[0]].shape == shape_ && element.index == in_place(results_);
    return is_alike ? std::optional(Element{node.operands[0], in_place(shape_)}) : std::nullopt;
  }

  /// What an element is the mean of.
  std::optional<Element> averaged_by(const Element& element) const {
    const std::int64_t count = shape_.numel() / results_.numel();
    if (!is_map(element, MapOp::divide)) return std::nullopt;
    const graph::Node& divisor = graph_[operand(element, 1).node];
    const double wanted = core::Number::of(divisor.dtype, static_cast<double>(count)).real;
    return literal_of(operand(element, 1)) == wanted ? folded_by(operand(element, 0), MapOp::add) : std::nullopt;
  }

  /// Whether an element is `where(abs(p) < infinity, p, 0)`, the same for all the terms of a result.
  bool is_finite_pivot(const Element& pivot) const {
    if (!is_map(pivot, MapOp::select) || graph_[pivot.node].shape != results_ || pivot.index != in_place(results_))
      return false;
    const Element test = operand(pivot, 0);
    return is_map(test, MapOp::less) && is_map(operand(test, 0), MapOp::abs) &&
           operand(operand(test, 0), 0) == operand(pivot, 1) && literal_of(operand(pivot, 2)) == 0;
  }

  /// Whether an element is the mean of x, or a pivot plus the mean of x's differences from that.
  bool is_centre_of(const Element& centre, const Element& x) const {
    if (!is_map(centre, MapOp::add)) return averaged_by(centre) == x;
    const Element pivot = operand(centre, 0);
    const std::optional<Element> difference = averaged_by(operand(centre, 1));
    return difference && is_map(*difference, MapOp::subtract) && operand(*difference, 0) == x &&
           operand(*difference, 1) == pivot && is_finite_pivot(pivot);
  }

  bool is_nan_of(const Element& test, const Element& x) const {
    return is_map(test, MapOp::not_equal) && operand(test, 0) == x && operand(test, 1) == x;
  }

  /// Whether `position` counts along the only axis that is folded, and `otherwise` is never less.
  bool is_position(Element position, const Element& otherwise) const {
    const DType dtype = graph_[position.node].dtype;
    if (is_map(position, MapOp::cast)) position = operand(position, 0);
    const graph::Node& iota = graph_[position.node];
    if (iota.primitive != graph::Primitive::iota || (dtype != DType::i32 && dtype != DType::i64)) return false;
    const Index counted = iota.indices[0].substitute(Bindings(position.index));
    return std::ranges::any_of(graph::axes_of(shape_), [&](Variable axis) {
      return counted == axis && results_ == graph::with_extent(shape_, axis.id, 1) &&
             literal_of(otherwise) >= static_cast<double>(axis.extent - 1);
    });
  }

  const graph::Graph& graph_;
  const Shape& shape_;  // of the terms
  const Shape& results_;
  const Element terms_;
};

/// Whether the terms of a result are still on chip when a second pass wants them. Two plain passes are then cheaper.
inline bool stays_on_chip(const graph::Graph& graph, const graph::Node& reduction, const target::FusionCosts& costs) {
  const Shape& terms = graph[reduction.operands[0]].shape;
  std::int64_t run = 1;
  for (int axis = terms.rank() - 1; axis >= 0 && reduction.shape[axis] == 1; --axis) run *= terms[axis];
  const std::int64_t length = terms_a_result(graph, reduction);
  return length <= (run == length ? costs.held_row : costs.held_column);
}

SMELT_INLINE Folding one_pass_folding(const graph::Graph& graph, graph::NodeId reduction,
                                      const target::FusionCosts& costs) {
  const graph::Node& node = graph[reduction];
  std::optional<Folding> found;
  if (terms_a_result(graph, node) > most_taps && node.workspace_limit == INT64_MAX) {
    if (node.op == MapOp::minimum) found = TupleMatcher(graph, node).match_position();
    if (node.op == MapOp::add && !stays_on_chip(graph, node, costs)) found = TupleMatcher(graph, node).match_moments();
  }
  return found.value_or(plain_folding(node));
}

/// The nearest few nodes from which `terms` is made element by element, and which take a trip through memory or work.
inline core::Vector<graph::NodeId> sources_of_terms(const graph::Graph& graph, graph::NodeId terms) {
  constexpr std::size_t most = 32;
  core::Vector<graph::NodeId> sources;
  walk_back(graph, {terms}, [&](graph::NodeId id) {
    const graph::Node& node = graph[id];
    if (node.shape != graph[terms].shape || node.lineage.is_expanded || sources.size() == most) return false;
    sources.push_back(id);
    return node.primitive == graph::Primitive::map;
  });
  return sources;
}

SMELT_INLINE bool gain_from_one_loop(const graph::Graph& graph, graph::NodeId first, graph::NodeId second,
                                     const target::FusionCosts& costs) {
  const graph::Node& a = graph[first];
  const graph::Node& b = graph[second];
  if (a.shape != b.shape || graph[a.operands[0]].shape != graph[b.operands[0]].shape) return false;
  if (terms_a_result(graph, a) <= most_taps || std::min(a.workspace_limit, b.workspace_limit) < INT64_MAX) return false;
  const core::Vector<graph::NodeId> read = sources_of_terms(graph, one_pass_folding(graph, first, costs).terms);
  return std::ranges::any_of(sources_of_terms(graph, one_pass_folding(graph, second, costs).terms),
                             [&](graph::NodeId id) { return std::ranges::count(read, id) > 0; });
}

/// Adds one reduction's members to a kernel's latest stage.
class TupleWriter {
 public:
  TupleWriter(Kernel& kernel, DType dtype) : kernel_(kernel), dtype_(dtype) {}

  /// Gives the member's result.
  TermId carry(const Member& member) {
    Stage& stage = kernel_.stages.back();
    Members members = stage.members();
    members.push_back(member);
    stage.set_members(members);
    return kernel_.add_result(static_cast<int>(kernel_.stages.size()) - 1, static_cast<int>(members.size()) - 1);
  }

  TermId position_of_extreme(MapOp op, TermId x) {
    const TermId place =
        kernel_.add({.kind = Term::Kind::index, .dtype = DType::i64, .index = flatten(kernel_.stages.back().axes)});
    carry({x, op, Combiner::position});
    return carry({map(MapOp::cast, {place})});
  }

  /// Each term is one element, at no distance from a centre that is itself.
  TermId squared_deviations(TermId x) {
    carry({x, MapOp::add, Combiner::moments});
    const TermId count = carry({literal(1)});
    const TermId deviations = carry({literal(0)});
    const TermId squares = carry({literal(0)});
    const TermId excess = map(MapOp::multiply, {deviations, map(MapOp::divide, {deviations, count})});
    const TermId sum = map(MapOp::subtract, {squares, excess});
    // Squares that overflowed may have been subtracted. Only a term that is not finite may give NaN.
    const TermId infinity = literal(HUGE_VAL);
    const TermId unbounded = map(MapOp::add, {infinity, map(MapOp::subtract, {deviations, deviations})});
    const TermId is_finite = map(MapOp::less, {sum, infinity});
    return map(MapOp::select, {is_finite, map(MapOp::maximum, {sum, literal(0)}), unbounded});
  }

 private:
  TermId literal(double number) {
    return kernel_.add({.kind = Term::Kind::literal, .dtype = dtype_, .number = core::Number::of(dtype_, number)});
  }

  TermId map(MapOp op, core::Vector<TermId> operands) { return kernel_.add_map(op, dtype_, std::move(operands)); }

  Kernel& kernel_;
  DType dtype_;  // of the result
};

SMELT_INLINE TermId add_reduction(Kernel& kernel, const Variables& axes, const Folding& folding, TermId term,
                                  DType dtype) {
  if (kernel.stages.empty() || kernel.stages.back().axes != axes) kernel.stages.push_back({axes});
  TupleWriter writer(kernel, dtype);
  switch (folding.combiner) {
    case Combiner::position: return writer.position_of_extreme(folding.op, term);
    case Combiner::moments: return writer.squared_deviations(term);
    case Combiner::plain: break;
  }
  return writer.carry({term, folding.op});
}

}  // namespace smelt::fuse
