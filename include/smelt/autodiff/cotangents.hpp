// What one backward sweep knows of each node.
#pragma once

#include "smelt/autodiff/patches.hpp"
#include "smelt/graph/reindex.hpp"

namespace smelt::autodiff {

using graph::Node;
using graph::NodeId;
using graph::Primitive;
using graph::Values;

inline Value zeros_like(Value x) { return broadcast_to(x.literal(0), x.shape()); }
inline Value equal(const graph::Argument& a, const graph::Argument& b) { return map(MapOp::equal, a, b); }

/// The axes of `x` along which `shape` would be broadcast to it.
inline core::Vector<int> axes_beyond(const Shape& shape, Value x) {
  core::Vector<int> axes;
  for (int back = x.rank(); back > 0; --back) {
    if (back > shape.rank() || shape[-back] == 1) axes.push_back(x.rank() - back);
  }
  return axes;
}

/// Undoes a broadcast from `shape`. Along an axis that `share` lacks, it is the same throughout.
inline Value sum_to(Value share, const Shape& shape) {
  Value total = sum(share, axes_beyond(shape, share));
  const std::vector<std::int64_t> extents = total.shape().extents();
  if (total.rank() > shape.rank()) total = reshape(total, std::vector(extents.end() - shape.rank(), extents.end()));
  return broadcast_to(total, shape);
}

class Cotangents {
 public:
  Cotangents(graph::Graph& graph, const Values& variables)
      : graph_(graph), is_wanted_(graph.size(), 0), sums_(graph.size()), patches_(graph.size()) {
    for (const Value variable : variables) is_wanted_[variable.id()] = 1;
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      const bool is_custom = node.primitive == Primitive::custom_gradient;
      for (std::size_t i = is_custom ? 2 : 0; i < node.operands.size(); i += is_custom ? 2 : 1) {
        is_wanted_[id] |= is_wanted_[node.operands[i]];
      }
      const bool is_idle = node.shape.numel() == 0 && !graph.calls_host();
      if (!core::is_float(node.dtype) || is_idle || is_flat(node)) is_wanted_[id] = 0;
    }
  }

  graph::Graph& graph() const { return graph_; }
  Value operand(const Node& node, int position) const { return {graph_, node.operands[position]}; }

  /// Whether a gradient can flow from `x` to a variable.
  bool wants(Value x) const { return is_wanted_[x.id()] != 0; }
  const std::optional<Cotangent>& of(NodeId id) const { return sums_[id]; }

  /// Adds to the cotangent of `x`. `share` is called only if that is wanted, and may give a broadcast of it.
  void add(Value x, core::FunctionRef<Value()> share) {
    add_branch(x, [&] { return Cotangent{share()}; });
  }

  /// The same for a share that may count only under a condition.
  void add_branch(Value x, core::FunctionRef<Cotangent()> share) {
    if (!wants(x)) return;
    Cotangent part = share();
    part.value = Value(graph_, part.value.id());
    if (part.taken && !core::broadcasts_to(part.taken->shape(), x.shape())) {
      part = {part.zeroed(), sum_to(cast(*part.taken, DType::f32), x.shape()) > 0, true};
    }
    part.value = sum_to(cast(part.value, x.dtype()), x.shape());
    std::optional<Cotangent>& sum = sums_[x.id()];
    sum = sum ? *sum + part : part;
  }

  /// The same for a share that is zero outside a box. It counts once `x` is settled.
  void add_patch(Value x, core::FunctionRef<Patch()> share) {
    if (wants(x)) patches_[x.id()].push_back(share());
  }

  /// Completes the cotangent of a node whose readers have all added their shares.
  void settle(NodeId id) {
    if (!patches_[id].empty()) add_branch({graph_, id}, [&] { return sum_of(patches_[id], graph_[id].shape); });
  }

 private:
  static bool is_flat(const Node& node) {
    const bool rounds = node.primitive == Primitive::map && node.op >= MapOp::floor && node.op <= MapOp::trunc;
    return rounds || node.primitive == Primitive::placeholder;
  }

  graph::Graph& graph_;
  core::Vector<int> is_wanted_;
  core::Vector<std::optional<Cotangent>> sums_;
  core::Vector<core::Vector<Patch>> patches_;
};

}  // namespace smelt::autodiff
