// Both losses carry alpha: for each state, the log-probability of all the ways to have reached it.
#pragma once

#include "smelt/ops/formulas.hpp"
#include "smelt/ops/sequence_losses.hpp"
#include "smelt/ops/sequences.hpp"

namespace smelt::ops {

/// A state that nothing reaches passes no gradient.
inline Value log_of_chance(Value chance) { return flat_at_zero(chance, graph::log); }

inline Value log_of_sum(const core::Vector<Value>& logs) {
  Value largest = logs[0];
  for (std::size_t i = 1; i < logs.size(); ++i) largest = graph::maximum(largest, logs[i]);
  const Value shift = shift_for(largest);
  Value total = graph::exp(logs[0] - shift);
  for (std::size_t i = 1; i < logs.size(); ++i) total = total + graph::exp(logs[i] - shift);
  return log_of_chance(total) + shift;
}

inline Value log_of_sum_along_last(Value logs) {
  const core::Vector<int> last{logs.rank() - 1};
  const Value shift = shift_for(reduce(MapOp::maximum, logs, last));
  return log_of_chance(graph::sum(graph::exp(logs - shift), last)) + shift;
}

/// x [batch, states], moved to later states by `distance`.
inline Value delayed(Value x, std::int64_t distance, double fill) {
  const graph::Variables axes = graph::axes_of(x.shape());
  return graph::reindex(x, x.shape(), {axes[0], axes[1] - graph::Index(distance)}, core::Number::of(x.dtype(), fill));
}

/// Alpha before any input: all is in the first state.
inline Value first_alpha(Value like, const Shape& shape) {
  return broadcast_to(where(positions_along(like.graph(), shape, 1) < 1, widen(like.literal(0)), log_of_zero), shape);
}

inline Value checked_blank(Value log_probs, std::int64_t blank) {
  if (blank < 0 || blank >= log_probs.shape()[-1]) {
    core::fail("{}: blank is {}, but the input has {} classes", log_probs.caller(), blank, log_probs.shape()[-1]);
  }
  return literal(log_probs.graph(), DType::i64, {0, blank});
}

/// Targets that lie in a row, as [batch, longest]. What follows a target's end is the next one.
inline Value padded_targets(Value targets, Value lengths, std::int64_t longest) {
  graph::Graph& graph = targets.graph();
  const std::int64_t batch = lengths.shape()[0];
  const Value is_earlier = positions_along(graph, {batch, batch}, 1) < positions_along(graph, {batch, batch}, 0);
  const Value starts =
      graph::sum(broadcast_to(where(is_earlier, reshape(lengths, {1, batch}), 0), {batch, batch}), {1});
  const Value checked = graph::require(starts, graph::is_within(starts + lengths, targets.shape()[0] + 1));
  const Value places = broadcast_to(checked + positions_along(graph, {batch, longest}, 1), {batch, longest});
  return gather(unsqueeze(targets, 0), 1, places, graph::OutOfRange::zero);
}

/// The states are a blank before each label, the labels, and a last blank.
SMELT_INLINE Value CtcLoss::lower(Value log_probs, Value targets, Value input_lengths, Value target_lengths) const {
  const bool has_batch = log_probs.rank() == 3;
  if (!has_batch && log_probs.rank() != 2) {
    core::fail("ctc_loss: the input {} must be [time, batch, classes] or [time, classes]", log_probs.shape());
  }
  if (!has_batch) log_probs = unsqueeze(log_probs, 1);
  const std::int64_t time = log_probs.shape()[0];
  const std::int64_t batch = log_probs.shape()[1];
  if (targets.rank() != 1 && (targets.rank() != 2 || targets.shape()[0] != batch)) {
    core::fail("ctc_loss: the targets {} must be [{}, longest] or lie in a row", targets.shape(), batch);
  }
  const auto lengths_of = [&](Value lengths, const char* role, std::int64_t longest) {
    return checked_lengths(!has_batch && lengths.rank() == 0 ? unsqueeze(lengths, 0) : lengths, role, batch, longest);
  };
  const Value frames = lengths_of(input_lengths, "input_lengths", time);
  const Value counts = lengths_of(target_lengths, "target_lengths", targets.shape()[-1]);
  // A target that is longer than the input has no alignment, so its last states are not needed.
  if (targets.rank() == 1) targets = padded_targets(targets, counts, std::min(time, targets.shape()[0]));

  const Shape shape{batch, 2 * targets.shape()[1] + 1};
  const graph::Variables axes = graph::axes_of(shape);
  const Value state = positions_along(log_probs.graph(), shape, 1);
  const Value is_label = (graph::iota(state.graph(), shape, axes[1] % 2) > 0) & (state < 2 * counts);
  const Value label = graph::cast(graph::reindex(targets, shape, {axes[0], axes[1] / 2}), DType::i64);
  const Value classes =
      checked_below(where(is_label, label, checked_blank(log_probs, options.blank)), log_probs.shape()[2]);
  const Value may_skip = map(MapOp::not_equal, classes, delayed(classes, 2, 0)) & is_label;

  graph::LoopBuilder loop(log_probs.graph(), time);
  const Value alpha = loop.carry(first_alpha(log_probs, shape));
  Value emitted = widen(gather(loop.element(log_probs), 1, loop.capture(classes), graph::OutOfRange::zero));
  if (options.from_logits) emitted = emitted - loop.element(log_of_sum_along_last(widen(log_probs)));
  const Value skipped = where(loop.capture(may_skip), delayed(alpha, 2, log_of_zero), log_of_zero);
  const Value next = log_of_sum({alpha, delayed(alpha, 1, log_of_zero), skipped}) + emitted;
  const Value last = loop.finish({where(loop.step() < loop.capture(frames), next, alpha)}).carried[0];

  Value losses = -log_of_sum_along_last(where(graph::is_within(2 * counts - state, 2), last, log_of_zero));
  if (options.zero_infinity) losses = where(map(MapOp::equal, losses, -log_of_zero), 0, losses);
  if (options.reduction == Reduction::mean) losses = losses / graph::cast(graph::maximum(counts, 1), losses.dtype());
  return reduce_loss(reshape(losses, has_batch ? Shape{batch} : Shape{}), options.reduction, log_probs.dtype());
}

/// A blank leads from (t, u) to (t + 1, u), and a label to (t, u + 1). So a step takes a whole diagonal t + u at once.
SMELT_INLINE Value RnntLoss::lower(Value log_probs, Value targets, Value input_lengths, Value target_lengths) const {
  if (log_probs.rank() != 4 || log_probs.shape()[2] == 0) {
    core::fail("rnnt_loss: the input {} must be [batch, time, longest + 1, classes]", log_probs.shape());
  }
  graph::Graph& graph = log_probs.graph();
  const std::int64_t batch = log_probs.shape()[0];
  const std::int64_t time = log_probs.shape()[1];
  const std::int64_t states = log_probs.shape()[2];
  const Shape shape{batch, states};
  require_shape(targets, "targets", {batch, states - 1});
  const Value frames = checked_lengths(input_lengths, "input_lengths", batch, time);
  const Value counts = checked_lengths(target_lengths, "target_lengths", batch, states - 1);
  const Value blank = checked_blank(log_probs, options.blank);

  const graph::Variables axes = graph::axes_of(shape);
  const Value state = positions_along(graph, shape, 1);
  const Value label = graph::cast(graph::reindex(targets, shape, {axes[0], axes[1]}), DType::i64);
  const Value classes = checked_below(where(state < counts, label, blank), log_probs.shape()[3]);
  const auto by_diagonal = [&](Value picks) {
    Value chances = widen(picks);
    if (options.from_logits) chances = chances - log_of_sum_along_last(widen(log_probs));
    const Shape diagonals{time + states - 1, batch, states};
    const graph::Variables at = graph::axes_of(diagonals);
    return graph::reindex(chances, diagonals, {at[1], at[0] - at[2], at[2], 0});
  };
  const Value blanks =
      by_diagonal(view(log_probs, core::slice_view(log_probs.shape(), 3, {options.blank, options.blank + 1})));
  const Value emissions =
      by_diagonal(gather(log_probs, 3, reshape(classes, {batch, 1, states, 1}), graph::OutOfRange::zero));
  const Value labels = differentiated_as(
      emissions, emissions * (1 + not_negative(log_probs.caller(), "fastemit_lambda", options.fastemit_lambda)));

  graph::LoopBuilder loop(graph, time + states - 1);
  const Value alpha = loop.carry(first_alpha(log_probs, shape));
  const Value frame = loop.step() - loop.capture(state);
  const Value has_frame = (frame > -1) & (frame < loop.capture(frames));
  const Value labels_left = loop.capture(counts) - loop.capture(state);
  const Value by_blank = where(has_frame & (labels_left > -1), alpha + loop.element(blanks), log_of_zero);
  const Value by_label = where(has_frame & (labels_left > 0), alpha + loop.element(labels), log_of_zero);
  const Value next = log_of_sum({by_blank, delayed(by_label, 1, log_of_zero)});
  const Value is_running = loop.step() < loop.capture(frames) + loop.capture(counts);
  const Value last = loop.finish({where(is_running, next, alpha)}).carried[0];
  const Value losses = -gather(last, 1, counts, graph::OutOfRange::zero);
  return reduce_loss(reshape(losses, {batch}), options.reduction, log_probs.dtype());
}

}  // namespace smelt::ops
