#pragma once

#include "smelt/core/philox.hpp"
#include "smelt/core/seeds.hpp"
#include "smelt/expr/tracing.hpp"
#include "smelt/ops/creation.hpp"

namespace smelt::ops {

SMELT_INLINE Shape checked_shape(std::string_view caller, const Shape& shape) {
  core::in_the_name_of(caller, [&] { return shape.numel(); });
  return shape;
}

SMELT_INLINE std::uint64_t seed_of(const RandomOptions& options, std::string_view caller, std::string_view lazy_form) {
  if (options.seed) return *options.seed;
  expr::refuse_single_draw(options.device, caller, core::format("write {}", lazy_form));
  return core::next_seed();
}

inline std::array<std::uint32_t, 4> random_words(std::uint64_t seed, std::int64_t position) {
  return core::philox(seed, {static_cast<std::uint32_t>(position), static_cast<std::uint32_t>(position >> 32), 0, 0});
}

/// An integer in [0, count). It is a remainder of 128 bits, so no count biases it measurably.
inline std::uint64_t random_below(std::uint64_t count, std::uint64_t seed, std::int64_t position) {
  __uint128_t bits = 0;
  for (const std::uint32_t word : random_words(seed, position)) bits = bits << 32 | word;
  return static_cast<std::uint64_t>(bits % count);
}

SMELT_INLINE double random_value(Distribution distribution, DType dtype, std::uint64_t seed, std::int64_t position) {
  const auto words = random_words(seed, position);
  const auto fraction = [&](int first, int bits) {
    const std::uint64_t word = std::uint64_t{words[first]} << 32 | words[first + 1];
    return static_cast<double>(word >> (64 - bits)) / static_cast<double>(std::uint64_t{1} << bits);
  };
  if (distribution == Distribution::normal) return core::box_muller(fraction(0, 53), fraction(2, 53));
  return fraction(0, core::uniform_bits(dtype));
}

}  // namespace smelt::ops

namespace smelt::functions {

SMELT_INLINE Tensor<std::int64_t> randint(std::int64_t low, std::int64_t high, const Shape& shape,
                                          const RandomOptions& options) {
  if (low >= high) core::fail("randint: low={} must be below high={}", low, high);
  ops::checked_shape("randint", shape);
  const auto first = static_cast<std::uint64_t>(low);
  const std::uint64_t seed = ops::seed_of(options, "randint", "randint_like(x, low, high)");
  return ops::generate<std::int64_t>(shape, options.device, [=](std::int64_t position) {
    return first + ops::random_below(static_cast<std::uint64_t>(high) - first, seed, position);
  });
}

SMELT_INLINE Tensor<std::int64_t> randperm(std::int64_t count, const RandomOptions& options) {
  ops::checked_shape("randperm", {count});
  const auto order = arange<std::int64_t>(count, {Device::cpu()});
  const std::uint64_t seed = ops::seed_of(options, "randperm", "argsort(rand_like(x))");
  std::int64_t* const places = order.data();
  for (std::int64_t last = count - 1; last > 0; --last)
    std::swap(places[last], places[ops::random_below(last + 1, seed, last)]);
  return order.to(options.device);
}

}  // namespace smelt::functions
