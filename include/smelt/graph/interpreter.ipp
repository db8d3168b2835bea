#pragma once

#include "smelt/graph/element_meaning.hpp"
#include "smelt/graph/interpreter.hpp"
#include "smelt/graph/loop_meaning.hpp"

namespace smelt::graph {

class Interpreter final : ElementMeaning {
 public:
  using Visit = core::FunctionRef<void(const Graph&, Tensors&)>;

  Interpreter(const Graph& graph, const core::Vector<core::ArrayHandle>& inputs, const Elements& scalars, Visit visit)
      : ElementMeaning(graph, scalars), inputs_(inputs), visit_(visit) {}

  /// The nodes before `end`.
  Tensors run(NodeId end) {
    for (NodeId id = 0; id < end; ++id) {
      values_.push_back(evaluate(graph_[id]));
      visit_(graph_, values_);
    }
    return std::move(values_);
  }

 private:
  static void for_each_point(const Shape& shape, core::FunctionRef<void(const Point&)> visit) {
    Point point(shape.rank(), 0);
    for (std::int64_t left = shape.numel(); left > 0; --left) {
      visit(point);
      for (int axis = shape.rank() - 1; axis >= 0 && ++point[axis] == shape[axis]; --axis) point[axis] = 0;
    }
  }

  Number at(NodeId id, const Point& point) const override { return values_[id][position(graph_[id].shape, point)]; }

  Elements evaluate(const Node& node) const {
    if (node.primitive == Primitive::input)
      return operands_ ? (*operands_)[node.argument] : read(*inputs_[node.argument]);
    core::ensure(node.primitive != Primitive::host_call, "the interpreter runs in one process");
    if (node.primitive == Primitive::loop) return repeat(node);
    if (node.primitive == Primitive::loop_result) {
      const auto first =
          values_[node.operands[0]].begin() + start_of_result(*graph_[node.operands[0]].loop, node.result);
      return {first, first + node.shape.numel()};
    }
    if (node.primitive == Primitive::reduce) return fold(node);
    if (node.primitive == Primitive::scatter) return scatter(node);
    Elements elements;
    elements.reserve(node.shape.numel());
    for_each_point(node.shape, [&](const Point& point) { elements.push_back(element(node, point)); });
    return elements;
  }

  Elements repeat(const Node& node) const {
    return interpret_loop(graph_, node, values_, [&](const Tensors& operands, std::int64_t step) {
      const Elements scalars{{0, step}};
      Interpreter body(node.loop->body, inputs_, scalars, visit_);
      body.operands_ = &operands;
      return body.run(node.loop->body.size());
    });
  }

  static Elements read(const core::Array& array) {
    const core::ArrayHandle host = core::copy_array(array, Device::cpu());
    Elements elements(array.shape.numel());
    for (std::int64_t flat = 0; flat < std::ssize(elements); ++flat) elements[flat] = element_of(*host, flat);
    return elements;
  }

  Elements fold(const Node& node) const {
    core::Vector<Fold> folds(node.shape.numel(), Fold(node));
    for_each_point(graph_[node.operands[0]].shape,
                   [&](const Point& point) { folds[position(node.shape, point)].take(at(node.operands[0], point)); });
    Elements totals;
    totals.reserve(folds.size());
    for (const Fold& total : folds) totals.push_back(total.result());
    return totals;
  }

  Elements scatter(const Node& node) const {
    Elements elements = values_[node.operands[0]];
    for_each_point(graph_[node.operands[2]].shape, [&](const Point& point) {
      Point place = point;
      place[node.axis] = at(node.operands[1], point).integer;
      if (place[node.axis] < 0 || place[node.axis] >= node.shape[node.axis]) return;
      Number& element = elements[position(node.shape, place)];
      const Number value = at(node.operands[2], point);
      element = node.op == MapOp::select ? value : apply(node.op, node.dtype, element, value);
    });
    return elements;
  }

  const core::Vector<core::ArrayHandle>& inputs_;
  Visit visit_;
  const Tensors* operands_ = nullptr;  // a body's inputs
  core::Vector<Elements> values_;
};

SMELT_INLINE core::Vector<core::Number> interpret(const Graph& graph, NodeId result,
                                                  const core::Vector<core::ArrayHandle>& inputs,
                                                  const core::Vector<core::Number>& scalars) {
  return Interpreter(graph, inputs, scalars, [](const Graph&, Tensors&) {}).run(result + 1).back();
}

SMELT_INLINE Tensors interpret_all(const Graph& graph, const core::Vector<core::ArrayHandle>& inputs,
                                   const core::Vector<core::Number>& scalars, Interpreter::Visit visit) {
  return Interpreter(graph, inputs, scalars, visit).run(graph.size());
}

}  // namespace smelt::graph
