#pragma once

#include "smelt/core/dtype.hpp"
#include "smelt/core/format.hpp"

namespace smelt::core {

/// One value of any element type. Floats are held in `real`, integers and booleans in `integer`.
struct Number {
  double real = 0;
  std::int64_t integer = 0;

  /// `value` as `type` holds it in arithmetic: floats round, and integers saturate from floats and wrap otherwise.
  static Number of(DType type, double value) {
    if (is_float(type)) return {type == DType::f64 ? value : static_cast<double>(static_cast<float>(value)), 0};
    if (type == DType::boolean) return {0, value != 0 ? 1 : 0};
    const Number low = lowest(type);
    const Number high = highest(type);
    if (value <= static_cast<double>(low.integer)) return low;
    if (value >= static_cast<double>(high.integer)) return high;
    return {0, value == value ? static_cast<std::int64_t>(value) : 0};
  }

  static Number of(DType type, std::int64_t value) {
    if (is_float(type)) return {type == DType::f64 ? static_cast<double>(value) : static_cast<float>(value), 0};
    if (type == DType::boolean) return {0, value != 0 ? 1 : 0};
    if (type == DType::u8) return {0, value & 0xFF};
    const std::int64_t unused_bits = 64 - 8 * size_of(type);
    return {0, (value << unused_bits) >> unused_bits};
  }

  static Number highest(DType type) {
    if (is_float(type)) return {__builtin_inf(), 0};
    if (!is_signed_integer(type)) return {0, type == DType::u8 ? 255 : 1};
    return {0, INT64_MAX >> (64 - 8 * size_of(type))};
  }

  static Number lowest(DType type) {
    if (is_float(type)) return {-__builtin_inf(), 0};
    return {0, is_signed_integer(type) ? -highest(type).integer - 1 : 0};
  }

  /// Tells apart what `==` would not: zeros by sign, and a NaN from nothing.
  std::int64_t bits() const { return std::bit_cast<std::int64_t>(real) | integer; }
};

inline std::string to_string(Number number, DType type) {
  if (type == DType::f64) return format("{}", number.real);
  return is_float(type) ? format("{}", static_cast<float>(number.real)) : format("{}", number.integer);
}

}  // namespace smelt::core
