// What mma and wgmma share.
//
// Every fragment is made of tiles of 8 rows by 16 bytes, a register each, in which lane l has word l % 4 of row l / 4.
#pragma once

#include <algorithm>
#include <bit>

#include "instructions/families.hpp"

namespace ptxsim {

inline constexpr int tile_rows = 8;
inline constexpr int words_per_row = 4;

/// `.sync.aligned`: the steps after this one have every lane.
void converge(Decoder& decoder);

template <class Format>
struct Halves {
  static constexpr int per_word = 2;
  static float element(U32 word, int index) { return Format::decode(word >> 16 * index); }
};

struct TensorFloats {
  static constexpr int per_word = 1;
  static float element(U32 word, int /*index*/) { return std::bit_cast<float>(word & 0xffffe000); }
};

template <class Byte>
struct Bytes {
  static constexpr int per_word = 4;
  static float element(U32 word, int index) { return static_cast<Byte>(word >> 8 * index); }
};

/// What an s32 accumulator keeps of a sum: its low bits, or with `.satfinite` the nearest value.
inline U32 integer_sum(S64 sum, bool saturates) {
  return static_cast<U32>(saturates ? std::clamp<S64>(sum, INT32_MIN, INT32_MAX) : sum);
}

/// Reads the types of A and B, which are .s8 or .u8, and gives `handler` a `Bytes` of each.
Handler with_byte_types(Decoder& decoder, const auto& handler) {
  const auto with_next = [&](const auto& then) {
    return decoder.type({Type::s8, Type::u8}) == Type::s8 ? then(Bytes<S8>{}) : then(Bytes<U8>{});
  };
  return with_next([&](auto a) { return with_next([&](auto b) { return handler(a, b); }); });
}

}  // namespace ptxsim
