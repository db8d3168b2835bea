#pragma once

#include <cmath>
#include <numbers>

#include "smelt/core/philox.hpp"
#include "smelt/core/seeds.hpp"
#include "smelt/ops/creation.hpp"

namespace smelt::ops {

SMELT_INLINE std::uint64_t seed_of(const RandomOptions& options) {
  return options.seed ? *options.seed : core::next_seed();
}

SMELT_INLINE double random_value(Distribution distribution, DType dtype, std::uint64_t seed, std::int64_t position) {
  const auto words =
      core::philox(seed, {static_cast<std::uint32_t>(position), static_cast<std::uint32_t>(position >> 32), 0, 0});
  const auto fraction = [&](int first, int bits) {
    const std::uint64_t word = std::uint64_t{words[first]} << 32 | words[first + 1];
    return static_cast<double>(word >> (64 - bits)) / static_cast<double>(std::uint64_t{1} << bits);
  };
  if (distribution == Distribution::normal) {
    return std::sqrt(-2 * std::log(1 - fraction(0, 53))) * std::cos(2 * std::numbers::pi * fraction(2, 53));
  }
  // No more bits than the type holds, or the largest values would round up to 1.
  return fraction(0, dtype == DType::f64 ? 53 : dtype == DType::f32 ? 24 : dtype == DType::f16 ? 11 : 8);
}

}  // namespace smelt::ops
