// Builds nodes. Empty tensors fold away here, so that a node with elements never has an operand without any.
#pragma once

#include <algorithm>

#include "smelt/graph/reindex.hpp"

namespace smelt::graph {

SMELT_INLINE const Shape& Value::shape() const { return (*graph_)[id_].shape; }
SMELT_INLINE DType Value::dtype() const { return (*graph_)[id_].dtype; }
SMELT_INLINE std::string_view Value::caller() const { return graph_->current_operator(); }
SMELT_INLINE Value Value::literal(double number) const {
  return graph::literal(*graph_, dtype(), core::Number::of(dtype(), number));
}

SMELT_INLINE Value input(Graph& graph, int argument, DType dtype, const Shape& shape) {
  return {graph, graph.add({.primitive = Primitive::input, .dtype = dtype, .shape = shape, .argument = argument})};
}

SMELT_INLINE Value scalar(Graph& graph, int argument, DType dtype) {
  return {graph, graph.add({.primitive = Primitive::scalar, .dtype = dtype, .argument = argument})};
}

SMELT_INLINE Value literal(Graph& graph, DType dtype, core::Number number) {
  return {graph, graph.add({.primitive = Primitive::literal, .dtype = dtype, .number = number})};
}

SMELT_INLINE Shape used_extents(const Shape& shape, const Indices& indices) {
  std::vector<std::int64_t> extents;
  for (const Variable axis : axes_of(shape)) {
    extents.push_back(axis.extent == 0 || depends_on(indices, axis) ? axis.extent : 1);
  }
  return extents;
}

SMELT_INLINE Value iota(Graph& graph, const Shape& shape, const Index& index) {
  if (index.is_constant()) return literal(graph, DType::i64, {0, index.constant()});
  const Indices indices(1, index);
  return {graph, graph.add({.primitive = Primitive::iota,
                            .dtype = DType::i64,
                            .shape = used_extents(shape, indices),
                            .indices = indices})};
}

inline Value make_map(MapOp op, DType dtype, std::initializer_list<Value> operands) {
  Graph& graph = operands.begin()->graph();
  Node node{.primitive = Primitive::map, .dtype = dtype, .op = op};
  const bool is_element = std::ranges::any_of(operands, &Value::is_element);
  for (const Value operand : operands) {
    core::ensure(&operand.graph() == &graph, "a value enters a loop's body only through its builder");
    if (is_element && !operand.is_element() && operand.rank() > 0) {
      core::fail("{}: an element in index notation meets a whole tensor {}; index that tensor too", operand.caller(),
                 operand.shape());
    }
    node.shape = core::broadcast_shapes(operand.caller(), node.shape, operand.shape());
    node.operands.push_back(operand.id());
  }
  return {graph, graph.add(std::move(node)), is_element};
}

inline void require_same_type(Value a, Value b) {
  if (a.dtype() == b.dtype()) return;
  core::fail("{}: the operands have the types {} and {}; cast one of them", a.caller(), a.dtype(), b.dtype());
}

/// A number beside narrow floats is compared as one of them.
inline Value as_compared(Value x) {
  const Primitive primitive = x.graph()[x.id()].primitive;
  return widen(primitive == Primitive::scalar || primitive == Primitive::literal ? rounded(x) : x);
}

/// `y` if `x` is `-y`.
inline std::optional<Value> negation_of(Value x) {
  const Node& node = x.graph()[x.id()];
  if (node.primitive != Primitive::map || node.op != MapOp::negate) return std::nullopt;
  return Value(x.graph(), node.operands[0], x.is_element());
}

SMELT_INLINE Value map(MapOp op, Value x) { return make_map(op, x.dtype(), {x}); }

SMELT_INLINE Value map(MapOp op, const Argument& a, const Argument& b) {
  const Value left = a.beside(b);
  const Value right = b.beside(a);
  require_same_type(left, right);
  if (is_comparison(op)) return make_map(op, DType::boolean, {as_compared(left), as_compared(right)});
  // A sum may have a product fused into it, and then a + -a would not be zero. A difference never has.
  if (const auto negated = op == MapOp::add ? negation_of(right) : std::nullopt) return left - *negated;
  if (const auto negated = op == MapOp::add ? negation_of(left) : std::nullopt) return right - *negated;
  return make_map(op, left.dtype(), {left, right});
}

SMELT_INLINE Value where(Value condition, const Argument& a, const Argument& b) {
  const Value left = a.beside(b);
  const Value right = b.beside(a);
  require_same_type(left, right);
  return make_map(MapOp::select, left.dtype(), {condition, left, right});
}

SMELT_INLINE Value cast(Value x, DType dtype) { return x.dtype() == dtype ? x : make_map(MapOp::cast, dtype, {x}); }

SMELT_INLINE Value carried_as(Value x, DType dtype) {
  if (x.dtype() != DType::f32 || !core::is_narrow_float(dtype)) return cast(x, dtype);
  const Node node{
      .primitive = Primitive::map, .dtype = dtype, .shape = x.shape(), .operands = {x.id()}, .is_carried = true};
  return {x.graph(), x.graph().add(node), x.is_element()};
}

SMELT_INLINE Value materialize(Value x) {
  require_whole_tensor(x);
  const Primitive primitive = x.graph()[x.id()].primitive;
  if (x.shape().numel() == 0 || primitive == Primitive::input || primitive == Primitive::materialize) return x;
  const Node node{.primitive = Primitive::materialize, .dtype = x.dtype(), .shape = x.shape(), .operands = {x.id()}};
  return {x.graph(), x.graph().add(node)};
}

SMELT_INLINE Value bits_of(Value x) {
  return make_map(MapOp::bits, x.dtype() == DType::f64 ? DType::i64 : DType::i32, {widen(x)});
}

SMELT_INLINE Value in_place_of(Value value, const Values& skipped) {
  Graph& graph = value.graph();
  if (!graph.calls_host() || skipped.empty()) return value;
  Node node{
      .primitive = Primitive::dependent, .dtype = value.dtype(), .shape = value.shape(), .operands = {value.id()}};
  for (const Value each : skipped) node.operands.push_back(each.id());
  return {graph, graph.add(std::move(node))};
}

SMELT_INLINE Value reindex(Value x, const Shape& shape, const Indices& indices, core::Number fill, const Mask& mask) {
  require_whole_tensor(x);
  core::ensure(std::ssize(indices) == x.rank(), "a reindex has an index for each axis of its operand");
  Node node{.primitive = Primitive::reindex, .dtype = x.dtype(), .shape = shape, .operands = {x.id()}, .mask = mask};
  bool is_identity = shape == x.shape();
  for (const Variable axis : axes_of(x.shape())) {
    node.mask.require_within(indices[axis.id], axis.extent);
    if (indices[axis.id] != axis) is_identity = false;
  }
  if (is_identity && node.mask.always()) return x;
  if (shape.numel() == 0 || x.shape().numel() == 0 || node.mask.never()) {
    node.operands = {literal(x.graph(), x.dtype(), fill).id()};
    node.mask = {};
    return in_place_of({x.graph(), x.graph().add(std::move(node))}, {x});
  }
  node.indices = indices;
  if (!node.mask.always()) node.number = fill;
  return {x.graph(), x.graph().add(std::move(node))};
}

SMELT_INLINE Value reduce(MapOp op, Value x, const core::Vector<int>& axes) {
  require_whole_tensor(x);
  std::vector<std::int64_t> extents = x.shape().extents();
  for (const int axis : axes) extents[axis] = 1;
  const Shape shape(extents);
  if (shape == x.shape()) return x;
  if (x.shape().numel() == 0) {
    return in_place_of(broadcast_to(literal(x.graph(), x.dtype(), identity_of(op, x.dtype())), shape), {x});
  }
  return {x.graph(),
          x.graph().add(
              {.primitive = Primitive::reduce, .dtype = x.dtype(), .shape = shape, .operands = {x.id()}, .op = op})};
}

SMELT_INLINE Value sum_within(Value x, const core::Vector<int>& axes, std::int64_t workspace_bytes) {
  const Value total = sum(x, axes);
  Node node = x.graph()[total.id()];
  if (total.id() == x.id() || node.primitive != Primitive::reduce) return total;
  node.workspace_limit = workspace_bytes;
  return {x.graph(), x.graph().add(std::move(node))};
}

SMELT_INLINE Value mean(Value x, const core::Vector<int>& axes) {
  double count = 1;
  for (const int axis : axes) count *= static_cast<double>(x.shape()[axis]);
  return sum(x, axes) / count;
}

SMELT_INLINE core::Vector<int> axes_from(Value x, int first) {
  core::Vector<int> axes;
  for (int axis = first; axis < x.rank(); ++axis) axes.push_back(axis);
  return axes;
}

SMELT_INLINE Value view(Value x, const core::View& view) {
  Indices indices(view.origin.begin(), view.origin.end());
  std::vector<std::int64_t> extents;
  for (const core::ViewAxis& axis : view.axes) {
    const Variable position{static_cast<int>(extents.size()), axis.extent};
    if (axis.source >= 0) indices[axis.source] = indices[axis.source] + position * axis.step;
    extents.push_back(axis.extent);
  }
  return reindex(x, extents, indices);
}

SMELT_INLINE Value reshape(Value x, const Shape& shape) {
  const Shape target = core::infer_reshape(x.caller(), x.shape(), shape);
  Indices indices(x.rank());
  if (target.numel() == 0) return reindex(x, target, indices);
  Index position = flatten(axes_of(target));
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    indices[axis] = position % x.shape()[axis];
    position = position / x.shape()[axis];
  }
  return reindex(x, target, indices);
}

SMELT_INLINE Value broadcast_to(Value x, const Shape& shape) {
  if (!core::broadcasts_to(x.shape(), shape)) {
    core::fail("{}: the shape {} does not broadcast to {}", x.caller(), x.shape(), shape);
  }
  return view(x, core::expand_view(x.shape(), shape));
}

}  // namespace smelt::graph
