#pragma once

#include "smelt/graph/element_meaning.hpp"
#include "smelt/graph/sampler.hpp"

namespace smelt::graph {

/// Samples a graph, or the body of a loop in one of its steps.
class Sampler final : ElementMeaning {
 public:
  struct GivenUp {};

  /// What a graph and its bodies share.
  struct Work {
    core::Vector<core::ArrayHandle> inputs = {};  // contiguous, on the host
    std::int64_t most = 0;
    std::int64_t done = 0;
    int depth = 0;
  };

  /// A step of a loop that `outer` has.
  struct Step {
    const Sampler* outer;
    NodeId loop;
    std::int64_t number;
  };

  Sampler(const Graph& graph, const Elements& scalars, Work& work, const Step& step = {})
      : ElementMeaning(graph, scalars), work_(work), step_(step), memos_(graph.size()) {}

  Number sample(NodeId id, std::int64_t flat) const {
    // It bounds the stack, which a long recurrence would overflow.
    constexpr int deepest = 4000;
    Memo& memo = memos_[id];
    if (memo.last_position == flat) return memo.last;
    if (const auto kept = memo.kept.find(flat); kept != memo.kept.end()) return kept->second;
    if (++work_.done > work_.most || ++work_.depth > deepest) throw GivenUp{};
    const Number value = compute(id, flat);
    --work_.depth;
    if (is_costly(graph_[id])) memo.kept.emplace(flat, value);
    memo.last_position = flat;
    return memo.last = value;
  }

 private:
  struct Body;

  struct Memo {
    std::int64_t last_position = -1;
    Number last = {};
    std::unordered_map<std::int64_t, Number> kept = {};
    core::Vector<std::shared_ptr<const Body>> bodies = {};  // of a loop, for each step
  };

  Number at(NodeId id, const Point& point) const override { return sample(id, position(graph_[id].shape, point)); }

  bool is_costly(const Node& node) const {
    if (node.primitive == Primitive::input) {
      return step_.outer != nullptr && loop_node().loop->operands[node.argument].role == Loop::Role::carried;
    }
    return node.primitive == Primitive::reduce || node.primitive == Primitive::gather ||
           node.primitive == Primitive::scatter;
  }

  Number compute(NodeId id, std::int64_t flat) const {
    const Node& node = graph_[id];
    if (node.primitive == Primitive::input && step_.outer == nullptr) {
      return element_of(*work_.inputs[node.argument], flat);
    }
    Point point = node.shape.extents();
    for (std::size_t axis = point.size(); axis-- > 0;) flat /= std::exchange(point[axis], flat % point[axis]);
    switch (node.primitive) {
      case Primitive::input: return bring_in(node.argument, std::move(point));
      case Primitive::reduce: return fold(node, std::move(point));
      case Primitive::scatter: return scatter(node, std::move(point));
      case Primitive::loop_result: return result_of_loop(node, point);
      case Primitive::host_call: core::throw_internal_error("the interpreter runs in one process");
      default: return element(node, point);
    }
  }

  Number fold(const Node& node, Point point) const {
    const Shape& terms = graph_[node.operands[0]].shape;
    Fold total(node);
    for (std::int64_t left = terms.numel() / node.shape.numel(); left > 0; --left) {
      total.take(at(node.operands[0], point));
      for (int axis = terms.rank() - 1; axis >= 0; --axis) {
        if (node.shape[axis] > 1) continue;
        if (++point[axis] < terms[axis]) break;
        point[axis] = 0;
      }
    }
    return total.result();
  }

  Number scatter(const Node& node, Point point) const {
    const Shape& updates = graph_[node.operands[2]].shape;
    Number value = at(node.operands[0], point);
    const std::int64_t place = std::exchange(point[node.axis], 0);
    for (int axis = 0; axis < updates.rank(); ++axis) {
      if (point[axis] >= updates[axis]) return value;
    }
    for (; point[node.axis] < updates[node.axis]; ++point[node.axis]) {
      if (at(node.operands[1], point).integer != place) continue;
      const Number update = at(node.operands[2], point);
      value = node.op == MapOp::select ? update : apply(node.op, node.dtype, value, update);
    }
    return value;
  }

  const Node& loop_node() const { return step_.outer->graph_[step_.loop]; }
  const Sampler& body_of(NodeId loop, std::int64_t step) const;

  /// What a loop carries into a step. The step may be the one after its last.
  Number carried_into(NodeId id, int index, std::int64_t step, const Point& point) const {
    const Loop& loop = *graph_[id].loop;
    const std::int64_t before = loop.is_reversed ? step + 1 : step - 1;
    if (before < 0 || before >= loop.steps) return at(graph_[id].operands[index], point);
    return body_of(id, before).at(loop.operands[index].next, point);
  }

  Number bring_in(int index, Point point) const {
    const auto [role, input, next, axis, start] = loop_node().loop->operands[index];
    if (role == Loop::Role::carried) return step_.outer->carried_into(step_.loop, index, step_.number, point);
    if (role == Loop::Role::sliced) point[axis] += start + step_.number * graph_[input].shape[axis];
    return step_.outer->at(loop_node().operands[index], point);
  }

  Number result_of_loop(const Node& node, const Point& point) const {
    const NodeId id = node.operands[0];
    const Loop& loop = *graph_[id].loop;
    const std::int64_t stack = node.result - std::ssize(loop.operands);
    if (stack >= 0) return body_of(id, point[0]).at(loop.stacked[stack], point);
    return carried_into(id, node.result, loop.is_reversed ? -1 : loop.steps, point);
  }

  Work& work_;
  Step step_;
  mutable core::Vector<Memo> memos_;
};

struct Sampler::Body {
  Body(const Graph& graph, Work& work, const Step& step)
      : scalars{{0, step.number}}, sampler(graph, scalars, work, step) {}

  Elements scalars;
  Sampler sampler;
};

inline const Sampler& Sampler::body_of(NodeId loop, std::int64_t step) const {
  core::Vector<std::shared_ptr<const Body>>& bodies = memos_[loop].bodies;
  bodies.resize(graph_[loop].loop->steps);
  if (bodies[step] == nullptr) {
    bodies[step] = std::make_shared<const Body>(graph_[loop].loop->body, work_, Step{this, loop, step});
  }
  return bodies[step]->sampler;
}

SMELT_INLINE core::Vector<core::Number> interpret_at(const Graph& graph, NodeId result,
                                                     std::span<const std::int64_t> positions,
                                                     const core::Vector<core::ArrayHandle>& inputs,
                                                     const core::Vector<core::Number>& scalars, const Effort& effort) {
  Sampler::Work work{.most = effort.most};
  for (const core::ArrayHandle& input : inputs) work.inputs.push_back(core::copy_array(*input, Device::cpu()));
  const Sampler sampler(graph, scalars, work);
  core::Vector<core::Number> elements;
  try {
    for (const std::int64_t position : positions) {
      if (work.done > effort.enough) break;
      elements.push_back(sampler.sample(result, position));
    }
  } catch (const Sampler::GivenUp&) {
    return elements;
  }
  return elements;
}

}  // namespace smelt::graph
