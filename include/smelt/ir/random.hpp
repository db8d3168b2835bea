// Philox4x32-10 in loop IR, as core/philox.hpp has it on the host.
#pragma once

#include <array>

#include "smelt/ir/builder.hpp"

namespace smelt::ir {

/// The four words of a block, as i32.
inline std::array<Register, 4> philox(Register seed, Register block, int stream) {
  Builder& builder = *seed.builder;
  // A CPU's vectors multiply the low halves of 64-bit lanes, so there the words stay wide, with rubbish above them.
  const DType word = builder.target().is_gpu ? DType::i32 : DType::i64;
  const auto low = [&](Register wide) { return cast(wide, word); };
  const auto high = [&](Register wide) { return cast(wide >> 32, word); };
  const auto number = [&](std::int64_t value) { return literal(builder, {word}, {0, value}); };
  std::array<Register, 4> words{low(block), high(block), number(stream), number(1)};
  Register low_key = low(seed);
  Register high_key = high(seed);
  for (int round = 0; round < 10; ++round) {
    const Register first = (cast(words[0], DType::i64) & UINT32_MAX) * 0xD2511F53;
    const Register second = (cast(words[2], DType::i64) & UINT32_MAX) * 0xCD9E8D57;
    words = {high(second) ^ words[1] ^ low_key, low(second), high(first) ^ words[3] ^ high_key, low(first)};
    low_key = low_key + 0x9E3779B9;
    high_key = high_key + 0xBB67AE85;
  }
  for (Register& each : words) each = cast(each, DType::i32);
  return words;
}

/// The words of aligned neighbours come from a quarter as many blocks.
inline Register random_bits(Register seed, const Index& position, int stream) {
  Builder& builder = *seed.builder;
  const auto number = [&](const Index& index) { return cast(builder.value_of(index), DType::i64); };
  const Index first = position.substitute({lane(1), 0});
  const int lanes = static_cast<int>((position - first).range().size());
  if (position.stride(lane(1)) != 1 || lanes % 4 != 0 || !first.is_multiple_of(4)) {
    const auto words = philox(seed, number(position / 4), stream);
    const Register which = builder.value_of(position % 4, narrowest_type(position));
    return select(which < 2, select(equal(which, 0), words[0], words[1]), select(equal(which, 2), words[2], words[3]));
  }
  const auto words = philox(seed, number(first / 4 + lane(lanes / 4)), stream);
  if (lanes == 4) return make_vector({words.begin(), words.end()});
  core::Vector<int> order(lanes);
  for (int element = 0; element < lanes; ++element) order[element] = element % 4 * (lanes / 4) + element / 4;
  const Register front = join_lanes(words[0], words[1]);
  return pick_lanes(front, join_lanes(words[2], words[3]), order);
}

/// What graph/indexing.hpp defines.
inline Register random_uniform(Register seed, const Index& position, int stream) {
  return cast(random_bits(seed, position, stream) >> 8, DType::f32) * 0x1p-24;
}

}  // namespace smelt::ir
