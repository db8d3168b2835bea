// The gradients of `reduce`, `scatter` and `gather`.
#pragma once

#include "smelt/autodiff/transposition.hpp"
#include "smelt/graph/indexing.hpp"

namespace smelt::autodiff {

/// How terms are folded into results, so that one rule serves a reduction and a scatter.
struct Fold {
  Values terms;
  /// Folds a value for each of `terms`.
  core::FunctionRef<Value(MapOp, const Values&)> fold;
  /// For each of the terms in `terms[part]`, the result that it went into.
  core::FunctionRef<Value(Value, std::size_t part)> spread;

  Value fold_each(MapOp op, core::FunctionRef<Value(Value, std::size_t part)> function) const {
    Values mapped;
    for (std::size_t part = 0; part < terms.size(); ++part) mapped.push_back(function(terms[part], part));
    return fold(op, mapped);
  }

  /// Ties share evenly.
  Value share_of_extreme(std::size_t part, Value y, Value dy) const {
    const auto wins = [&](Value x, std::size_t its) { return equal(x, spread(y, its)) | map(MapOp::not_equal, x, x); };
    const DType wide = core::arithmetic_type(y.dtype());
    const Value ties = fold_each(MapOp::add, [&](Value x, std::size_t its) { return cast(wins(x, its), wide); });
    return where(wins(terms[part], part), spread(widen(dy) / ties, part), 0);
  }

  /// The product of the other terms. Their zeros are kept apart, and a lone one stays a term, for the second order.
  /// That of all terms is taken in f64 and brought into range, since it may overflow or vanish where this does not.
  Value share_of_product(std::size_t part, Value dy) const {
    const auto unless_zero = [](Value x, std::size_t) { return where(equal(x, 0), 1, widen(x)); };
    const auto in_f64 = [&](Value x, std::size_t its) { return cast(unless_zero(x, its), DType::f64); };
    const auto if_zero = [](Value x, std::size_t) { return where(equal(x, 0), widen(x), 0); };
    const auto count = [](Value x, std::size_t) { return cast(equal(x, 0), DType::i32); };
    const Value x = terms[part];
    const DType wide = core::arithmetic_type(x.dtype());
    const Value all = fold_each(MapOp::multiply, in_f64);
    const Value size = map(MapOp::abs, all);
    const Value unit = wide == DType::f64
                           ? all.literal(1)
                           : where(size < 0x1p-126, 0x1p-126, where(size > 0x1p127, 0x1p127, all.literal(1)));
    const Value others = spread(cast(all / unit, wide), part) / unless_zero(x, part) *
                         spread(broadcast_to(cast(unit, wide), all.shape()), part);
    const Value zeros = spread(fold_each(MapOp::add, count), part) - count(x, part);
    const Value lone_zero = spread(fold_each(MapOp::add, if_zero), part) - if_zero(x, part);
    return spread(widen(dy), part) * where(zeros < 1, others, where(zeros < 2, others * lone_zero, 0));
  }

  Value share(MapOp op, std::size_t part, Value y, Value dy) const {
    if (op == MapOp::add) return spread(dy, part);
    return op == MapOp::multiply ? share_of_product(part, dy) : share_of_extreme(part, y, dy);
  }
};

inline void propagate_reduce(Cotangents& cotangents, const Node& node, Value y, const Cotangent& dy) {
  const Value x = cotangents.operand(node, 0);
  const auto fold = [&](MapOp op, const Values& terms) { return reduce(op, terms[0], axes_beyond(node.shape, x)); };
  const auto spread = [](Value result, std::size_t) { return result; };
  cotangents.add_branch(x, [&] {
    const Value share = Fold{{x}, fold, spread}.share(node.op, 0, y, dy.zeroed());
    return Cotangent{share, dy.taken, node.op != MapOp::multiply};
  });
}

inline void propagate_scatter(Cotangents& cotangents, const Node& node, Value y, Value dy) {
  constexpr auto skip = graph::OutOfRange::zero;
  const int axis = node.axis;
  const Value base = cotangents.operand(node, 0);
  const Value values = cotangents.operand(node, 2);
  const Value positions = broadcast_to(
      cotangents.operand(node, 1), graph::with_extent(cotangents.operand(node, 1).shape(), axis, values.shape()[axis]));
  const auto fold = [&](MapOp op, const Values& terms) {
    return scatter(terms[0], axis, positions, terms[1], op, skip);
  };
  const auto spread = [&](Value result, std::size_t part) {
    return part == 0 ? result : gather(result, axis, positions, skip);
  };
  if (node.op != MapOp::select) {
    const Fold scattering{{base, values}, fold, spread};
    cotangents.add(base, [&] { return scattering.share(node.op, 0, y, dy); });
    cotangents.add(values, [&] { return scattering.share(node.op, 1, y, dy); });
    return;
  }
  // Of the values that go to one element, only the last is kept.
  const Value turn = iota(y.graph(), values.shape(), graph::Variable{axis, values.shape()[axis]});
  const Value nobody = broadcast_to(turn.literal(-1), graph::with_extent(positions.shape(), axis, y.shape()[axis]));
  const Value last = fold(MapOp::maximum, {nobody, turn});
  cotangents.add(base, [&] { return where(last < 0, dy, 0); });
  cotangents.add(values, [&] { return where(equal(spread(last, 1), turn), spread(dy, 1), 0); });
}

/// A gather picks from a view of its source. The axes of the result that do not move in that view are the picks, which
/// become one axis, along which the cotangent is scattered into the view.
inline Value gather_share(const Node& node, Value source, Value positions, Value dy) {
  const Shape in_view = graph::used_extents(node.shape, node.indices);
  const graph::Variable picked = graph::picked(node.number.integer);
  graph::Variables picks = graph::axes_of(node.shape);
  core::erase_if(picks, [&](graph::Variable axis) { return in_view[axis.id] > 1; });
  const graph::Variable pick{picks.back().id, volume(picks)};
  const auto lined_up = [&](Value x) {
    std::vector<std::int64_t> extents = x.shape().extents();
    for (const graph::Variable axis : picks) extents[axis.id] = 1;
    const Indices indices = substituted(own_axes(x.shape()), Bindings().bind_digits(picks, pick));
    return reindex(x, graph::with_extent(extents, pick.id, pick.extent), indices);
  };

  const graph::Variable place{pick.id, picked.extent};
  const Shape view = graph::with_extent(in_view, place.id, place.extent);
  // A single pick collides with none, so it needs no scatter, and fuses.
  const Value in_place =
      pick.extent == 1
          ? broadcast_to(where(equal(cast(positions, DType::i64), iota(dy.graph(), view, place)), dy, 0), view)
          : scatter(broadcast_to(dy.literal(0), view), pick.id, lined_up(positions), lined_up(dy), MapOp::add,
                    graph::OutOfRange::zero);
  return transpose_read(in_place, source.shape(), substituted(node.indices, {picked, place}), {});
}

}  // namespace smelt::autodiff
