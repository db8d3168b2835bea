#pragma once

#include <atomic>

#include "smelt/core/hash.hpp"

namespace smelt {

namespace core {

// Far from the small numbers that people choose.
inline constexpr std::uint64_t default_seed_bit = std::uint64_t{1} << 63;
inline std::atomic<std::uint64_t> coming_seed = default_seed_bit;

inline std::uint64_t next_seed() { return coming_seed++; }

}  // namespace core

/// Starts anew the sequence from which all threads take a seed where none is given. A process starts with that of 0.
inline void manual_seed(std::uint64_t seed) {
  core::coming_seed = core::default_seed_bit | core::hash_combine(0, seed);
}

}  // namespace smelt
