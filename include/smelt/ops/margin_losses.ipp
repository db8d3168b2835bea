#pragma once

#include "smelt/ops/checks.hpp"
#include "smelt/ops/formulas.hpp"
#include "smelt/ops/linear.hpp"
#include "smelt/ops/margin_losses.hpp"

namespace smelt::ops {

inline Value signs_for(Value input, Value target) { return graph::cast(target, core::arithmetic_type(input.dtype())); }

inline Value triplet_hinge(Value to_positive, Value to_negative, double margin) {
  return not_below(to_positive - to_negative + not_negative(to_positive.caller(), "margin", margin), 0);
}

SMELT_INLINE Value SoftMarginLoss::lower(Value input, Value target) const {
  return reduce_loss(-log_of_sigmoid(widen(input) * signs_for(input, target)), options.reduction, input.dtype());
}

SMELT_INLINE Value HingeEmbeddingLoss::lower(Value input, Value target) const {
  const Value x = widen(input);
  const Value y = signs_for(input, target);
  const Value losses = graph::where(map(MapOp::equal, y, -1), 0, x) +
                       graph::where(map(MapOp::equal, y, 1), 0, not_below(options.margin - x, 0));
  return reduce_loss(losses, options.reduction, input.dtype());
}

SMELT_INLINE Value MarginRankingLoss::lower(Value a, Value b, Value target) const {
  const Value losses = not_below(options.margin - signs_for(a, target) * (widen(a) - widen(b)), 0);
  return reduce_loss(losses, options.reduction, a.dtype());
}

SMELT_INLINE Value CosineEmbeddingLoss::lower(Value a, Value b, Value target) const {
  // PyTorch holds this in an f32 for every type.
  constexpr double eps = 1e-12F;
  if (a.rank() != target.rank() + 1 || b.rank() != a.rank() || a.shape()[-1] != b.shape()[-1]) {
    core::fail("cosine_embedding_loss: the inputs {} and {} must be [..., d], and the target {} must be [...]",
               a.shape(), b.shape(), target.shape());
  }
  const auto length = [&](Value v) { return p_norm(widen(v), 2, {target.rank()}, eps); };
  const Value cosine = graph::squeeze(cosine_of(widen(a), length(a), widen(b), length(b), target.rank()), -1);
  const Value y = signs_for(a, target);
  const Value apart = graph::where(map(MapOp::equal, y, -1), not_below(cosine - options.margin, 0), 0);
  return reduce_loss(graph::where(map(MapOp::equal, y, 1), 1 - cosine, apart), options.reduction, a.dtype());
}

SMELT_INLINE Value TripletMarginLoss::lower(Value anchor, Value positive, Value negative) const {
  if (anchor.rank() == 0 || positive.rank() != anchor.rank() || negative.rank() != anchor.rank()) {
    core::fail("triplet_margin_loss: the operands {}, {} and {} must have the same number of axes, and at least one",
               anchor.shape(), positive.shape(), negative.shape());
  }
  const auto distance = [&](Value a, Value b) {
    return graph::squeeze(p_norm(widen(a) - widen(b) + options.eps, options.p, {anchor.rank() - 1}), -1);
  };
  Value to_negative = distance(anchor, negative);
  if (options.swap) to_negative = graph::minimum(to_negative, distance(positive, negative));
  return reduce_loss(triplet_hinge(distance(anchor, positive), to_negative, options.margin), options.reduction,
                     anchor.dtype());
}

SMELT_INLINE Value TripletMarginWithDistanceLoss::lower(Value to_positive, Value to_negative, Value between) const {
  const Value nearest = options.swap ? graph::minimum(to_negative, between) : to_negative;
  return reduce_loss(triplet_hinge(widen(to_positive), widen(nearest), options.margin), options.reduction,
                     to_positive.dtype());
}

SMELT_INLINE Value NpairLoss::lower(Value anchor, Value positive, Value labels) const {
  if (anchor.rank() != 2) core::fail("npair_loss: the anchor {} must be [n, d]", anchor.shape());
  const Value a = widen(anchor);
  const Value b = widen(require_shape(positive, "positive", anchor.shape()));
  const Value label_of_row = per_channel(labels, "list of labels", anchor.shape()[0], 1);
  const Value alike = graph::cast(map(MapOp::equal, label_of_row, labels), a.dtype());
  const Value scores = Linear::lower(a, b);
  const Value entropy = -graph::sum(alike * log_of_softmax(scores, 1), {1}) / graph::sum(alike, {1});
  return reduce_loss(entropy + options.l2_reg / 4 * graph::sum(a * a + b * b, {1}), Reduction::mean, anchor.dtype());
}

}  // namespace smelt::ops
