#pragma once

#include <algorithm>
#include <numbers>

#include "smelt/ops/checks.hpp"
#include "smelt/ops/class_losses.hpp"
#include "smelt/ops/formulas.hpp"
#include "smelt/ops/linear.hpp"
#include "smelt/ops/padding.hpp"
#include "smelt/ops/positions.hpp"

namespace smelt::ops {

inline int axis_of_classes(Value input, std::optional<std::int64_t> axis) {
  return core::normalize_axis(input.caller(), axis.value_or(input.rank() == 1 ? 0 : 1), input.rank());
}

/// The labels as i64, with extent 1 along the axis of the classes.
inline Value labels_along(Value input, int axis, Value target) {
  std::vector<std::int64_t> extents = input.shape().extents();
  extents[axis] = 1;
  const Shape kept = extents;
  extents.erase(extents.begin() + axis);
  if (target.shape() != kept && target.shape() != extents) {
    core::fail("{}: the input {} has its classes on axis {}, so the target must be {}, but it is {}", input.caller(),
               input.shape(), axis, Shape(extents), target.shape());
  }
  return graph::reshape(graph::cast(target, DType::i64), kept);
}

/// The weights of the classes, with the rank of the input.
inline Value weights_along(Value input, int axis, Value weight) {
  std::vector<std::int64_t> extents(input.rank(), 1);
  extents[axis] = input.shape()[axis];
  return graph::reshape(widen(require_shape(weight, "weight", {extents[axis]})), extents);
}

/// A literal is made from a double, which cannot hold every i64.
inline Value equals_label(Value labels, std::int64_t label) {
  return map(MapOp::equal, labels, graph::literal(labels.graph(), DType::i64, {0, label}));
}

/// Reduces losses whose mean divides by the sum of `shares`.
inline Value reduce_shares(Value losses, Value shares, Reduction reduction, DType dtype) {
  if (reduction != Reduction::mean) return reduce_loss(losses, reduction, dtype);
  const Value divisor = reduce_loss(broadcast_to(shares, losses.shape()), Reduction::sum, losses.dtype());
  return graph::cast(reduce_loss(losses, Reduction::sum, losses.dtype()) / divisor, dtype);
}

/// What `nll_loss` and `cross_entropy` have in common.
struct Labelled {
  Labelled(Value input, int class_axis, Value target, std::int64_t ignore_index)
      : axis(class_axis),
        ignored(equals_label(labels_along(input, axis, target), ignore_index)),
        labels(graph::where(ignored, 0, labels_along(input, axis, target))),
        shape(target.shape()),
        dtype(input.dtype()) {}

  Value pick(Value x) const { return graph::gather(x, axis, labels); }

  Value finish(Value losses, Value shares, Reduction reduction) const {
    return reduce_shares(graph::reshape(graph::where(ignored, 0, losses), shape),
                         graph::reshape(graph::where(ignored, 0, shares), shape), reduction, dtype);
  }

  int axis;
  Value ignored;
  Value labels;
  Shape shape;
  DType dtype;
};

SMELT_INLINE Value NllLoss::lower(Value input, Value target, std::optional<Value> weight) const {
  const Labelled samples(input, axis_of_classes(input, options.axis), target, options.ignore_index);
  const Value share = weight ? samples.pick(weights_along(input, samples.axis, *weight)) : widen(input).literal(1);
  return samples.finish(-widen(samples.pick(input)) * share, share, options.reduction);
}

SMELT_INLINE Value CrossEntropy::lower(Value input, Value target, std::optional<Value> weight) const {
  const double smoothing = from_0_to_1(name, "label_smoothing", options.label_smoothing);
  const int axis = axis_of_classes(input, options.axis);
  const double even_share = smoothing / static_cast<double>(input.shape()[axis]);
  const Value x = widen(input);
  const Value one = x.literal(1);
  const Value weights = weight ? weights_along(input, axis, *weight) : one;
  const bool by_sample = weight && options.weigh_samples;

  if (core::is_float(target.dtype())) {
    const Value surprise = -log_of_softmax(x, axis);
    Value soft = widen(require_shape(target, "soft target", input.shape()));
    if (smoothing > 0) soft = (1 - smoothing) * soft + even_share;
    const auto total = [&](Value terms) { return graph::squeeze(graph::sum(terms, {axis}), axis); };
    if (!by_sample) return reduce_loss(total(soft * weights * surprise), options.reduction, input.dtype());
    return reduce_shares(total(soft * surprise) * total(soft * weights), total(soft * weights), options.reduction,
                         input.dtype());
  }

  const Labelled samples(input, axis, target, options.ignore_index);
  const Value own = widen(samples.pick(input));
  // Smoothing sums the surprise at every class, which makes the loss and its gradient large.
  const Value top = top_of(x, axis);
  const Value log_total = graph::log(graph::sum(graph::exp(x - top), {axis}));
  const Value own_surprise = smoothing == 0 ? surprise_at(x, axis, samples.labels, own) : top - own + log_total;
  const Value all_surprises = top - x + log_total;
  const Value own_weight = weight ? samples.pick(weights) : one;
  const auto smoothed = [&](Value one_class, Value all) {
    return smoothing == 0 ? one_class : (1 - smoothing) * one_class + even_share * graph::sum(all, {axis});
  };
  if (!by_sample)
    return samples.finish(smoothed(own_surprise * own_weight, all_surprises * weights), own_weight, options.reduction);
  const Value share = smoothed(own_weight, weights);
  return samples.finish(smoothed(own_surprise, all_surprises) * share, share, options.reduction);
}

inline int last_of_scores(Value input) {
  if (input.rank() == 1 || input.rank() == 2) return input.rank() - 1;
  core::fail("{}: the input {} must be [n, classes] or [classes]", input.caller(), input.shape());
}

/// As in PyTorch, a NaN violates no margin.
inline Value violation(Value excess) { return graph::where(excess > 0, excess, 0); }

SMELT_INLINE Value MultiMarginLoss::lower(Value input, Value target, std::optional<Value> weight) const {
  if (options.p != 1 && options.p != 2) core::fail("multi_margin_loss: p is {}, but must be 1 or 2", options.p);
  const int axis = last_of_scores(input);
  const Value labels = labels_along(input, axis, target);
  const Value excess = violation(options.margin - widen(graph::gather(input, axis, labels)) + widen(input));
  const Value is_target = map(MapOp::equal, positions_along(input, axis), labels);
  Value losses = graph::mean(graph::where(is_target, 0, options.p == 1 ? excess : excess * excess), {axis});
  if (weight) losses = losses * graph::gather(weights_along(input, axis, *weight), axis, labels);
  return reduce_loss(graph::reshape(losses, target.shape()), options.reduction, input.dtype());
}

/// Whether each entry of `list` comes before the first negative one along its last axis.
inline Value before_first_negative(Value list) {
  const int axis = list.rank() - 1;
  const Value position = positions_along(list, axis);
  return position <
         reduce(MapOp::minimum, graph::where(list < 0, position, static_cast<double>(list.shape()[axis])), {axis});
}

SMELT_INLINE Value MultilabelMarginLoss::lower(Value input, Value target) const {
  const int axis = last_of_scores(input);
  Value labels = graph::cast(require_shape(target, "target", input.shape()), DType::i64);
  labels = graph::require(labels, labels > -2);
  const Value counts = before_first_negative(labels);
  const Value own = widen(graph::gather(input, axis, graph::where(counts, labels, 0)));

  // From here on `axis` runs over the targets, and the next one over the classes.
  const Value scores = graph::unsqueeze(widen(input), axis);
  const Value listed = graph::unsqueeze(graph::where(counts, labels, -1), -1);
  const Value is_target = reduce(MapOp::maximum, map(MapOp::equal, listed, positions_along(scores, axis + 1)), {axis});
  const Value excess = graph::where(is_target, 0, violation(1 - graph::unsqueeze(own, -1) + scores));
  const Value total = without_axes(graph::sum(graph::where(listed < 0, 0, excess), {axis, axis + 1}), {axis, axis + 1});
  return reduce_loss(total / static_cast<double>(input.shape()[axis]), options.reduction, input.dtype());
}

SMELT_INLINE Value DiceLoss::lower(Value input, Value target) const {
  if (input.rank() < 2) core::fail("dice_loss: the input {} must be [n, ..., classes]", input.shape());
  const int axis = input.rank() - 1;
  const Value hits = widen(graph::gather(input, axis, labels_along(input, axis, target)));
  const core::Vector<int> axes = axes_from(input, 1);
  double labels = 1;
  for (const int each : axes) labels *= static_cast<double>(hits.shape()[each]);
  const Value sizes = graph::sum(widen(input), axes) + (labels + not_negative(input.caller(), "eps", options.eps));
  return reduce_loss(1 - 2 * graph::sum(hits, axes) / sizes, Reduction::mean, input.dtype());
}

inline void require_tree_weights(Value input, Value weight) {
  if (input.rank() == 2 && weight.rank() == 2 && weight.shape()[1] == input.shape()[1]) return;
  core::fail("hsigmoid_loss: the input {} must be [n, d] and the weight {} must be [nodes, d]", input.shape(),
             weight.shape());
}

/// `nodes`, `bits` and `on_path` are [n, length].
inline Value loss_along_paths(Value input, Value nodes, Value bits, Value on_path, Value weight,
                              std::optional<Value> bias, const HsigmoidLossOptions& options) {
  constexpr double largest_logit = 40;
  nodes = graph::where(on_path, nodes, 0);
  const Value rows = graph::gather(graph::unsqueeze(weight, 0), 1, graph::unsqueeze(nodes, 2));
  Value logits = graph::squeeze(graph::sum(graph::unsqueeze(widen(input), 1) * widen(rows), {2}), 2);
  if (bias) {
    const std::int64_t count = weight.shape()[0];
    if (bias->shape() != Shape{count, 1}) require_shape(*bias, "bias", {count});
    logits = logits + widen(graph::gather(graph::reshape(*bias, {1, count}), 1, nodes));
  }
  logits = graph::clamp(logits, -largest_logit, largest_logit);
  const Value steps = -log_of_sigmoid(graph::where(equals_label(bits, 0), -logits, logits));
  return graph::cast(graph::sum(graph::where(on_path, steps, options.count_padding ? std::numbers::ln2 : 0), {1}),
                     input.dtype());
}

/// The nodes are numbered as in a heap from 1, with the classes last, so a leaf's bits spell its path.
SMELT_INLINE Value HsigmoidLoss::lower(Value input, Value target, Value weight, std::optional<Value> bias) const {
  require_tree_weights(input, weight);
  if (classes < 2 || weight.shape()[0] != classes - 1) {
    core::fail("hsigmoid_loss: num_classes={} must be at least 2, and one more than the rows of the weight {}", classes,
               weight.shape());
  }
  const Value labels = labels_along(input, 1, target);
  const Value is_class = graph::is_within(labels, classes);
  const Value leaf = graph::where(is_class, graph::require(labels, is_class), 0) + static_cast<double>(classes);

  const auto length = static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(classes - 1)));
  const Value step = graph::iota(input.graph(), {1, length}, graph::Variable{1, length});
  Value power = labels.literal(1);
  for (std::int64_t bit = 1; bit < length; ++bit) {
    power = graph::where(step < static_cast<double>(bit), power, static_cast<double>(std::int64_t{1} << bit));
  }
  const Value child = leaf / power;
  const Value parent = child / 2;
  return loss_along_paths(input, parent - 1, child - 2 * parent, parent > 0, weight, bias, options);
}

SMELT_INLINE Value HsigmoidPathLoss::lower(Value input, Value nodes, Value bits, Value weight,
                                           std::optional<Value> bias) const {
  require_tree_weights(input, weight);
  if (nodes.rank() != 2 || nodes.shape()[0] != input.shape()[0]) {
    core::fail("hsigmoid_loss: the path table {} must have a row for each one of the input {}", nodes.shape(),
               input.shape());
  }
  nodes = graph::cast(nodes, DType::i64);
  bits = graph::cast(require_shape(bits, "path code", nodes.shape()), DType::i64);
  return loss_along_paths(input, nodes, bits, before_first_negative(nodes), weight, bias, options);
}

inline Value scores_of(Value x, Value weight, std::optional<Value> bias = {}) {
  if (x.rank() == 0 || weight.rank() != 2 || weight.shape()[1] != x.shape()[-1]) {
    core::fail("{}: the weight {} must have a column for each feature of {}", x.caller(), weight.shape(), x.shape());
  }
  return Linear::lower(widen(x), widen(weight), bias);
}

SMELT_INLINE Value AdaptiveLogSoftmax::lower(std::span<const Value> operands) const {
  const Value input = operands[0];
  const std::int64_t weights = std::ssize(operands) - (part == Part::all_classes ? 1 : 2);
  const std::int64_t clusters = (weights - 1) / 2;
  const Value head = scores_of(input, operands[1], has_bias ? std::optional(widen(operands[weights])) : std::nullopt);
  const int axis = input.rank() - 1;
  const std::int64_t frequent = head.shape()[axis] - clusters;
  if (frequent < 1)
    core::fail("{}: the head {} must have more rows than the {} clusters", name, operands[1].shape(), clusters);
  const auto tail = [&](std::int64_t cluster) {
    return scores_of(scores_of(input, operands[2 + 2 * cluster]), operands[3 + 2 * cluster]);
  };
  const auto of_head = [&](std::int64_t start, std::int64_t stop) {
    return view(log_of_softmax(head, axis), core::slice_view(head.shape(), axis, {start, stop}));
  };

  if (part == Part::all_classes) {
    core::Vector<Value> pieces(clusters + 1, of_head(0, frequent));
    for (std::int64_t cluster = 0; cluster < clusters; ++cluster) {
      pieces[cluster + 1] = of_head(frequent + cluster, frequent + cluster + 1) + log_of_softmax(tail(cluster), axis);
    }
    return graph::cast(Concat{axis}.lower(pieces), input.dtype());
  }

  const Value labels = labels_along(input, axis, operands.back());
  const auto of_label = [&](Value scores, std::int64_t first) {
    const Value place = labels - static_cast<double>(first);
    return -surprise_at(scores, axis, place, graph::gather(scores, axis, place, graph::OutOfRange::zero));
  };
  Value output = of_label(head, 0);
  std::int64_t first = frequent;
  for (std::int64_t cluster = 0; cluster < clusters; ++cluster) {
    const Value scores = tail(cluster);
    const Value within = of_head(frequent + cluster, frequent + cluster + 1) + of_label(scores, first);
    output = graph::where(labels < static_cast<double>(first), output, within);
    first += scores.shape()[axis];
  }
  output = graph::require(output, graph::is_within(labels, first));
  if (part == Part::loss) return reduce_loss(-output, Reduction::mean, input.dtype());
  return graph::reshape(graph::cast(output, input.dtype()), operands.back().shape());
}

}  // namespace smelt::ops
