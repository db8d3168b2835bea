// What mma and wgmma share.
//
// Every fragment is made of tiles of 8 rows by 16 bytes, a register each, in which lane l has word l % 4 of row l / 4.
#pragma once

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

}  // namespace ptxsim
