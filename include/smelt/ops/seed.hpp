#pragma once

#include "smelt/ops/pointwise.hpp"

namespace smelt {

/// The seed of a random operator: an integer, or an integer operand of one element, such as a plan's argument.
/// Without one, each call takes the next of the sequence that `manual_seed` starts, and so does each run of a plan.
class Seed {
 public:
  Seed() = default;
  Seed(std::integral auto number) : value_(expr::as_operand<std::int64_t>(static_cast<std::int64_t>(number))) {}
  template <NumericOperand E>
    requires(!FloatOperand<E>)
  Seed(E operand) : value_(cast<std::int64_t>(std::move(operand))) {}

  Lazy<std::int64_t> draw() const;

 private:
  Lazy<std::int64_t> value_;
};

namespace ops {

/// Operators that are given one seed still draw different numbers.
enum RandomStream : std::uint8_t {
  dropout_stream,
  rrelu_stream,
  gumbel_stream,
  attention_stream,
  uniform_stream,
  normal_stream,
  integer_stream,
  bernoulli_stream,
  multinomial_stream
};

}  // namespace ops
}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/seed.ipp"
#endif
