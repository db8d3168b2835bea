// Losses that sum over all alignments of two sequences.
// A label or a length that is out of range raises the index fault. Labels past a length are not looked at.
#pragma once

#include "smelt/ops/indexing.hpp"
#include "smelt/ops/loss_reduction.hpp"

namespace smelt {

struct CtcLossOptions {
  std::int64_t blank = 0;
  Reduction reduction = Reduction::mean;  ///< The mean is of each loss over its target's length, or over 1 for none.
  bool zero_infinity = false;             ///< Whether a target that does not fit in its input costs 0.
  bool from_logits = false;               ///< Whether to take the log-softmax of the input first.
};

struct RnntLossOptions {
  std::int64_t blank = 0;
  Reduction reduction = Reduction::mean;
  bool from_logits = false;
  /// FastEmit: the gradient of each label's emission is 1 + this times the true one. The loss stays the same.
  double fastemit_lambda = 0;
};

namespace ops {

struct CtcLoss {
  static constexpr std::string_view name = "ctc_loss";
  CtcLossOptions options;

  Value lower(Value log_probs, Value targets, Value input_lengths, Value target_lengths) const;
};

struct RnntLoss {
  static constexpr std::string_view name = "rnnt_loss";
  RnntLossOptions options;

  Value lower(Value log_probs, Value targets, Value input_lengths, Value target_lengths) const;
};

}  // namespace ops

namespace functions {

/// Connectionist temporal classification, for log_probs [time, batch, classes] and lengths [batch]. The targets are
/// [batch, longest], or all in a row. Without a batch, log_probs is [time, classes] and the lengths are scalars.
auto ctc_loss(FloatOperand auto log_probs, ops::Positions auto targets, ops::Positions auto input_lengths,
              ops::Positions auto target_lengths, const CtcLossOptions& options = {}) {
  return ops::make_expr(ops::CtcLoss{options}, std::move(log_probs), std::move(targets), std::move(input_lengths),
                        std::move(target_lengths));
}
SMELT_USAGE(ctc_loss, Floats, "log_probs, targets, input_lengths, target_lengths, [options]");

/// The RNN transducer's loss, for log_probs [batch, time, longest + 1, classes], targets [batch, longest] and lengths
/// [batch].
auto rnnt_loss(FloatOperand auto log_probs, ops::Positions auto targets, ops::Positions auto input_lengths,
               ops::Positions auto target_lengths, const RnntLossOptions& options = {}) {
  return ops::make_expr(ops::RnntLoss{options}, std::move(log_probs), std::move(targets), std::move(input_lengths),
                        std::move(target_lengths));
}
SMELT_USAGE(rnnt_loss, Floats, "log_probs, targets, input_lengths, target_lengths, [options]");

}  // namespace functions

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/sequence_losses.ipp"
#endif
