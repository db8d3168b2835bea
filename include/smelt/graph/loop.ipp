// Views and expanded values are made again inside the body, so that a loop over the rows of a broadcast mask never
// stores that mask:
//
//   slice(iota(i) < iota(j))      =>      iota(i) + step * size < iota(j)
#pragma once

#include "smelt/graph/loop.hpp"

namespace smelt::graph {

inline Value zeros_in(Graph& graph, DType dtype, const Shape& shape) {
  return broadcast_to(literal(graph, dtype, {}), shape);
}

SMELT_INLINE LoopBuilder::LoopBuilder(Graph& outside, std::int64_t steps, bool is_reversed)
    : outside_(outside), loop_(std::make_shared<Loop>()) {
  loop_->steps = steps;
  loop_->is_reversed = is_reversed;
  loop_->body.set_current_operator(outside.current_operator());
  loop_->body.set_sweeps(outside.sweeps());
  loop_->body.set_calls_host(outside.calls_host());
}

SMELT_INLINE Value LoopBuilder::step() const { return scalar(loop_->body, 0, DType::i64); }

SMELT_INLINE Value LoopBuilder::capture(Value x) {
  core::ensure(&x.graph() == &outside_, "a loop captures a value from just outside it");
  return bring_in({x.id()}, 0);
}

SMELT_INLINE Value LoopBuilder::slice(Value x, int axis, std::int64_t size) {
  core::ensure(&x.graph() == &outside_, "a loop slices a value from just outside it");
  core::ensure(loop_->steps * size <= x.shape()[axis], "a loop's slices lie within their tensor");
  return bring_in({x.id(), axis, size}, 0);
}

SMELT_INLINE Value LoopBuilder::carry(Value initial) {
  core::ensure(&initial.graph() == &outside_, "a carried value starts just outside its loop");
  const bool is_empty = initial.shape().numel() == 0;
  if (is_empty) skipped_.push_back(initial);
  carried_.emplace_back(initial, is_empty ? -1 : static_cast<int>(operands_.size()));
  return is_empty ? zeros_in(loop_->body, initial.dtype(), initial.shape())
                  : add_operand({initial.id()}, Loop::Role::carried);
}

SMELT_INLINE Shape LoopBuilder::shape_of(const Part& part) const {
  const Shape& whole = outside_[part.node].shape;
  return part.axis >= 0 ? with_extent(whole, part.axis, part.size) : whole;
}

SMELT_INLINE Value LoopBuilder::add_operand(const Part& part, Loop::Role role) {
  const Value inside =
      input(loop_->body, static_cast<int>(operands_.size()), outside_[part.node].dtype, shape_of(part));
  operands_.push_back(part.node);
  loop_->operands.push_back({.role = role, .input = inside.id(), .axis = part.axis, .start = part.start});
  return inside;
}

SMELT_INLINE Value LoopBuilder::bring_in(const Part& part, int depth) {
  // A longer chain is cut and stored, which bounds this recursion.
  constexpr int deepest = 64;
  const Node& node = outside_[part.node];
  if (node.shape.numel() == 0) skipped_.emplace_back(outside_, part.node);
  if (loop_->steps == 0 || shape_of(part).numel() == 0) return zeros_in(loop_->body, node.dtype, shape_of(part));
  const core::Words key{part.node, part.axis, part.size, part.start};
  if (const auto known = brought_in_.find(key); known != brought_in_.end()) return {loop_->body, known->second};

  const std::string_view caller = loop_->body.current_operator();
  loop_->body.set_current_operator(node.origin);
  Provenance provenance = loop_->body.exchange_provenance(node.provenance);
  std::optional<Value> inside = depth < deepest ? remake(part, depth + 1) : std::nullopt;
  loop_->body.exchange_provenance(std::move(provenance));
  loop_->body.set_current_operator(caller);
  if (!inside) inside = add_operand(part, part.axis < 0 ? Loop::Role::captured : Loop::Role::sliced);
  brought_in_[key] = inside->id();
  return *inside;
}

SMELT_INLINE std::optional<Value> LoopBuilder::remake(const Part& part, int depth) {
  Graph& body = loop_->body;
  Node node = outside_[part.node];
  const Shape shape = shape_of(part);
  if (node.primitive == Primitive::reindex) return remake_view(part, depth);
  if (node.primitive == Primitive::literal) return literal(body, node.dtype, node.number);
  if (node.primitive == Primitive::iota) {
    if (part.axis < 0) return iota(body, shape, node.indices[0]);
    const Variable axis{part.axis, node.shape[part.axis]};
    const auto stride = node.indices[0].stride(axis);
    if (!stride) return std::nullopt;
    const Index first = node.indices[0].substitute({axis, Variable{axis.id, part.size} + Index(part.start)});
    const Value advance = literal(body, DType::i64, {0, *stride * part.size});
    return broadcast_to(iota(body, shape, first) + step() * advance, shape);
  }

  // Slices do not overlap, so pointwise work on them is done no more often than outside.
  const bool is_cheap = node.lineage.is_expanded || (part.axis >= 0 && node.lineage.is_pointwise);
  if (node.primitive != Primitive::map || !is_cheap) return std::nullopt;
  for (NodeId& operand : node.operands) {
    const Shape& extents = outside_[operand].shape;
    const int axis = part.axis - (shape.rank() - extents.rank());
    const bool is_sliced = part.axis >= 0 && axis >= 0 && extents[axis] == node.shape[part.axis];
    operand = bring_in(is_sliced ? Part{operand, axis, part.size, part.start} : Part{operand}, depth).id();
  }
  node.shape = shape;
  return Value(body, body.add(std::move(node)));
}

/// A slice passes through a view that does no more than move or shift its axis.
SMELT_INLINE std::optional<Value> LoopBuilder::remake_view(const Part& part, int depth) {
  const Node& node = outside_[part.node];
  Indices indices = node.indices;
  Part source{node.operands[0]};
  if (part.axis >= 0) {
    const Variable axis{part.axis, node.shape[part.axis]};
    if (node.mask.depends_on(axis)) return std::nullopt;
    for (int along = 0; along < std::ssize(indices); ++along) {
      if (!indices[along].depends_on(axis)) continue;
      const Index shift = indices[along] - axis;
      if (source.axis >= 0 || !shift.is_constant()) return std::nullopt;
      source = {source.node, along, part.size, part.start + shift.constant()};
      indices[along] = Variable{axis.id, part.size};
    }
  }
  return reindex(bring_in(source, depth), shape_of(part), indices, node.number, node.mask);
}

SMELT_INLINE LoopBuilder::Results LoopBuilder::finish(const core::Vector<Value>& next,
                                                      const core::Vector<Value>& stacked) {
  Loop& loop = *loop_;
  core::ensure(next.size() == carried_.size(), "a step gives a next value for each one that is carried");
  for (std::size_t i = 0; i < next.size(); ++i) {
    const auto& [initial, operand] = carried_[i];
    core::ensure(
        &next[i].graph() == &loop.body && next[i].dtype() == initial.dtype() && next[i].shape() == initial.shape(),
        "a carried value keeps its type and shape");
    if (operand >= 0) loop.operands[operand].next = next[i].id();
  }
  for (const Value value : stacked) {
    core::ensure(&value.graph() == &loop.body, "a loop stacks values of its body");
    if (value.shape().numel() > 0) loop.stacked.push_back(value.id());
  }
  // The backward pass starts each step from what was carried into it. A stack that nothing reads is never stored.
  for (const Loop::Operand& operand : loop.operands) {
    if (outside_.is_differentiated() && operand.role == Loop::Role::carried) loop.stacked.push_back(operand.input);
  }
  loop.key = key_of(loop);

  const auto result = [&](std::size_t index, DType dtype, const Shape& shape) {
    const NodeId whole = outside_.add({.primitive = Primitive::loop, .operands = operands_, .loop = loop_});
    return Value(outside_, outside_.add({.primitive = Primitive::loop_result,
                                         .dtype = dtype,
                                         .shape = shape,
                                         .operands = {whole},
                                         .result = static_cast<int>(index)}));
  };
  Results results;
  for (const auto& [initial, operand] : carried_) {
    results.carried.push_back(operand < 0 || loop.steps == 0 ? initial
                                                             : result(operand, initial.dtype(), initial.shape()));
  }
  std::size_t index = operands_.size();
  for (const Value value : stacked) {
    std::vector<std::int64_t> extents = value.shape().extents();
    extents.insert(extents.begin(), loop.steps);
    results.stacked.push_back(Shape(extents).numel() == 0 ? zeros_in(outside_, value.dtype(), extents)
                                                          : result(index++, value.dtype(), extents));
  }
  for (Values* values : {&results.carried, &results.stacked}) {
    for (Value& value : *values) value = in_place_of(value, skipped_);
  }
  return results;
}

}  // namespace smelt::graph
