// Random tensors that are drawn as an expression runs, so a plan draws anew in each run and a scan in each step.
#pragma once

#include "smelt/ops/seed.hpp"

namespace smelt {

struct DrawOptions {
  Seed seed = {};
};

struct MultinomialOptions {
  /// Whether a class may be drawn more than once.
  bool replacement = false;
  Seed seed = {};
};

namespace ops {

struct RandLike {
  static constexpr std::string_view name = "rand_like";
  static Value lower(Value x, Value seed);
};

struct RandnLike {
  static constexpr std::string_view name = "randn_like";
  static Value lower(Value x, Value seed);
};

struct RandintLike {
  static constexpr std::string_view name = "randint_like";
  std::int64_t low = 0;
  std::int64_t high = 0;

  Value lower(Value x, Value seed) const;
};

struct Bernoulli {
  static constexpr std::string_view name = "bernoulli";
  static Value lower(Value probabilities, Value seed);
};

struct Multinomial {
  static constexpr std::string_view name = "multinomial";
  template <class...>
  using Result = std::int64_t;
  std::int64_t num_samples = 1;
  bool replacement = false;

  Value lower(Value weights, Value seed) const;
};

}  // namespace ops

namespace functions {

/// Uniform in [0, 1), with the type, shape and device of `x`, whose elements are not read.
auto rand_like(FloatOperand auto x, const DrawOptions& options = {}) {
  return ops::make_expr(ops::RandLike{}, std::move(x), options.seed.draw());
}
SMELT_UNARY_USAGE(rand_like, Floats, "x, [options]");

/// The same, but normal, with mean 0 and variance 1.
auto randn_like(FloatOperand auto x, const DrawOptions& options = {}) {
  return ops::make_expr(ops::RandnLike{}, std::move(x), options.seed.draw());
}
SMELT_UNARY_USAGE(randn_like, Floats, "x, [options]");

/// The same, but whole numbers in [low, high).
auto randint_like(NumericOperand auto x, std::int64_t low, std::int64_t high, const DrawOptions& options = {}) {
  return ops::make_expr(ops::RandintLike{low, high}, std::move(x), options.seed.draw());
}
SMELT_USAGE(randint_like, Numbers, "x, low, high, [options]");

/// 1 with each of the probabilities, and otherwise 0.
auto bernoulli(FloatOperand auto probabilities, const DrawOptions& options = {}) {
  return ops::make_expr(ops::Bernoulli{}, std::move(probabilities), options.seed.draw());
}
SMELT_UNARY_USAGE(bernoulli, Floats, "probabilities, [options]");

/// `num_samples` classes for each row of `weights`, which is [classes] or [rows, classes] and need not sum to 1.
auto multinomial(FloatOperand auto weights, std::int64_t num_samples, const MultinomialOptions& options = {}) {
  return ops::make_expr(ops::Multinomial{num_samples, options.replacement}, std::move(weights), options.seed.draw());
}
SMELT_USAGE(multinomial, Floats, "weights, num_samples, [options]");

}  // namespace functions
}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/ops/random.ipp"
#endif
