// Steps that fold, normalise, scan or sort along axes.
#pragma once

#include "generated/steps/arrangement.hpp"

namespace generated {

/// Reductions that one loop may carry together, as a user would spell them.
inline Term own_statistic(Program& program, const Term& x, const Extents& axes) {
  const Term centred = CALL((x, axes), x - sm::mean(x, axes, {.keepdim = true}));
  switch (program.between(0, 2)) {
    case 0: return CALL((centred, axes), sm::sum(centred * centred, axes));
    case 1: return CALL((centred, axes), centred * sm::mean(sm::square(centred), axes, {.keepdim = true}));
    default: return CALL((x, axes), sm::max(x, axes) + sm::sum(x * x, axes) - sm::min(x, axes));
  }
}

inline Term reduction(Program& program, const Term& operand) {
  const std::int64_t kind = program.between(0, 11);
  const Term x = kind >= 8 ? program.as_floats(operand) : operand;
  const std::int64_t axis = some_axis(program, x);
  Extents axes{axis};
  for (std::int64_t other = 0; other < x.shape().rank(); ++other) {
    if (program.one_in(4) && other != axis) axes.push_back(other);
  }
  const bool keepdim = program.coin();
  switch (kind) {
    case 0:
    case 1:
    case 2: return CALL((x, axes, keepdim), sm::sum(x, axes, {.keepdim = keepdim}));
    case 3:
    case 4: return CALL((x, axes, keepdim), sm::max(x, axes, {.keepdim = keepdim}));
    case 5: return CALL((x, axes, keepdim), sm::min(x, axes, {.keepdim = keepdim}));
    case 6: return CALL((x, axes, keepdim), sm::prod(x, axes, {.keepdim = keepdim}));
    case 7:
      if (program.one_in(3)) return CALL((x, axis, keepdim), sm::argmin(x, axis, {.keepdim = keepdim}));
      return CALL((x, axis, keepdim), sm::argmax(x, axis, {.keepdim = keepdim}));
    case 8: return CALL((x, axes, keepdim), sm::mean(x, axes, {.keepdim = keepdim}));
    case 9:
      if (program.coin()) return own_statistic(program, x, axes);
      return CALL((x, axes, keepdim), sm::var(x, axes, {.correction = 0, .keepdim = keepdim}));
    case 10: return CALL((x, axes, keepdim), sm::logsumexp(x, axes, {.keepdim = keepdim}));
    default: return CALL((x, axes), x - sm::mean(x, axes, {.keepdim = true}));
  }
}

inline Term normalization(Program& program, const Term& operand) {
  const Term x = program.as_floats(operand);
  const sm::Shape shape = x.shape();
  const std::int64_t axis = some_axis(program, x);
  const Extents tail(shape.begin() + axis, shape.end());
  const auto parameter = [&](const sm::Shape& extents) { return program.leaf(program.dtype(x), extents); };
  switch (program.between(0, 8)) {
    case 0: return CALL((x, axis), sm::softmax(x, axis));
    case 1: {
      const Term powers = CALL((x, axis), sm::exp(x - sm::max(x, axis, {.keepdim = true})));
      return CALL((powers, axis), powers / sm::sum(powers, axis, {.keepdim = true}));
    }
    case 2: return CALL((x, axis), sm::log_softmax(x, axis));
    case 3: return CALL((x, tail), sm::rms_norm(x, tail, {.eps = 0.125}));
    case 4: {
      const Term weight = parameter(tail);
      return CALL((x, tail, weight), sm::layer_norm(x, tail, weight, {.eps = 0.125}));
    }
    case 5: {
      const std::int64_t groups = program.pick({1, 2, 3, 4, shape[1]});
      return CALL((x, groups), sm::group_norm(x, groups, {.eps = 0.125}));
    }
    case 6: {
      const auto target = program.indices({shape[0]}, shape[1]);
      return CALL((x, target), sm::cross_entropy(x, target));
    }
    default: break;
  }
  const Term mean = parameter({shape[1]});
  const Term spread = parameter({shape[1]});
  if (program.coin()) return CALL((x, mean, spread), sm::batch_norm_training(x, mean, spread, {.eps = 0.125}).output);
  return CALL((x, mean, spread), sm::batch_norm(x, mean, sm::abs(spread), {.eps = 0.125}));
}

inline Term ordering(Program& program, const Term& x) {
  const std::int64_t axis = some_axis(program, x);
  const std::int64_t kind = program.between(0, 4);
  if (kind <= 1) return CALL((x, axis), sm::cumsum(x, axis));
  if (kind == 2) return CALL((x, axis), sm::argsort(x, axis));
  if (kind == 3) return CALL((x, axis), sm::sort(x, axis, {.descending = true}).values);
  const std::int64_t count = program.extent(x.shape()[axis]);
  return CALL((x, count, axis), sm::topk(x, count, axis).values);
}

inline Term loop(Program& program, const Term& operand) {
  const Term x = program.as_numbers(operand);
  const sm::Shape shape = x.shape();
  if (shape.rank() == 0 || shape[0] > 17) reject();
  const Term first = program.leaf(program.dtype(x), Extents(shape.begin() + 1, shape.end()));
  const bool reverse = program.coin();
  if (program.coin()) {
    return CALL(
        (first, x, reverse),
        sm::scan([](const auto& h, const auto& item) { return std::pair(item - h, h); }, first, x, {reverse}).state);
  }
  return CALL((first, x, reverse),
              sm::scan([=](const auto& h, const auto& item) { return std::pair(sm::max(item) - h, h * item + first); },
                       first, x, {reverse})
                  .outputs);
}

/// The gradient of the latest result by an earlier term.
inline Term gradient(Program& program, const Term& x) {
  if (!program.is_float(x) || program.results.size() < 2) reject();
  const Term variable = program.pick<Term>(program.terms);
  if (!program.is_float(variable) || program.spell_all(variable) == program.spell_all(x)) reject();
  const Term cotangent = program.one_in(4) ? x : program.leaf(program.dtype(x), x.shape());
  return CALL((x, cotangent, variable), std::get<0>(sm::vjp(x, cotangent, variable)));
}

}  // namespace generated
