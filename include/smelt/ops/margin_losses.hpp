// Losses on pairs and triplets. A target is 1 or -1, of any numeric type.
#pragma once

#include "smelt/ops/losses.hpp"

namespace smelt {

struct MarginLossOptions {
  double margin = 0;
  Reduction reduction = Reduction::mean;
};

struct HingeEmbeddingLossOptions {
  double margin = 1;
  Reduction reduction = Reduction::mean;
};

struct TripletMarginLossOptions {
  double margin = 1;
  double p = 2;
  double eps = 1e-6;
  /// Takes the distance from the positive to the negative where that is less than from the anchor.
  bool swap = false;
  Reduction reduction = Reduction::mean;
};

struct TripletMarginWithDistanceLossOptions {
  double margin = 1;
  bool swap = false;
  Reduction reduction = Reduction::mean;
};

struct NpairLossOptions {
  double l2_reg = 0.002;
};

namespace ops {

struct SoftMarginLoss {
  static constexpr std::string_view name = "soft_margin_loss";
  LossOptions options;

  Value lower(Value input, Value target) const;
};

struct HingeEmbeddingLoss {
  static constexpr std::string_view name = "hinge_embedding_loss";
  HingeEmbeddingLossOptions options;

  Value lower(Value input, Value target) const;
};

struct MarginRankingLoss {
  static constexpr std::string_view name = "margin_ranking_loss";
  MarginLossOptions options;

  Value lower(Value a, Value b, Value target) const;
};

struct CosineEmbeddingLoss {
  static constexpr std::string_view name = "cosine_embedding_loss";
  MarginLossOptions options;

  Value lower(Value a, Value b, Value target) const;
};

struct TripletMarginLoss {
  static constexpr std::string_view name = "triplet_margin_loss";
  TripletMarginLossOptions options;

  Value lower(Value anchor, Value positive, Value negative) const;
};

struct TripletMarginWithDistanceLoss {
  static constexpr std::string_view name = "triplet_margin_with_distance_loss";
  TripletMarginWithDistanceLossOptions options;

  Value lower(Value to_positive, Value to_negative, Value between) const;
};

struct NpairLoss {
  static constexpr std::string_view name = "npair_loss";
  NpairLossOptions options;

  Value lower(Value anchor, Value positive, Value labels) const;
};

}  // namespace ops

namespace functions {

/// log(1 + exp(-target * input)).
auto soft_margin_loss(FloatOperand auto input, NumericOperand auto target, const LossOptions& options = {}) {
  return ops::make_expr(ops::SoftMarginLoss{options}, std::move(input), std::move(target));
}
SMELT_USAGE(soft_margin_loss, Floats, "input, target, [options]");

/// The input where the target is 1, and max(margin - input, 0) where it is -1.
auto hinge_embedding_loss(FloatOperand auto input, NumericOperand auto target,
                          const HingeEmbeddingLossOptions& options = {}) {
  return ops::make_expr(ops::HingeEmbeddingLoss{options}, std::move(input), std::move(target));
}
SMELT_USAGE(hinge_embedding_loss, Floats, "input, target, [options]");

/// max(margin - target * (a - b), 0).
template <FloatOperand A>
auto margin_ranking_loss(A a, OperandOf<typename A::value_type> auto b, NumericOperand auto target,
                         const MarginLossOptions& options = {}) {
  return ops::make_expr(ops::MarginRankingLoss{options}, std::move(a), std::move(b), std::move(target));
}
SMELT_USAGE(margin_ranking_loss, Floats, "a, b, target, [options]");

/// With c the cosine between the rows of a and b: 1 - c where the target is 1, and max(c - margin, 0) where it is -1.
template <FloatOperand A>
auto cosine_embedding_loss(A a, OperandOf<typename A::value_type> auto b, NumericOperand auto target,
                           const MarginLossOptions& options = {}) {
  return ops::make_expr(ops::CosineEmbeddingLoss{options}, std::move(a), std::move(b), std::move(target));
}
SMELT_USAGE(cosine_embedding_loss, Floats, "a, b, target, [options]");

/// max(margin + d(anchor, positive) - d(anchor, negative), 0), where d is `pairwise_distance`.
auto triplet_margin_loss(FloatOperand auto anchor, FloatOperand auto positive, FloatOperand auto negative,
                         const TripletMarginLossOptions& options = {}) {
  return ops::make_uniform_expr(ops::TripletMarginLoss{options}, std::move(anchor), std::move(positive),
                                std::move(negative));
}
SMELT_USAGE(triplet_margin_loss, Floats, "anchor, positive, negative, [options]");

/// The same, where `distance` makes an expression of two `Lazy`s. It is called at once, and not kept.
template <FloatOperand E, class Distance>
auto triplet_margin_with_distance_loss(E anchor, FloatOperand auto positive, FloatOperand auto negative,
                                       const Distance& distance,
                                       const TripletMarginWithDistanceLossOptions& options = {}) {
  using Held = Lazy<typename E::value_type>;
  const Held first = std::move(anchor), second = std::move(positive), third = std::move(negative);
  const Held to_negative = distance(first, third);
  return ops::make_expr(ops::TripletMarginWithDistanceLoss{options}, Held(distance(first, second)), to_negative,
                        options.swap ? Held(distance(second, third)) : to_negative);
}
SMELT_USAGE(triplet_margin_with_distance_loss, Floats, "anchor, positive, negative, distance, [options]");

/// The cross entropy of the products of each anchor [n, d] with all positives [n, d] against those that share its
/// label [n], plus l2_reg / 4 times the mean squared length of each of the two.
template <FloatOperand A>
auto npair_loss(A anchor, OperandOf<typename A::value_type> auto positive, NumericOperand auto labels,
                const NpairLossOptions& options = {}) {
  return ops::make_expr(ops::NpairLoss{options}, std::move(anchor), std::move(positive), std::move(labels));
}
SMELT_USAGE(npair_loss, Floats, "anchor, positive, labels, [options]");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/margin_losses.ipp"
#endif
