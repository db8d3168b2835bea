// Distributions, as graphs over uniform draws. Smelt's random operators and ONNX's share them.
#pragma once

#include <bit>
#include <cmath>
#include <numbers>

#include "smelt/core/function_ref.hpp"
#include "smelt/core/random.hpp"
#include "smelt/graph/graph.hpp"
#include "smelt/graph/indexing.hpp"

namespace smelt::ops {

/// Gives an f32 in [0, 1) for each element, which is independent of what it gave before.
using Draws = core::FunctionRef<graph::Value(const Shape&)>;

/// In [0, 1), with as many bits as `dtype` holds, and in the type in which that is computed.
inline graph::Value uniform_numbers(Draws draws, const Shape& shape, DType dtype) {
  constexpr int bits_in_a_draw = core::uniform_bits(DType::f32);
  std::optional<graph::Value> sum;
  for (int done = 0; done < core::uniform_bits(dtype); done += bits_in_a_draw) {
    graph::Value part = cast(draws(shape), core::arithmetic_type(dtype));
    if (const int rest = core::uniform_bits(dtype) - done; rest < bits_in_a_draw) {
      part = map(graph::MapOp::floor, part * std::ldexp(1.0, rest)) * std::ldexp(1.0, -rest);
    }
    sum = sum ? *sum + part * std::ldexp(1.0, -done) : part;
  }
  return sum.value();
}

/// Standard normal numbers in f32 or f64, by Box and Muller's transform.
inline graph::Value normal_numbers(Draws draws, const Shape& shape, DType wide) {
  const graph::Value radius = sqrt(-2 * log(1 - uniform_numbers(draws, shape, wide)));
  return radius * map(graph::MapOp::cos, uniform_numbers(draws, shape, wide) * (2 * std::numbers::pi));
}

/// Gumbel's noise in f32 or f64, from uniform numbers. A draw of zero would rule its class out.
inline graph::Value gumbel_noise(graph::Value uniform, DType wide) {
  return -log(-log(cast(maximum(uniform, std::ldexp(0.5, -core::uniform_bits(uniform.dtype()))), wide)));
}

/// Uniform i64s in [0, count).
inline graph::Value integers_below(Draws draws, const Shape& shape, graph::Value count) {
  return minimum(cast(uniform_numbers(draws, shape, DType::f64) * cast(count, DType::f64), DType::i64), count - 1);
}

/// Bools, each true with its probability.
inline graph::Value bernoulli_trials(Draws draws, graph::Value probabilities) {
  const graph::Value wide = widen(probabilities);
  return uniform_numbers(draws, wide.shape(), wide.dtype()) < wide;
}

/// `count` positions along the last axis, drawn with replacement in proportion to `weights`, whose largest in each row
/// is 1. Each is a binary search of the running totals. Those are integers, so a weight of 0 has no share at all.
inline graph::Value weighted_positions(Draws draws, graph::Value weights, std::int64_t count) {
  const int axis = weights.rank() - 1;
  const std::int64_t classes = weights.shape()[axis];
  const double unit = std::ldexp(1.0, 62 - static_cast<int>(std::bit_width(static_cast<std::uint64_t>(classes))));
  const graph::Value shares = cast(weights * unit, DType::i64);
  const graph::Value totals = scan(graph::MapOp::add, shares, axis);
  const graph::Value mark =
      integers_below(draws, graph::with_extent(weights.shape(), axis, count), sum(shares, {axis}));
  graph::Value position = broadcast_to(mark.literal(0), mark.shape());
  for (std::uint64_t step = std::bit_floor(static_cast<std::uint64_t>(classes - 1)); step > 0; step /= 2) {
    const graph::Value next = minimum(position + static_cast<double>(step), static_cast<double>(classes - 1));
    position = where(mark < gather(totals, axis, next - 1, graph::OutOfRange::zero), position, next);
  }
  return position;
}

}  // namespace smelt::ops
