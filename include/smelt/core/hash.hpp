// Hashes that are the same in every process and release, so that they may name files.
#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

#include "smelt/core/vector.hpp"

namespace smelt::core {

constexpr std::uint64_t hash_combine(std::uint64_t hash, std::uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15ULL;
  return hash ^ (hash >> 32);
}

/// 64-bit FNV-1a.
constexpr std::uint64_t hash_bytes(std::string_view bytes) {
  std::uint64_t hash = 0xCBF29CE484222325ULL;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3ULL;
  return hash;
}

/// The flat encoding of a value, under which tables look it up.
using Words = Vector<std::int64_t>;

struct WordsHash {
  std::size_t operator()(const Words& words) const {
    // No multiplication waits for another, which matters in a warm evaluation.
    std::uint64_t hash = words.size();
    for (const std::int64_t word : words) hash = std::rotl(hash, 7) + hash_combine(0, word);
    return hash;
  }
};

}  // namespace smelt::core
