// A branch that is not taken has no gradient, whatever its slope. A zero would not do, as zero times infinity is NaN.
// So a cotangent carries the condition under which it counts, and that is applied after the slopes and not before them:
//
//   y = where(c, sqrt(x), 0)      =>      dx = where(c, dy / (2 * sqrt(x)), 0)
//
// It is the same work in another order, and a higher order meets the same `where` again.
#pragma once

#include "smelt/graph/bits.hpp"
#include "smelt/graph/graph.hpp"

namespace smelt::autodiff {

using graph::MapOp;
using graph::Value;

struct Cotangent {
  Value value;
  /// If given, the cotangent is zero where this is false, whatever `value` holds there. It broadcasts to `value`.
  std::optional<Value> taken = std::nullopt;
  /// Whether `value` has those zeros already.
  bool has_zeros = false;

  Value zeroed() const { return taken && !has_zeros ? where(*taken, value, 0) : value; }

  /// For a `share` that is `value` times a slope.
  Cotangent scaled(Value share) const { return {share, taken}; }
  /// For a `share` that is zero wherever `value` is.
  Cotangent moved(Value share) const { return {share, taken, has_zeros}; }
  /// The part that goes into a branch.
  Cotangent only_where(Value condition) const { return {value, taken ? *taken & condition : condition}; }
};

inline Value unless(Value condition) { return map(MapOp::logical_not, condition); }

inline bool is_opposite(Value a, Value b) {
  const graph::Node& node = a.graph()[a.id()];
  return node.primitive == graph::Primitive::map && node.op == MapOp::logical_not && node.operands[0] == b.id();
}

inline Cotangent operator+(const Cotangent& a, const Cotangent& b) {
  if (!a.taken || !b.taken) return {a.zeroed() + b.zeroed()};
  if (a.taken->id() == b.taken->id()) return {a.value + b.value, a.taken, a.has_zeros && b.has_zeros};
  if (is_opposite(*a.taken, *b.taken) || is_opposite(*b.taken, *a.taken)) return {where(*a.taken, a.value, b.value)};
  return {a.zeroed() + b.zeroed(), *a.taken | *b.taken, true};
}

}  // namespace smelt::autodiff
