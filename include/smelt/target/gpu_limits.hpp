// What is the same on all the GPUs that Smelt compiles for. What differs is read from the device, into its `Target`.
#pragma once

#include <cstdint>

namespace smelt::target {

inline constexpr int warp_size = 32;
inline constexpr int warpgroup_size = 4 * warp_size;
inline constexpr int largest_cluster = 8;
inline constexpr int registers_a_multiprocessor = 1 << 16;

/// A multiprocessor has this much more shared memory than a block may ask for, and keeps as much for each block.
inline constexpr std::int64_t reserved_shared_bytes = 1024;
/// What a kernel can declare itself. One that needs more is given it all by the launch.
inline constexpr std::int64_t static_shared_bytes = 48 << 10;
/// What every GPU with `mma.sync` gives a block.
inline constexpr std::int64_t portable_shared_bytes = 96 << 10;

/// A tile that `wgmma` reads is made of lines of 128 bytes, which are swizzled in groups of eight.
inline constexpr int swizzled_line_bytes = 128;
inline constexpr int swizzled_group_bytes = 8 * swizzled_line_bytes;

}  // namespace smelt::target
