// PTX's types and state spaces.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace ptxsim {

using U8 = std::uint8_t;
using U16 = std::uint16_t;
using U32 = std::uint32_t;
using U64 = std::uint64_t;
using S8 = std::int8_t;
using S16 = std::int16_t;
using S32 = std::int32_t;
using S64 = std::int64_t;

// clang-format off
enum class Type : U8 {
  pred,
  b8, b16, b32, b64,
  u8, u16, u32, u64, u16x2,
  s8, s16, s32, s64, s16x2,
  f16, f32, f64, f16x2, bf16, bf16x2,
};

struct TypeInfo {
  std::string_view name;
  int bits;
};

inline constexpr auto type_table = std::to_array<TypeInfo>({
  {"pred", 1},
  {"b8", 8}, {"b16", 16}, {"b32", 32}, {"b64", 64},
  {"u8", 8}, {"u16", 16}, {"u32", 32}, {"u64", 64}, {"u16x2", 32},
  {"s8", 8}, {"s16", 16}, {"s32", 32}, {"s64", 64}, {"s16x2", 32},
  {"f16", 16}, {"f32", 32}, {"f64", 64}, {"f16x2", 32}, {"bf16", 16}, {"bf16x2", 32},
});
// clang-format on

constexpr std::string_view name_of(Type type) { return type_table[static_cast<U8>(type)].name; }
constexpr int bits_of(Type type) { return type_table[static_cast<U8>(type)].bits; }
constexpr int bytes_of(Type type) { return bits_of(type) / 8; }
constexpr bool is_untyped(Type type) { return type >= Type::b8 && type <= Type::b64; }
constexpr bool is_signed(Type type) { return type >= Type::s8 && type <= Type::s16x2; }
constexpr bool is_float(Type type) { return type >= Type::f16; }

/// The type of each half of a packed pair. Any other type is its own element.
constexpr Type element_of(Type type) {
  switch (type) {
    case Type::u16x2: return Type::u16;
    case Type::s16x2: return Type::s16;
    case Type::f16x2: return Type::f16;
    case Type::bf16x2: return Type::bf16;
    default: return type;
  }
}

constexpr bool is_packed(Type type) { return element_of(type) != type; }
constexpr bool is_half(Type type) { return element_of(type) == Type::f16 || element_of(type) == Type::bf16; }

constexpr std::optional<Type> find_type(std::string_view name) {
  for (std::size_t index = 0; index < type_table.size(); ++index) {
    if (type_table[index].name == name) return static_cast<Type>(index);
  }
  return std::nullopt;
}

enum class Space : U8 { global, shared, local, constant, parameter, generic };

inline constexpr std::array<std::string_view, 6> space_names = {"global", "shared", "local",
                                                                "const",  "param",  "generic"};

constexpr std::string_view name_of(Space space) { return space_names[static_cast<U8>(space)]; }

/// The space that a directive or modifier names. PTX has no word for the generic one.
constexpr std::optional<Space> find_space(std::string_view name) {
  for (const Space space : {Space::global, Space::shared, Space::local, Space::constant, Space::parameter}) {
    if (name_of(space) == name) return space;
  }
  return std::nullopt;
}

/// The shape of a grid or block, or a position in one.
struct Dim3 {
  U32 x = 1;
  U32 y = 1;
  U32 z = 1;

  Dim3 operator/(Dim3 unit) const { return {x / unit.x, y / unit.y, z / unit.z}; }
  bool operator==(const Dim3&) const = default;
  constexpr U64 volume() const { return U64{x} * y * z; }
  constexpr Dim3 position_of(U64 index) const {
    return {static_cast<U32>(index % x), static_cast<U32>(index / x % y), static_cast<U32>(index / x / y)};
  }
};

constexpr U64 round_up(U64 value, U64 multiple) { return (value + multiple - 1) / multiple * multiple; }

}  // namespace ptxsim
