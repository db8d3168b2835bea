#pragma once

#include <cstdint>
#include <string>
#include <type_traits>

#include "smelt/core/format.hpp"
#include "smelt/core/half.hpp"

namespace smelt {

/// An element type as a run-time value.
enum class DType : std::uint8_t { f32, f16, bf16, f64, i8, u8, i32, i64, boolean };

namespace core {

template <class T, class... Options>
concept OneOf = (std::is_same_v<T, Options> || ...);

constexpr bool is_narrow_float(DType type) { return type == DType::f16 || type == DType::bf16; }
constexpr bool is_float(DType type) { return type == DType::f32 || type == DType::f64 || is_narrow_float(type); }
constexpr bool is_byte(DType type) { return type == DType::i8 || type == DType::u8; }
constexpr bool is_signed_integer(DType type) { return type == DType::i8 || type == DType::i32 || type == DType::i64; }

/// The type in which arithmetic on `type` is done.
constexpr DType arithmetic_type(DType type) { return is_narrow_float(type) ? DType::f32 : type; }

}  // namespace core

template <class T>
concept FloatElement = core::OneOf<T, float, Float16, BFloat16, double>;

/// A type that a tensor can hold.
template <class T>
concept Element = FloatElement<T> || core::OneOf<T, std::int8_t, std::uint8_t, std::int32_t, std::int64_t, bool>;

template <Element T>
inline constexpr DType dtype_of = std::is_same_v<T, float>          ? DType::f32
                                  : std::is_same_v<T, Float16>      ? DType::f16
                                  : std::is_same_v<T, BFloat16>     ? DType::bf16
                                  : std::is_same_v<T, double>       ? DType::f64
                                  : std::is_same_v<T, std::int8_t>  ? DType::i8
                                  : std::is_same_v<T, std::uint8_t> ? DType::u8
                                  : std::is_same_v<T, std::int32_t> ? DType::i32
                                  : std::is_same_v<T, std::int64_t> ? DType::i64
                                                                    : DType::boolean;

/// The size of one element in bytes.
constexpr std::int64_t size_of(DType type) {
  constexpr std::int64_t sizes[] = {4, 2, 2, 8, 1, 1, 4, 8, 1};
  return sizes[static_cast<int>(type)];
}

inline std::string to_string(DType type) {
  constexpr const char* names[] = {"f32", "f16", "bf16", "f64", "i8", "u8", "i32", "i64", "bool"};
  return names[static_cast<int>(type)];
}

namespace core {

/// Calls `function` with a zero of the C++ type that `type` names.
template <class Function>
decltype(auto) with_element_type(DType type, const Function& function) {
  switch (type) {
    case DType::f32: return function(float{});
    case DType::f16: return function(Float16{});
    case DType::bf16: return function(BFloat16{});
    case DType::f64: return function(double{});
    case DType::i8: return function(std::int8_t{});
    case DType::u8: return function(std::uint8_t{});
    case DType::i32: return function(std::int32_t{});
    case DType::i64: return function(std::int64_t{});
    case DType::boolean: break;
  }
  return function(bool{});
}

}  // namespace core
}  // namespace smelt

template <>
struct fmt::formatter<smelt::DType> : smelt::core::ToStringFormatter {};
