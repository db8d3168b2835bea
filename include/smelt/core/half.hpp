// The 16-bit floats. They are storage types: arithmetic on them happens in float.
#pragma once

#include <bit>
#include <cstdint>

#include "smelt/core/format.hpp"

namespace smelt {

/// IEEE 754 binary16. Conversion from float rounds to nearest, ties to even.
struct Float16 {
  std::uint16_t bits = 0;

  constexpr Float16() = default;
  constexpr Float16(float value) {
    const auto word = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = word & 0x7FFFFFFFU;
    std::uint32_t narrow = 0;
    if (magnitude > 0x7F800000U) {
      narrow = 0x7E00;
    } else if (magnitude >= 0x47800000U) {
      narrow = 0x7C00;
    } else if (magnitude < 0x38800000U) {
      // Floats in [0.5, 1) are 2^-24 apart, like subnormal halves, so this addition does the rounding.
      narrow = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000U;
    } else {
      narrow = (magnitude - 0x38000000U + 0xFFFU + ((magnitude >> 13) & 1U)) >> 13;
    }
    bits = static_cast<std::uint16_t>(((word >> 16) & 0x8000U) | narrow);
  }

  constexpr operator float() const {
    const std::uint32_t magnitude = bits & 0x7FFFU;
    const std::uint32_t rebias = magnitude >= 0x7C00U ? 0x70000000U : 0x38000000U;
    const float value = magnitude < 0x400U ? static_cast<float>(magnitude) * 0x1p-24F
                                           : std::bit_cast<float>((magnitude << 13) + rebias);
    return (bits & 0x8000U) != 0 ? -value : value;
  }
};

/// The upper half of a float. Conversion from float rounds to nearest, ties to even.
struct BFloat16 {
  std::uint16_t bits = 0;

  constexpr BFloat16() = default;
  constexpr BFloat16(float value) {
    const auto word = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (word & 0x7FFFFFFFU) > 0x7F800000U;
    bits = static_cast<std::uint16_t>(is_nan ? 0x7FC0U : (word + 0x7FFFU + ((word >> 16) & 1U)) >> 16);
  }

  constexpr operator float() const { return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16); }
};

}  // namespace smelt

template <>
struct fmt::formatter<smelt::Float16> : smelt::core::FloatFormatter {};
template <>
struct fmt::formatter<smelt::BFloat16> : smelt::core::FloatFormatter {};
