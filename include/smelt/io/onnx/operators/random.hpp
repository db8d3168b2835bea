// Operators that draw random numbers. ONNX defines only their distributions, so the numbers are Smelt's own.
#pragma once

#include "smelt/io/onnx/operators/common.hpp"
#include "smelt/ops/distributions.hpp"

namespace smelt::io::onnx {

inline auto draws_of(const Call& call) {
  return [&call](const Shape& shape) {
    const Value seed = call.has("seed") ? call.builder.integer(std::bit_cast<std::int64_t>(call.real("seed", 0)))
                                        : call.builder.seed();
    return random_uniform(seed, shape, call.builder.next_stream());
  };
}

inline Value uniform_numbers(const Call& call, const Shape& shape, DType dtype) {
  const double low = call.real("low", 0);
  return ops::uniform_numbers(draws_of(call), shape, dtype) * (call.real("high", 1) - low) + low;
}

inline Value normal_numbers(const Call& call, const Shape& shape, DType dtype) {
  const Value standard = ops::normal_numbers(draws_of(call), shape, core::arithmetic_type(dtype));
  return standard * call.real("scale", 1) + call.real("mean", 0);
}

/// The shape and the type are the attributes', or else the input's.
template <Value (*numbers)(const Call&, const Shape&, DType)>
Value random_tensor(const Call& call) {
  const Shape shape = call.has("shape") ? Shape(call.integers("shape")) : call[0].shape();
  const DType dtype = call.type("dtype", call.has(0) ? call[0].dtype() : DType::f32);
  if (!core::is_float(dtype)) core::fail("it gives floats, not {}", dtype);
  if (shape.rank() > max_rank) core::fail("the shape has more than {} axes", max_rank);
  return cast(numbers(call, shape, dtype), dtype);
}

inline Value bernoulli(const Call& call) {
  return cast(ops::bernoulli_trials(draws_of(call), call[0]), call.type("dtype", call[0].dtype()));
}

/// Its input holds log-probabilities.
inline Value multinomial(const Call& call) {
  const Value scores = widen(call.ranked(0, 2, 2));
  const std::int64_t samples = ops::at_least(scores, "sample_size", call.integer("sample_size", 1), 0);
  if (scores.shape()[1] == 0) core::fail("the input {} has no classes", scores.shape());
  const Value weights = exp(scores - reduce(MapOp::maximum, scores, {1}));
  return cast(ops::weighted_positions(draws_of(call), weights, samples), call.type("dtype", DType::i32));
}

/// It drops only if the input training_mode says so, which came with opset 12.
inline Data dropout(const Call& call) {
  const Value x = call[0];
  if (!call.has(2) || call.read_integer(2) == 0) {
    return {x, broadcast_to(cast(call.builder.integer(1), call.opset < 10 ? x.dtype() : DType::boolean), x.shape())};
  }
  const Value ratio = call.has(1) ? cast(call.scalar(1), widen(x).dtype()) : widen(x).literal(0.5);
  const Value is_kept = map(MapOp::less_equal, cast(ratio, DType::f32), draws_of(call)(x.shape()));
  return {cast(where(is_kept, widen(x) / (1 - ratio), 0), x.dtype()), is_kept};
}

inline constexpr Operator random_operators[] = {
    {"RandomUniform", 0, Takes::anything, "dtype high low seed shape", random_tensor<uniform_numbers>},
    {"RandomUniformLike", 1, Takes::anything, "dtype high low seed", random_tensor<uniform_numbers>},
    {"RandomNormal", 0, Takes::anything, "dtype mean scale seed shape", random_tensor<normal_numbers>},
    {"RandomNormalLike", 1, Takes::anything, "dtype mean scale seed", random_tensor<normal_numbers>},
    {"Bernoulli", 1, Takes::floats, "dtype seed", bernoulli},
    {"Multinomial", 1, Takes::floats, "dtype sample_size seed", multinomial},
    {"Dropout", 3, Takes::floats, "is_test ratio seed", dropout},
};

}  // namespace smelt::io::onnx
