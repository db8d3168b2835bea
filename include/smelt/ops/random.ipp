#pragma once

#include "smelt/ops/checks.hpp"
#include "smelt/ops/distributions.hpp"
#include "smelt/ops/random.hpp"

namespace smelt::ops {

/// An operator's draws. Those after the first take streams that no other operator has.
class StreamDraws {
 public:
  StreamDraws(Value seed, RandomStream stream) : seed_(seed), stream_(stream) {}

  Value operator()(const Shape& shape) const {
    constexpr int streams = 256;
    return graph::random_uniform(seed_, shape, stream_ + streams * taken_++);
  }

 private:
  Value seed_;
  RandomStream stream_;
  mutable int taken_ = 0;
};

inline const Shape& shape_to_draw(Value x) {
  graph::require_whole_tensor(x);
  return x.shape();
}

SMELT_INLINE Value RandLike::lower(Value x, Value seed) {
  return graph::cast(uniform_numbers(StreamDraws(seed, uniform_stream), shape_to_draw(x), x.dtype()), x.dtype());
}

SMELT_INLINE Value RandnLike::lower(Value x, Value seed) {
  const DType wide = core::arithmetic_type(x.dtype());
  return graph::cast(normal_numbers(StreamDraws(seed, normal_stream), shape_to_draw(x), wide), x.dtype());
}

SMELT_INLINE Value RandintLike::lower(Value x, Value seed) const {
  if (low >= high) core::fail("randint_like: low={} must be below high={}", low, high);
  const DType dtype = x.dtype();
  const std::int64_t last_exact = std::int64_t{1} << core::uniform_bits(dtype);
  const std::int64_t least = core::is_float(dtype) ? -last_exact : core::Number::lowest(dtype).integer;
  const std::int64_t most = core::is_float(dtype) ? last_exact : core::Number::highest(dtype).integer;
  if (low < least || high - 1 > most) {
    core::fail("randint_like: {} holds each whole number from {} to {}, but the range is [{}, {})", dtype, least, most,
               low, high);
  }
  const std::uint64_t count = static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low);
  if (count > std::uint64_t{1} << core::uniform_bits(DType::f64)) {
    core::fail("randint_like: the range [{}, {}) has more than 2^53 numbers", low, high);
  }
  const auto integer = [&](std::int64_t number) { return graph::literal(x.graph(), DType::i64, {0, number}); };
  const Value offsets = integers_below(StreamDraws(seed, integer_stream), shape_to_draw(x), integer(high - low));
  return graph::cast(integer(low) + offsets, dtype);
}

SMELT_INLINE Value Bernoulli::lower(Value probabilities, Value seed) {
  const Value p = widen(probabilities);
  const Value checked = require_that(p, is_probability(p), "bernoulli: a probability is not from 0 to 1");
  return graph::cast(bernoulli_trials(StreamDraws(seed, bernoulli_stream), checked), probabilities.dtype());
}

SMELT_INLINE Value Multinomial::lower(Value weights, Value seed) const {
  const int axis = weights.rank() - 1;
  if (axis < 0 || axis > 1 || shape_to_draw(weights)[axis] == 0) {
    core::fail("multinomial: the weights {} must be [classes] or [rows, classes], with a class or more",
               weights.shape());
  }
  at_least(weights, "num_samples", num_samples, 1);
  if (!replacement && num_samples > weights.shape()[axis]) {
    core::fail("multinomial: num_samples={} needs replacement, since the weights {} have fewer classes", num_samples,
               weights.shape());
  }
  const Value x = widen(weights);
  const Value largest = reduce(MapOp::maximum, x, {axis});
  const Value candidates = graph::sum(graph::cast(x > 0, DType::i64), {axis});
  const Value is_valid = map(MapOp::less_equal, 0, reduce(MapOp::minimum, x, {axis})) & (largest < INFINITY) &
                         (candidates > (replacement ? 0 : static_cast<double>(num_samples - 1)));
  const auto checked = [&](Value positions) {
    return require_that(positions, is_valid,
                        "multinomial: a weight is negative or not finite, or too few of a row are positive");
  };
  const StreamDraws draws(seed, multinomial_stream);
  if (replacement || num_samples == 1) return checked(weighted_positions(draws, x / largest, num_samples));
  // The best classes under Gumbel's noise, in order, are distributed as if they were drawn one after another.
  const Value scores = graph::log(x) + gumbel_noise(uniform_numbers(draws, x.shape(), x.dtype()), x.dtype());
  return checked(graph::argsort(scores, axis, true, num_samples));
}

}  // namespace smelt::ops
